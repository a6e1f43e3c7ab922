"""A lower bound on an optimum that improves with every gradient."""

import math

import numpy as np

from ..kernels import planes
from ..kernels.compiler import Array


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
