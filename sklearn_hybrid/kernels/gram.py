"""Weighted Gram matrices ``Σ_i h_i x_i x_iᵀ`` of chosen rows and columns.

A column of ones comes last. Kernels add to the lower triangle of `out`. `h` has an entry for each
position of `rows` (see `sweeps`).
"""

import math
from typing import Any

import numpy as np

from .compiler import Array, generic, kernel
from .partial import prefetch
from .rows import DenseColumns, DenseRows, centred_entry, index, row_span
from .sweeps import row_at
from .tiles import SLACK, add_product


@generic
def _gather(
    X: Any, picked: Array, roots: Array, columns: Array, scale: Array, out: Array, line: int
) -> None:
    """Copy the `picked` rows, centred and scaled, into `out`, whose lines are `line` apart."""


@_gather.register(DenseRows)
def _gather_rows(
    X: Any, picked: Array, roots: Array, columns: Array, scale: Array, out: Array, line: int
) -> None:
    m, center, d = len(columns), X.center, len(X.center)
    for k in range(len(picked)):
        i, root, first = index(picked[k]), roots[k], index(k * line)
        ahead = picked[min(k + 1 + 512 // d, len(picked) - 1)] * d
        if m == d:
            for j in range(0, d, 8):
                prefetch(X.values, ahead + j)
            for j in range(index(m)):
                out[first + j] = (X.values[i, j] - center[j]) * (scale[j] * root)
        else:
            for j in range(index(m)):
                column = index(columns[j])
                prefetch(X.values, ahead + columns[j])
                out[first + j] = (X.values[i, column] - center[column]) * (scale[j] * root)


@_gather.register(DenseColumns)
def _gather_columns(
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
    scale: Array,
    block: Array,
    line: int,
    out: Array,
) -> None:
    """Gram of the columns times `scale`, without the rows whose `h` is at most `floor`.

    `block` is a `tiles.operand` with lines of length `line`; it sets the precision. `out` is flat.
    """
    size, block_rows = len(scale), (len(block) - SLACK) // line
    picked, roots = np.empty(block_rows, np.int64), np.empty(block_rows)
    while first < last:
        count = 0
        while first < last and count < block_rows:
            picked[count], roots[count] = row_at(rows, first), h[first]
            count += not h[first] <= floor
            first += 1
        for k in range(count):
            roots[k] = math.sqrt(roots[k])
        for k in range(count):
            block[index(k * line + size - 1)] = scale[size - 1] * roots[k]
        _gather(X, picked[:count], roots, columns, scale, block, line)
        add_product(block, block, out, (1, line, line, size), (size, count, size), True)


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
        i = row_at(rows, position)
        count = 0
        for stored in range(*row_span(X, i)):
            j, x = centred_entry(X, i, stored)
            found[count], values[count] = places[j], x
            count += places[j] >= 0
        found[count], values[count] = size - 1, 1.0
        for a in range(count + 1):
            line, factor = found[a], h[position] * values[a]
            for b in range(a + 1):
                out[line, found[b]] += factor * values[b]


@kernel
def mirror(parts: Array, both: bool, scale: Array, out: Array) -> None:
    """Sum the parts' lower triangles, or `both`, into a symmetric `out`, and undo `scale`."""
    size, tile = len(out), 16
    for top in range(0, size, tile):
        for b in range(min(top + tile, size)):
            for a in range(max(top, b), min(top + tile, size)):
                total = 0.0
                for part in range(len(parts)):
                    total += parts[part, a, b] + (parts[part, b, a] if both and a != b else 0.0)
                out[a, b] = out[b, a] = total / (scale[a] * scale[b])


@kernel
def draw_rows(h: Array, importance: Array, size: float, rows: Array, weights: Array) -> int:
    """Draw about `size` positions with chances ``∝ importance``; return how many.

    Draws are evenly spaced along the cumulated chances, so sorted data is sampled fairly.
    """
    total = 0.0
    for i in range(len(h)):
        total += importance[i]
    count, owed = 0, 0.5
    for i in range(len(h) if total > 0.0 else 0):
        chance = min(size * importance[i] / total, 1.0) if h[i] > 0.0 else 0.0
        owed += chance
        if owed >= 1.0:
            owed -= 1.0
            rows[count], weights[count] = i, h[i] / chance
            count += 1
    return count
