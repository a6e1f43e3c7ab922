"""A linear problem, the estimators that can solve it, and a race at equal accuracy."""

import importlib.util
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from harness import best_time
from scipy import sparse, special
from sklearn import linear_model

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor

GAP = 1e-6
Maker = Callable[[float], Any]


@dataclass
class Task:
    """`model` is "logistic", "l1-logistic", "ridge" or "lasso"; `strength` its C or alpha."""

    model: str
    X: Any
    y: np.ndarray
    strength: float
    weights: np.ndarray | None = None

    def fit(self, estimator: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.weights is None:
                return estimator.fit(self.X, self.y)
            return estimator.fit(self.X, self.y, sample_weight=self.weights)

    def objective(self, fitted: Any) -> float:
        """Compute the objective from the coefficients alone."""
        n, d = self.X.shape
        coef = np.asarray(fitted.coef_, np.float64)
        transposed = type(fitted).__module__.startswith("cyanure")
        coef = coef.reshape(d, -1) if transposed else coef.reshape(-1, d).T
        z = np.asarray(self.X @ coef) + np.ravel(fitted.intercept_)
        s = np.ones(n) if self.weights is None else self.weights
        if self.model.endswith("logistic"):
            z = np.hstack([np.zeros_like(z), z]) if z.shape[1] == 1 else z
            loss = -s @ special.log_softmax(z, axis=1)[np.arange(n), self.y]
            l1 = self.model == "l1-logistic"
            return self.strength * loss + (np.abs(coef).sum() if l1 else 0.5 * (coef**2).sum())
        squares = s @ ((z - self.y.reshape(n, -1)) ** 2).sum(axis=1)
        if self.model == "ridge":
            return squares + self.strength * (coef**2).sum()
        return squares / (2 * s.sum()) + self.strength * np.abs(coef).sum()

    def ours(self, **options: Any) -> Any:
        if self.model == "ridge":
            return HybridLinearRegression(self.strength, **options)
        if self.model == "lasso":
            return L1MAPRegressor(self.strength, **options)
        ratio = float(self.model == "l1-logistic")
        return HybridLogisticRegression(C=self.strength, l1_ratio=ratio, **options)

    def peers(self) -> dict[str, Maker]:
        """Return each installed peer that takes this problem, as a function of its tolerance."""
        found = {}
        for package, offer in _PACKAGES.items():
            if importlib.util.find_spec(package):
                found.update(offer(self))
        return found

    @property
    def per_row(self) -> float:
        """The penalty's weight beside the mean loss, as most peers want it."""
        total = self.X.shape[0] if self.weights is None else self.weights.sum()
        if self.model == "lasso":
            return self.strength
        return (self.strength if self.model == "ridge" else 1.0 / self.strength) / total

    @property
    def width(self) -> int:
        """The number of scores a row."""
        if self.model.endswith("logistic"):
            return 1 if self.y.max() == 1 else int(self.y.max()) + 1
        return self.y.size // len(self.y)


def alpha_max(X: Any, y: np.ndarray) -> float:
    """Return the least alpha at which the lasso is all zero."""
    return float(np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y))


def _scikit_learn(task: Task, module: Any = linear_model) -> dict[str, Maker]:
    (n, d), value, dense = task.X.shape, task.strength, not sparse.issparse(task.X)

    def logistic(solver: str) -> Maker:
        ratio = float(task.model == "l1-logistic")
        # liblinear penalises the intercept, unless its column is large.
        extra = {"intercept_scaling": 100} if solver == "liblinear" else {}
        return lambda tol: module.LogisticRegression(
            C=value, l1_ratio=ratio, solver=solver, tol=tol, max_iter=1000, **extra
        )

    def ridge(solver: str) -> Maker:
        return lambda tol: module.Ridge(value, solver=solver, tol=tol)

    if task.model == "logistic":
        solvers = ["newton-cholesky"] * (d * task.width < 1500) + ["newton-cg", "lbfgs"]
        return {s: logistic(s) for s in solvers + ["liblinear"] * (task.width == 1)}
    if task.model == "l1-logistic":
        return {s: logistic(s) for s in ["liblinear" if task.width == 1 else "saga"]}
    if task.model == "lasso":
        gram = dense and n > d
        return {
            "Lasso(precompute=True)" if gram else "Lasso": lambda tol: module.Lasso(
                value, tol=tol, precompute=gram, max_iter=20_000
            )
        }
    if not value:
        return {"LinearRegression": lambda tol: module.LinearRegression(tol=min(tol, 1e-6))}
    return {s: ridge(s) for s in ["cholesky"] * dense + ["lsqr", "sparse_cg"]}


def _sklearnex(task: Task) -> dict[str, Maker]:
    import sklearnex.linear_model

    makers = _scikit_learn(task, sklearnex.linear_model)
    if sparse.issparse(task.X) or task.model == "l1-logistic":
        return {}
    if task.model == "ridge" and task.strength:
        return {"sklearnex": lambda tol: sklearnex.linear_model.Ridge(task.strength)}
    if task.model == "lasso":
        return {"sklearnex": lambda tol: sklearnex.linear_model.Lasso(task.strength, tol=tol)}
    kept = makers.keys() - {"liblinear", "newton-cholesky"}
    return {f"sklearnex {name}": makers[name] for name in sorted(kept)}


def _cyanure(task: Task) -> dict[str, Maker]:
    from cyanure.estimators import Classifier

    if task.weights is not None or not task.model.endswith("logistic"):
        return {}
    return {
        "cyanure": lambda tol: Classifier(
            loss="logistic" if task.width == 1 else "multiclass-logistic",
            penalty="l2" if task.model == "logistic" else "l1",
            lambda_1=task.per_row,
            tol=tol,
            verbose=False,
        )
    }


def _glum(task: Task) -> dict[str, Maker]:
    from glum import GeneralizedLinearRegressor

    if task.width > 1 or task.X.shape[1] > 1000:
        return {}
    return {
        "glum": lambda tol: GeneralizedLinearRegressor(
            family="binomial" if task.model.endswith("logistic") else "normal",
            alpha=task.per_row,
            l1_ratio=float(task.model in ("lasso", "l1-logistic")),
            gradient_tol=tol,
        )
    }


def _skglm(task: Task) -> dict[str, Maker]:
    import skglm

    kind = {"lasso": skglm.Lasso, "l1-logistic": skglm.SparseLogisticRegression}.get(task.model)
    if kind is None or task.width > 1 or task.weights is not None:
        return {}
    return {"skglm": lambda tol: kind(task.per_row, tol=tol * task.per_row)}


def _celer(task: Task) -> dict[str, Maker]:
    import celer

    if task.model != "lasso" or task.width > 1 or task.weights is not None:
        return {}
    return {"celer": lambda tol: celer.Lasso(task.strength, tol=tol)}


_PACKAGES: dict[str, Callable[[Task], dict[str, Maker]]] = {
    "sklearn": _scikit_learn,
    "cyanure": _cyanure,
    "glum": _glum,
    "sklearnex": _sklearnex,
    "celer": _celer,
    "skglm": _skglm,
}


class Race(NamedTuple):
    seconds: float
    gap: float
    peer: str
    peer_seconds: float


def loosest_time(task: Task, make: Maker, optimum: float, limit: float) -> float:
    """Return a peer's time at the loosest tolerance that reaches the gap, in half-decades.

    Gives up, with infinity, once a tolerance that is still too loose takes over `limit` seconds.
    """

    def attempt(tol: float) -> tuple[float, float]:
        start = time.perf_counter()
        fitted = task.fit(make(tol))
        return time.perf_counter() - start, task.objective(fitted) / optimum - 1.0

    tol = 0.1
    seconds, gap = attempt(tol)
    while not gap <= GAP:
        # The first call may have compiled or loaded something, so it alone condemns nobody.
        if tol < 1e-13 or (seconds > limit and tol < 0.1):
            return math.inf
        tol /= 10.0
        seconds, gap = attempt(tol)
    if seconds > 2.0 * limit and tol < 0.1:
        return seconds
    if tol < 0.1:
        looser, gap = attempt(3.0 * tol)
        if gap <= GAP:
            seconds, tol = looser, 3.0 * tol
    if seconds > 2.0 and tol < 0.1:
        return seconds
    return min(seconds, best_time(lambda: task.fit(make(tol))))


def race(task: Task, ours: Any = None, peers: dict[str, Maker] | None = None) -> Race:
    """Time `ours` (by default, the default fit) against the fastest of `peers` (by default, all)."""
    ours = task.ours() if ours is None else ours
    optimum = task.objective(task.fit(task.ours(tol=1e-11)))
    gap = task.objective(task.fit(ours)) / optimum - 1.0
    seconds = best_time(lambda: task.fit(ours), budget=1.0)
    # A peer that needs a hundred times as long is not waited for.
    best, best_seconds = "none", 100.0 * seconds
    for name, make in (task.peers() if peers is None else peers).items():
        peer_seconds = loosest_time(task, make, optimum, 1.2 * best_seconds)
        if peer_seconds < best_seconds:
            best, best_seconds = name, peer_seconds
    return Race(seconds, gap, best, best_seconds)
