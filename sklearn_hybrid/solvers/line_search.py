"""Backtracking on the Armijo condition, for every direction.

Where a non-convex function curves downwards, no model of it knows how far to go, so there a full
step that leaves the slope as steep as it was is lengthened.
"""

import math

from ..kernels import vectors
from .base import Point, Problem
from .direction import Step

# Values that agree this closely are compared through their gradients, which keep their digits.
_ROUNDING = 1e-11
_MAX_TRIALS = 60
# Wolfe's curvature condition: a step is too short if it leaves this share of the slope.
_STEEP = 0.9


def search(problem: Problem, step: Step) -> tuple[Point, float] | None:
    """Return an acceptable point and its length on the path, or None if there is none."""
    origin, penalty, objective = step.origin, problem.penalty, problem.objective
    length = 1.0
    for _ in range(_MAX_TRIALS if step.decrement > 0.0 else 0):
        new = problem.evaluate(step.at(length), origin.batch)
        before, after = vectors.slopes(origin.w, origin.gradient, new.w, new.gradient)
        if objective.quadratic and step.straight and before < min(after, 0.0):
            share = before / (before - after)
            if share < 1e3:
                return _interpolate(origin, new, share, before), share * length
        kinks = 0.0 if penalty.smooth else penalty.change(origin.w, new.w)
        predicted, change = before + kinks, new.value - origin.value
        steep = not objective.convex and after + kinks < _STEEP * predicted
        rounding = _ROUNDING * max(abs(origin.value), 1e-5 * objective.null_value)
        # A slope that stays steep just short of a rejected step contradicts the values.
        if abs(change) <= rounding and not (steep and length < 1.0):
            change = 0.5 * (before + after) + kinks
        if predicted < 0.0 and change <= step.armijo * predicted:
            if steep and length == 1.0 and origin.batch is None:
                return _lengthen(problem, step, new)
            return new, length
        if before == 0.0 and kinks == 0.0:
            break
        # The minimum of the parabola through what is known, kept away from both ends.
        shrink = 0.5 * predicted / (predicted - change) if change > predicted else 0.5
        length *= min(max(shrink, 0.1), 0.5) if math.isfinite(change) else 0.01
    return None


def _lengthen(problem: Problem, step: Step, best: Point) -> tuple[Point, float]:
    # The factor grows too, so an unbounded function reaches the end of float64 in 45 trials.
    length, factor = 1.0, 4.0
    for _ in range(_MAX_TRIALS):
        w = problem.penalty.project(step.at(factor * length))
        new = problem.evaluate(w)
        if not new.value < best.value:
            break
        before, after = vectors.slopes(best.w, step.origin.gradient, w, new.gradient)
        kinks = problem.penalty.change(best.w, w)
        best, length, factor = new, factor * length, 2.0 * factor
        if not after + kinks < _STEEP * (before + kinks):
            break
    return best, length


def _interpolate(origin: Point, far: Point, share: float, slope: float) -> Point:
    # A quadratic's gradient is linear along the line, so its exact minimum needs no other pass.
    if abs(share - 1.0) < 1e-3:
        return far
    return Point(
        vectors.blend(1.0 - share, origin.w, share, far.w),
        max(origin.value + 0.5 * share * slope, 0.0),
        vectors.blend(1.0 - share, origin.gradient, share, far.gradient),
        origin.batch,
    )
