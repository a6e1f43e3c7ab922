"""The three storages of X, and access to their entries.

Each storage stands for ``X - center`` without holding it. Sums are float64 for any input.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, generic, helper
from .lanes import LANES
from .partial import load_part, prefetch

# Unsigned indices spare the test for negative ones, which would stop vectorisation.
index = np.uint64
# The most entries of a row that are asked for ahead of their use.
_PREFETCHED = 128


class DenseRows(NamedTuple):
    values: Array  # (n_rows, n_features)
    center: Array


class DenseColumns(NamedTuple):
    values: Array  # (n_features, n_rows)
    center: Array


class SparseRows(NamedTuple):
    values: Array
    indices: Array  # unsigned, in any order within a row
    indptr: Array
    center: Array | None  # non-zero only for columns that every row with weight stores


@generic
def row_span(X: Any, i: int) -> Any:
    """Return the range of positions that `entry` takes for row `i`."""


@generic
def entry(X: Any, i: int, position: int) -> Any:
    """Return the column and the uncentred value at a position of row `i`."""


@row_span.register(DenseRows, DenseColumns)
def _dense_span(X: Any, i: int) -> Any:
    return index(0), index(len(X.center))


@row_span.register(SparseRows)
def _sparse_span(X: Any, i: int) -> Any:
    return index(X.indptr[i]), index(X.indptr[i + 1])


@entry.register(DenseRows)
def _rows_entry(X: Any, i: int, position: int) -> Any:
    return position, np.float64(X.values[index(i), position])


@entry.register(DenseColumns)
def _columns_entry(X: Any, i: int, position: int) -> Any:
    return position, np.float64(X.values[position, index(i)])


@entry.register(SparseRows)
def _sparse_entry(X: Any, i: int, position: int) -> Any:
    return index(X.indices[position]), np.float64(X.values[position])


@generic
def column_ahead(X: Any, position: int, count: int) -> Any:
    """Return about the column of the entry that is stored `count` places later."""


@column_ahead.register(DenseRows, DenseColumns)
def _dense_ahead(X: Any, position: int, count: int) -> Any:
    return position


@column_ahead.register(SparseRows)
def _sparse_ahead(X: Any, position: int, count: int) -> Any:
    return index(X.indices[min(position + index(count), index(len(X.indices) - 1))])


@generic
def prefetch_row(X: Any, i: int) -> None:
    """Ask for the beginning of row `i`; the processor follows on from there."""


@prefetch_row.register(DenseRows)
def _prefetch_dense(X: Any, i: int) -> None:
    for j in range(0, min(len(X.center) + 7, _PREFETCHED), 8):
        prefetch(X.values, i * len(X.center) + j)


@prefetch_row.register(DenseColumns)
def _prefetch_columns(X: Any, i: int) -> None:
    for j in range(min(len(X.center), _PREFETCHED)):
        prefetch(X.values, j * X.values.shape[1] + i)


@prefetch_row.register(SparseRows)
def _prefetch_sparse(X: Any, i: int) -> None:
    for position in range(X.indptr[i], min(X.indptr[i + 1], X.indptr[i] + _PREFETCHED), 8):
        prefetch(X.values, position)
        prefetch(X.indices, position)


@helper
def prefetch_tile(X: Any, first: int, n_rows: int, i: int, j: int) -> None:
    """Ask for the next `n_rows` of `DenseRows` in order, while these are read down the columns."""
    ahead = max(min(first + n_rows, len(X.values) - n_rows), 0) * len(X.center)
    prefetch(X.values, ahead + j * n_rows + (i - first) * LANES)


@helper
def _minus(x: float, center: Array | None, j: int) -> float:
    # numba drops the branch that the type of an argument rules out.
    if center is None:
        return x
    return x - center[j]


@helper
def centred_entry(X: Any, i: int, position: int) -> Any:
    """Return the column and the centred value at a position of row `i`."""
    j, x = entry(X, i, position)
    return j, _minus(x, X.center, j)


@helper
def pick_entries(X: Any, i: int, places: Array, found: Array, values: Array) -> int:
    """List the places and centred values of row `i` in the columns whose place is not -1.

    Returns how many they are. The two lists need room for one more.
    """
    count = 0
    for position in range(*row_span(X, i)):
        j, x = centred_entry(X, i, position)
        found[index(count)], values[index(count)] = places[j], x
        count += places[j] >= 0
    return count


@helper
def centred_part(zero: Any, X: Any, i: int, j: int, count: int) -> Any:
    """Return a vector like `zero` of `DenseRows`: `count` entries from column `j` of row `i`."""
    return load_part(zero, X.values, i * len(X.center) + j, count) - load_part(
        zero, X.center, j, count
    )


@helper
def row_at(rows: Array, position: int) -> Any:
    """Return the row at a position of a batch; `rows` is empty for all rows."""
    return rows[position] if len(rows) else position
