"""Minimise one loss under a falling penalty, each time from where the last run ended."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.compiler import Array
from ..objectives.base import Objective
from .base import Handover, Result, Settings, Solver


class Stretch(NamedTuple):
    """Consecutive points of a path, and the solver's run if it took one to find them."""

    parameters: Array  # (n_points, n_params)
    result: Result | None


def solve_path(
    solver: Solver, objective: Objective, strengths: Array, w: Array, settings: Settings
) -> Iterator[Stretch]:
    """Cover the falling `strengths`, which multiply the objective's penalty, in order."""
    penalty, done = objective.penalty, 0
    settings = dataclasses.replace(settings, handover=Handover())
    shortcut = objective.path_shortcut(settings.tol) if solver.uses_hessians() else None
    w = penalty.project(w)
    while done < len(strengths):
        found = np.empty((0, 0)) if shortcut is None else shortcut(w, strengths[done:])
        result = None
        if not len(found):
            objective.set_penalty(penalty.scaled(strengths[done]))
            result = solver.minimize(objective, w, settings)
            found, objective.first_batch = result.w[None], objective.n_examples
        yield Stretch(found, result)
        w, done = found[-1] if result is None else result.w, done + len(found)
