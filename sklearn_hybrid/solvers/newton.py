"""Newton directions: a Cholesky factor when that is affordable, else conjugate gradients."""

import math

from ..kernels.compiler import Array
from ..kernels.conjugate import newton_step
from .base import Point, Problem
from .curvature import Curvature
from .direction import Direction, Step, along
from .orthant import orthant_step

# A Hessian that costs more passes than this is left to conjugate gradients, until they prove dear.
FACTOR_BUDGET = 15.0
_MAX_CG_STEPS = 250


class ConjugateNewton(Direction):
    """Preconditioned by the diagonal; on the free coordinates, if there are kinks or bounds."""

    def propose(self, point: Point) -> Step:
        problem, scale = self.problem, abs(point.value)

        def product(v: Array) -> Array:
            return problem.hessian_product(point, v)

        if problem.penalty.smooth:
            problem.charge(point.batch)
            metric = problem.objective.diagonal_metric(point.w, point.batch)
            step = newton_step(product, metric.solve, -point.gradient, scale, _MAX_CG_STEPS)[0]
            return along(point, step)
        scaling = problem.scaling(point)

        def solve(slope: Array, free: Array) -> Array:
            # Damping that fades with the slope: there may be more free coordinates than rows.
            damping = scaling * min(1.0, math.sqrt(slope @ (slope / scaling) / max(scale, 1e-300)))
            return newton_step(
                lambda v: product(v) + damping * v, free.__mul__, -slope, scale, _MAX_CG_STEPS
            )[0]

        return orthant_step(problem, point, 1.0, 1.0 / scaling, solve)


class SmoothNewton(ConjugateNewton):
    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__(problem)
        self.curvature = Curvature(problem, tol)
        self._budget = FACTOR_BUDGET

    def propose(self, point: Point) -> Step:
        curvature, spent = self.curvature, self.problem.work
        models = curvature.models(point)
        if not models[-1].full or (models[-1].cost > self._budget and len(models) > 1):
            step = super().propose(point)
            self._budget = max(self._budget, self.problem.work - spent)
            return step
        if not curvature.pace.is_current(point):
            curvature.build(point, len(models) - 1)
        metric = curvature.metric
        assert metric is not None
        return along(point, -metric.solve(point.gradient), metric.faithful, metric.error)
