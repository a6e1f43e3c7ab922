"""What all solvers share: their settings, their result, and the points that they visit."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from ..kernels import elementwise
from ..kernels.compiler import Array
from ..kernels.threads import n_threads, serial_blas
from ..objectives.base import Batch, Objective


class NotFiniteError(ValueError):
    """A run cannot start where it was asked to."""


class Point(NamedTuple):
    """The objective at `w`, estimated from `batch`. The gradient is that of its smooth part.

    An `interpolated` point was not evaluated. That field then has the parameters and the value of
    the best point that was. On a quadratic, interpolation is exact instead, but for the rounding
    of the gradient, which has grown by the factor `drift`.
    """

    w: Array
    value: float
    gradient: Array
    batch: Batch
    interpolated: tuple[Array, float] | None = None
    drift: float = 1.0

    @property
    def evaluated(self) -> tuple[Array, float]:
        """The parameters and the value to report."""
        return self.interpolated or (self.w, self.value)


class Progress(NamedTuple):
    """One iteration, as an observer sees it. `gap` is the latest estimate of the relative gap."""

    w: Array
    objective: float
    passes: float
    seconds: float
    batch_size: int
    step: float
    gap: float


@dataclass
class Handover:
    """Carries a run's direction, and so its curvature, to the next run on a like problem."""

    direction: Any = None


@dataclass
class Settings:
    """What an estimator tells any solver. An `observer` that returns true ends the run."""

    tol: float = 1e-6
    max_iter: int | None = None
    random_state: Any = 0
    observer: Callable[[Progress], bool | None] | None = None
    handover: Handover | None = None

    def generator(self) -> np.random.Generator:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return np.random.default_rng(seed)


@dataclass
class Result:
    """`status` is "converged", "max_iter", "stalled" or "stopped"; empty while the run goes on.

    `gap` is relative. It is `certified` if it is a bound, and not an estimate.
    """

    w: Array
    value: float
    gap: float
    n_iter: int
    status: str
    passes: float
    history: dict[str, Array]
    certified: bool


class Problem:
    """An objective with its penalty added, and an account of the work spent on it.

    Attributes
    ----------
    passes : float
        How often the data has been read.
    work : float
        The same, with curvature counted at its cost.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.penalty = objective, objective.penalty
        self.passes = self.work = 0.0

    def charge(self, batch: Batch, cost: float | None = None, times: float = 1.0) -> None:
        share = times * self.objective.share(batch)
        self.passes += share
        self.work += share if cost is None else cost

    def evaluate(self, w: Array, batch: Batch = None) -> Point:
        """A point at which anything is not finite gets an infinite value."""
        self.charge(batch)
        loss, gradient = self.objective.loss_gradient(w, batch)
        scale = 1.0 / self.objective.share(batch)
        value = scale * loss + elementwise.add_ridge(gradient, scale, self.penalty.l2, w)
        if not self.penalty.smooth:
            value += self.penalty.value(w)
        return Point(w, value if math.isfinite(value) else math.inf, gradient, batch)

    def start(self, w: Array, batch: Batch = None) -> Point:
        point = self.evaluate(self.penalty.project(w), batch)
        if math.isinf(point.value):
            raise NotFiniteError(
                "The objective or its gradient is not finite at the starting point. Look for NaN, "
                "infinity or values near the limits of float64 in the input."
            )
        return point

    def extend(self, point: Point, added: Array, batch: Batch) -> Point:
        """Return `point` on a larger `batch`, evaluating only the `added` examples."""
        new = self.evaluate(point.w, added)
        weight = self.objective.share(added) / self.objective.share(batch)
        gradient = elementwise.blend(1.0 - weight, point.gradient, weight, new.gradient)
        return Point(point.w, (1.0 - weight) * point.value + weight * new.value, gradient, batch)

    def scaling(self, point: Point) -> Array:
        """Return the objective's diagonal curvatures; all equal if its operator needs that."""
        self.charge(point.batch)
        scaling = self.objective.scaling(point.w, point.batch)
        return scaling if self.penalty.operator is None else np.full(len(scaling), scaling.max())

    def hessian_product(self, point: Point, v: Array) -> Array:
        self.charge(point.batch)
        product = self.objective.hessian_product(point.w, point.batch, v)
        elementwise.add_ridge(product, 1.0 / self.objective.share(point.batch), self.penalty.l2, v)
        return product


def within_run[T](objective: Objective, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` with the threads of `objective`. Trial steps may overflow, in silence."""
    as_it_is = objective.threaded_blas or objective.tiny
    earlier = n_threads.set(objective.n_threads)
    try:
        with contextlib.nullcontext() if as_it_is else serial_blas, np.errstate(all="ignore"):
            return function(*arguments)
    finally:
        n_threads.reset(earlier)


class Solver(BaseEstimator, ABC):
    """A method with its options. It keeps no state, so one instance serves many fits."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {"monitor": ["boolean"]}
    monitor: bool

    def uses_hessians(self) -> bool:
        """Tell whether the method may form a Hessian to find its steps."""
        return False

    def shortcut(self, objective: Objective, w: Array, settings: Settings) -> Result | None:
        """Return what `minimize` would, if that is the objective's own `Shortcut`."""
        return None

    def minimize(self, objective: Objective, w: Array, settings: Settings) -> Result:
        """Minimise `objective` from `w`, which is not changed."""
        return within_run(objective, self._run, Problem(objective), w, settings)

    @abstractmethod
    def _run(self, problem: Problem, w: Array, settings: Settings) -> Result: ...
