"""Proximal gradient directions, in the units of the objective's diagonal."""

import numpy as np

from ..kernels import elementwise
from ..kernels.compiler import Array
from .base import Point, Problem
from .direction import Direction, Step

# After a step that needed no backtracking, the next trial is this much longer.
_STRETCH = {False: 1.5, True: 1.1}


def gradient_step(problem: Problem, point: Point, steps: Array) -> Step:
    """Return the arc ``prox(w - t · steps · gradient)``."""
    penalty = problem.penalty

    def at(t: float) -> Array:
        return penalty.prox(point.w - (t * steps) * point.gradient, t * steps)

    target = at(1.0)
    move = target - point.w
    decrement = 0.5 * float(move @ (move / steps))
    if not penalty.smooth:
        # A step that a kink or a bound cuts short gains more than its length shows.
        linear = float(point.gradient @ move) + penalty.change(point.w, target)
        decrement = max(decrement, -linear - decrement)
    return Step(point, at, decrement)


class Gradient(Direction):
    """With `accelerated`, steps start from Nesterov's extrapolation, restarted when f rises."""

    def __init__(self, problem: Problem, accelerated: bool) -> None:
        super().__init__(problem)
        self.accelerated = accelerated
        self._inverse = np.empty(0)
        self._length = 1.0
        self._count = self._streak = 0
        self._previous: Point | None = None
        self._current: Point | None = None

    def propose(self, point: Point) -> Step:
        self._count += 1
        if self._count & (self._count - 1) == 0:  # at iterations 1, 2, 4, 8, ...
            self._inverse = 1.0 / self.problem.scaling(point)
        self._previous, self._current, origin = self._current, point, point
        if self.accelerated and self._previous is not None and self._streak:
            momentum = self._streak / (self._streak + 3.0)
            ahead = elementwise.blend(1.0 + momentum, point.w, -momentum, self._previous.w)
            origin = self.problem.evaluate(self.problem.penalty.project(ahead))
            origin = origin if origin.value < np.inf else point
        step = gradient_step(self.problem, origin, self._length * self._inverse)
        # The accelerated rate needs steps under the inverse curvature, which is what 1/2 asks.
        return step._replace(armijo=0.5) if self.accelerated else step

    def learn(self, old: Point, new: Point, length: float) -> None:
        assert self._current is not None
        self._length *= _STRETCH[self.accelerated] if length == 1.0 else min(length, 1e6)
        uphill = float((old.w - new.w) @ ((new.w - self._current.w) / self._inverse)) > 0.0
        self._streak = 0 if uphill else self._streak + 1

    def recover(self) -> bool:
        streak, self._streak = self._streak, 0
        return self.accelerated and streak > 0
