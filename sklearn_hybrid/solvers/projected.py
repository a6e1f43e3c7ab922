"""Projected quasi-Newton (Schmidt, van den Berg, Friedlander and Murphy, 2009).

The quadratic model is minimised over the feasible set by spectral projected gradient steps, which
with L-BFGS cost no pass over the data. A proximal operator may stand in for the projection.
"""

from collections.abc import Callable

from ..kernels.compiler import Array
from .base import Point, Problem
from .direction import Direction, Step, towards
from .orthant import ScaledQuasiNewton

# Steps on the model for each step on the objective; also the window of their Armijo condition.
_INNER_STEPS = 10


def _spectral_steps(
    problem: Problem, point: Point, hessian: Callable[[Array], Array], inverse: Array, count: int
) -> Step:
    """Take `count` steps on the model, scaled by the diagonal `inverse`, and head for the best."""
    penalty = problem.penalty
    v, gradient, smooth, values = point.w, point.gradient, 0.0, [0.0]
    best, spectral = v, 1.0
    for _ in range(count):
        for _ in range(30):
            trial = penalty.prox(v - spectral * inverse * gradient, spectral * inverse)
            s = trial - v
            y = hessian(s)
            slope, curvature = float(gradient @ s), float(s @ y)
            value = smooth + slope + 0.5 * curvature + penalty.change(point.w, trial)
            if value <= max(values[-_INNER_STEPS:]) + 1e-4 * (slope + penalty.change(v, trial)):
                break
            spectral *= 0.25
        if value < min(values):
            best = trial
        values.append(value)
        if not curvature > 0.0:
            break
        v, gradient, smooth = trial, gradient + y, smooth + slope + 0.5 * curvature
        spectral = float(s @ (s / inverse)) / curvature
    return towards(problem, point, best, -min(values))


class ProjectedQuasiNewton(ScaledQuasiNewton):
    def propose(self, point: Point) -> Step:
        inverse = self.inverse_scaling(point)
        inverse = inverse * self.pairs.gamma(inverse)
        hessian = self.pairs.hessian(1.0 / inverse)
        return _spectral_steps(self.problem, point, hessian, inverse, _INNER_STEPS)


class ProjectedNewton(Direction):
    """The same, on products with the true Hessian."""

    def propose(self, point: Point) -> Step:
        problem = self.problem
        return _spectral_steps(
            problem,
            point,
            lambda v: problem.hessian_product(point, v),
            1.0 / problem.scaling(point),
            3 * _INNER_STEPS,
        )
