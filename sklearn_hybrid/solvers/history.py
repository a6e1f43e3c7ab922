"""The record of a run."""

import time

import numpy as np

from ..kernels.compiler import Array
from .base import Point, Problem, Progress, Result, Settings

_TYPES = {"objective": float, "passes": float, "seconds": float, "batch_size": int, "step": float}


class History:
    """Keeps an entry an iteration and tells the observer. Neither counts in `seconds`."""

    def __init__(self, problem: Problem, settings: Settings, monitor: bool) -> None:
        self.problem, self.observer, self.monitor = problem, settings.observer, monitor
        self.entries: list[tuple[float, ...]] = []
        self.full_values: list[float] = []
        self.started = time.perf_counter()

    def record(self, point: Point, batch_size: int, step: float, gap: float) -> bool:
        """Return whether the observer asks to stop."""
        now = time.perf_counter()
        objective = self.problem.objective
        counted = objective.passes
        passes = self.problem.passes if counted is None else counted
        w, value = point.evaluated
        entry = (value, passes, now - self.started, batch_size, step)
        self.entries.append(entry)
        if self.monitor:
            whole = point.batch is None
            self.full_values.append(value if whole else Problem(objective).evaluate(w.copy()).value)
            objective.passes = counted
        stop = self.observer is not None and self.observer(Progress(w, *entry, gap))
        self.started += time.perf_counter() - now
        return bool(stop)

    def result(self, point: Point, gap: float, n_iter: int, status: str, certified: bool) -> Result:
        columns = zip(*self.entries, strict=True) if self.entries else [()] * len(_TYPES)
        history: dict[str, Array] = {
            name: np.array(column, dtype)
            for (name, dtype), column in zip(_TYPES.items(), columns, strict=True)
        }
        if self.monitor:
            history["full_objective"] = np.array(self.full_values)
        return Result(
            *point.evaluated, gap, n_iter, status, self.problem.passes, history, certified
        )
