"""The three storages of X, and the products of a block of consecutive rows with weights.

Each storage stands for ``X - center`` without holding it. Sums are float64 for any input.
"""

from typing import Any, NamedTuple

import numpy as np

from .blas import add_product
from .compiler import Array, generic, helper

# Unsigned indices spare the test for negative ones, which would stop vectorisation.
index = np.uint64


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
    center: Array  # empty, or non-zero only for columns that every row stores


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


@helper
def centred_entry(X: Any, i: int, position: int) -> Any:
    """Return the column and the centred value at a position of row `i`."""
    j, x = entry(X, i, position)
    return j, x - X.center[j] if len(X.center) else x


@generic
def multiply(X: Any, start: int, stop: int, w: Array, out: Array) -> None:
    """``out += X[start:stop] @ w``."""


@generic
def accumulate(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    """``out += X[start:stop].T @ r``."""


@multiply.register(SparseRows)
def _multiply_by_row(X: Any, start: int, stop: int, w: Array, out: Array) -> None:
    for i in range(start, stop):
        total = 0.0
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            total += x * w[j]
        out[i - start] += total


@accumulate.register(SparseRows)
def _accumulate_by_row(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    for i in range(start, stop):
        factor = r[i - start]
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            out[j] += x * factor


@helper
def _four(first: int, stop: int) -> Any:
    # Dense loops take four lines at a time. Past the end the last line repeats, to no effect.
    last = stop - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@helper
def _four_factors(v: Array, first: int, stop: int) -> Any:
    return (
        v[first],
        v[first + 1] if first + 1 < stop else 0.0,
        v[first + 2] if first + 2 < stop else 0.0,
        v[first + 3] if first + 3 < stop else 0.0,
    )


@helper
def _add_four(out: Array, first: int, stop: int, totals: Any) -> None:
    for k in range(min(4, stop - first)):
        out[first + k] += totals[k]


@multiply.register(DenseRows)
def _multiply_rows(X: Any, start: int, stop: int, w: Array, out: Array) -> None:
    A, center = X.values, X.center
    for i in range(start, stop, 4):
        a, b, c, d = _four(i, stop)
        p = q = s = t = 0.0
        for j in range(len(center)):
            p += (A[a, j] - center[j]) * w[j]
            q += (A[b, j] - center[j]) * w[j]
            s += (A[c, j] - center[j]) * w[j]
            t += (A[d, j] - center[j]) * w[j]
        _add_four(out, i - start, stop - start, (p, q, s, t))


@accumulate.register(DenseRows)
def _accumulate_rows(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    A, center = X.values, X.center
    for i in range(start, stop, 4):
        a, b, c, d = _four(i, stop)
        p, q, s, t = _four_factors(r, i - start, stop - start)
        for j in range(len(center)):
            m = center[j]
            out[j] += p * (A[a, j] - m) + q * (A[b, j] - m) + s * (A[c, j] - m) + t * (A[d, j] - m)


@multiply.register(DenseColumns)
def _multiply_columns(X: Any, start: int, stop: int, w: Array, out: Array) -> None:
    A, center = X.values, X.center
    for j in range(0, len(center), 4):
        a, b, c, d = _four(j, len(center))
        p, q, s, t = _four_factors(w, j, len(center))
        ma, mb, mc, md = center[a], center[b], center[c], center[d]
        for k in range(stop - start):
            i = index(start + k)
            out[k] += (
                p * (A[a, i] - ma) + q * (A[b, i] - mb) + s * (A[c, i] - mc) + t * (A[d, i] - md)
            )


@accumulate.register(DenseColumns)
def _accumulate_columns(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    A, center = X.values, X.center
    for j in range(0, len(center), 4):
        a, b, c, d = _four(j, len(center))
        ma, mb, mc, md = center[a], center[b], center[c], center[d]
        p = q = s = t = 0.0
        for k in range(stop - start):
            i = index(start + k)
            p += (A[a, i] - ma) * r[k]
            q += (A[b, i] - mb) * r[k]
            s += (A[c, i] - mc) * r[k]
            t += (A[d, i] - md) * r[k]
        _add_four(out, j, len(center), (p, q, s, t))


class Scratch(NamedTuple):
    block: Array  # a centred float64 copy of the current dense block
    sizes: Array


@generic
def multiply_many(X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch) -> None:
    """``out += X[start:stop] @ W``, with `out` flat."""


@generic
def accumulate_many(X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch) -> None:
    """``out += X[start:stop].T @ R``, with `R` flat. Follows `multiply_many` on the same block."""


@multiply_many.register(DenseRows)
def _multiply_many_rows(
    X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch
) -> None:
    d, width = W.shape
    for i in range(start, stop):
        line = scratch.block[(i - start) * d :]
        for j in range(d):
            line[j] = X.values[i, j] - X.center[j]
    add_product(scratch.block, False, W, out, stop - start, d, width, scratch.sizes)


@multiply_many.register(DenseColumns)
def _multiply_many_columns(
    X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch
) -> None:
    d, width = W.shape
    for j in range(d):
        line = scratch.block[j * (stop - start) :]
        for k in range(stop - start):
            line[k] = X.values[j, index(start + k)] - X.center[j]
    add_product(scratch.block, True, W, out, stop - start, d, width, scratch.sizes)


@accumulate_many.register(DenseRows)
def _accumulate_many_rows(
    X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch
) -> None:
    add_product(scratch.block, True, R, out, len(out), stop - start, out.shape[1], scratch.sizes)


@accumulate_many.register(DenseColumns)
def _accumulate_many_columns(
    X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch
) -> None:
    add_product(scratch.block, False, R, out, len(out), stop - start, out.shape[1], scratch.sizes)


@multiply_many.register(SparseRows)
def _multiply_many_sparse(
    X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch
) -> None:
    width = W.shape[1]
    for i in range(start, stop):
        line = out[(i - start) * width :]
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            for k in range(width):
                line[k] += x * W[j, k]


@accumulate_many.register(SparseRows)
def _accumulate_many_sparse(
    X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch
) -> None:
    width = out.shape[1]
    for i in range(start, stop):
        line = R[(i - start) * width :]
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            for k in range(width):
                out[j, k] += x * line[k]
