"""Constraints and penalties with a cheap proximal map, for ``minimize(operator=...)``.

An operator stands for a convex function ``h`` and has the two methods of `Operator`. Any object
with those methods serves; the classes here are the common ones.
"""

import math
from typing import Any

import numpy as np

from .kernels.compiler import Array
from .objectives.penalties import Operator

__all__ = ["Box", "GroupL2", "GroupL2Ball", "L1Ball", "Operator", "Simplex"]


def _sizes(name: str, value: Any, count: int | None = None) -> Array:
    """Return a number, or one for each of `count` groups, that is finite and not negative."""
    array = np.array(value, np.float64)
    if array.shape not in ((), (count,)):
        each = "" if count is None else f", or have one entry for each of the {count} groups"
        raise ValueError(f"{name} must be a number{each}; got shape {array.shape}.")
    if not (np.isfinite(array) & (array >= 0.0)).all():
        raise ValueError(f"{name} must be finite and not negative; got {value!r}.")
    return array


def _onto_simplex(v: Array, total: float) -> Array:
    """Return ``max(v - θ, 0)`` with the θ that makes it sum to `total`."""
    # The shift keeps the digits of `total` when v is large.
    v = v - v.max()
    # θ >= -total, so smaller entries need no sorting.
    top = np.sort(v[v >= -total])[::-1]
    thresholds = (top.cumsum() - total) / np.arange(1, len(top) + 1)
    return np.maximum(v - thresholds.max(initial=-total), 0.0)


class _Constraint:
    def value(self, w: Array) -> float:
        """Return zero: a constraint costs nothing where it holds."""
        return 0.0


class Box(_Constraint):
    """The constraint ``lower <= w <= upper``.

    ``minimize(bounds=...)`` states the same constraint, and lets the solver choose its method.

    Parameters
    ----------
    lower, upper : float or array-like of shape (n_params,), default=-inf and inf
    """

    def __init__(self, lower: Any = -math.inf, upper: Any = math.inf) -> None:
        lower, upper = np.array(lower, np.float64), np.array(upper, np.float64)
        if max(lower.ndim, upper.ndim) > 1 or len({lower.shape, upper.shape} - {()}) > 1:
            raise ValueError(
                "The bounds must be numbers, or vectors of one length; got shapes "
                f"{lower.shape} and {upper.shape}."
            )
        self.lower, self.upper = np.broadcast_arrays(lower, upper)
        empty = np.flatnonzero(~((lower <= upper) & (lower < math.inf) & (upper > -math.inf)))
        if len(empty):
            j = empty[0]
            raise ValueError(
                f"The bounds of parameter {j} leave no value: lower {self.lower.flat[j]:g}, "
                f"upper {self.upper.flat[j]:g}."
            )

    def prox(self, v: Array, step: float) -> Array:
        """Return the point of the box nearest to `v`."""
        if self.lower.shape not in ((), v.shape):
            raise ValueError(f"There are {len(self.lower)} bounds for {len(v)} parameters.")
        return np.minimum(np.maximum(v, self.lower), self.upper)


class Simplex(_Constraint):
    """The constraint ``w >= 0`` and ``Σ w = total``.

    Parameters
    ----------
    total : float, default=1.0
    """

    def __init__(self, total: float = 1.0) -> None:
        self.total = float(_sizes("total", total))

    def prox(self, v: Array, step: float) -> Array:
        """Return the point of the simplex nearest to `v`."""
        return _onto_simplex(v, self.total)


class L1Ball(_Constraint):
    """The constraint ``Σ |w| <= radius``.

    Parameters
    ----------
    radius : float, default=1.0
    """

    def __init__(self, radius: float = 1.0) -> None:
        self.radius = float(_sizes("radius", radius))

    def prox(self, v: Array, step: float) -> Array:
        """Return the point of the ball nearest to `v`."""
        sizes = np.abs(v)
        if sizes.sum() <= self.radius:
            return v.copy()
        return np.copysign(_onto_simplex(sizes, self.radius), v) + 0.0  # -0.0 + 0.0 is 0.0


class _Groups:
    """Parameters in disjoint groups. The last place is for those without a group."""

    def __init__(self, groups: Any) -> None:
        self.groups = groups = np.array(groups)
        if groups.ndim != 1 or groups.dtype.kind not in "iu":
            raise ValueError(
                "groups must be a vector of integers: each parameter's group, or -1 for none."
            )
        labels = np.unique(groups[groups >= 0])
        self.n_groups = len(labels)
        self._places = np.where(groups >= 0, np.searchsorted(labels, groups), len(labels))

    def _norms(self, v: Array) -> Array:
        if v.shape != self.groups.shape:
            raise ValueError(f"groups has {len(self.groups)} entries for {len(v)} parameters.")
        return np.sqrt(np.bincount(self._places, v * v, self.n_groups + 1)[:-1])

    def _resized(self, v: Array, norms: Array, new_norms: Array) -> Array:
        factors = np.ones(self.n_groups + 1)
        np.divide(new_norms, norms, out=factors[:-1], where=norms > 0.0)
        return v * factors[self._places] + 0.0


class GroupL2(_Groups):
    """The group lasso penalty ``Σ_g weight_g · ‖w_g‖₂``, which sets whole groups to zero.

    Parameters
    ----------
    groups : array-like of int, of shape (n_params,)
        The group of each parameter. A negative number leaves it unpenalised.
    weight : float or array-like of shape (n_groups,), default=1.0
        In the order of the sorted group numbers.
    """

    def __init__(self, groups: Any, weight: Any = 1.0) -> None:
        super().__init__(groups)
        self.weight = _sizes("weight", weight, self.n_groups)

    def value(self, w: Array) -> float:
        """Return the penalty."""
        return float((self.weight * self._norms(w)).sum())

    def prox(self, v: Array, step: float) -> Array:
        """Return `v` with each group shortened by ``step · weight``, or to zero."""
        norms = self._norms(v)
        return self._resized(v, norms, np.maximum(norms - step * self.weight, 0.0))


class GroupL2Ball(_Groups, _Constraint):
    """The constraints ``‖w_g‖₂ <= radius_g``: the dual of `GroupL2`.

    Parameters
    ----------
    groups : array-like of int, of shape (n_params,)
        The group of each parameter. A negative number leaves it free.
    radius : float or array-like of shape (n_groups,), default=1.0
        In the order of the sorted group numbers.
    """

    def __init__(self, groups: Any, radius: Any = 1.0) -> None:
        super().__init__(groups)
        self.radius = _sizes("radius", radius, self.n_groups)

    def prox(self, v: Array, step: float) -> Array:
        """Return `v` with each group that is too long shortened to its radius."""
        norms = self._norms(v)
        return self._resized(v, norms, np.minimum(norms, self.radius))
