"""Fits whose steps come from a 16-bit copy of X. Low prices bring small problems that way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression
from sklearn_hybrid.kernels.conjugate import Allowance
from sklearn_hybrid.objectives import dual_models, iterated_hessian, linear, refined_ridge, rounded
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.least_squares import LeastSquares
from sklearn_hybrid.objectives.logistic import LogisticObjective
from sklearn_hybrid.solvers import descent_methods
from tests.estimators.reference import gap
from tests.estimators.test_wide_ridge import by_svd

STORES = [np.array, np.asfortranarray, np.float32]


@pytest.fixture(scope="module", autouse=True)
def low_prices():
    with pytest.MonkeyPatch.context() as patch:
        for module in (refined_ridge, dual_models):
            patch.setattr(module, "allowance", lambda *arguments: Allowance(0, 0.02, 500))
        patch.setattr(LeastSquares, "_normal_shortcut", lambda *arguments: None)
        patch.setattr(LogisticObjective, "shortcut", lambda *arguments: None)
        patch.setattr(iterated_hessian, "product_seconds", lambda design: 1e-6)
        patch.setattr(iterated_hessian, "rounding_seconds", lambda design: 0.0)
        patch.setattr(linear, "_LAPACK_SECONDS_PER_FLOP", 1e-9)
        yield


def raw(rng, n, d, spread):
    return (rng.standard_normal((n, d)) + rng.uniform(0, 50, d)) * spread ** rng.uniform(-1, 1, d)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 31), (7, 32), (70, 33), (33, 300)])
def test_products_have_four_digits(shape, store):
    rng = np.random.default_rng(0)
    X, h = store(raw(rng, *shape, 1e6)), rng.random(shape[0])
    design = Design(X, 2).for_training(h, True, np.asarray(0.9 * X.mean(axis=0), float))
    A = np.column_stack([X - design.center, np.ones(len(X))])
    scale = np.linalg.norm(A, axis=0)
    v, u = rng.standard_normal(len(scale)) / scale, rng.standard_normal(len(X))
    found = rounded.RoundedRows(design, h, scale**2).hessian(h, scale**2)(v) / scale
    expected = A.T @ (h * (A @ v)) / scale + scale * v
    assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())
    B = h[:, None] * A[:, :-1]
    copy = rounded.RoundedColumns(design, h, np.arange(0, X.shape[1], 2))
    found, expected = copy.gram(1.0)(u), B[:, ::2] @ (B[:, ::2].T @ u)
    assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("shape", [(600, 150), (150, 600)])
def test_ridge_has_eight_digits_without_a_gram_matrix(shape, store, intercept, monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")
    monkeypatch.delattr(dual_models, "WholeMatrix")
    rng = np.random.default_rng(1)
    X = store(rng.standard_normal(shape) + 3.0 * intercept)
    y, weights = 5.0 + rng.standard_normal(len(X)), rng.integers(0, 4, len(X)) * 0.5
    model = HybridLinearRegression(2.0, fit_intercept=intercept).fit(X, y, weights)
    coef, bias = by_svd(X, y[:, None], weights, 2.0, intercept)
    assert np.abs(model.coef_ - coef).max() <= 1e-8 * np.abs(coef).max()
    assert_allclose(model.intercept_, bias[0], rtol=1e-7)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(400, 140), (100, 400)]),
    alpha=st.sampled_from([1e-2, 1.0, 1e4]),
    spread=st.sampled_from([1.0, 10.0]),
    twins=st.sampled_from([None, 0.0, 1e-7, 1e-3]),
)
def test_a_weak_direction_is_not_overlooked(seed, shape, alpha, spread, twins):
    rng = np.random.default_rng(seed)
    X, y = raw(rng, *shape, spread), rng.standard_normal(shape[0])
    if twins is not None:
        X[:, 1] = X[:, 0] + twins * rng.standard_normal(shape[0])
        X[1] = X[0] + twins * rng.standard_normal(shape[1])
    coef = by_svd(X, y[:, None], np.ones(len(y)), alpha, True)[0][0]
    found = HybridLinearRegression(alpha).fit(X, y).coef_
    assert np.abs(found - coef).max() <= 1e-8 * np.abs(coef).max()


@pytest.mark.parametrize("alpha", [1e-10, 1e-6, 1e-2])
def test_a_column_that_is_the_sum_of_two_gets_its_share(alpha):
    rng = np.random.default_rng(5)
    X = rng.integers(-9, 10, (600, 150)) * 1.0
    X[:, 2] = X[:, 0] + X[:, 1]
    y = X @ rng.standard_normal(150)
    coef = HybridLinearRegression(alpha).fit(X, y).coef_
    assert abs(coef[0] + coef[1] - coef[2]) <= 1e-7 * np.abs(coef).max()


def test_a_row_without_weight_may_be_huge():
    rng = np.random.default_rng(6)
    X, weights = rng.standard_normal((40, 20)), np.arange(40.0)
    X[0] = 1e99
    design, v = Design(X, 1).for_training(weights, False), rng.standard_normal(20)
    found = rounded.RoundedRows(design, weights, np.ones(20)).hessian(weights, np.zeros(20))(v)
    expected = (weights[1:] * (X[1:] @ v)) @ X[1:]
    assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(600, 150), (150, 600)])
def test_a_constant_target_gets_zeros(shape):
    X = np.random.default_rng(2).standard_normal(shape)
    model = HybridLinearRegression(1.0).fit(X, np.full(len(X), 2.0))
    assert not model.coef_.any() and model.intercept_ == 2.0


@pytest.mark.parametrize("shape", [(600, 150), (150, 600)])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (1e200, "too large")])
def test_a_bad_entry_is_named(shape, value, cause):
    X = np.random.default_rng(3).standard_normal(shape)
    X[-2, 7] = value
    with pytest.raises(ValueError, match=cause):
        HybridLinearRegression(1.0).fit(X, X[:, 0])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.1, 1e3])
@pytest.mark.parametrize("spread", [1.0, 1e3])
@pytest.mark.parametrize("n", [200, 601])
def test_logistic_regression_reaches_its_optimum(n, spread, C, intercept, monkeypatch):
    products = []
    gram = rounded.RoundedCopy.gram
    monkeypatch.setattr(rounded.RoundedCopy, "gram", lambda *a: products.append(1) or gram(*a))
    rng = np.random.default_rng(4)
    X, y = raw(rng, n, 120, spread), rng.integers(2, size=n)
    weights = rng.integers(0, 4, n)
    model = HybridLogisticRegression(C=C, fit_intercept=intercept).fit(X, y, weights)
    assert products and gap(model, X, y, weights) <= 1e-6


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_the_largest_entries_do_not_overflow_their_sums(sign):
    X, ones = np.full((64, 4096), sign), np.ones(64)
    design = Design(X, 1).for_training(ones, False)
    product = rounded.RoundedRows(design, ones, np.ones(4096)).hessian(ones, np.zeros(4096))
    assert_allclose(product(np.ones(4096)), 64 * 4096, rtol=1e-4)
    assert not product(np.zeros(4096)).any()
    assert np.isnan(product(np.append(np.ones(4095), np.nan))).all()
