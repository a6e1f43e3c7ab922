"""A lower bound on an optimum that improves with every gradient."""

import math

import numpy as np

from ..kernels import planes
from ..kernels.compiler import Array
from .base import Batch, Objective


class LowerBound:
    """Bounds the least of ``loss + l1·|w|₁ + l2·|w|²/2`` for a convex loss and a positive `l2`.

    The loss lies above its tangent planes, and so above any average of them. One plane gives the
    usual duality gap, which the stiff directions of the latest gradient inflate. Those change sign
    from step to step, so they cancel in a well-chosen average.

    Attributes
    ----------
    value : float
        The best bound so far.
    """

    def __init__(self, n_params: int, l1: float, l2: float) -> None:
        self.l1, self.l2 = l1, l2
        # A loss is never negative, so the first plane is zero.
        self.value = self._height = 0.0
        self._slopes = np.zeros(n_params)

    def add(self, w: Array, loss: float, gradient: Array) -> None:
        """Average in the tangent plane at `w`."""
        height = loss - float(gradient @ w)
        share = planes.best_mixture(gradient, self._slopes, self._height - height, self.l1, self.l2)
        if math.isfinite(height) and 0.0 <= share < 1.0:
            squares = planes.mix(gradient, self._slopes, share, self.l1)
            self._height = height + share * (self._height - height)
            self.value = max(self.value, self._height - squares / (2.0 * self.l2))


class PlaneBounded(Objective):
    """Has one `l1` and one `l2` for all parameters; keeps a `LowerBound` once asked for a gap."""

    l1: float
    l2: float
    _bound: LowerBound | None = None

    def add_plane(self, w: Array, batch: Batch, loss: float, gradient: Array) -> None:
        """Take note of a result of `loss_gradient`."""
        if batch is None and self._bound is not None:
            self._bound.add(w, loss, gradient)

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        if self._bound is not None:
            return max(value - self._bound.value, 1e-14 * value)
        if self.convex and self.l2:
            self._bound = LowerBound(self.n_params, self.l1, self.l2)
        return super().gap_bound(w, value, gradient)
