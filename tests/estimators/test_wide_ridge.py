"""Ridge regression with more columns than rows, which the default solver fits through its dual."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_hybrid import HybridLinearRegression
from sklearn_hybrid.solvers import descent_methods


def by_svd(X, Y, weights, alpha, intercept):
    X = X.toarray() if sparse.issparse(X) else X.astype(float)
    x_mean, y_mean = (intercept * np.average(A, axis=0, weights=weights) for A in (X, Y))
    roots = np.sqrt(weights)[:, None]
    U, s, Vt = np.linalg.svd(roots * (X - x_mean), full_matrices=False)
    s[s < 1e-14 * s[0]] = 0.0  # rounding, which a small alpha would magnify
    coef = (Vt.T * (s / (s * s + alpha))) @ (U.T @ (roots * (Y - y_mean)))
    return coef.T, y_mean - x_mean @ coef


def objectives(X, Y, weights, alpha, coef, intercept):
    coef = np.atleast_2d(coef)
    return weights @ (Y - X @ coef.T - intercept) ** 2 + alpha * (coef**2).sum(axis=1)


def words(rng, n, d):
    """Counts of words whose chances fall as one over their rank."""
    columns = (d ** rng.random(30 * n)).astype(int)
    return sparse.csr_array((np.ones(30 * n), (np.arange(n).repeat(30), columns)), (n, d))


def targets_and_weights(rng, n, width, weighted):
    Y = 5.0 + rng.standard_normal((n, width)) * 100.0 ** np.arange(width)
    return Y, rng.integers(0, 4, n) * 0.5 if weighted else np.ones(n)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, np.float32])
def test_dense_coefficients_have_eight_digits(store, weighted, intercept, width, monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")
    rng = np.random.default_rng(0)
    X = store(3.0 + rng.standard_normal((70, 900)) * np.geomspace(0.1, 3.0, 900))
    Y, weights = targets_and_weights(rng, 70, width, weighted)
    model = HybridLinearRegression(2.0, fit_intercept=intercept).fit(X, Y, weights)
    coef, bias = by_svd(X, Y, weights, 2.0, intercept)
    assert (np.abs(model.coef_ - coef).max(axis=1) <= 1e-8 * np.abs(coef).max(axis=1)).all()
    assert_allclose(model.intercept_, bias, rtol=1e-7)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("raw", [0.0, 1e6])
def test_counts_beside_a_raw_column_need_no_loop(raw, weighted, intercept, width, monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")
    rng = np.random.default_rng(1)
    X = sparse.hstack([words(rng, 150, 4000), raw * (1.0 + rng.random((150, 1)))], "csr")
    Y, weights = targets_and_weights(rng, 150, width, weighted)
    model = HybridLinearRegression(0.1, fit_intercept=intercept).fit(X, Y, weights)
    found = objectives(X, Y, weights, 0.1, model.coef_, model.intercept_)
    least = objectives(X, Y, weights, 0.1, *by_svd(X, Y, weights, 0.1, intercept))
    assert (found / least).max() - 1.0 <= 1e-6
    if width == 1:
        assert model.history_["objective"][-1] == pytest.approx(found[0], rel=1e-9)


@pytest.mark.parametrize("cause", ["equal rows", "one large column"])
def test_rows_that_float32_cannot_tell_apart_still_give_eight_digits(cause):
    rng = np.random.default_rng(2)
    X, y = rng.standard_normal((60, 500)), rng.standard_normal(60)
    if cause == "equal rows":
        X[30:] = X[:30]
    else:
        X[:, 0] *= 1e4
    coef = by_svd(X, y[:, None], np.ones(60), 1e-4, True)[0][0]
    found = HybridLinearRegression(1e-4).fit(X, y).coef_
    assert np.abs(found - coef).max() <= 1e-8 * np.abs(coef).max()


def test_a_constant_target_beside_another_gets_zeros():
    rng = np.random.default_rng(3)
    X, Y = words(rng, 150, 4000), np.column_stack([np.full(150, 2.0), rng.random(150)])
    model = HybridLinearRegression(1.0).fit(X, Y)
    assert not model.coef_[0].any() and model.intercept_[0] == 2.0 and model.coef_[1].any()


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    alpha=st.sampled_from([1e-6, 1e-2, 1.0, 1e4]),
    scale=st.sampled_from([1e-6, 1.0, 1e5]),
    n_raw=st.sampled_from([0, 1, 5, 40]),
    copies=st.sampled_from([0, 20]),
    dense=st.booleans(),
    weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_any_wide_problem_reaches_its_optimum(
    seed, alpha, scale, n_raw, copies, dense, weighted, intercept
):
    rng = np.random.default_rng(seed)
    raw = (rng.integers(0, 100, n_raw) + rng.random((80, n_raw))) * 10 ** rng.uniform(0, 3, n_raw)
    X = scale * sparse.hstack([words(rng, 80, 1500), raw], "csr")
    X = X[np.arange(80 + copies) % 80]
    X, alpha = X.toarray() if dense else X, alpha * scale**2
    Y, weights = targets_and_weights(rng, 80 + copies, 1, weighted)
    model = HybridLinearRegression(alpha, fit_intercept=intercept).fit(X, Y, weights)
    found = objectives(X, Y, weights, alpha, model.coef_, model.intercept_)[0]
    least = objectives(X, Y, weights, alpha, *by_svd(X, Y, weights, alpha, intercept))[0]
    null = objectives(X, Y, weights, 0.0, np.zeros(X.shape[1]), intercept * Y.mean())[0]
    assert found - least <= 1e-6 * max(least, 1e-10 * null)
