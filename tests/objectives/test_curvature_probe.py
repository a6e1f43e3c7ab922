"""The floor under a sparse Gram matrix's eigenvalues, against NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_hybrid import HybridLinearRegression
from sklearn_hybrid.objectives import least_squares
from sklearn_hybrid.objectives.curvature_probe import CurvatureProbe
from sklearn_hybrid.objectives.design import Design
from tests.estimators.reference import gap


def scattered(seed, twins=None):
    rng = np.random.default_rng(seed)
    X = sparse.random(1500, 60, 0.05, random_state=rng).toarray()
    if twins is not None:
        X[:, 1] = X[:, 0] + X[:, 2] + twins * X[:, 1]
    return X * np.geomspace(1e-2, 1e2, 60), rng.integers(0, 3, len(X)).astype(float), rng


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([None, 0.0, 1e-6, 1e-2, 0.3]), st.booleans())
def test_the_floor_is_under_the_least_eigenvalue(seed, twins, intercept):
    X, weights, _ = scattered(seed, twins)
    design = Design(sparse.csr_array(X), 1).for_training(weights, intercept)
    A = (X - intercept * np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
    least = np.linalg.svd(A / np.linalg.norm(A, axis=0), compute_uv=False)[-1] ** 2
    floor = CurvatureProbe(design, weights, 100).floor
    assert floor <= least
    assert twins is not None or floor > 0.01 * least


@pytest.fixture
def probed(monkeypatch):
    monkeypatch.setattr(least_squares.LeastSquares, "hessian_cost", lambda *arguments: 100.0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_least_squares_needs_no_hessian(n_targets, intercept, probed, monkeypatch):
    monkeypatch.delattr(least_squares.LeastSquares, "line_hessian")
    monkeypatch.delattr(least_squares.LinearObjective, "line_hessian")
    X, weights, rng = scattered(0)
    X[:, 5], X[weights > 0, 6] = 0.0, 0.0
    y = (X @ rng.standard_normal((60, n_targets)) + rng.standard_normal((len(X), 1))).squeeze()
    model = HybridLinearRegression(fit_intercept=intercept, warm_start=True)
    model.coef_ = np.ones((n_targets, 60))
    found = model.fit(sparse.csr_array(X), y, weights).predict(X)
    A, roots = np.column_stack([X, np.ones((len(X), int(intercept)))]), np.sqrt(weights)
    best = A @ np.linalg.lstsq(roots[:, None] * A, (roots * y.T).T)[0]
    assert np.sum(weights @ (found - y) ** 2) <= (1 + 1e-6) * np.sum(weights @ (best - y) ** 2)
    assert not model.coef_[..., 5:7].any()


@pytest.mark.parametrize("twins", [0.0, 1e-5])
def test_a_weak_direction_is_not_overlooked(twins, probed):
    X, _, rng = scattered(1, twins)
    y = 10.0 * scattered(1)[0][:, 1] + 0.01 * rng.standard_normal(len(X))
    model = HybridLinearRegression().fit(sparse.csr_array(X), y)
    assert gap(model, X, y) <= 1e-6
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-13)[0]
    assert_allclose(model.coef_, expected, atol=1e-2 * np.abs(expected).max())
