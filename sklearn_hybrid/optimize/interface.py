"""`minimize`: SciPy's interface to the solvers that the estimators use."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from ..estimators.base import resolve_solver
from ..estimators.watching import Bar
from ..kernels.compiler import Array
from ..objectives.function import FunctionObjective
from ..objectives.penalties import Penalty
from ..objectives.user_functions import UserFunctions
from ..solvers.base import NotFiniteError, Settings, Solver
from .arguments import as_listener, check_parameters, check_start, read_penalty
from .run import OUTCOMES, Run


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
    check_parameters(locals(), minimize.__kwdefaults__ or {})
    method, start = resolve_solver(solver), check_start(x0)
    penalty = read_penalty(len(start), bounds, l1, operator)
    args = args if isinstance(args, tuple) else (args,)
    jac = bool(jac) if isinstance(jac, np.bool_) else jac
    functions = UserFunctions(fun, jac, hess, hessp, args, n_samples)
    settings = Settings(tol, max_iter, random_state)
    results: list[OptimizeResult] = []
    with contextlib.closing(Bar("minimize")) if verbose else contextlib.nullcontext() as bar:
        for w in _starts(start, penalty, restarts, restart_scale, settings):
            objective = FunctionObjective(functions, penalty, settings.generator)
            run = Run(objective, as_listener(callback), bar)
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
        best.status, best.message = OUTCOMES[run.verdict]
    best.update(success=best.status == 0, run_values=np.array([r.fun for r in results]))
    best.update(nfev=functions.nfev, njev=functions.njev, nhev=functions.nhev)
    return best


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
