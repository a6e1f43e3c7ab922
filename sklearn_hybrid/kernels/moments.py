"""Statistics of the columns and rows of X, and the checks that sparse input needs."""

import math
from typing import Any

import numpy as np

from . import lanes
from .compiler import Array, generic, kernel
from .lanes import LANES, zeros
from .partial import PREFETCH_ENTRIES, add_part, load_part, prefetch
from .rows import (
    DenseColumns,
    DenseRows,
    SparseRows,
    centred_entry,
    centred_part,
    index,
    pick_entries,
    prefetch_tile,
    row_span,
)
from .sweeps import next_block

# Rows that a column-major loop takes at a time: long enough to stream, short enough for the cache.
_BLOCK_ROWS = 2048
# Rows whose sums a row-major loop keeps in registers.
_TILE_ROWS = 16


@generic
def _add_moments(X: Any, start: int, stop: int, h: Array, out: Array) -> None: ...


@_add_moments.register(DenseRows)
def _moments_by_row(X: Any, start: int, stop: int, h: Array, out: Array) -> None:
    d = len(X.center)
    for first in range(start, stop, _TILE_ROWS):
        for j in range(0, d, LANES):
            sums = squares = zeros(LANES)
            for i in range(first, min(first + _TILE_ROWS, stop)):
                prefetch_tile(X, first, _TILE_ROWS, i, j)
                x = centred_part(zeros(LANES), X, i, j, d - j)
                weighted = x * h[index(i)]
                sums, squares = sums + weighted, squares + weighted * x
            add_part(sums, out, j, d - j)
            add_part(squares, out, d + j, d - j)


@_add_moments.register(SparseRows)
def _sparse_moments(X: Any, start: int, stop: int, h: Array, out: Array) -> None:
    sums, squares = out[0], out[1]
    for i in range(start, stop):
        factor = h[i]
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            sums[j] += factor * x
            squares[j] += factor * x * x


@_add_moments.register(DenseColumns)
def _moments_by_column(X: Any, start: int, stop: int, h: Array, out: Array) -> None:
    for j in range(len(X.center)):
        total = square = 0.0
        for i in range(index(start), index(stop)):
            x = X.values[j, i] - X.center[j]
            total += h[i] * x
            square += h[i] * x * x
        out[0, j] += total
        out[1, j] += square


@kernel
def column_moments(X: Any, h: Array, rows: Array, first: int, last: int, out: Array) -> None:
    """Add ``Σ_i h_i x_ij`` to ``out[0]`` and ``Σ_i h_i x_ij²`` to ``out[1]``."""
    while first < last:
        start, stop = next_block(rows, first, last, _BLOCK_ROWS)
        first += stop - start
        _add_moments(X, start, stop, h, out)


@kernel
def mean_and_spread(moments: Array, total: float, center: Array, spread: Array) -> None:
    """Add the mean of `moments` to their `center`. Leave the variances in ``moments[1]``.

    `spread` gets the root mean square about the old centre.
    """
    for j in range(len(center)):
        mean, square = moments[0, j] / total, moments[1, j] / total
        center[j] += mean
        spread[j], moments[1, j] = math.sqrt(square), square - mean * mean


@generic
def _add_norms(X: Any, start: int, stop: int, factors: Array, out: Array) -> None: ...


@_add_norms.register(DenseRows)
def _norms_by_row(X: Any, start: int, stop: int, factors: Array, out: Array) -> None:
    zero, d = zeros(LANES), len(X.center)
    for i in range(start, stop):
        squares = zero
        for j in range(0, d, LANES):
            prefetch(X.values, i * d + j + PREFETCH_ENTRIES)
            x = centred_part(zeros(LANES), X, i, j, d - j)
            squares = squares + x * x * load_part(zero, factors, j, d - j)
        out[i] += lanes.total(squares)


@_add_norms.register(SparseRows)
def _sparse_norms(X: Any, start: int, stop: int, factors: Array, out: Array) -> None:
    for i in range(start, stop):
        total = 0.0
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            total += factors[j] * x * x
        out[i] += total


@_add_norms.register(DenseColumns)
def _norms_by_column(X: Any, start: int, stop: int, factors: Array, out: Array) -> None:
    for j in range(len(X.center)):
        for i in range(index(start), index(stop)):
            x = X.values[j, i] - X.center[j]
            out[i] += factors[j] * x * x


@kernel
def row_norms(X: Any, factors: Array, first: int, last: int, out: Array) -> None:
    """Add ``Σ_j factors_j x_ij²`` to ``out[i]``."""
    for start in range(first, last, _BLOCK_ROWS):
        _add_norms(X, start, min(start + _BLOCK_ROWS, last), factors, out)


@kernel
def has_duplicates(X: Any, first: int, last: int, seen: Array) -> bool:
    """Tell whether a sparse row stores a column twice. `seen` has a zero for each column."""
    # Sorted rows are told by counting: the indices fail to rise only where a row begins.
    start, stop, falls = index(X.indptr[first]), index(X.indptr[last]), 0
    for position in range(start + index(1), stop):
        falls += X.indices[position] <= X.indices[position - index(1)]
    for i in range(first, last):
        begin, end = row_span(X, i)
        if start < begin < end:
            falls -= X.indices[begin] <= X.indices[begin - index(1)]
    found = False
    for i in range(first, last if falls else first):
        for position in range(*row_span(X, i)):
            j = X.indices[position]
            found |= seen[j] == i + 1
            seen[j] = i + 1
    return found


@kernel
def select_entries(
    X: Any, first: int, last: int, places: Array, end: int, size: int, out: Any
) -> None:
    """Copy the entries of `size` columns to the sparse rows `out`, from position `end` on."""
    found, values = np.empty(size + 1, np.uint32), np.empty(size + 1)
    for i in range(first, last):
        for k in range(pick_entries(X, i, places, found, values)):
            out.indices[index(end)], out.values[index(end)] = found[k], values[k]
            end += 1
        out.indptr[i + 1] = end


@kernel
def count_entries(X: Any, rows: Array, first: int, last: int, out: Array) -> None:
    """Add to `out` how many of the sparse rows store each column."""
    while first < last:
        start, stop = next_block(rows, first, last, _BLOCK_ROWS)
        first += stop - start
        for position in range(index(X.indptr[start]), index(X.indptr[stop])):
            out[X.indices[position]] += 1


@kernel
def renumber(indices: Array, places: Array, out: Array) -> None:
    """``out = places[indices]``, for which NumPy would first widen the indices."""
    for position in range(len(indices)):
        out[position] = places[indices[position]]
