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
from .partial import prefetch_line
from .rows import index

# Nodes summed at a time into a gradient: their features and residuals must stay in the cache.
_NODES_PER_SWEEP = 128
# How many entries before its use a row of a table is asked for.
_AHEAD = 24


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
    """Unlike `tiles.add_product`, this converts and squares `A` as it reads, and needs no slack."""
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
    out as cells, one for each of its labels: `cells` point into the flattened weight table, and
    `cell_scores` into a flattened table of all nodes' scores, modulo 2³².
    """

    row_starts: Array
    rows: Array
    row_values: Array
    cell_starts: Array
    cells: Array
    cell_scores: Array
    cell_values: Array


@helper
def _value(values: Array, k: int, squared: bool) -> float:
    value = values[k] if len(values) else 1.0
    return value * value if squared else value


@helper
def _prefetch_row(X: SparseNodes, k: int, table: Array, j: int, lanes: int) -> None:
    prefetch_line(table, X.rows[min(k + index(_AHEAD), index(len(X.rows) - 1))], j, lanes)


@helper
def _gather(
    zero: Any, X: SparseNodes, nodes: Any, weights: Array, scores: Array, span: Any
) -> None:
    j, lanes = span
    for t, i in enumerate(nodes):
        score = load(zero, scores, t, j)
        for k in range(X.row_starts[i], X.row_starts[i + 1]):
            _prefetch_row(X, k, weights, j, lanes)
            score = score + load(zero, weights, X.rows[k], j) * _value(X.row_values, k, False)
        store(score, scores, t, j)


@helper
def _scatter(
    zero: Any, X: SparseNodes, nodes: Any, residuals: Array, squared: bool, out: Array, span: Any
) -> None:
    j, lanes = span
    for t, i in enumerate(nodes):
        residual = load(zero, residuals, t, j)
        for k in range(X.row_starts[i], X.row_starts[i + 1]):
            _prefetch_row(X, k, out, j, lanes)
            row, value = X.rows[k], _value(X.row_values, k, squared)
            store(load(zero, out, row, j) + residual * value, out, row, j)


@borrowing_kernel
def add_sparse_scores(X: SparseNodes, start: int, stop: int, weights: Array, scores: Array) -> None:
    """`add_dense_scores` for sparse features."""
    width, nodes = scores.shape[1], range(start, stop)
    for j in range(0, width - 23, 24):
        _gather(zeros(24), X, nodes, weights, scores, (j, 24))
    for j in range(width - width % 24, width - 7, 8):
        _gather(zeros(8), X, nodes, weights, scores, (j, 8))
    if width % 8:
        _gather(zeros(4), X, nodes, weights, scores, (width - LANES, 4))
    source, target = weights.reshape(-1), scores.reshape(-1)
    for k in range(X.cell_starts[start], X.cell_starts[stop]):
        place = np.uint32(X.cell_scores[k] - start * width)
        target[place] += source[X.cells[k]] * _value(X.cell_values, k, False)


@borrowing_kernel
def add_sparse_gradient(
    X: SparseNodes, start: int, stop: int, residuals: Array, squared: bool, gradient: Array
) -> None:
    """`add_dense_gradient` for sparse features."""
    width, nodes = residuals.shape[1], range(start, stop)
    for j in range(0, width - 23, 24):
        _scatter(zeros(24), X, nodes, residuals, squared, gradient, (j, 24))
    for j in range(width - width % 24, width - 7, 8):
        _scatter(zeros(8), X, nodes, residuals, squared, gradient, (j, 8))
    if width % 8:
        _scatter(zeros(4), X, nodes, residuals, squared, gradient, (width - LANES, 4))
    source, target = residuals.reshape(-1), gradient.reshape(-1)
    for k in range(X.cell_starts[start], X.cell_starts[stop]):
        place = np.uint32(X.cell_scores[k] - start * width)
        target[X.cells[k]] += source[place] * _value(X.cell_values, k, squared)
