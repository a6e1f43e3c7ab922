"""Weighted Gram matrices ``Σ_i h_i x_i x_iᵀ`` of chosen rows and columns.

A column of ones comes last. Kernels add to the lower triangle of `out`. `h` has an entry for each
position of `rows` (see `sweeps`).
"""

import math
from typing import Any

import numpy as np

from .blas import add_gram
from .compiler import Array, generic, kernel
from .rows import DenseColumns, DenseRows, centred_entry, index, row_span
from .sweeps import row_at


@generic
def _gather(
    X: Any, rows: Array, first: int, roots: Array, columns: Array, scale: Array, out: Array
) -> Any:
    """Copy scaled rows into `out`, in the order of the storage. Return whether it is transposed."""


@_gather.register(DenseRows)
def _gather_rows(
    X: Any, rows: Array, first: int, roots: Array, columns: Array, scale: Array, out: Array
) -> Any:
    m, center = len(columns), X.center
    for k in range(len(roots)):
        x, line, root = X.values[row_at(rows, first + k)], out[k * (m + 1) :], roots[k]
        if m == len(center):
            for j in range(m):
                line[j] = (x[j] - center[j]) * (scale[j] * root)
        else:
            for c in range(m):
                column = index(columns[c])
                line[c] = (x[column] - center[column]) * (scale[c] * root)
        line[m] = scale[m] * root
    return False


@_gather.register(DenseColumns)
def _gather_columns(
    X: Any, rows: Array, first: int, roots: Array, columns: Array, scale: Array, out: Array
) -> Any:
    m, size = len(columns), len(roots)
    for c in range(m):
        x, center, line = X.values[columns[c]], X.center[columns[c]], out[c * size :]
        factor = scale[c]
        if len(rows):
            for k in range(size):
                line[k] = (x[index(rows[first + k])] - center) * (factor * roots[k])
        else:
            for k in range(size):
                line[k] = (x[index(first + k)] - center) * (factor * roots[k])
    for k in range(size):
        out[m * size + k] = scale[m] * roots[k]
    return True


@kernel
def dense_gram(
    X: Any,
    h: Array,
    rows: Array,
    first: int,
    last: int,
    columns: Array,
    scale: Array,
    block: Array,
    partial: Array,
    sizes: Array,
    out: Array,
) -> None:
    """Gram of the columns times `scale`. `block` and `partial` (zero) set the precision."""
    size = len(out)
    block_rows = len(block) // size
    roots = np.empty(block_rows)
    pending = 0
    for start in range(first, last, block_rows):
        count = min(block_rows, last - start)
        for k in range(count):
            roots[k] = math.sqrt(h[start + k])
        flip = _gather(X, rows, start, roots[:count], columns, scale, block)
        add_gram(block, flip, partial, count, size, sizes)
        pending += 1
        # Rounding grows with the length of a float32 sum, so long sums go on in float64.
        if pending == 4 or start + count == last:
            pending = 0
            for a in range(size):
                for b in range(a + 1):
                    out[a, b] += partial[a, b]
                    partial[a, b] = 0.0


@kernel
def sparse_gram(
    X: Any, h: Array, rows: Array, first: int, last: int, places: Array, out: Array
) -> None:
    """`places` gives each column's line in `out`, or -1. Uses both triangles: see `mirror`."""
    size = len(out)
    found, values = np.empty(size, np.uint64), np.empty(size)
    for position in range(first, last):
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
def mirror(parts: Array, scale: Array, out: Array) -> None:
    """Sum the parts' two triangles into a symmetric `out`, and undo `scale`."""
    size, tile = len(out), 16
    for top in range(0, size, tile):
        for b in range(min(top + tile, size)):
            for a in range(max(top, b), min(top + tile, size)):
                total = 0.0
                for part in range(len(parts)):
                    total += parts[part, a, b] + (parts[part, b, a] if a != b else 0.0)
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
