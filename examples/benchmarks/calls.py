"""Races of everything but a default fit: named solvers, paths, searches, prediction, start-up."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import datasets
import numpy as np
from cases import GENERATED, REAL, lasso, logistic
from generated import documents, gaussian
from peers import scikit_learn, stochastic_peers
from racing import Cell, Race, duel, loosest, race
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold
from tasks import Task

from sklearn_hybrid import HybridLogisticRegressionCV, L1MAPRegressorCV

LIKE = {"lbfgs": ["lbfgs"], "newton": ["newton-cholesky", "newton-cg"]}
# The seconds that one fit of a tuned peer may take.
_LONGEST = 10.0
FOLDS = KFold(5, shuffle=True, random_state=0)


def named_solver(solver: str, case: str) -> Race:
    task = {**REAL, **GENERATED}[case]()
    peers = stochastic_peers(task)
    if solver in LIKE:
        peers = {name: make for name, make in scikit_learn(task).items() if name in LIKE[solver]}
    return race(task, task.ours(solver=solver), peers)


def _tuned(task: Task, ours: Any, peers: dict[str, Any], hardest: Task) -> Race:
    """Race cross-validated fits. Each `peers` entry is a pair of functions of the tolerance.

    The first makes the contender. The second makes the plain model that fixes its tolerance: the
    loosest that reaches the gap on the `hardest` point of the grid.
    """
    optimum = hardest.objective(hardest.fit(hardest.ours(tol=1e-11)))
    task.fit(ours)
    found: list[tuple[float, str, Any]] = []
    for name, (make, plain) in peers.items():
        seconds, tol = loosest(
            lambda tol, plain=plain: hardest.fit(plain(tol)),
            lambda fitted: hardest.objective(fitted) / optimum - 1.0,
            min((seconds for seconds, *_ in found), default=_LONGEST),
        )
        if np.isfinite(seconds):
            found.append((seconds, name, make(tol)))
    _, name, peer = min(found)
    return duel(lambda: task.fit(ours), name, lambda: task.fit(peer))


class CelerCV(linear_model.LassoCV):
    """celer's paths in scikit-learn's loop, as in its `LassoCV`, which fails on scikit-learn 1.10.

    With ``max_iter=1`` the final fit costs it next to nothing.
    """

    def path(self, X: Any, y: Any, alphas: Any, **given: Any) -> Any:
        from celer import celer_path

        centring = {name: given.get(name) for name in ("X_offset", "X_scale")}
        return celer_path(
            X, y, "lasso", alphas=alphas, tol=self.tol, max_iter=100, prune=True, **centring
        )[:3]


def lasso_path(make_task: Callable[[], Task], peer: str) -> Race:
    """100 alphas down to the task's own."""
    task = make_task()
    top = np.abs(task.X.T @ (task.y - task.y.mean())).max() / len(task.y)
    options = {"alphas": np.geomspace(top, task.strength, 100), "cv": FOLDS}
    gram = not sparse.issparse(task.X) and task.X.shape[0] > task.X.shape[1]
    makers = (
        lambda tol: linear_model.LassoCV(tol=tol, max_iter=100_000, **options),
        lambda tol: linear_model.Lasso(task.strength, tol=tol, max_iter=100_000, precompute=gram),
    )
    if peer == "celer":
        import celer

        makers = (
            lambda tol: CelerCV(tol=tol, max_iter=1, precompute=False, **options),
            lambda tol: celer.Lasso(task.strength, tol=tol),
        )
    return _tuned(task, L1MAPRegressorCV(**options), {f"{peer} LassoCV": makers}, task)


def logistic_path(case: str) -> Race:
    """Ten Cs from 1e-4 to 1e4."""
    task = {**REAL, **GENERATED}[case]()

    def make(solver: str, tol: float) -> Any:
        return linear_model.LogisticRegressionCV(
            cv=FOLDS, solver=solver, tol=tol, max_iter=1000, scoring="accuracy",
            l1_ratios=(0.0,), use_legacy_attributes=False,
        )  # fmt: skip

    hardest = replace(task, strength=1e4)
    plain = scikit_learn(hardest)
    peers = {name: (partial(make, name), plain[name]) for name in plain if name != "liblinear"}
    return _tuned(task, HybridLogisticRegressionCV(cv=FOLDS), peers, hardest)


def grid_search(case: str) -> Race:
    task = replace({**REAL, **GENERATED}[case](), strength=10.0)

    def search(model: Any) -> GridSearchCV:
        return GridSearchCV(model, {"C": [0.01, 0.1, 1.0, 10.0]}, cv=FOLDS)

    peers = {
        name: (lambda tol, make=make: search(make(tol)), make)
        for name, make in scikit_learn(task).items()
    }
    return _tuned(task, search(task.ours()), peers, task)


def prediction(method: str, make_X: Callable[[], Any], n_classes: int) -> Race:
    X = make_X()
    task = logistic(X[:2000], n_classes=n_classes)
    ours, peer = task.fit(task.ours()), task.fit(clone(linear_model.LogisticRegression()))
    X = X[:1] if X.shape[0] <= 2000 else X
    calls = [partial(getattr(model, method), X) for model in (ours, peer)]
    calls[0]()
    return duel(calls[0], "scikit-learn", calls[1])


_START = """
import time
start = time.perf_counter()
import numba
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
X, y = load_breast_cancer(return_X_y=True)
if {fit}:  # what numba loads before it can run anything
    numba.core.registry.cpu_target.target_context.refresh()
bare = time.perf_counter()
from sklearn_hybrid import HybridLogisticRegression
if {fit}:
    HybridLogisticRegression().fit(X, y)
print(time.perf_counter() - start, bare - start)
"""


def start_up(fit: bool, cold: bool = False) -> Race:
    """Time a new process, beside what it spends on scikit-learn and numba alone."""
    command, runs = [sys.executable, "-c", _START.format(fit=fit)], []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        # An installed package has its bytecode, as the two others do.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        for _ in range(1 if cold else 3):
            whole, bare = subprocess.check_output(command, env=environment).split()
            runs.append(Race(float(whole), "scikit-learn and numba alone", float(bare)))
    return min(runs)


SOLVERS: dict[str, Cell] = {
    f"{solver}: {case}": partial(named_solver, solver, case)
    for solver in ("lbfgs", "newton", "sgd")
    for case in ("logistic, medium", "logistic, a9a", "logistic, 3 classes", "logistic, text")
}

_LASSOS = {
    "diabetes": lambda: Task("lasso", *load_diabetes(return_X_y=True), 0.002148),
    "riboflavin": REAL["lasso, riboflavin, max/100"],
    "diamonds": REAL["lasso, diamonds, max/1000"],
    "10,000 x 200": lambda: lasso(gaussian(10_000, 200), 1000),
    "text 5,000 x 20,000": lambda: lasso(documents(5000, 20_000).tocsc(), 20),
}
TUNING: dict[str, Cell] = {
    **{f"lasso CV: {n}": partial(lasso_path, task, "scikit-learn") for n, task in _LASSOS.items()},
    **{
        f"lasso CV against celer: {name}": partial(lasso_path, _LASSOS[name], "celer")
        for name in ("riboflavin", "10,000 x 200", "text 5,000 x 20,000")
    },
    **{
        f"logistic CV: {name}": partial(logistic_path, f"logistic, {name}")
        for name in ("breast cancer", "digits", "raw spambase frame", "medium")
    },
    **{
        f"GridSearchCV: {name}": partial(grid_search, f"logistic, {name}")
        for name in ("breast cancer", "a9a")
    },
}

_ROWS = {
    "one row": (lambda: gaussian(2000, 20), 2),
    "1,000,000 x 20": (lambda: gaussian(1_000_000, 20), 2),
    "1,000,000 x 20, 10 classes": (lambda: gaussian(1_000_000, 20), 10),
    "200,000 x 100, float32": (lambda: gaussian(200_000, 100).astype(np.float32), 2),
    "a9a": (lambda: datasets.a9a()[0], 2),
}
PREDICTION: dict[str, Cell] = {
    f"{method}: {name}": partial(prediction, method, *rows)
    for method in ("predict", "predict_proba")
    for name, rows in _ROWS.items()
}

START_UP: dict[str, Cell] = {
    "import": partial(start_up, False),
    "import and first fit": partial(start_up, True),
    "import and first fit, compiling": partial(start_up, True, cold=True),
}
