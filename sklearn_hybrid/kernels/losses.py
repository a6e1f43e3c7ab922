"""Losses. Each sees targets and scores, never X. `weights` has one entry a row."""

from typing import Any, NamedTuple

from .compiler import Array, borrowing_kernel, generic
from .elementary import exp, log1p
from .probabilities import LEAST_PROBABILITY, row_sum, scale_row, shift_to_zero
from .rows import index


class SquaredLoss(NamedTuple):
    """``Σ weight · |score - target|² / 2``."""

    targets: Array  # (n_rows * width,)
    weights: Array


class LogisticLoss(NamedTuple):
    """``Σ weight · log(1 + exp(-sign · score))``."""

    signs: Array
    weights: Array


class SoftmaxLoss(NamedTuple):
    """``Σ weight · (log Σ_k exp(score_k) - score_label)``."""

    labels: Array
    weights: Array


class DiagonalForm(NamedTuple):
    """``Σ weight · |score|² / 2``: its gradient is a Hessian product."""

    weights: Array


class SoftmaxForm(NamedTuple):
    """The second-order term of `SoftmaxLoss`: its gradient is a Hessian product."""

    residuals: Array  # (n_rows * width,), as `differentiate` leaves them in z
    labels: Array
    weights: Array


@generic
def differentiate(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    """Return the loss of rows `start` to `stop`, whose scores are in `z`, flat.

    Leaves the derivative by the scores in `r`, and the same without the weights in `z`.
    """


@differentiate.register(SquaredLoss)
def _squared(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    targets, weights = loss.targets[start * width :], loss.weights[start:]
    if width == 1:
        for i in range(stop - start):
            r[i] = weights[i]
    else:
        for i in range(stop - start):
            for k in range(width):
                r[i * width + k] = weights[i]
    total = 0.0
    for i in range((stop - start) * width):
        z[i] -= targets[i]
        r[i] *= z[i]
        total += r[i] * z[i]
    return 0.5 * total


@differentiate.register(LogisticLoss)
def _logistic(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    signs, weights = loss.signs[start:], loss.weights[start:]
    total = 0.0
    for i in range(stop - start):
        margin = signs[i] * z[i]
        e = exp(-abs(margin))
        total += weights[i] * (log1p(e) + (0.0 if margin > 0.0 else -margin))
        z[i] = -signs[i] * (e if margin > 0.0 else 1.0) / (1.0 + e)
        r[i] = weights[i] * z[i]
    return total


@differentiate.register(SoftmaxLoss)
def _softmax(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    return _cross_entropy(loss.labels[start:stop], loss.weights[start:stop], width, z, r)


@borrowing_kernel
def _cross_entropy(labels: Array, weights: Array, width: int, z: Array, r: Array) -> float:
    size, total = len(labels), 0.0
    for i in range(size):
        top = shift_to_zero(z, r, i * width, width)
        total += weights[i] * (top - z[index(i * width + labels[i])])
    for i in range(size * width):
        r[i] = exp(r[i])
    # The other classes are summed apart, so that 1 - p keeps its digits when p is near 1.
    for i in range(size):
        place = index(i * width + labels[i])
        z[place], r[place] = r[place], 0.0
    for i in range(size):
        place = index(i * width + labels[i])
        own, others = z[place], row_sum(r, i * width, width)
        inverse = 1.0 / (others + own)
        scale_row(r, inverse, z, i * width, width)
        z[place] = -others * inverse
        # This entry of r is spent, and takes the row's sum less one.
        r[i] = others if own == 1.0 else max(others + own - 1.0, 0.0)
    for i in range(size):
        total += weights[i] * log1p(r[i])
    for i in range(size):
        scale_row(z, weights[i], r, i * width, width)
    return total


@differentiate.register(DiagonalForm)
def _diagonal_form(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    for i in range(stop - start):
        if width == 1:
            r[i] = loss.weights[index(start + i)] * z[i]
        else:
            scale_row(z, loss.weights[start + i], r, i * width, width)
    return 0.0


@differentiate.register(SoftmaxForm)
def _softmax_form(loss: Any, start: int, stop: int, width: int, z: Array, r: Array) -> Any:
    for i in range(stop - start):
        # The probabilities are `shrunk` residuals, plus one for the row's own class.
        p, scores, out = loss.residuals[(start + i) * width :], z[i * width :], r[i * width :]
        own, weight, shrunk = (
            loss.labels[start + i],
            loss.weights[start + i],
            1.0 - LEAST_PROBABILITY,
        )
        excess = 0.0
        for k in range(width):
            excess += shrunk * p[k] * scores[k]
        for k in range(width):
            out[k] = weight * shrunk * p[k] * (scores[k] - scores[own] - excess)
        out[own] -= weight * excess
    return 0.0
