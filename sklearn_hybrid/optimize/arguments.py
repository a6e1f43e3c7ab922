"""Checks of the arguments of `minimize`."""

import contextlib
import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from ..estimators.base import NON_NEGATIVE
from ..kernels.compiler import Array
from ..objectives.penalties import Penalty
from ..objectives.user_functions import UserOperator
from ..operators import Box
from ..solvers.base import Progress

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


def check_parameters(given: dict[str, Any], defaults: dict[str, Any]) -> None:
    # Checking the defaults too would take a tenth of a small run.
    changed = {k: v for k, v in given.items() if k not in defaults or v is not defaults[k]}
    validate_parameter_constraints(_CONSTRAINTS, changed, "minimize")


def check_start(x0: Any) -> Array:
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
        except TypeError, ValueError:
            raise ValueError(
                "bounds must have a pair (min, max) for each parameter, or be a "
                "scipy.optimize.Bounds."
            ) from None
    box = Box(lower, upper)
    if box.lower.size not in (1, size):
        raise ValueError(f"There are {box.lower.size} bounds for {size} parameters.")
    return np.full(size, box.lower), np.full(size, box.upper)


def read_penalty(size: int, bounds: Any, l1: Any, operator: Any) -> Penalty:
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


def as_listener(callback: Callable[..., Any] | None) -> Callable[[Progress], object] | None:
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
