"""Newton directions: a Cholesky factor when that is affordable, else conjugate gradients."""

import math
from collections.abc import Callable

import numpy as np

from ..kernels.compiler import Array
from .base import Point, Problem
from .curvature import Curvature
from .direction import Direction, Step, along
from .orthant import orthant_step

# A Hessian that costs more passes than this is left to conjugate gradients, until they prove dear.
FACTOR_BUDGET = 15.0
_MAX_CG_STEPS = 250


def conjugate_gradients(
    product: Callable[[Array], Array], solve: Callable[[Array], Array], g: Array, scale: float
) -> Array:
    """Solve ``H d = -g`` inexactly, more closely as the decrement falls beside `scale`.

    Where H shows no positive curvature, returns the best descent direction found so far.
    """
    direction, residual = np.zeros(len(g)), -g
    search = solve(residual)
    size = first = float(residual @ search)
    target = first * min(0.05, math.sqrt(first / max(scale, 1e-300)))
    for count in range(_MAX_CG_STEPS):
        image = product(search)
        curvature = float(search @ image)
        if not curvature > 0.0:
            return direction if count else search
        direction += size / curvature * search
        residual = residual - size / curvature * image
        preconditioned = solve(residual)
        previous, size = size, float(residual @ preconditioned)
        if size <= max(target, 1e-6 * first):
            break
        search = preconditioned + size / previous * search
    return direction


class ConjugateNewton(Direction):
    """Preconditioned by the diagonal; on the free coordinates, if there are kinks or bounds."""

    def propose(self, point: Point) -> Step:
        problem, scale = self.problem, abs(point.value)

        def product(v: Array) -> Array:
            return problem.hessian_product(point, v)

        if problem.penalty.smooth:
            problem.charge(point.batch)
            metric = problem.objective.diagonal_metric(point.w, point.batch)
            return along(point, conjugate_gradients(product, metric.solve, point.gradient, scale))
        scaling = problem.scaling(point)

        def solve(slope: Array, free: Array) -> Array:
            # Damping that fades with the slope: there may be more free coordinates than rows.
            damping = scaling * min(1.0, math.sqrt(slope @ (slope / scaling) / max(scale, 1e-300)))
            return conjugate_gradients(
                lambda v: product(v) + damping * v, (free / scaling).__mul__, slope, scale
            )

        return orthant_step(problem, point, 1.0 / scaling, solve)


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
