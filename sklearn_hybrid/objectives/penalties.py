"""Everything that is added to a loss: an L2 term, an L1 term and bounds, or any operator."""

import functools
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..kernels import separable
from ..kernels.compiler import Array


class Operator(Protocol):
    """A convex penalty or constraint ``h`` with a cheap proximal map."""

    def value(self, w: Array) -> float:
        """Return ``h(w)`` for a feasible `w`; zero for a constraint."""

    def prox(self, v: Array, step: float) -> Array:
        """Return the minimiser of ``h(w) + |w - v|² / (2 step)``.

        A `step` of zero asks for the feasible point nearest to `v`.
        """


class Penalty:
    """``Σ l2 w² / 2``, plus either ``Σ l1 |w|`` within ``lower <= w <= upper``, or an operator.

    Each array is float64, with one entry a parameter. The L2 term counts as part of the smooth
    function; `value`, `change` and `prox` speak of the rest.
    """

    def __init__(
        self,
        l2: Array,
        l1: Array | None = None,
        lower: Array | None = None,
        upper: Array | None = None,
        operator: Operator | None = None,
    ) -> None:
        self.l2 = l2
        self.operator = operator
        self.n_curved = int(np.count_nonzero(l2))
        self.has_l1 = l1 is not None and np.count_nonzero(l1) > 0
        self.has_bounds = any([b is not None and np.isfinite(b).any() for b in (lower, upper)])
        self.smooth = operator is None and not self.has_l1 and not self.has_bounds
        self._given = (l1, lower, upper)

    @functools.cached_property
    def terms(self) -> separable.Separable:
        """The L1 weights and the bounds, in full."""
        (l1, lower, upper), zeros = self._given, np.zeros(len(self.l2))
        return separable.Separable(
            zeros if l1 is None else l1,
            zeros - math.inf if lower is None else lower,
            zeros + math.inf if upper is None else upper,
        )

    @functools.cached_property
    def n_penalised(self) -> int:
        """How many parameters have an L1 or an L2 term."""
        return int(np.count_nonzero(self.terms.l1 + self.l2))

    def terms_at(self, chosen: Array) -> separable.Separable:
        return separable.Separable(*(array[chosen] for array in self.terms))

    def scaled(self, strength: float) -> Penalty:
        """Return the penalty with `strength` times its L1 and L2 terms."""
        l1, lower, upper = self.terms
        bounds = (None, None) if self.smooth else (lower, upper)
        return Penalty(strength * self.l2, strength * l1 if self.has_l1 else None, *bounds)

    def value(self, w: Array) -> float:
        if self.operator is not None:
            return float(self.operator.value(w))
        return separable.l1_norm(self.terms.l1, w) if self.has_l1 else 0.0

    def change(self, w: Array, new: Array) -> float:
        """Return ``value(new) - value(w)``, without cancellation where that is possible."""
        if self.has_l1:
            return separable.l1_change(self.terms.l1, w, new)
        return self.value(new) - self.value(w)

    def prox(self, v: Array, steps: Array) -> Array:
        """The proximal map, with a step for each coordinate. An operator needs them all equal."""
        if self.operator is not None:
            return np.array(self.operator.prox(v, float(steps[0])), np.float64)
        return v if self.smooth else separable.prox(self.terms, v, steps)

    def project(self, w: Array) -> Array:
        """Return the feasible point nearest to `w`."""
        return self.prox(w, np.zeros(len(w))) if self.has_bounds or self.operator else w

    def duality_gap(
        self,
        w: Array,
        value: float,
        gradient: Array,
        size: int,
        odds: Callable[[Array, float], float],
    ) -> float:
        """Bound the gap of a convex, non-negative loss, over the first `size` parameters."""
        l2 = self.l2[:size]
        if self.smooth:
            return separable.ridge_gap(l2, gradient)
        if self.operator is not None:
            return math.inf
        loss = max(value - self.value(w) - 0.5 * float(self.l2.dot(w * w)), 0.0)
        return separable.duality_gap(self.terms, l2, w, gradient, loss, odds(w, loss))
