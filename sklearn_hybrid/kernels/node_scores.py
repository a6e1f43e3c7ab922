"""The linear part of a CRF: features to scores, and residuals back to a gradient.

A node is a token or a pixel. Tables of weights, scores, residuals and gradients are C-ordered
float64 with one column a label, padded with `lanes.padded`. Each function handles the nodes
``start <= i < stop``, whose row in `scores` or `residuals` is ``i - start``, and adds to its last
argument. With ``squared=True`` the features are squared, which turns a table of variances
``p (1 - p)`` into the diagonal of the Hessian.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .lanes import LANES, load, store, zeros

# Nodes summed at a time into a gradient: their features and residuals must stay in the cache.
_NODES_PER_SWEEP = 128


@helper
def _entry(A: Array, i: int, k: int, squared: bool) -> float:
    value = np.float64(A[np.uintp(i), np.uintp(k)])
    return value * value if squared else value


@helper
def _add_columns(zero: Any, A: Array, B: Array, C: Array, j: int, squared: bool) -> None:
    """``C[:, j:j + len(zero)] += A @ B[:, j:j + len(zero)]``, four rows at a time in registers."""
    n_rows, depth = A.shape
    for i in range(0, n_rows - 3, 4):
        c0 = c1 = c2 = c3 = zero
        for k in range(depth):
            b = load(zero, B, k, j)
            c0 = c0 + b * _entry(A, i, k, squared)
            c1 = c1 + b * _entry(A, i + 1, k, squared)
            c2 = c2 + b * _entry(A, i + 2, k, squared)
            c3 = c3 + b * _entry(A, i + 3, k, squared)
        store(load(zero, C, i, j) + c0, C, i, j)
        store(load(zero, C, i + 1, j) + c1, C, i + 1, j)
        store(load(zero, C, i + 2, j) + c2, C, i + 2, j)
        store(load(zero, C, i + 3, j) + c3, C, i + 3, j)
    for i in range(n_rows - n_rows % 4, n_rows):
        c0 = load(zero, C, i, j)
        for k in range(depth):
            c0 = c0 + load(zero, B, k, j) * _entry(A, i, k, squared)
        store(c0, C, i, j)


@helper
def _add_product(A: Array, B: Array, C: Array, squared: bool) -> None:
    width = C.shape[1]
    for j in range(0, width - LANES, 2 * LANES):
        _add_columns(zeros(8), A, B, C, j, squared)
    if width % (2 * LANES):
        _add_columns(zeros(4), A, B, C, width - LANES, squared)


@borrowing_kernel
def add_dense_scores(X: Array, start: int, stop: int, weights: Array, scores: Array) -> None:
    """``scores[: stop - start] += X[start:stop] @ weights``."""
    _add_product(X[start:stop], weights, scores, False)


@borrowing_kernel
def add_dense_gradient(
    X: Array, start: int, stop: int, residuals: Array, squared: bool, gradient: Array
) -> None:
    """``gradient += X[start:stop].T @ residuals[: stop - start]``."""
    for first in range(start, stop, _NODES_PER_SWEEP):
        columns = X[first : min(first + _NODES_PER_SWEEP, stop)].T
        _add_product(columns, residuals[first - start :], gradient, squared)


class SparseNodes(NamedTuple):
    """Sparse features, as two CSR structures over the nodes. Empty `values` stand for ones.

    An attribute with weights for many labels owns a row of the weight table. Any other is spelled
    out as cells: one entry for each of its labels, which points into the flattened table.
    """

    row_starts: Array
    rows: Array
    row_values: Array
    cell_starts: Array
    cells: Array
    cell_labels: Array
    cell_values: Array


@helper
def _value(values: Array, k: int, squared: bool) -> float:
    value = values[k] if len(values) else 1.0
    return value * value if squared else value


@helper
def _gather(zero: Any, X: SparseNodes, i: int, weights: Array, out: Array, t: int, j: int) -> None:
    score = load(zero, out, t, j)
    for k in range(X.row_starts[i], X.row_starts[i + 1]):
        score = score + load(zero, weights, X.rows[k], j) * _value(X.row_values, k, False)
    store(score, out, t, j)


@helper
def _scatter(residual: Any, X: SparseNodes, i: int, squared: bool, out: Array, j: int) -> None:
    for k in range(X.row_starts[i], X.row_starts[i + 1]):
        row = X.rows[k]
        store(
            load(residual, out, row, j) + residual * _value(X.row_values, k, squared), out, row, j
        )


@borrowing_kernel
def add_sparse_scores(X: SparseNodes, start: int, stop: int, weights: Array, scores: Array) -> None:
    """`add_dense_scores` for sparse features."""
    width = scores.shape[1]
    wide = width - width % 12
    flat = weights.reshape(-1)
    for i in range(start, stop):
        t = np.uintp(i - start)
        for j in range(0, wide, 12):
            _gather(zeros(12), X, i, weights, scores, t, j)
        for j in range(wide, width, LANES):
            _gather(zeros(4), X, i, weights, scores, t, j)
        for k in range(X.cell_starts[i], X.cell_starts[i + 1]):
            scores[t, X.cell_labels[k]] += flat[X.cells[k]] * _value(X.cell_values, k, False)


@borrowing_kernel
def add_sparse_gradient(
    X: SparseNodes, start: int, stop: int, residuals: Array, squared: bool, gradient: Array
) -> None:
    """`add_dense_gradient` for sparse features."""
    width = residuals.shape[1]
    wide = width - width % 12
    flat = gradient.reshape(-1)
    for i in range(start, stop):
        t = np.uintp(i - start)
        for j in range(0, wide, 12):
            _scatter(load(zeros(12), residuals, t, j), X, i, squared, gradient, j)
        for j in range(wide, width, LANES):
            _scatter(load(zeros(4), residuals, t, j), X, i, squared, gradient, j)
        for k in range(X.cell_starts[i], X.cell_starts[i + 1]):
            flat[X.cells[k]] += residuals[t, X.cell_labels[k]] * _value(X.cell_values, k, squared)
