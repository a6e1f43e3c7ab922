"""Report an objective's own way to its optimum as a run."""

import math

from ..kernels.compiler import Array
from .base import Point, Problem, Result, Settings
from .history import History

# The share of `max_iter` that a head start may use up.
_HEAD_START = 0.25


def take_shortcut(
    problem: Problem, w: Array, settings: Settings, history: History, whole: bool
) -> Result | None:
    """Return None unless the objective has a `Shortcut` that ends within the settings.

    Unless the `whole` way is wanted, a head start is returned too, with an empty status.
    """
    objective = problem.objective
    found = objective.shortcut(problem.penalty.project(w), settings.tol)
    if found is None:
        return None
    done = found.gap <= settings.tol
    most = math.inf if settings.max_iter is None else settings.max_iter
    if not (done or (found.head_start and not whole)):
        return None
    if len(found.steps) > most * (1.0 if done else _HEAD_START):
        return None
    least = found.steps[-1][0]
    unit = objective.gap_unit(least)
    for n_iter, (value, problem.passes, length) in enumerate(found.steps, 1):
        w, gap = found.points[n_iter - 1], found.gap + abs(value - least) / unit
        point = Point(w, value, w, None)  # a history reads no gradient
        if history.record(point, objective.n_examples, length, gap):
            return history.result(point, gap, n_iter, "stopped", False)
    problem.work = problem.passes
    return history.result(point, gap, n_iter, "converged" if done else "", found.certified)
