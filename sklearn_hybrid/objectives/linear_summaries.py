"""What linear models make of their summed Hessians and gradients, wherever the rows are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from .metrics import EPSILON, CholeskyMetric, Metric, RankRevealingMetric

# The intercept's part in a duality gap is a Newton decrement, not a bound; hence a margin.
_INTERCEPT_MARGIN = 100.0


def factor_hessian(
    H: Array, l2: Array, noise: float, design: Any, product: Callable[[Array], Array] | None
) -> Metric:
    """Factor the loss's Hessian plus ``diag(l2)``, in place.

    `product` multiplies that Hessian by columns, from the data; with it, `H` may be singular.
    """
    n_lines, n_classes = design.n_lines, len(H) // design.n_lines
    diagonal, shift = H.ravel()[:: len(H) + 1], np.zeros((n_lines, 1))
    if n_classes > 1:
        # Shifting all classes alike is given curvature; the gradient is zero there.
        shift, lines = diagonal.reshape(n_lines, -1).mean(axis=1)[:, None], np.arange(n_lines)
        shift /= n_classes
        H.reshape(n_lines, n_classes, n_lines, n_classes)[lines, :, lines, :] += shift[:, None]
    # The sizes of the columns before centring. One that varies only by their rounding is constant.
    magnitudes = diagonal.copy()
    if design.intercept:
        magnitudes[:-n_classes] += (design.center[:, None] ** 2 * diagonal[-n_classes:]).ravel()
    diagonal += l2
    diagonal[diagonal <= (4.0 * EPSILON) ** 2 * magnitudes] = 0.0
    metric = CholeskyMetric(H, noise)
    if product is None or (metric.faithful and metric.least > 1e4 * noise):
        return metric

    def whole_product(V: Array) -> Array:
        sums = V.reshape(n_lines, n_classes, -1).sum(axis=1) * shift
        return product(V) + l2[:, None] * V + np.repeat(sums, n_classes, axis=0)

    return RankRevealingMetric(H, whole_product, np.sqrt(magnitudes))


def linear_gap(objective: Any, w: Array, value: float, gradient: Array) -> float:
    """Return the `gap_bound` of a linear model: a duality gap, and the intercept's part."""
    n_coefs = objective.n_coefs
    gap = objective.penalty.duality_gap(w, value, gradient, n_coefs, objective.quadratic)
    if objective.design.intercept and gap < value:
        decrements = gradient[n_coefs:] ** 2 / (objective.intercept_curvature(w) + 1e-300)
        gap += _INTERCEPT_MARGIN * float(decrements.sum())
    return min(gap, value)


def scaled_error(spread: Array, width: int, w: Array, error: Array) -> float:
    """Return the largest ratio of `error` to `w` over the scores, with or without units."""
    spread = spread[:, None]
    W, E = (np.abs(v).reshape(-1, width)[: len(spread)] for v in (w, error))
    plain = E.max(axis=0) / (W.max(axis=0) + 1e-300)
    scaled = (E * spread).max(axis=0) / ((W * spread).max(axis=0) + 1e-300)
    return float(max(plain.max(), scaled.max()))
