"""The stochastic driver: epochs of mini-batch steps, each followed by one look at the whole."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from ..kernels import elementwise, stochastic
from ..kernels.compiler import Array
from ..kernels.stochastic import Stepper
from .base import Point, Problem, Result, Settings, Solver
from .descent_methods import best_direction
from .gradient import gradient_step
from .history import History
from .stopping import Stopping

_DEFAULT_MAX_ITER = 2000
# Each method's rule, and for the adaptive ones the first step in a parameter's own units.
_METHODS = {
    "svrg": (stochastic.PLAIN, None),
    "saga": (stochastic.PLAIN, None),
    "constant": (stochastic.PLAIN, None),
    "robbins-monro": (stochastic.PLAIN, None),
    "adagrad": (stochastic.ADAGRAD, 0.3),
    "adadelta": (stochastic.ADADELTA, 1.0),
    "adam": (stochastic.ADAM, 0.02),
}
# An automatic step is cut after an epoch that raised the objective. With variance reduction it
# also grows after one that did not, since the curvature falls as a classifier becomes sure.
_CUT, _STRETCH = 0.5, 1.1
# An epoch that ends uphill by this share of its first slope is ruled by noise, and is cut too.
_OVERSHOOT = 0.03
# A forced step has diverged when the objective is this many times its starting value.
_DIVERGED = 1e6
# With more parameters, steps on a scattered few of them wait for memory.
_CACHED_PARAMETERS = 30_000


class SGD(Solver):
    """Mini-batch stochastic gradients, with lazy updates on sparse data.

    The defaults need no tuning and converge linearly. The methods without variance reduction
    approach the optimum slowly, so give them a loose `tol` or a small `max_iter`.

    Parameters
    ----------
    method : str, default="svrg"
        "svrg" or "saga" (variance reduction); "constant" or "robbins-monro" (a step that falls as
        ``1 / t^power``, with t in epochs); "adagrad", "adadelta" or "adam".
    step_size : float or "auto", default="auto"
        "auto" takes the step from the curvature of the data, parameter by parameter, and cuts it
        when an epoch overshoots. A number is used as it is, on the mean of the losses; if
        the run then diverges, it raises a `ValueError`. The adaptive methods measure it in each
        parameter's own units.
    batch_size : int or "auto", default="auto"
        Examples in a step. "auto" is at most 32.
    power : float, default=0.75
        The decay of "robbins-monro", above 0.5 and at most 1.
    average : bool, default=False
        Report the average of the iterates, with later epochs weighted more. Zeros are then exact
        only for parameters that were zero throughout.
    monitor : bool, default=False
        Add ``"full_objective"`` to the history.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Solver._parameter_constraints,
        "method": [StrOptions(set(_METHODS))],
        "step_size": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "batch_size": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "power": [Interval(Real, 0.5, 1, closed="right")],
        "average": ["boolean"],
    }

    def __init__(
        self,
        *,
        method: str = "svrg",
        step_size: float | str = "auto",
        batch_size: int | str = "auto",
        power: float = 0.75,
        average: bool = False,
        monitor: bool = False,
    ) -> None:
        self.method = method
        self.step_size = step_size
        self.batch_size = batch_size
        self.power = power
        self.average = average
        self.monitor = monitor

    def _run(self, problem: Problem, w: Array, settings: Settings) -> Result:
        history = History(problem, settings, self.monitor)
        stopping = Stopping(problem, settings.tol, best_direction(problem, settings.tol))
        max_iter = _DEFAULT_MAX_ITER if settings.max_iter is None else settings.max_iter
        point = problem.start(w)
        epochs = _Epochs(self, problem, point, settings.generator())
        n_iter, status = 0, ""
        while not status:
            if n_iter >= max_iter:
                status = "max_iter"
                break
            point = epochs.run(point)
            n_iter += 1
            stalled = epochs.is_stalled()
            step = gradient_step(problem, point, 1.0 / epochs.scaling)
            if stopping.check(point, step, stalled)[0]:
                status = "converged"
            elif stalled:
                status = "stalled"
            if history.record(point, epochs.batch_size, epochs.factor, stopping.gap):
                status = status or "stopped"
        return history.result(point, stopping.gap, n_iter, status, stopping.certified)


class _Epochs:
    """The state of a run between epochs."""

    def __init__(
        self, options: SGD, problem: Problem, start: Point, rng: np.random.Generator
    ) -> None:
        objective, size = problem.objective, len(start.w)
        self.options, self.problem, self.rng, self.start = options, problem, rng, start
        self.auto = isinstance(options.step_size, str)
        self.reduce = options.method in ("svrg", "saga")
        self.batch_size = min(max(objective.n_examples // 256, 1), 32)
        if not isinstance(options.batch_size, str):
            self.batch_size = min(options.batch_size, objective.n_examples)
        rule, first_step = _METHODS[options.method]
        unit = max(objective.null_value, abs(start.value), 1e-300)
        self.state = Stepper(
            start.w.copy(), np.zeros(size), np.zeros(size), np.empty(size), unit,
            np.zeros((size, 3)), np.zeros(size), np.zeros(size, np.int64),
            problem.penalty.l2, problem.penalty.terms, rule,
        )  # fmt: skip
        if objective.touches_few and size > _CACHED_PARAMETERS:
            self.state = stochastic.packed(self.state)
        self._rescale(start)
        if not self.auto:
            self.factor = float(options.step_size)
        else:
            self.factor = first_step or 1.0 / self._batch_curvature(start)
        self._first_factor = self.factor
        self._now = self._count = self._streak = 0
        self._previous = start.w

    def _rescale(self, point: Point) -> None:
        objective, state = self.problem.objective, self.state
        self.scaling = self.problem.scaling(point)
        state.length[:] = np.sqrt(state.unit / self.scaling)
        if state.rule == stochastic.PLAIN:
            state.rate[:] = 1.0 / (self.scaling if self.auto else objective.n_examples)
        saga = self.options.method == "saga"
        self.batches = objective.mini_batches(self.batch_size, self.scaling, saga)

    def _batch_curvature(self, point: Point) -> float:
        """Estimate the top eigenvalue of a typical mini-batch's scaled Hessian."""
        objective, roots = self.problem.objective, self.scaling**-0.5
        found = []
        for _ in range(3):
            rows = self.rng.choice(objective.n_examples, self.batch_size, replace=False)
            sample, v = point._replace(batch=np.sort(rows)), self.rng.standard_normal(len(roots))
            for _ in range(3):
                v = roots * self.problem.hessian_product(
                    sample, roots * v / (np.linalg.norm(v) or 1)
                )
            found.append(float(np.linalg.norm(v)))
        return max(float(np.median(found)), 1.0)

    def is_stalled(self) -> bool:
        return self.factor < 1e-14 * self._first_factor

    def _origin(self, point: Point) -> Point:
        """Return where an epoch starts: with an automatic step, Nesterov's extrapolation."""
        if not self._streak:
            return point
        momentum = self._streak / (self._streak + 3.0)
        ahead = elementwise.blend(1.0 + momentum, point.w, -momentum, self._previous)
        origin = self.problem.evaluate(self.problem.penalty.project(ahead))
        return origin if origin.value < math.inf else point

    def run(self, point: Point) -> Point:
        """Run an epoch, and return the point to report."""
        problem, state, options = self.problem, self.state, self.options
        self._count += 1
        steady = self.auto and self.reduce
        if steady and self._count > 2 and self._count & (self._count - 1) == 0:
            self._rescale(point)
        origin = point
        if self.reduce:
            origin = self._origin(point)
            if options.average and not self.auto:
                origin = problem.evaluate(state.w.copy())
            state.w[:] = origin.w
            state.anchor[:] = origin.gradient - problem.penalty.l2 * origin.w

        n_steps = self.batches.n_steps
        factors = np.full(n_steps, self.factor)
        if options.method == "robbins-monro":
            factors /= (self._count + np.arange(n_steps) / n_steps) ** options.power
        state.total[:] = 0.0
        self.batches.epoch(
            state, problem.penalty, origin.w, factors, self._now, self.reduce, self.rng
        )
        self._now += n_steps
        stochastic.catch_up_all(state, self._now, factors[-1])
        problem.charge(None, times=self.batches.passes)

        w = state.w.copy()
        if options.average:
            weight = 1.0 if self.reduce else 2.0 / (self._count + 1.0)
            w = problem.penalty.project((1.0 - weight) * point.w + weight / n_steps * state.total)
        return self._judge(point, problem.evaluate(w))

    def _retreat(self, cut: float) -> None:
        """Restart the momentum. Only a short streak blames the step."""
        self.factor *= cut if self._streak < 3 else 1.0
        self._streak = 0

    def _judge(self, old: Point, new: Point) -> Point:
        if not self.auto:
            if new.value - self.start.value > _DIVERGED * self.state.unit:
                raise ValueError(
                    f"SGD diverged with step_size={self.options.step_size}. Use a smaller step, or "
                    'step_size="auto", which takes it from the data.'
                )
            return new
        change, kinks = new.value - old.value, self.problem.penalty.change(old.w, new.w)
        before, after = elementwise.slopes(old.w, old.gradient, new.w, new.gradient)
        if abs(change) < 1e-11 * abs(old.value):
            change = 0.5 * (before + after) + kinks
        if change < 0.0:
            if self.reduce and after + kinks > -_OVERSHOOT * (before + kinks):
                self._retreat(_CUT)
            elif self.reduce:
                self._previous, self._streak = old.w, self._streak + 1
                self.factor *= _STRETCH ** (1.0 / self._streak)
            return new
        undone = self.reduce or change > 0.1 * abs(old.value)
        self._retreat(_CUT if undone else _CUT**0.25)
        if undone:
            self.state.w[:] = old.w
            self.state.moments[:] = np.nan_to_num(self.state.moments, posinf=0.0, neginf=0.0)
            self._rescale(old)
            return old
        return new
