"""What linear models make of their summed Hessians and gradients, wherever the rows are."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from ..kernels.gram import complete_hessian
from .base import Objective
from .grams import cancellation
from .metrics import CholeskyMetric, Metric, RankRevealingMetric

# The intercept's part in a duality gap is a Newton decrement, not a bound; hence a margin.
_INTERCEPT_MARGIN = 100.0
_UNCENTRED = np.empty(0)


def factor_hessian(
    H: Array, l2: Array, noise: float, design: Any, product: Callable[[Array], Array] | None
) -> Metric:
    """Factor the loss's Hessian plus ``diag(l2)``, in place.

    `product` multiplies that Hessian by columns, from the data; with it, `H` may be singular.
    """
    n_lines, n_classes = design.n_lines, len(H) // design.n_lines
    shift, magnitudes = np.zeros((n_lines, 1)), np.empty(len(H))
    center = design.center if design.intercept else _UNCENTRED
    complete_hessian(H, np.ascontiguousarray(l2), center, shift, magnitudes)
    noise *= cancellation(design, H.diagonal())
    metric = CholeskyMetric(H, noise)
    if product is None or (metric.faithful and metric.least > 1e4 * noise):
        return metric

    def whole_product(V: Array) -> Array:
        sums = V.reshape(n_lines, n_classes, -1).sum(axis=1) * shift
        return product(V) + l2[:, None] * V + np.repeat(sums, n_classes, axis=0)

    return RankRevealingMetric(H, noise, whole_product, np.sqrt(magnitudes))


class DesignObjective(Objective):
    """A loss on `width` scores a row, whose parameters are laid out as `Design` says."""

    caution = 1e3
    design: Any
    width: int
    n_coefs: int

    @property
    def is_penalised(self) -> bool:
        """Whether every coefficient has an L2 term. No intercept has."""
        return self.penalty.n_curved == self.n_coefs

    def uniform_l2(self) -> float:
        """Return the L2 term that all coefficients share; zero if they differ."""
        terms = self.penalty.l2[: self.n_coefs]
        return float(terms[0]) if (terms == terms[0]).all() else 0.0

    def positive(self, diagonal: Array, stride: int = 1) -> Array:
        """Add the L2 term to the loss's `diagonal`, in place; a flat parameter gets one."""
        diagonal += self.penalty.l2[::stride]
        diagonal[diagonal < 1e-290] = 1.0
        return diagonal

    @abstractmethod
    def intercept_curvature(self, w: Array) -> Array | float: ...

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        """A duality gap, and the intercept's part."""
        gap = self.penalty.duality_gap(w, value, gradient, self.n_coefs, self.odds)
        if self.design.intercept and gap < value:
            slopes = gradient[self.n_coefs :]
            gap += _INTERCEPT_MARGIN * float(
                slopes.dot(slopes / (self.intercept_curvature(w) + 1e-300))
            )
        return min(gap, value)

    def needs_certificate(self) -> bool:
        return bool(self.penalty.has_l1) and self.penalty.n_penalised == self.n_coefs

    def scaled_error(self, w: Array, error: Array) -> float:
        """Return the largest ratio of `error` to `w` over the scores, with or without units."""
        spread = self.design.spread()[:, None]
        W, E = (np.abs(v).reshape(-1, self.width)[: len(spread)] for v in (w, error))
        plain = E.max(axis=0) / (W.max(axis=0) + 1e-300)
        scaled = (E * spread).max(axis=0) / ((W * spread).max(axis=0) + 1e-300)
        return float(max(plain.max(), scaled.max()))
