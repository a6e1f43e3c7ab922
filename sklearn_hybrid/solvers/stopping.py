"""When a fit is done: ``(f - f*) / max(f*, 1e-10 f_null) <= tol``.

The evidence, from best to worst: a duality gap; the Newton decrement of a faithful Hessian; and,
only where no such Hessian is within reach, recent progress with a wide margin.
"""

import math

from ..kernels import elementwise
from .base import Point, Problem
from .direction import Auditor, Step

# How far a faithful Newton decrement may understate the gap. It is 2 on separable classes.
_NEWTON_MARGIN = 4.0
# A duality gap is first-order in the gradient, so rounding can keep it up. It is given up on when
# it outlasts the objective's `patience`, or when the decrement is this far under the threshold.
_HOPELESS = 1e-12
# Gaps are not resolved beyond this.
_LEAST_TOL = 1e-20
# How far from a parabola a last step may be, as a share of its slope; 5% on an exponential tail.
_MISFIT = 0.01
# Relative changes of the objective under the first are too rounded to show that. Its slopes show
# whether a tail goes on, down to the second.
_RESOLVED, _SLOPES_RESOLVED = 1e-11, 1e-18
# More iterations than the longest tail takes.
_STUCK = 80


class Stopping:
    """`gap` is the latest estimate of the relative gap; if `certified`, a bound."""

    def __init__(self, problem: Problem, tol: float, auditor: Auditor) -> None:
        self.problem, self.auditor, self.tol = problem, auditor, max(tol, _LEAST_TOL)
        self.gap = math.inf
        self._values: list[float] = []
        self._margin = _NEWTON_MARGIN
        self._waited = self._unimproved = 0
        self._best_bound = math.inf
        self._previous: Point | None = None
        self.certified = self._bent = False

    def _recent_progress(self) -> float:
        window = max(5, len(self._values) // 8)
        if len(self._values) <= window:
            return math.inf
        return max(self._values[-1 - window] - self._values[-1], 0.0)

    def is_stuck(self) -> bool:
        """Tell whether rounding has long been all that moves a convex objective."""
        values, objective = self._values, self.problem.objective
        if len(values) <= _STUCK or self.tol < 10.0 * _RESOLVED or not objective.convex:
            return False
        gain = values[-1 - _STUCK] - min(values[-_STUCK:])
        return gain < _RESOLVED * objective.gap_unit(values[-1])

    def check(self, point: Point, step: Step, stalled: bool = False) -> tuple[bool, Step | None]:
        """Return whether `point` is within the tolerance, and the audit's step if one was made.

        `stalled` says that the solver can make no more progress.
        """
        previous, self._previous = self._previous, point
        done, audit = self._estimate(point, step, stalled)
        return done and (stalled or previous is None or self.confirms(previous, point)), audit

    def confirms(self, old: Point, new: Point) -> bool:
        """Tell whether the objective is a parabola between two points, as a decrement assumes.

        An outlier on its own class's side is not: its curvature hides the slope of all other rows,
        and falls by a factor of e at each Newton step. A duality gap needs no confirmation.
        """
        objective, penalty = self.problem.objective, self.problem.penalty
        if self.certified or not objective.saturates:
            return True
        before, after = elementwise.slopes(old.w, old.gradient, new.w, new.gradient)
        kinks, unit = penalty.change(old.w, new.w), objective.gap_unit(new.value)
        slope = abs(before + kinks)
        if slope > _RESOLVED * unit:
            misfit = new.value - old.value - kinks - 0.5 * (before + after)
            self._bent = abs(misfit) > _MISFIT * slope
        else:
            self._bent &= slope > _SLOPES_RESOLVED * unit and after + kinks < -_MISFIT * slope
        return not self._bent

    def _estimate(self, point: Point, step: Step, stalled: bool) -> tuple[bool, Step | None]:
        objective = self.problem.objective
        unit = objective.gap_unit(point.value)
        self._values.append(point.value)
        decrement = max(step.decrement, 0.0) / unit
        self.gap = (_NEWTON_MARGIN if step.faithful else self._margin) * decrement
        # Near a loss of zero the decrement stays a fixed share of it, and only a bound can help.
        if point.interpolated:
            return False, None
        if decrement > self.tol and not stalled and unit > 1e-5 * objective.null_value:
            return False, None
        bound = objective.gap_bound(point.w, point.value, point.gradient) / unit
        if bound <= self.tol:
            self.gap, self.certified = bound, True
            return True, None
        if not stalled and self._awaits_certificate(bound, decrement):
            self.gap = bound
            return False, None
        if step.faithful or (self.gap > self.tol and not stalled):
            return self.gap <= self.tol, None

        budget = objective.audit_budget(self.problem.work)
        cost = self.auditor.audit_cost(point) if budget > 0.0 else math.inf
        if cost > budget:
            progress = 0.0 if stalled else self._recent_progress() / unit
            self.gap = min(bound, objective.caution * max(decrement, progress))
            return self.gap <= self.tol, None
        # Iterating until the bound is small may be cheaper; each pass gains about a factor e².
        self._waited += 1
        if not stalled and bound < 1.0 and self._waited + 0.5 * math.log(bound / self.tol) < cost:
            return False, None
        audit = self.auditor.audit(point)
        margin = _NEWTON_MARGIN if audit.faithful else objective.caution
        self.gap, self._waited = margin * max(audit.decrement, 0.0) / unit, 0
        self._margin = max(2.0 * self._margin, 2.0 * self.gap / max(decrement, 1e-300))
        return self.gap <= self.tol, audit

    def is_solved_by(self, step: Step) -> bool:
        """Tell whether `step` is known to end within the tolerance, as on a quadratic it can be."""
        point, objective = step.origin, self.problem.objective
        if not (objective.quadratic and step.faithful and step.straight and point.batch is None):
            return False
        left = step.error * point.value / objective.gap_unit(max(point.value - step.decrement, 0.0))
        if left <= 1e-3 * self.tol:
            self.gap = left
        return left <= 1e-3 * self.tol

    def _awaits_certificate(self, bound: float, decrement: float) -> bool:
        if decrement < 1e-4 * self.tol:
            self._unimproved = 0 if bound < 0.99 * self._best_bound else self._unimproved + 1
            self._best_bound = min(self._best_bound, bound)
        return (
            decrement > _HOPELESS * self.tol
            and self._unimproved < self.problem.objective.patience()
            and self.problem.objective.needs_certificate()
        )
