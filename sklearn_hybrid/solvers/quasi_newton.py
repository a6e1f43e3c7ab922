"""L-BFGS directions for smooth objectives, on top of a model of the Hessian."""

import functools
import math

import numpy as np

from ..kernels.compiler import Array
from ..kernels.vectors import rescaled
from .base import Point, Problem
from .curvature import Curvature
from .direction import Auditor, Direction, Step, along
from .pairs import Pairs

# On a quadratic the line search is exact, and L-BFGS is conjugate gradients whatever its memory;
# more than one pair only guards against rounding.
_QUADRATIC_MEMORY = 2
# Relative to w. A round share would land on round points such as 0, which are often stationary.
_FIRST_STEP = 0.618
# On a loss that decays exponentially a Newton step leaves 1/e of the slope, and is far too short.
_NEWTON_STEEP = 0.25
# A useless step that promised this share of the objective has overshot.
_PROMISING = 1e-4
# Pairs can add only their rounding to a quadratic's model whose error is this small.
_PRECISE = 1e-4


class PlainQuasiNewton(Direction):
    """L-BFGS from a multiple of the identity, as in the talk."""

    _gamma = 0.0

    def __init__(self, problem: Problem, memory: int) -> None:
        super().__init__(problem)
        self.pairs = Pairs(problem, memory)

    @functools.cached_property
    def _inverse(self) -> Array:
        return np.ones(self.pairs.size)

    def propose(self, point: Point) -> Step:
        if self.pairs.count:
            self._gamma = self.pairs.gamma(self._inverse)
        if self._gamma:
            direction = self.pairs.diagonal_direction(point.gradient, self._inverse, self._gamma)
            return along(point, direction)
        # Before the first pair there is no scale, so the first step is kept short.
        size = float(np.abs(point.gradient).sum())
        reach = _FIRST_STEP * max(np.abs(point.w).max(), 1.0)
        return along(point, point.gradient / -(size or 1.0) * reach)

    def learn(self, old: Point, new: Point, length: float) -> None:
        self.pairs.add(old, new)

    def recover(self) -> bool:
        had_pairs = self.pairs.count > 0
        self.pairs.clear()
        return had_pairs


class QuasiNewton(PlainQuasiNewton, Auditor):
    """L-BFGS from whatever `curvature` holds. With a fresh, full model it is Newton's method."""

    def __init__(self, problem: Problem, memory: int, curvature: Curvature) -> None:
        objective = problem.objective
        long_quadratic = objective.quadratic and objective.n_params > 10_000
        super().__init__(problem, min(memory, _QUADRATIC_MEMORY) if long_quadratic else memory)
        self.curvature = curvature
        self._latest: Point | None = None
        self._promising = False  # whether the latest step promised more than rounding could hide

    def propose(self, point: Point) -> Step:
        curvature = self.curvature
        # A fresh model knows better than old pairs, unless it is only a diagonal.
        if curvature.update(point) and (curvature.level or self.problem.objective.quadratic):
            self.pairs.clear()
        return self._step(point)

    def _step(self, point: Point) -> Step:
        self._latest, metric = point, self.curvature.metric
        assert metric is not None
        objective, current = self.problem.objective, self.curvature.pace.is_current(point)
        error = metric.error if metric.faithful else 1.0
        if objective.quadratic and current and error <= _PRECISE:
            self.pairs.clear()
        if not self.pairs.count or (current and metric.faithful):
            self._gamma = 1.0
        direction = self.pairs.direction(point.gradient, metric.solve, self._gamma)
        self.problem.work += metric.solve_cost
        step = along(
            point, direction, current and metric.faithful, error if current else max(error, 0.5)
        )
        self._promising = step.decrement > _PROMISING * abs(point.value)
        if point.batch is not None or objective.quadratic or not objective.convex:
            return step
        if current and self.curvature.level:
            return step._replace(steep=_NEWTON_STEEP)
        far = step.decrement > self.curvature.pace.tol * objective.gap_unit(point.value)
        return step._replace(may_estimate=far and not metric.faithful)

    def learn(self, old: Point, new: Point, length: float) -> None:
        self._gamma = rescaled(self._gamma, length * self.pairs.add(old, new))
        self.curvature.learn(old, new, length)

    def inherit(self, earlier: Direction | None) -> None:
        if isinstance(earlier, QuasiNewton):
            self.curvature.inherit(earlier.curvature)

    def recover(self) -> bool:
        point, curvature = self._latest, self.curvature
        assert point is not None
        better = curvature.level + 1 < len(curvature.models(point))
        if better and curvature.models(point)[curvature.level].full:
            curvature.build(point, curvature.level + 1)
        elif not curvature.pace.is_current(point):
            curvature.build(point, curvature.level)
        elif not (self._promising and curvature.damp(point)):
            return super().recover() and not (curvature.metric and curvature.metric.faithful)
        self.pairs.clear()
        return True

    def escalate(self) -> bool:
        point, curvature = self._latest, self.curvature
        assert point is not None
        level = max(curvature.first_full(point), curvature.level + 1)
        if level >= len(curvature.models(point)):
            return False
        curvature.build(point, level)
        self.pairs.clear()
        return True

    def audit_cost(self, point: Point) -> float:
        models = self.curvature.models(point)[self.curvature.first_full(point) :]
        return models[0].cost if models else math.inf

    def audit(self, point: Point) -> Step:
        self.curvature.build_faithful(point)
        self.pairs.clear()
        return self._step(point)
