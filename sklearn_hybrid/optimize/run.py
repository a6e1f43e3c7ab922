"""One descent of `minimize`, and the verdict on it."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult

from ..estimators.watching import Bar
from ..kernels.compiler import Array
from ..objectives.function import FunctionObjective
from ..solvers.base import Problem, Progress, Result, Settings, Solver

# SciPy's codes, where it has one.
OUTCOMES = {
    "converged": (0, "Converged: the estimated gap is within tol."),
    "rounding": (0, "Converged as far as rounding allows."),
    "max_iter": (1, "Reached max_iter before converging."),
    "stalled": (2, "No step lowers the function. Check that it is smooth and that jac is right."),
    "not finite": (3, "No step lowers the function, and it is NaN or infinite at points tried."),
    "unbounded": (4, "The function appears to be unbounded below, or to have no minimum."),
    "stopped": (99, "The callback raised StopIteration."),
}
# A run has escaped when the function, or the square of x, is this many times its first size.
_ESCAPED = 1e100
# Beside a value this many times its first size any progress looks small, so the end is probed.
_PLUNGED = 1e6


def _continued(
    first: Result, solver: Solver, objective: FunctionObjective, settings: Settings
) -> Result:
    left = None if settings.max_iter is None else settings.max_iter - first.n_iter
    result = solver.minimize(objective, first.w, dataclasses.replace(settings, max_iter=left))
    result.history["seconds"] += first.history["seconds"][-1]
    result.history = {k: np.append(first.history[k], v) for k, v in result.history.items()}
    return result


class Run:
    """One descent. `verdict` is set when it finds a reason to end the whole search."""

    def __init__(
        self,
        objective: FunctionObjective,
        listener: Callable[[Progress], object] | None,
        bar: Bar | None,
    ) -> None:
        self.objective, self.listener, self.bar = objective, listener, bar
        self.verdict, self._reach = "", math.inf

    def _observe(self, progress: Progress) -> bool:
        objective = self.objective
        if self.bar is not None:
            self.bar.show(progress)
        if progress.objective < objective.first_value and (
            progress.objective < -_ESCAPED * max(abs(objective.first_value), 1.0)
            or progress.w.dot(progress.w) > self._reach
        ):
            self.verdict = "unbounded"
        if self.listener is not None:
            try:
                self.listener(progress)
            except StopIteration:
                self.verdict = "stopped"
        return bool(self.verdict)

    def _status(self, result: Result, start: Array, gradient: Array) -> str:
        objective, x, value = self.objective, result.w, result.value
        if result.status in ("max_iter", "stopped"):
            return result.status
        if value < -_PLUNGED * max(abs(objective.first_value), 1.0):
            beyond = Problem(objective).evaluate(objective.penalty.project(2.0 * x - start))
            if beyond.value < 1.01 * value:
                return "unbounded"
        if result.status == "converged":
            return result.status
        # What is left to gain may be lost in the value's last digits, or in half of those of x.
        noise = 1e-13 * abs(value) + 1e-8 * float(np.abs(gradient) @ np.abs(x))
        if result.gap * objective.gap_unit(value) <= noise:
            return "rounding"
        return "not finite" if objective.met_non_finite else "stalled"

    def solve(self, solver: Solver, w: Array, settings: Settings) -> OptimizeResult:
        objective = self.objective
        w = objective.penalty.project(w)
        self._reach = _ESCAPED * max(float(w.dot(w)), 1.0)
        settings.observer = self._observe
        with np.errstate(all="ignore"):
            objective.prepare(w)
            result = solver.minimize(objective, w, settings)
            if result.status == "stalled" and not objective.functions.has_gradient:
                # The last point's gradient may date from the coarse forward differences.
                result = _continued(result, solver, objective, settings)
            if result.status == "stopped" and objective.n_examples > 1:
                result.value = Problem(objective).evaluate(result.w).value
            gradient = objective.gradient(result.w)
            status = self._status(result, w, gradient)
        if self.bar is not None:
            self.bar.show_gap(result.gap)
        code, message = OUTCOMES[status]
        return OptimizeResult(
            x=result.w,
            fun=result.value,
            jac=gradient,
            status=code,
            message=message,
            nit=len(result.history["objective"]),
            gap=result.gap,
            history=result.history,
        )
