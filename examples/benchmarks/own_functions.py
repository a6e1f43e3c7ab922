"""Time `minimize` against scipy.optimize.minimize, at equal accuracy.

Each contender gets the loosest power of ten as `tol` that brings it within a gap of 1e-8, relative
to the optimum or to 1, whichever is larger.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from harness import best_time
from racing import Cell, Race, duel
from scipy import optimize, special
from sklearn.datasets import load_breast_cancer

from sklearn_hybrid import minimize

GAP = 1e-8
UNLIMITED = {"L-BFGS-B": {"maxfun": 10**7, "maxiter": 10**5}, "TNC": {"maxfun": 10**5}}


class Case(NamedTuple):
    fun: Callable[..., Any]
    x0: np.ndarray
    given: dict[str, Any]  # what both libraries are told
    methods: tuple[str, ...]
    ours: dict[str, Any] | None = None  # what only ours can use


def rosenbrock(n: int, methods: tuple[str, ...], **given: Any) -> Case:
    return Case(optimize.rosen, np.zeros(n), given, methods)


def logistic(X: np.ndarray, y: np.ndarray, methods: tuple[str, ...], **given: Any) -> Case:
    signed = X * (2.0 * y - 1.0)[:, None]

    def fun(w: np.ndarray, rows: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        A = signed if rows is None or len(rows) == len(X) else signed[rows]
        margins, share = A @ w, len(A) / len(X)
        value = 0.5 * share * (w @ w) - special.log_expit(margins).sum()
        return value, share * w - special.expit(-margins) @ A

    ours = {"n_samples": len(X)} if len(X) > 10_000 else None
    return Case(fun, np.zeros(X.shape[1]), {"jac": True, **given}, methods, ours)


def cancer(scaled: bool, methods: tuple[str, ...], **given: Any) -> Case:
    X, y = load_breast_cancer(return_X_y=True)
    return logistic((X - X.mean(0)) / X.std(0) if scaled else X, y, methods, **given)


def tall() -> Case:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100_000, 50)) @ rng.standard_normal((50, 50)) / 7.0
    y = X @ rng.standard_normal(50) > rng.logistic(size=len(X))
    return logistic(X, y, ("L-BFGS-B", "BFGS"))


def denoising(n: int, **given: Any) -> Case:
    signal = np.sin(np.arange(n) / 100.0) + np.random.default_rng(0).standard_normal(n) / 3.0

    def fun(w: np.ndarray) -> tuple[float, np.ndarray]:
        jumps, gradient = np.diff(w), w - signal
        smoothed = np.sqrt(jumps * jumps + 0.01)
        value, pull = 0.5 * np.square(gradient).sum() + smoothed.sum(), jumps / smoothed
        gradient[1:] += pull
        gradient[:-1] -= pull
        return value, gradient

    return Case(
        fun, np.zeros(n), {"jac": True, **given}, ("L-BFGS-B",) if given else ("L-BFGS-B", "CG")
    )


SMALL, BOUNDED = ("L-BFGS-B", "BFGS", "SLSQP", "TNC"), ("L-BFGS-B", "SLSQP", "TNC")
CASES: dict[str, Callable[[], Case]] = {
    "rosenbrock-2": lambda: rosenbrock(2, SMALL, jac=optimize.rosen_der),
    "rosenbrock-10-no-gradient": lambda: rosenbrock(10, SMALL),
    "rosenbrock-100": lambda: rosenbrock(100, SMALL, jac=optimize.rosen_der),
    "rosenbrock-100-hessian": lambda: rosenbrock(
        100,
        ("Newton-CG", "trust-exact", "trust-ncg"),
        jac=optimize.rosen_der,
        hess=optimize.rosen_hess,
    ),
    "logistic-30": lambda: cancer(True, SMALL),
    "logistic-30-raw": lambda: cancer(False, SMALL),
    "logistic-30-bounds": lambda: cancer(True, BOUNDED, bounds=optimize.Bounds(-0.5, 0.5)),
    "logistic-50-tall": tall,
    "denoising-1000": lambda: denoising(1000),
    "denoising-100000": lambda: denoising(100_000),
    "denoising-20000-bounds": lambda: denoising(20_000, bounds=optimize.Bounds(-0.8, 0.8)),
}


def loosest(call: Callable[..., Any], target: float) -> Callable[[], Any] | None:
    """Return `call` with the loosest `tol` that is enough."""
    enough = (tol for tol in 10.0 ** -np.arange(0, 17) if call(tol=tol).fun <= target)
    tol = next(enough, None)
    return None if tol is None else functools.partial(call, tol=tol)


def _race(case: Case) -> Race:
    fun, x0, given, methods, only_ours = case
    best = minimize(fun, x0, tol=1e-14, **given).fun
    target = best + GAP * max(abs(best), 1.0)
    ours = loosest(functools.partial(minimize, fun, x0, **given, **only_ours or {}), target)
    assert ours is not None
    peer, peers = functools.partial(optimize.minimize, fun, x0, **given), {}
    for method in dict.fromkeys(("L-BFGS-B", *methods)):
        if call := loosest(
            functools.partial(peer, method=method, options=UNLIMITED.get(method)), target
        ):
            peers[method] = call
    method = min(peers, key=lambda method: best_time(peers[method], 0.1))
    calls = f"{ours().nfev} calls against {peers[method]().nfev}"
    return duel(ours, method, peers[method])._replace(note=calls)


def race(name: str) -> Race:
    with warnings.catch_warnings(action="ignore"):
        return _race(CASES[name]())


CELLS: dict[str, Cell] = {f"minimize: {name}": functools.partial(race, name) for name in CASES}
