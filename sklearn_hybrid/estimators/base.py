"""What every estimator shares: the solver's parameters, a safe `fit`, and the report of a run."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import (
    Interval,
    InvalidParameterError,
    validate_parameter_constraints,
)

from ..kernels.compiler import Array
from ..kernels.threads import FEW_ENTRIES, serial_blas
from ..objectives.base import Objective
from ..solvers import GD, LBFGS, SGD, Hybrid, Newton
from ..solvers.base import Result, Settings, Solver
from .watching import Attributes, Watchable

_SOLVERS: dict[str, type[Solver]] = {
    "hybrid": Hybrid,
    "gd": GD,
    "newton": Newton,
    "lbfgs": LBFGS,
    "sgd": SGD,
}
# The replaced classes' other solvers all seek the same optimum, so they get the default.
_FOREIGN_SOLVERS = {
    *("liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky", "sag", "saga"),
    *("auto", "svd", "cholesky", "lsqr", "sparse_cg"),
}

NON_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="both")


def resolve_solver(solver: str | Solver) -> Solver:
    """Return the solver that a ``solver=`` argument stands for, with its options checked."""
    if isinstance(solver, Solver):
        solver._validate_params()
        return solver
    if isinstance(solver, str) and (solver in _SOLVERS or solver in _FOREIGN_SOLVERS):
        return _SOLVERS.get(solver, Hybrid)()
    raise InvalidParameterError(
        f"The 'solver' parameter must be one of {', '.join(map(repr, _SOLVERS))}, or an instance "
        f"of a class in sklearn_hybrid.solvers. Got {solver!r} instead."
    )


def fit_method[F: Callable[..., Any]](method: F) -> F:
    """Decorate `fit`: check the parameters, and keep the earlier fit if this one fails.

    The method must replace fitted attributes, not change them in place.
    """

    @functools.wraps(method)
    def fit(self: SolverEstimator, *args: Any, **kwargs: Any) -> Any:
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        earlier = vars(self).copy()
        few = args and type(args[0]) is np.ndarray and args[0].size < FEW_ENTRIES
        blas = contextlib.nullcontext() if few and args[0].dtype != object else serial_blas
        try:
            with self._watching(method, args, kwargs), blas:
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(earlier)
            raise

    return cast(F, fit)


class SolverEstimator(Watchable, BaseEstimator):
    """An estimator that minimises an `Objective` with the solver that its parameters name."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "solver": [str, Solver],
        "tol": [NON_NEGATIVE],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": [None, Integral],
        "verbose": ["verbose"],
    }
    solver: str | Solver
    tol: float
    max_iter: int | None
    warm_start: bool
    random_state: Any
    n_jobs: int | None
    verbose: int

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        # A search clones and sets parameters for every fit, and reading the signature is slow.
        return super()._get_param_names()

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: given.default for name, given in inspect.signature(cls).parameters.items()}

    @classmethod
    def _validate_one(cls, name: str, value: Any) -> None:
        validate_parameter_constraints(cls._parameter_constraints, {name: value}, cls.__name__)

    @classmethod
    @functools.lru_cache(maxsize=1024, typed=True)
    def _validate_plain(cls, name: str, value: float | str) -> None:
        cls._validate_one(name, value)

    def _validate_params(self) -> None:
        # Checking defaults, and values that have passed before, would be half of a small fit.
        given = vars(self)
        for name, default in self._defaults().items():
            if (value := given.get(name, default)) is not default:
                plain = isinstance(value, float | int | str)
                (self._validate_plain if plain else self._validate_one)(name, value)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's ``locals()`` as attributes, unchanged."""
        self.__dict__.update(arguments)
        del self.self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. An option such as ``solver__growth`` also works on a solver's name."""
        if any(name.startswith("solver__") for name in params):
            solver = params.get("solver", self.solver)
            params["solver"] = resolve_solver(solver) if isinstance(solver, str) else solver
        return super().set_params(**params)

    def _settings(self, unit: float = 1.0, attributes: Attributes | None = None) -> Settings:
        observer = self._observer(unit, attributes)
        return Settings(self.tol, self.max_iter, self.random_state, observer)

    def _minimize(
        self,
        objective: Objective,
        w: Array,
        unit: float = 1.0,
        attributes: Attributes | None = None,
    ) -> Result:
        """Run the solver. The documented objective is `unit` times the one given.

        `attributes` maps parameters to the fitted attributes that prediction still lacks. Give it
        for each run that yields the final model: those are the runs that callbacks see.
        """
        settings = self._settings(unit, attributes)
        return self._in_units(resolve_solver(self.solver).minimize(objective, w, settings), unit)

    def _shortcut(
        self, objective: Objective, w: Array, unit: float, attributes: Attributes | None
    ) -> Result | None:
        """Return what `_minimize` would, if the solver needs no loop for it."""
        settings = self._settings(unit, attributes)
        result = resolve_solver(self.solver).shortcut(objective, w, settings)
        return result and self._in_units(result, unit)

    def _in_units(self, result: Result, unit: float) -> Result:
        self._show_final_gap(result.gap)
        result.value *= unit
        for name in ("objective", "full_objective"):
            if unit != 1.0 and name in result.history:
                result.history[name] *= unit
        return result

    def _report(self, results: Sequence[Result], complaint: str | None = None) -> None:
        """Set `history_`, and give at most one warning: `complaint`, or how far off a run ended."""
        self.history_ = results[-1].history if results else {}
        short = [result for result in results if result.status in ("max_iter", "stalled")]
        if short and complaint is None:
            worst = max(short, key=lambda result: result.gap)
            reason = "stopped making progress. Raise tol"
            if worst.status == "max_iter":
                reason = f"reached max_iter={worst.n_iter}. Raise max_iter or tol"
            advice = "" if self.solver == "hybrid" else ', or use solver="hybrid"'
            gap = f"about {worst.gap:.1g}" if np.isfinite(worst.gap) else "unknown"
            complaint = (
                f"{type(self).__name__} did not converge: its relative gap to the optimum is {gap} "
                f"(tol={self.tol:g}), and the solver {reason}{advice}."
            )
        if complaint is not None:
            warnings.warn(complaint, ConvergenceWarning, stacklevel=4)
