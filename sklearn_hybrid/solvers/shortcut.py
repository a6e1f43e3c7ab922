"""Report an objective's own way to its optimum as a run."""

import math

from ..kernels.compiler import Array
from .base import Point, Problem, Result, Settings
from .history import History


def take_shortcut(problem: Problem, w: Array, settings: Settings, monitor: bool) -> Result | None:
    """Return None unless the objective has a `Shortcut` that ends within the settings."""
    objective, history = problem.objective, History(problem, settings, monitor)
    found = objective.shortcut(problem.penalty.project(w), settings.tol)
    most = math.inf if settings.max_iter is None else settings.max_iter
    if found is None or not (found.gap <= settings.tol and len(found.steps) <= most):
        return None
    least = found.steps[-1][0]
    unit = objective.gap_unit(least)
    for n_iter, (value, problem.passes, length) in enumerate(found.steps, 1):
        w, gap = found.points[n_iter - 1], found.gap + abs(value - least) / unit
        point = Point(w, value, w, None)  # a history reads no gradient
        if history.record(point, objective.n_examples, length, gap):
            return history.result(point, gap, n_iter, "stopped", False)
    return history.result(point, gap, n_iter, "converged", found.certified)
