"""Weighted Gram matrices ``Σ_i h_i x_i x_iᵀ`` of chosen rows and columns.

A column of ones follows them, and then any `targets`. Kernels add to the lower triangle of `out`.
`h` has an entry for each position of `rows` (see `sweeps`).
"""

import math
from typing import Any

import numpy as np

from .compiler import Array, borrowing_kernel, generic, kernel
from .lanes import LANES, zeros
from .paired_rows import PairedRows, add_paired_gram
from .partial import PREFETCH_ENTRIES, load_part, prefetch, store_part
from .rows import DenseColumns, DenseRows, centred_entry, centred_part, index, pick_entries, row_at
from .tiles import SLACK, add_product

# Rows that are transposed at a time, to fill a cache line.
_TRANSPOSED_ROWS = 16
# A column that varies by no more than this share of its size is constant.
_ROUNDING = 4.0 * np.finfo(np.float64).eps


@generic
def gather_rows(
    X: Any, picked: Array, roots: Array, columns: Array, scale: Array, out: Array, line: int
) -> None:
    """Copy the `picked` rows, centred and scaled, into `out`, whose lines are `line` apart."""


@gather_rows.register(DenseRows)
def _rows_by_row(
    X: Any, picked: Array, roots: Array, columns: Array, scale: Array, out: Array, line: int
) -> None:
    m, center, d = len(columns), X.center, len(X.center)
    lead, last = 1 + PREFETCH_ENTRIES // d, len(X.values) - 1
    for k in range(len(picked)):
        # Past the end of the block, the rows are taken to follow one another.
        i, root = picked[k], roots[k]
        ahead = (picked[k + lead] if k + lead < len(picked) else min(i + lead, last)) * d
        if m == d:
            for j in range(0, d, LANES):
                prefetch(X.values, ahead + j)
                factors = load_part(zeros(LANES), scale, j, d - j) * root
                store_part(
                    centred_part(zeros(LANES), X, i, j, d - j) * factors, out, k * line + j, LANES
                )
        else:
            for c in range(m):
                column = index(columns[c])
                prefetch(X.values, ahead + columns[c])
                value = X.values[index(i), column] - center[column]
                out[index(k * line + c)] = value * (scale[c] * root)


@gather_rows.register(DenseColumns)
def _rows_by_column(
    X: Any, picked: Array, roots: Array, columns: Array, scale: Array, out: Array, line: int
) -> None:
    for c in range(len(columns)):
        j, center, factor = index(columns[c]), X.center[columns[c]], scale[c]
        ahead = columns[min(c + 2, len(columns) - 1)] * X.values.shape[1]
        for k in range(len(picked)):
            prefetch(X.values, ahead + picked[k])
            out[index(k * line + c)] = (X.values[j, index(picked[k])] - center) * factor * roots[k]


@kernel
def dense_gram(
    X: Any,
    h: Array,
    floor: float,
    rows: Array,
    first: int,
    last: int,
    columns: Array,
    targets: Array,
    scale: Array,
    block: Array,
    line: int,
    out: Array,
    paired: PairedRows | None = None,
) -> None:
    """Gram of the columns times `scale`, without the rows whose `h` is at most `floor`.

    `block` is a `tiles.operand` with lines of length `line`; it sets the precision, unless there is
    room for `paired` rows. `out` is flat.
    """
    m, size = len(columns), len(scale)
    block_rows = (len(block) - SLACK) // line
    picked, roots = np.empty(block_rows, np.int64), np.empty(block_rows)
    while first < last:
        count = 0
        while first < last and count < block_rows:
            picked[count], roots[count] = row_at(rows, first), h[first]
            count += not h[first] <= floor
            first += 1
        for k in range(count):
            roots[k] = math.sqrt(roots[k])
        gather_rows(X, picked[:count], roots, columns, scale, block, line)
        for k in range(count):
            block[index(k * line + m)] = scale[m] * roots[k]
        for t in range(targets.shape[1]):
            for k in range(count):
                block[index(k * line + m + 1 + t)] = targets[index(picked[k]), t] * roots[k]
        if paired is None:
            add_product(block, block, out, (1, line, line, size), (size, count, size), True)
        else:
            add_paired_gram(block, line, count, size, first, paired, out)


@generic
def gather_columns(X: Any, roots: Array, columns: Array, count: int, out: Array, line: int) -> None:
    """Copy the first `count` centred `columns`, times the rows' `roots`, into lines of `out`."""


@gather_columns.register(DenseRows)
def _columns_by_row(
    X: Any, roots: Array, columns: Array, count: int, out: Array, line: int
) -> None:
    n, d = len(roots), index(len(X.center))
    for top in range(0, n, _TRANSPOSED_ROWS):
        for k in range(count):
            j, ahead = index(columns[k]), index(columns[min(k + 32, len(columns) - 1)])
            for i in range(index(top), index(min(top + _TRANSPOSED_ROWS, n))):
                prefetch(X.values, i * d + ahead)
                out[index(k * line) + i] = centred_entry(X, i, j)[1] * roots[i]


@gather_columns.register(DenseColumns)
def _columns_by_column(
    X: Any, roots: Array, columns: Array, count: int, out: Array, line: int
) -> None:
    for k in range(count):
        j = index(columns[k])
        for i in range(index(len(roots))):
            out[index(k * line) + i] = centred_entry(X, i, j)[1] * roots[i]


@borrowing_kernel
def row_gram(X: Any, roots: Array, columns: Array, block: Array, line: int, out: Array) -> None:
    """Inner products of the dense rows times `roots`, over the `columns`."""
    n, size = len(roots), (len(block) - SLACK) // line
    for start in range(0, len(columns), size):
        count = min(size, len(columns) - start)
        gather_columns(X, roots, columns[start:], count, block, line)
        add_product(block, block, out, (1, line, line, n), (n, count, n), True)


@kernel
def sparse_gram(
    X: Any, h: Array, rows: Array, first: int, last: int, places: Array, out: Array
) -> None:
    """`places` gives each column's line in `out`, or -1. Uses both triangles: see `mirror`."""
    size = len(out)
    found, values = np.empty(size, np.uint64), np.empty(size)
    for position in range(first, last):
        if h[position] == 0.0:
            continue
        count = pick_entries(X, row_at(rows, position), places, found, values)
        found[count], values[count] = size - 1, 1.0
        for a in range(count + 1):
            line, factor = found[a], h[position] * values[a]
            for b in range(a + 1):
                out[line, found[b]] += factor * values[b]


@kernel
def mirror(G: Array, both: bool, factors: Array) -> None:
    """Make `G` symmetric from its lower triangle, or the sum of `both`; scale it on both sides."""
    size, tile = index(len(G)), index(8)
    for top in range(index(0), size, tile):
        for b in range(min(top + tile, size)):
            for a in range(max(top, b), min(top + tile, size)):
                total = G[a, b] + G[b, a] if both and a != b else G[a, b]
                G[a, b] = G[b, a] = total * factors[a] * factors[b]


@kernel
def draw_rows(
    h: Array, weights: Array, leverage: Array, base: float, rows: Array, drawn_h: Array
) -> int:
    """Draw at most ``len(rows)`` positions, with their weights in the estimate; return how many.

    Chances are ``∝ (h + base · weights · Σh / Σweights) · leverage``. Draws are evenly spaced along
    the cumulated chances, so sorted data is sampled fairly.
    """
    sum_h = sum_weights = by_h = by_weights = 0.0
    for i in range(len(h)):
        sum_h, by_h = sum_h + h[i], by_h + h[i] * leverage[i]
        sum_weights, by_weights = sum_weights + weights[i], by_weights + weights[i] * leverage[i]
    base *= sum_h / sum_weights
    rate = (len(rows) - 2) / (by_h + base * by_weights)
    count, owed = 0, 0.5
    for i in range(len(h) if 0.0 < rate < np.inf else 0):
        chance = min(rate * (h[i] + base * weights[i]) * leverage[i], 1.0) if h[i] > 0.0 else 0.0
        rows[count], drawn_h[count] = i, chance
        owed += chance
        count = min(int(owed), len(rows) - 1)
    for k in range(count):
        drawn_h[k] = h[rows[k]] / drawn_h[k]
    return count


@borrowing_kernel
def add_class_pair(G: Array, places: Array, a: int, b: int, H: Array) -> None:
    """``H += G ⊗ (e_a - e_b)(e_a - e_b)ᵀ``. Line j of class k is at ``places[k, j]``, unless -1."""
    for row_class in (a, b):
        for column_class in (a, b):
            sign = 1.0 if row_class == column_class else -1.0
            for j in range(places.shape[1]):
                row = places[row_class, j]
                for k in range(places.shape[1] if row >= 0 else 0):
                    column = places[column_class, k]
                    if column >= 0:
                        H[index(row), index(column)] += sign * G[j, k]


@borrowing_kernel
def add_shift_curvature(H: Array, line: int, width: int) -> float:
    """Give curvature to a shift of all classes of a `line` alike, which has no gradient.

    Returns what is added to each entry of the line's block.
    """
    block, added = range(line * width, (line + 1) * width), 0.0
    for a in block:
        added += H[a, a] / width**2
    for a in block:
        for b in block:
            H[a, b] += added
    return added


@borrowing_kernel
def complete_hessian(H: Array, l2: Array, center: Array, shift: Array, magnitudes: Array) -> None:
    """Add `l2` and, for several classes, each line's `shift` curvature. Constant columns get none.

    `magnitudes` gets the loss's diagonal as it would be without the `center`, which may be empty.
    """
    width = len(H) // len(shift)
    for line in range(len(shift) if width > 1 else 0):
        shift[line, 0] = add_shift_curvature(H, line, width)
    for a in range(len(H)):
        line, bias = a // width, len(H) - width + a % width
        magnitudes[a] = H[a, a] + (center[line] ** 2 * H[bias, bias] if line < len(center) else 0.0)
    for a in range(len(H)):
        total = H[a, a] + l2[a]
        H[a, a] = 0.0 if total <= _ROUNDING**2 * magnitudes[a] else total
