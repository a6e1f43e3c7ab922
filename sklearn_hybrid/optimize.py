"""`minimize`: SciPy's interface to the solvers that the estimators use."""

import contextlib
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from .estimators.base import NON_NEGATIVE, resolve_solver
from .estimators.watching import Bar
from .kernels.compiler import Array
from .objectives.function import FunctionObjective
from .objectives.penalties import Penalty
from .objectives.user_functions import UserFunctions, UserOperator
from .operators import Box
from .solvers.base import NotFiniteError, Problem, Progress, Result, Settings, Solver

_COUNT = Interval(Integral, 0, None, closed="left")
_CONSTRAINTS = {
    "fun": [callable],
    "jac": [callable, "boolean", None, StrOptions({"2-point", "3-point"})],
    "hess": [callable, None],
    "hessp": [callable, None],
    "callback": [callable, None],
    "n_samples": [Interval(Integral, 1, None, closed="left"), None],
    "tol": [NON_NEGATIVE],
    "max_iter": [_COUNT, None],
    "restarts": [_COUNT],
    "restart_scale": [Interval(Real, 0, None, closed="neither")],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}
# SciPy's codes, where it has one.
_OUTCOMES = {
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


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    solver: str | Solver = "hybrid",
    jac: Any = None,
    hess: Callable[..., Any] | None = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    l1: Any = 0.0,
    operator: Any = None,
    n_samples: int | None = None,
    tol: float = 1e-10,
    max_iter: int | None = None,
    callback: Callable[..., Any] | None = None,
    restarts: int = 0,
    restart_scale: float = 1.0,
    random_state: Any = 0,
    verbose: int = 0,
) -> OptimizeResult:
    """Minimise a smooth function, with an optional L1 term, bounds or proximal operator.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns a number. Outside its domain it may return NaN or infinity.
    x0 : array-like of shape (n,)
        Where to start. It is moved into the feasible set first.
    args : tuple, default=()
        Passed on to `fun`, `jac`, `hess` and `hessp`.
    solver : {"hybrid", "gd", "newton", "lbfgs", "sgd"} or solver instance, default="hybrid"
    jac : callable or bool, default=None
        ``jac(x, *args)`` returns the gradient. True says that `fun` returns ``(value, gradient)``.
        Otherwise finite differences are used, as they are for "2-point" and "3-point".
    hess : callable, default=None
        ``hess(x, *args)`` returns the Hessian: an array, a sparse matrix or a `LinearOperator`.
    hessp : callable, default=None
        ``hessp(x, p, *args)`` returns the Hessian times `p`. Without `hess` and `hessp`, curvature
        comes from differences of gradients.
    bounds : sequence of (min, max) pairs or scipy.optimize.Bounds, default=None
        None in a pair stands for no limit. Nothing is ever evaluated outside the bounds.
    l1 : float or array-like of shape (n,), default=0.0
        Adds ``Σ l1·|x|``. Zeros in the solution are exact.
    operator : Operator or callable, default=None
        A convex constraint or penalty, such as those of `sklearn_hybrid.operators`, or a function
        that projects a vector on a convex set. It takes the place of `bounds` and `l1`.
    n_samples : int, default=None
        Says that the function is a sum of this many terms, which "hybrid" and "sgd" then sample.
        Each callable gets the sorted indices of the terms to sum, before `args`:
        ``fun(x, indices, *args)``, ``hessp(x, p, indices, *args)``.
    tol : float, default=1e-10
        The gap ``f(x) - f*`` to aim for, as a share of ``|f*|`` or of the decrease from `x0`,
        whichever is less. The gap is estimated, and for a non-convex function it is local.
    max_iter : int, default=None
        Limit on the full-batch iterations of a run, or on the epochs of "sgd". None is 10,000
        iterations or 2,000 epochs.
    callback : callable, default=None
        Called after each iteration as ``callback(x)``; or, if its one parameter is named
        ``intermediate_result``, with an `OptimizeResult` that has `x`, `fun`, `gap` and
        `batch_size`. Raising `StopIteration` ends the search.
    restarts : int, default=0
        Further runs from random points; the lowest result wins. A parameter with two bounds is
        drawn uniformly between them, and any other from a normal distribution around `x0`.
    restart_scale : float, default=1.0
        The standard deviation of that distribution.
    random_state : int, RandomState or None, default=0
        Seeds the restarts and the batches.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x`; `fun`, with the L1 term or the operator's penalty; `jac`, without them; `success`,
        `status` and `message`; `nit`, the estimated relative `gap` and the `history` of the best
        run; `nfev`, `njev` and `nhev` over all runs; and `run_values`, the final value of each.
        `status` is 0 for success, 1 for `max_iter`, 2 for no progress, 3 for no progress beside
        values that are not finite, 4 for an unbounded function and 99 for the callback.

    Examples
    --------
    >>> from scipy.optimize import rosen, rosen_der
    >>> from sklearn_hybrid import minimize
    >>> minimize(rosen, [-1.2, 1.0], jac=rosen_der).x.round(6)
    array([1., 1.])
    """
    _check_parameters(locals())
    method, start = resolve_solver(solver), _check_start(x0)
    penalty = _penalty(len(start), bounds, l1, operator)
    args = args if isinstance(args, tuple) else (args,)
    jac = bool(jac) if isinstance(jac, np.bool_) else jac
    functions = UserFunctions(fun, jac, hess, hessp, args, n_samples)
    settings = Settings(tol, max_iter, random_state)
    results: list[OptimizeResult] = []
    with contextlib.closing(Bar("minimize")) if verbose else contextlib.nullcontext() as bar:
        for w in _starts(start, penalty, restarts, restart_scale, settings):
            objective = FunctionObjective(functions, penalty, settings.generator)
            run = _Run(objective, _listener(callback), bar)
            try:
                results.append(run.solve(method, w, settings))
            except NotFiniteError:
                if not results:
                    raise
                results.append(OptimizeResult(fun=math.inf))
            if run.verdict:
                break
    best = min(results, key=lambda result: result.fun)
    if run.verdict:
        best.status, best.message = _OUTCOMES[run.verdict]
    best.update(success=best.status == 0, run_values=np.array([r.fun for r in results]))
    best.update(nfev=functions.nfev, njev=functions.njev, nhev=functions.nhev)
    return best


def _check_parameters(given: dict[str, Any]) -> None:
    # Checking the defaults too would take a tenth of a small run.
    defaults = minimize.__kwdefaults__ or {}
    changed = {k: v for k, v in given.items() if k not in defaults or v is not defaults[k]}
    validate_parameter_constraints(_CONSTRAINTS, changed, "minimize")


def _check_start(x0: Any) -> Array:
    start = np.array(x0, ndmin=1)
    if start.ndim != 1 or not start.size or start.dtype.kind not in "fiub":
        raise ValueError(
            f"x0 must be a vector of real numbers; got shape {start.shape} and type {start.dtype}."
        )
    if not np.isfinite(start).all():
        raise ValueError("x0 contains NaN or infinity.")
    return start.astype(np.float64, copy=False)


def _limits(bounds: Any, size: int) -> tuple[Array, Array]:
    if isinstance(bounds, Bounds):
        lower, upper = np.squeeze(bounds.lb), np.squeeze(bounds.ub)
    else:
        try:
            lower = [-math.inf if low is None else low for low, _ in bounds]
            upper = [math.inf if high is None else high for _, high in bounds]
        except (TypeError, ValueError):
            raise ValueError(
                "bounds must have a pair (min, max) for each parameter, or be a "
                "scipy.optimize.Bounds."
            ) from None
    box = Box(lower, upper)
    if box.lower.size not in (1, size):
        raise ValueError(f"There are {box.lower.size} bounds for {size} parameters.")
    return np.full(size, box.lower), np.full(size, box.upper)


def _penalty(size: int, bounds: Any, l1: Any, operator: Any) -> Penalty:
    weights = np.asarray(l1, np.float64)
    if weights.shape not in ((), (size,)) or not ((weights >= 0.0) & (weights < math.inf)).all():
        raise ValueError(
            f"l1 must be finite and not negative: a number, or one for each of {size} parameters."
        )
    spread = np.full(size, weights) if weights.any() else None
    if operator is None:
        limits = (None, None) if bounds is None else _limits(bounds, size)
        return Penalty(np.zeros(size), spread, *limits)
    if bounds is not None or spread is not None:
        raise ValueError("operator cannot be combined with bounds or l1: make them part of it.")
    return Penalty(np.zeros(size), operator=UserOperator(operator))


def _starts(
    first: Array, penalty: Penalty, restarts: int, scale: float, settings: Settings
) -> Iterator[Array]:
    yield first
    if restarts:
        rng, (_, lower, upper) = settings.generator(), penalty.terms
        boxed = np.isfinite(lower) & np.isfinite(upper)
        for _ in range(restarts):
            w = rng.normal(first, scale)
            w[boxed] = rng.uniform(lower[boxed], upper[boxed])
            yield w


def _listener(callback: Callable[..., Any] | None) -> Callable[[Progress], object] | None:
    """Return `callback` as a function of an iteration, by SciPy's two conventions."""
    if callback is None:
        return None
    with contextlib.suppress(ValueError):  # some built-in functions have no signature
        if list(inspect.signature(callback).parameters) == ["intermediate_result"]:
            return lambda p: callback(
                intermediate_result=OptimizeResult(
                    x=p.w.copy(), fun=p.objective, gap=p.gap, batch_size=p.batch_size
                )
            )
    return lambda p: callback(p.w.copy())


def _continued(
    first: Result, solver: Solver, objective: FunctionObjective, settings: Settings
) -> Result:
    left = None if settings.max_iter is None else settings.max_iter - first.n_iter
    result = solver.minimize(objective, first.w, dataclasses.replace(settings, max_iter=left))
    result.history["seconds"] += first.history["seconds"][-1]
    result.history = {k: np.append(first.history[k], v) for k, v in result.history.items()}
    return result


class _Run:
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
        code, message = _OUTCOMES[status]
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
