"""The descent loop: a direction, a line search and a batch schedule (Friedlander and Schmidt).

    repeat
        choose a direction from the gradient on the batch
        search along it, on the same batch, and learn the curvature from the step
        grow the batch, evaluating only the new examples

Convergence is declared on the full batch only.
"""

import math

from ..kernels.compiler import Array
from .base import Point, Problem, Result, Settings
from .direction import Auditor, Direction, Step
from .history import History
from .line_search import search
from .schedule import Schedule
from .stopping import Stopping

_DEFAULT_MAX_ITER = 10_000
# A quadratic's model whose steps leave less of the error than this stands for the function.
_EXACT = 0.1


def descend(
    problem: Problem,
    w: Array,
    direction: Direction,
    auditor: Auditor,
    schedule: Schedule,
    settings: Settings,
    history: History,
) -> Result:
    """Run the loop, after any iterations in `history`. `auditor` may be `direction` itself."""
    stopping = Stopping(problem, settings.tol, auditor)
    polish = _Polish(problem, stopping.tol)
    max_iter = _DEFAULT_MAX_ITER if settings.max_iter is None else settings.max_iter
    point = start = problem.start(w, schedule.batch)
    n_iter, status, done = len(history.entries), "", False
    while not status:
        step = direction.propose(point)
        if point.batch is None and not done:
            done, audit = stopping.check(point, step)
            if audit is not None and auditor is direction:
                step = audit
        if point.batch is None and n_iter >= max_iter:
            status = "max_iter"
            break

        if done and auditor is direction and polish.needs_audit(point, step, auditor):
            step = auditor.audit(point)
        new, length = point, 0.0
        done = done or stopping.is_solved_by(step)
        finished = done and (
            problem.objective.has_no_minimum or polish.is_last(point, step, direction)
        )
        if finished and not polish.is_worth_taking(step):
            if n_iter:
                break
        elif finished and problem.objective.quadratic and step.error < _EXACT:
            # The last step needs no pass to check it.
            value = max(point.value - step.decrement, 0.0)
            new, length = point._replace(w=step.at(1.0), value=value), 1.0
        elif found := search(problem, step):
            new, length = found
            direction.learn(step.origin, new, length)
        elif point.interpolated:
            new = problem.evaluate(point.w)
            if new.value > point.interpolated[1]:
                new = problem.evaluate(point.interpolated[0])
        elif point.batch is None and (finished or not direction.recover()):
            done = done or stopping.check(point, step, stalled=True)[0]
            status = "stalled" if done or not direction.escalate() else ""

        if done and length and not stopping.confirms(point, new):
            done = finished = False
        n_iter += point.batch is None
        if history.record(new, schedule.size, length, stopping.gap):
            status = "stopped"
        if finished:
            status = "converged"
        elif not (status or done) and stopping.is_stuck():
            done = problem.objective.quadratic and stopping.check(point, step, stalled=True)[0]
            status = "stalled"
        if schedule.is_due(new, point.value - new.value) and not status:
            new = problem.extend(new, schedule.grow(), schedule.batch)
            if math.isinf(new.value) or (schedule.patient and new.value > 2.0 * abs(start.value)):
                # The small batch has led astray, as it may when it is separable.
                new = problem.start(start.w, schedule.batch)
                direction.recover()
        point = new
    status = "converged" if done else status
    return history.result(point, stopping.gap, n_iter, status, stopping.certified)


class _Polish:
    """Goes on past a small gap while the objective wants more accurate parameters."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.objective, self.accuracy = problem.objective, tol / 100.0
        self._previous, self._renewals = math.inf, 0

    def needs_audit(self, point: Point, step: Step, auditor: Auditor) -> bool:
        """Tell whether to replace a model that is too rough to judge the parameters."""
        rough = step.error >= 1.0 and self.objective.promises_parameters
        return rough and auditor.audit_cost(point) < math.inf

    def is_worth_taking(self, step: Step) -> bool:
        """Tell whether a last Newton step, which squares the error, is free or gains enough."""
        objective = self.objective
        small = step.decrement < 0.1 * self.accuracy * objective.gap_unit(step.origin.value)
        return step.faithful and (objective.quadratic or objective.tiny or not small)

    def is_last(self, point: Point, step: Step, direction: Direction) -> bool:
        if step.error >= 1.0 or not step.decrement > 0.0:
            return True
        ratio, self._previous = step.decrement / self._previous, step.decrement
        if self.objective.quadratic:
            # The errors of a model's entries add up in its weak directions, which `ratio` misses.
            left = step.error * math.sqrt(len(point.w))
        else:
            # Even an exact Newton step only squares the error.
            left = max(step.error, math.sqrt(step.decrement / max(abs(point.value), 1e-300)))
        end = step.at(1.0)
        error = min(max(left, math.sqrt(ratio)), 1.0) * (end - point.w)
        if self.objective.relative_error(end, error) <= self.accuracy:
            return True
        # Towards an optimum at infinity, each Newton step gains a factor of e, for ever.
        if ratio < (0.25 if step.faithful and not self.objective.quadratic else 0.5):
            return False
        # Progress has stopped. A better model may restart it, but rounding may be all that is left.
        self._previous, self._renewals = math.inf, self._renewals + 1
        return not (self.objective.quadratic and self._renewals <= 2 and direction.recover())
