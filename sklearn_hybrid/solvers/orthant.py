"""Orthant-wise directions: L1 and bounds for problems too large for a dense Hessian.

Within an orthant the objective is smooth. Free coordinates take a (quasi-)Newton step, those about
to meet a kink or a bound take a gradient step, and none crosses one.
"""

from collections.abc import Callable

import numpy as np

from ..kernels import separable
from ..kernels.compiler import Array
from ..kernels.elementwise import shared
from .base import Point, Problem
from .curvature import Pace
from .direction import Step
from .quasi_newton import PlainQuasiNewton


def orthant_step(
    problem: Problem,
    point: Point,
    gamma: float,
    steps: Array,
    solve: Callable[[Array, Array], Array],
) -> Step:
    """A gradient step takes ``gamma · steps``. `solve` gives the direction from the slopes and the
    `steps` of the free coordinates; both are zero for the others.
    """
    terms, w = problem.penalty.terms, point.w
    slope, free_slope, free = np.empty(len(w)), np.empty(len(w)), np.empty(len(w))
    shared(separable.split_orthant, terms, w, point.gradient, gamma, steps, slope, free_slope, free)
    direction = solve(free_slope, free)
    decrement = shared(separable.join_orthant, terms, w, slope, gamma, steps, free, direction)

    def at(t: float) -> Array:
        out = np.empty(len(w))
        shared(separable.move_in_orthant, terms, w, slope, direction, t, out)
        return out

    return Step(point, at, decrement)


class ScaledQuasiNewton(PlainQuasiNewton):
    """L-BFGS pairs on top of the objective's diagonal, which is renewed while it pays."""

    def __init__(self, problem: Problem, memory: int, tol: float, scaled: bool = True) -> None:
        super().__init__(problem, memory)
        self.pace, self.scaled = Pace(problem, tol), scaled

    def _is_stale(self, point: Point) -> bool:
        objective = self.problem.objective
        return objective.has_curvature and self.pace.is_stale(
            point, max(4.0, objective.diagonal_model(point.batch).cost)
        )

    def inverse_scaling(self, point: Point) -> Array:
        if self.scaled and (self.pace.built_at is None or self._is_stale(point)):
            self._inverse = 1.0 / self.problem.scaling(point)
            self.pace.restart(point)
        return self._inverse

    def learn(self, old: Point, new: Point, length: float) -> None:
        self.pairs.add(old, new)
        self.pace.learn(old, new)


class OrthantQuasiNewton(ScaledQuasiNewton):
    _gamma = 1.0

    def propose(self, point: Point) -> Step:
        inverse = self.inverse_scaling(point)

        def solve(slope: Array, free: Array) -> Array:
            # Masking the initial matrix restricts every pair to the free coordinates.
            self._gamma = self.pairs.gamma(free)
            return self.pairs.diagonal_direction(slope, free, self._gamma)

        return orthant_step(self.problem, point, self._gamma, inverse, solve)
