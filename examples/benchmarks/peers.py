"""The estimators of other packages that can solve a task, each as a function of its tolerance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from harness import version
from scipy import sparse
from sklearn import linear_model
from tasks import Task

type Maker = Callable[[float], Any]


def scikit_learn(task: Task) -> dict[str, Maker]:
    (n, d), value, dense = task.X.shape, task.strength, not sparse.issparse(task.X)

    def logistic(solver: str) -> Maker:
        ratio = float(task.model == "l1-logistic")
        # liblinear penalises the intercept, unless its column is large.
        extra = {"intercept_scaling": 100} if solver == "liblinear" else {}
        return lambda tol: linear_model.LogisticRegression(
            C=value, l1_ratio=ratio, solver=solver, tol=tol, max_iter=1000, **extra
        )

    def ridge(solver: str) -> Maker:
        return lambda tol: linear_model.Ridge(value, solver=solver, tol=tol)

    if task.model == "logistic":
        solvers = ["newton-cholesky"] * (d * task.width < 1500) + ["newton-cg", "lbfgs"]
        return {s: logistic(s) for s in solvers + ["liblinear"] * (task.width == 1)}
    if task.model == "l1-logistic":
        solvers = ["liblinear" if task.width == 1 else "saga"]
        solvers += ["newton-cd"] + ["newton-cd-gram"] * (d * task.width < 1500)
        return {s: logistic(s) for s in solvers}
    if task.model == "lasso":
        gram = dense and n > d
        return {
            "Lasso(precompute=True)" if gram else "Lasso": lambda tol: linear_model.Lasso(
                value, tol=tol, precompute=gram, max_iter=20_000
            )
        }
    if not value:
        return {"LinearRegression": lambda tol: linear_model.LinearRegression(tol=min(tol, 1e-6))}
    return {s: ridge(s) for s in ["cholesky"] * dense + ["lsqr", "sparse_cg"]}


@dataclass
class IntelLogistic:
    """The solver of scikit-learn-intelex's `LogisticRegression`, which fails on scikit-learn 1.10.

    It is spared the estimator's own checks.
    """

    C: float
    solver: str
    tol: float

    def fit(self, X: Any, y: np.ndarray) -> Self:
        from daal4py.sklearn.linear_model import logistic_path

        logistic_path._check_solver = lambda solver, *_: solver  # scikit-learn's has changed
        table = logistic_path.logistic_regression_path_d4p(
            np.ascontiguousarray(X), y, Cs=[self.C], solver=self.solver, tol=self.tol, max_iter=1000
        )[0]
        self.coef_, self.intercept_ = table[0, ..., :-1], table[0, ..., -1]
        return self


def _sklearnex(task: Task) -> dict[str, Maker]:
    """Other tasks than these it hands to scikit-learn."""
    from sklearnex.linear_model import LinearRegression, Ridge

    if sparse.issparse(task.X) or task.weights is not None:
        return {}
    if task.model == "logistic":
        solvers = ("lbfgs", "newton-cg")
        return {f"sklearnex {s}": partial(IntelLogistic, task.strength, s) for s in solvers}
    if task.model != "ridge":
        return {}
    return {"sklearnex": lambda tol: Ridge(task.strength) if task.strength else LinearRegression()}


def _cyanure(task: Task) -> dict[str, Maker]:
    from cyanure.estimators import Classifier

    refused = task.weights is not None or getattr(task.X, "format", "csr") != "csr"
    if refused or not task.model.endswith("logistic"):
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

    # With float32 and weights it crashes the interpreter.
    crashes = task.weights is not None and getattr(task.X, "dtype", None) == "float32"
    if crashes or task.width > 1 or task.X.shape[1] > 1000:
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
    "cyanure": _cyanure,
    "scikit-learn": scikit_learn,
    "glum": _glum,
    "scikit-learn-intelex": _sklearnex,
    "celer": _celer,
    "skglm": _skglm,
}


def all_peers(task: Task) -> dict[str, Maker]:
    """Return each installed peer that takes the task. One that cannot be imported is an error."""
    found = {}
    for package, offer in _PACKAGES.items():
        if version(package):
            found.update(offer(task))
    return found


def stochastic_peers(task: Task) -> dict[str, Maker]:
    return {
        "saga": lambda tol: linear_model.LogisticRegression(
            C=task.strength, solver="saga", tol=tol, max_iter=1000
        ),
        "SGDClassifier": lambda tol: linear_model.SGDClassifier(
            "log_loss", alpha=task.per_row, tol=tol, random_state=0
        ),
    }
