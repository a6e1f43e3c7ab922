"""Fits whose rows have one fill value in several columns, and need a finite score."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLogisticRegression, L1MAPRegressor

FILLED, COLUMNS = slice(0, 12), slice(0, 3)
STORES = [np.ascontiguousarray, sparse.csr_array]


def problem(seed, fill):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 5))
    scores = X @ [2.0, -1.0, 0.5, 1.0, 0.0] + rng.logistic(size=200)
    X[FILLED, COLUMNS] = fill
    return X, scores


def limit(X, loss, width, l1, l2):
    """The optimum for an infinite fill: its coefficients sum to zero, and its rows get a bias."""
    A = np.column_stack([X, np.ones(len(X)), np.zeros(len(X))])
    A[FILLED, COLUMNS], A[FILLED, -1] = 0.0, 1.0

    def value(v):
        up, down = v.reshape(2, width, -1)
        penalty = l1 * (up + down)[:, :-2].sum() + 0.5 * l2 * np.sum((up - down)[:, :-2] ** 2)
        return loss(A @ (up - down).T) + penalty

    def imbalance(v):
        sums = np.subtract(*v.reshape(2, width, -1))[:, COLUMNS].sum(axis=1)
        return sums if width == 1 else np.diff(sums)

    return optimize.minimize(
        value, np.zeros(2 * width * A.shape[1]), method="SLSQP", bounds=optimize.Bounds(0.0),
        constraints={"type": "eq", "fun": imbalance}, tol=1e-12, options={"maxiter": 1000},
    ).fun  # fmt: skip


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fill", [1e9, -1e11])
def test_a_classifier_balances_them(fill, n_classes, l1_ratio, store):
    X, scores = problem(0, fill)
    y = np.digitize(scores, [-1.0, 1.0][3 - n_classes :])

    def loss(z):
        z = np.hstack([0.0 * z, z]) if n_classes == 2 else z
        return -special.log_softmax(z, axis=1)[np.arange(len(y)), y].sum()

    model = HybridLogisticRegression(l1_ratio=l1_ratio).fit(store(X), y)
    coef = model.coef_
    penalty = np.abs(coef).sum() if l1_ratio else 0.5 * np.sum(coef**2)
    best = limit(X, loss, len(coef), l1_ratio, 1.0 - l1_ratio)
    assert loss(X @ coef.T + model.intercept_) + penalty == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("fill", [1e9, -1e10])
@pytest.mark.parametrize("seed", range(2))
def test_a_lasso_balances_them(seed, fill, store):
    X, y = problem(seed, fill)

    def loss(z):
        return 0.5 * np.mean((z.ravel() - y) ** 2)

    model = L1MAPRegressor(0.01).fit(store(X), y)
    value = loss(model.predict(X)) + 0.01 * np.abs(model.coef_).sum()
    assert value == pytest.approx(limit(X, loss, 1, 0.01, 0.0), rel=1e-6)


def test_a_fill_value_beyond_the_digits_of_float64_is_named():
    X, scores = problem(0, 1e20)
    with pytest.warns(ConvergenceWarning, match="as fill values do"):
        HybridLogisticRegression().fit(X, scores > 0.0)
