"""Which model of the Hessian to hold, and when to renew it.

Costs are in passes. A better model is bought when the passes that it should save, judged from the
recent rate of progress, exceed its price, and the run has already cost about as much. So an easy
problem never pays for a Hessian, and a hard one pays at most a constant factor for the wait.
"""

import math

from ..objectives.base import DRIFT, CurvatureModel
from ..objectives.metrics import Metric
from .base import Point, Problem

# What any run spends on curvature without evidence: few fits end in fewer passes.
_OPENING_BUDGET = 5.0
# Where the diagonal should suffice, a better model must save this many passes beyond its price.
_UNSAVED = 8.0
# One that costs fewer than this is worth having even then.
_NOTABLE = 2.2
# A model from a batch with more sampling noise than this is renewed when the batch grows.
_NOISY = 2e-3
# A run that should end within this many times the price of a model does not renew it.
_ENDING = 1.5
# A step that is cut to under the first share has run where only saturated examples give curvature.
# Under the second, its model is useless.
_OVERSHOT, _USELESS = 0.05, 1e-8
# The damping that then begins, and at which it ends, as shares of the objective.
_FIRST_DAMPING, _LAST_DAMPING = 1e-3, 1e-8


class Pace:
    """The progress since a model was built."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.decreases: list[float] = []
        self.built_at: Point | None = None
        self.inherited = False  # whether an earlier run paid for the model
        self._work_then = 0.0

    def restart(self, point: Point, inherited: bool = False) -> None:
        self.built_at, self._work_then, self.inherited = point, self.problem.work, inherited
        del self.decreases[:-1]

    def learn(self, old: Point, new: Point) -> None:
        self.decreases.append(max(old.value - new.value, 1e-16 * abs(old.value), 1e-300))

    def remaining(self, point: Point) -> float:
        """Return the iterations still needed at the recent rate."""
        span = min(len(self.decreases) - 1, max(3, len(self.decreases) // 2))
        if span < 1:
            return 0.0
        gain = math.log(self.decreases[-1 - span] / self.decreases[-1]) / span
        needed = math.log(self.decreases[-1] / max(0.1 * self.tol * abs(point.value), 1e-300))
        return max(needed, 0.0) / max(gain, 0.01) + 0.25 * len(self.decreases)

    def budget(self, point: Point, step_cost: float = 1.0) -> float:
        """Return what a better model may cost now, when an iteration costs `step_cost`."""
        if self.built_at is None:
            return _OPENING_BUDGET * self.problem.objective.share(point.batch)
        # A quadratic's model is built once; any other's is likely to be renewed.
        credit = 2.0 if self.problem.objective.quadratic else 1.3
        return min(0.5 * step_cost * self.remaining(point), credit * self.problem.work)

    def is_current(self, point: Point) -> bool:
        """Tell whether the model describes the Hessian at `point` itself."""
        then = self.built_at
        return (
            then is not None
            and then.batch is point.batch
            and (then.w is point.w or self.problem.objective.quadratic)
        )

    def is_stale(self, point: Point, cost: float, drift: float = DRIFT) -> bool:
        """Tell whether building the same model again is worth it; see `CurvatureModel`."""
        then = self.built_at
        assert then is not None
        if self.is_current(point):
            return False
        since = self.problem.work - self._work_then
        objective = self.problem.objective
        outgrown = (
            then.batch is not None
            and then.batch is not point.batch
            and objective.sampling_noise(1.0, then.batch) > _NOISY
        )
        if outgrown or then.value - point.value > drift * abs(point.value):
            known = point.batch is None and len(self.decreases) > 2
            ending = known and self.remaining(point) < _ENDING * cost
            return (since >= 0.5 * cost or self.inherited) and not ending
        # A crude model seldom explains slow progress, so its renewals are ever further apart.
        wait = cost + 2.0 + min(drift, 1.0) * self._work_then
        return since >= wait and self.remaining(point) > 2.0 * cost + 3.0


class Curvature:
    """Holds one of the objective's curvature models, and never goes back to a worse one."""

    def __init__(self, problem: Problem, tol: float, only_diagonal: bool = False) -> None:
        self.problem, self.only_diagonal = problem, only_diagonal
        self.pace = Pace(problem, tol)
        self.metric: Metric | None = None
        self.level = 0
        self._models: list[CurvatureModel] = []
        self._batch: object = self
        self._damping, self._shortest = 0.0, 1.0  # of the steps since the latest model

    def inherit(self, earlier: Curvature) -> None:
        """Start at its level and, until the objective moves, with its model."""
        self.level, then = earlier.level, earlier.pace.built_at
        if then is not None and then.batch is None and not self.problem.objective.quadratic:
            # A copy of the parameters, since the model is no longer current at them.
            self.metric = earlier.metric
            self.pace.restart(then._replace(w=then.w.copy()), inherited=True)
        earlier.metric = None

    def models(self, point: Point) -> list[CurvatureModel]:
        if self._batch is not point.batch:
            objective, self._batch = self.problem.objective, point.batch
            if self.only_diagonal:
                self._models = [objective.diagonal_model(point.batch)]
            else:
                self._models = [
                    m for m in objective.curvature_models(point.batch) if m.cost < math.inf
                ]
            self.level = min(self.level, len(self._models) - 1)
        return self._models

    def learn(self, old: Point, new: Point, length: float) -> None:
        self.pace.learn(old, new)
        self._shortest = min(self._shortest, length if self.level else 1.0)

    def _next_damping(self) -> float:
        """Levenberg and Marquardt's rule."""
        if self._shortest < _OVERSHOT:
            self._damping = max(3.0 * self._damping, _FIRST_DAMPING)
        else:
            self._damping *= 0.1 * (self._damping > _LAST_DAMPING)
        self._shortest = 1.0
        return self._damping

    def damp(self, point: Point) -> bool:
        """Build a more damped model after a step that overshot at every length, if there is one."""
        if not self.models(point)[self.level].build_damped or self._damping > 1.0:
            return False
        self._shortest = 0.0
        self.build(point, self.level, self._next_damping())
        return True

    def build(self, point: Point, level: int, damping: float = 0.0) -> None:
        model = self.models(point)[level]
        self.problem.charge(point.batch, model.cost)
        self.metric, self.level = None, level  # frees the old one first
        if damping and model.build_damped:
            self.metric = model.build_damped(point.w, point.batch, damping * point.value)
        else:
            self.metric = model.build(point.w, point.batch)
        self.pace.restart(point)

    def build_faithful(self, point: Point) -> None:
        """Build full models, from the cheapest, until one is faithful."""
        for level in range(self.first_full(point), len(self.models(point))):
            self.build(point, level)
            if self.metric is not None and self.metric.faithful:
                break

    def first_full(self, point: Point) -> int:
        """Return the cheapest level, from the present one, that has a full model; or the count."""
        models = self.models(point)
        return next((k for k in range(self.level, len(models)) if models[k].full), len(models))

    def update(self, point: Point) -> bool:
        """Build a model if one is due, and return whether one was built."""
        step_cost = 1.0 + (self.metric.solve_cost if self.metric else 0.0)
        models, budget = self.models(point), self.pace.budget(point, step_cost)
        objective = self.problem.objective

        def best(budget: float) -> int:
            return max(k for k in range(len(models)) if k <= self.level or models[k].cost <= budget)

        level = best(budget)
        dear = level > self.level == 0 and not models[0].full and models[level].cost > _NOTABLE
        if dear and objective.diagonal_suffices:
            level = best(budget - _UNSAVED * objective.share(point.batch))
        if models[level].full and not (self.metric is not None and models[self.level].full):
            level = self.first_full(point)
        elif self.metric is not None and self.metric.faithful and not objective.quadratic:
            level = self.level
        if (
            self.metric is None
            or level > self.level
            or (self._shortest < _USELESS and models[level].build_damped)
            or self.pace.is_stale(point, models[level].cost, models[level].drift)
        ):
            self.build(point, level, self._next_damping())
            return True
        return False
