"""Coordinate ascent on the dual of a loss with an L2 term: a sparse row at a time.

Row i holds scores u, and the loss's derivative r at them. The coefficients are ``-C Σ x_i r_i``,
and give the row the scores z. A step moves u to where it equals z, which moves with r. The
intercept acts as one more feature, whose prior mean the caller renews after each epoch.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, generic, helper
from .elementary import log1p
from .losses import LogisticLoss, SoftmaxLoss, SquaredLoss, differentiate
from .partial import prefetch
from .products import add_sparse_row, sparse_dot
from .rows import centred_entry, index, prefetch_row, row_span
from .table_products import accumulate_many, multiply_many

# A row's line of the state: its centred squared length, its product with the shift, u, and r.
LENGTH, SHIFT, SCORES = range(3)
# A Newton step that changes no score by more than this is a row's last.
_SHORT, _MOST_STEPS = 0.3, 50
# How many rows ahead of their use a row's numbers are asked for.
_AHEAD = 6


class DualSums(NamedTuple):
    """What centring and the intercept add to the scores. Each array has an entry a score."""

    pull: Array  # -Σ r_i
    shifted: Array  # the same, with each row times its product with the shift
    bias: Array  # the intercept's prior mean
    variance: float  # and its prior variance
    shift_square: float


@borrowing_kernel
def measure_rows(
    X: Any, shift: Array, shift_square: float, state: Array, stride: int, first: int, last: int
) -> float:
    """Fill these rows' `LENGTH` and `SHIFT`. Return their squares in the unshifted columns."""
    rare = 0.0
    for i in range(first, last, stride):
        square = product = 0.0
        for position in range(*row_span(X, i)):
            prefetch(X.values, position)  # keeps the compiler from slow vector gathers
            j, x = centred_entry(X, i, position)
            square, product = square + x * x, product + x * shift[j]
            rare += x * x * (shift[j] == 0.0)
        state[i, LENGTH], state[i, SHIFT] = max(square - 2.0 * product + shift_square, 0.0), product
    return rare


@generic
def _solve(loss: Any, i: int, reach: float, residuals: Array, step: Array) -> Any:
    """Divide `step` by ``1 + reach · H``, for the unweighted loss's H at these `residuals`.

    Returns its size, or zero if H is constant.
    """


@_solve.register(SquaredLoss)
def _solve_squared(loss: Any, i: int, reach: float, residuals: Array, step: Array) -> Any:
    for k in range(len(step)):
        step[k] /= 1.0 + reach
    return 0.0


@_solve.register(LogisticLoss)
def _solve_logistic(loss: Any, i: int, reach: float, residuals: Array, step: Array) -> Any:
    step[0] /= 1.0 + reach * abs(residuals[0]) * (1.0 - abs(residuals[0]))
    return abs(step[0])


@_solve.register(SoftmaxLoss)
def _solve_softmax(loss: Any, i: int, reach: float, residuals: Array, step: Array) -> Any:
    # H is diag(p) - p pᵀ, so this is Sherman and Morrison's formula.
    residuals[loss.labels[i]] += 1.0
    total = mean = size = 0.0
    for k in range(len(step)):
        residuals[k] /= 1.0 + reach * residuals[k]
        total, mean = total + residuals[k], mean + residuals[k] * step[k]
    for k in range(len(step)):
        step[k] += reach * residuals[k] * (mean / total - step[k])
        size = max(size, abs(step[k]))
    return size


@helper
def _settle(
    loss: Any, i: int, width: int, reach: float, fresh: bool,
    z: Array, old: Array, u: Array, r: Array, residuals: Array, step: Array,
) -> float:  # fmt: skip
    """Solve ``u = z - reach · (r(u) - old)`` for `u` and `r`, and return the loss at `u`."""
    weight, value, size = loss.weights[i], 0.0, np.inf
    for count in range(_MOST_STEPS + 1):
        for k in range(width):
            residuals[k] = u[k] if count or fresh else r[k] / weight
        if count or fresh:
            value = differentiate(loss, i, i + 1, width, residuals, r)
        if size < _SHORT or count == _MOST_STEPS:
            break
        for k in range(width):
            step[k] = u[k] - z[k] + reach * (r[k] - old[k])
        size = _solve(loss, i, reach * weight, residuals, step)
        # The curvature grows by a factor of e, at most, for each unit of a step.
        length = log1p(size) / size if size > 1.0 else 1.0
        for k in range(width):
            u[k] -= length * step[k]
    return value


@borrowing_kernel
def ascend(
    X: Any, loss: Any, order: Array, C: float, fresh: bool, coef: Array, scratch: Any,
    sums: DualSums, state: Array, work: Array,
) -> Any:  # fmt: skip
    """Visit the rows in `order`, for the first time if `fresh`. `work` has five lines of zeros.

    `coef` is without the shift's part. Returns the sums of the rows' loss at u, of ``r·u``, and of
    their parts of the duality gap as each was visited.
    """
    width = 1 if coef.ndim == 1 else coef.shape[1]
    z, old, start = work[0, :width], work[1, :width], work[2, :width]
    residuals, step = work[3, :width], work[4, :width]
    value = product = gap = 0.0
    for t, i in enumerate(order):
        ahead = order[min(t + _AHEAD, len(order) - 1)]
        prefetch(X.indptr, ahead)
        prefetch(state, ahead * state.shape[1])
        prefetch(loss[0], ahead)
        prefetch(loss.weights, ahead)
        following, later = order[min(t + 1, len(order) - 1)], order[min(t + 2, len(order) - 1)]
        line = state[index(i)]
        u, r = line[SCORES : SCORES + width], line[SCORES + width :]
        reach = C * line[LENGTH] + sums.variance
        common = C * (sums.shift_square - line[SHIFT]) + sums.variance
        for k in range(width):
            z[k] = sums.bias[k] + common * sums.pull[k] - C * sums.shifted[k]
        if coef.ndim == 1:
            z[0] += sparse_dot(X, i, coef, X.indptr[following] - X.indptr[i])
        else:
            prefetch_row(X, later)
            multiply_many(X, i, i + 1, coef, z, scratch)
        for k in range(width):
            u[k] = z[k] if fresh else u[k]
            old[k], start[k] = r[k], u[k]
        value += _settle(loss, i, width, reach, fresh, z, old, u, r, residuals, step)
        along = square = 0.0
        for k in range(width):
            change = old[k] - r[k]
            along, square = along + change * (start[k] - u[k]), square + change * change
            product, step[k] = product + r[k] * u[k], C * change
            sums.pull[k] += change
            sums.shifted[k] += change * line[SHIFT]
        gap += 0.5 * (along + reach * square) ** 2 / along if along > 0.0 else 0.0
        if coef.ndim == 1:
            add_sparse_row(X, i, step[0], coef, X.indptr[later] - X.indptr[i])
        else:
            accumulate_many(X, i, i + 1, step, coef, scratch)
    return value, product, gap
