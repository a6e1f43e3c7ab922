"""Backtracking on the Armijo condition, for every direction.

A full step that leaves the slope steep is lengthened: where a non-convex function curves downwards,
or where the direction asks for it. So is a shortened one on a saturating loss, by bisection. A line
that is a parabola is minimised by interpolation, which makes L-BFGS as good as conjugate gradients.
"""

import math

from ..kernels import elementwise
from .base import Point, Problem
from .direction import Step

# Values that agree this closely are compared through their gradients, which keep their digits.
_ROUNDING = 1e-11
_MAX_TRIALS, _MAX_BISECTIONS = 60, 8
# Wolfe's curvature condition: a step is too short if it leaves this share of the slope.
_STEEP = 0.9
# How far, as a share of the decrease, a function may be from a parabola that stands in for it.
_MISFIT = 0.03
# No estimate lies more trial steps away: a straight line fits a parabola, but says nothing of it.
_FARTHEST = 10.0
# From an estimated point no shorter step is tried.
_SHORTEST = 0.01
# How far the rounding of a gradient may grow before it is computed afresh.
_MOST_DRIFT = 100.0


def search(problem: Problem, step: Step) -> tuple[Point, float] | None:
    """Return an acceptable point and its length on the path, or None if there is none."""
    origin, penalty, objective = step.origin, problem.penalty, problem.objective
    length = rejected = 1.0
    for _ in range(_MAX_TRIALS if step.decrement > 0.0 else 0):
        new = problem.evaluate(step.at(length), origin.batch)
        before, after = elementwise.slopes(origin.w, origin.gradient, new.w, new.gradient)
        if step.straight and before < min(after, 0.0):
            share = before / (before - after)
            if (objective.quadratic and share < 1e3) or (
                step.may_estimate and _is_parabolic(new.value - origin.value, before, after)
            ):
                return _interpolate(problem, origin, new, share, before), share * length
        kinks = 0.0 if penalty.smooth else penalty.change(origin.w, new.w)
        predicted, change = before + kinks, new.value - origin.value
        steep = not objective.convex and after + kinks < _STEEP * predicted
        rounding = _ROUNDING * max(abs(origin.value), 1e-5 * objective.null_value)
        # A slope that stays steep just short of a rejected step contradicts the values.
        if abs(change) <= rounding and not (steep and length < 1.0):
            change = 0.5 * (before + after) + kinks
        if predicted < 0.0 and change <= step.armijo * predicted:
            if origin.batch is not None:
                return new, length
            if length < 1.0:
                at_wall = objective.saturates and after + kinks < _STEEP * predicted
                return _approach(problem, step, new, length, rejected) if at_wall else (new, length)
            if steep:
                return _lengthen(problem, step, new, _STEEP, 4.0)
            if after + kinks < step.steep * predicted:
                return _lengthen(problem, step, new, step.steep, 2.0)
            return new, length
        if origin.interpolated and (length < _SHORTEST or (before < 0.0 and after < -before)):
            # A short step, or the slopes, promise a decrease. So the origin may be at fault.
            break
        if before == 0.0 and kinks == 0.0:
            break
        # The minimum of the parabola through what is known, kept away from both ends.
        shrink = 0.5 * predicted / (predicted - change) if change > predicted else 0.5
        rejected = length
        length *= min(max(shrink, 0.1), 0.5) if math.isfinite(change) else 0.01
    return None


def _stays_steep(problem: Problem, step: Step, earlier: Point, new: Point, steep: float) -> bool:
    before, after = elementwise.slopes(earlier.w, step.origin.gradient, new.w, new.gradient)
    kinks = problem.penalty.change(earlier.w, new.w)
    return after + kinks < steep * (before + kinks)


def _lengthen(
    problem: Problem, step: Step, best: Point, steep: float, factor: float
) -> tuple[Point, float]:
    # The factor grows too, so an unbounded function reaches the end of float64 in 45 trials.
    length = 1.0
    for _ in range(_MAX_TRIALS):
        new = problem.evaluate(problem.penalty.project(step.at(factor * length)))
        if not new.value < best.value:
            break
        earlier, best, length, factor = best, new, factor * length, 2.0 * factor
        if not _stays_steep(problem, step, earlier, new, steep):
            break
    return best, length


def _approach(
    problem: Problem, step: Step, best: Point, length: float, rejected: float
) -> tuple[Point, float]:
    """Close in on the wall that a saturated example puts in the way, where its curvature shows."""
    for _ in range(_MAX_BISECTIONS):
        middle = 0.5 * (length + rejected)
        new = problem.evaluate(step.at(middle))
        if not new.value < best.value:
            rejected = middle
            continue
        earlier, best, length = best, new, middle
        if not _stays_steep(problem, step, earlier, new, _STEEP):
            break
    return best, length


def _is_parabolic(change: float, before: float, after: float) -> bool:
    """Tell whether a line is so near a parabola that its minimum, if elsewhere, can be trusted."""
    share = before / (before - after)
    misfit = abs(change - 0.5 * (before + after)) * max(share * share * share, 1.0)
    return abs(share - 1.0) > 0.05 and share < _FARTHEST and misfit < -_MISFIT * before * share


def _interpolate(problem: Problem, origin: Point, far: Point, share: float, slope: float) -> Point:
    """Return the minimum of the parabola, which lies at `share` of the way to `far`."""
    if abs(share - 1.0) < 1e-3:
        return far
    w, exact = elementwise.blend(1.0 - share, origin.w, share, far.w), problem.objective.quadratic
    # A quadratic's gradient is linear along the line, so its minimum needs no other pass. But each
    # step beyond `far` multiplies the error of the origin's gradient.
    drift = abs(1.0 - share) * origin.drift + share
    if exact and drift > _MOST_DRIFT:
        return problem.evaluate(w, origin.batch)
    value = origin.value + 0.5 * share * slope
    if exact and share > 1e-3:
        # The rounding of a long run's first values would otherwise outweigh its last ones.
        value = far.value + 0.5 * slope * (1.0 - share) ** 2 / share
    gradient = elementwise.blend(1.0 - share, origin.gradient, share, far.gradient)
    if exact:
        return Point(w, max(value, 0.0), gradient, origin.batch, None, drift)
    best = min(origin.evaluated, far.evaluated, key=lambda known: known[1])
    return Point(w, max(value, 0.0), gradient, origin.batch, best)
