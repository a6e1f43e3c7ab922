"""The default solver's ways around its loop, and the bounds that end a fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.estimators.logistic_problem import LogisticProblem
from sklearn_hybrid.kernels.moments import has_duplicates
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.solvers import Hybrid, descent_methods
from sklearn_hybrid.solvers.base import Problem
from tests.estimators.problems import each_storage, patchy
from tests.estimators.reference import gap


@pytest.fixture
def no_loop(monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")


@each_storage
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_small_logistic_fit_needs_no_loop(n_classes, l1_ratio, intercept, store, no_loop):
    X, y = patchy(n_classes=n_classes)
    weights = np.arange(len(y)) % 4.0
    model = HybridLogisticRegression(
        l1_ratio=l1_ratio, fit_intercept=intercept, solver=Hybrid(monitor=True)
    ).fit(store(X), y, weights)
    assert gap(model, X, y, weights) <= 1e-9
    history = model.history_
    assert model.n_iter_ == len(history["objective"]) > 2
    assert (np.diff(history["objective"]) < 1e-9).all() and (np.diff(history["passes"]) >= 0).all()


@pytest.mark.parametrize("model", [HybridLinearRegression(), L1MAPRegressor(0.05)], ids=repr)
def test_dense_least_squares_reads_x_once(model, no_loop):
    X, y = patchy(20_000, 30)
    assert model.fit(X, y).history_["passes"].tolist() == [1.0]
    assert gap(model, X, y) <= 1e-9


def test_max_iter_also_limits_a_small_fit():
    X, y = patchy(n_classes=2)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert HybridLogisticRegression(max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [0.03, 30.0])
def test_the_l1_duality_gap_is_never_under_the_true_one(n_classes, C):
    X, y = patchy(n_classes=n_classes)
    model = HybridLogisticRegression(C=C, l1_ratio=1.0, fit_intercept=False, tol=1e-12).fit(X, y)
    assert gap(model, X, y) <= 1e-9
    problem = Problem(LogisticProblem(model, model._check_data(X, y, None)).objective(C, 1.0))
    best, rng = problem.evaluate(model.coef_.T.flatten()), np.random.default_rng(0)
    for size in np.geomspace(1e-5, 10.0, 40):
        point = problem.evaluate(best.w * (1.0 + size * rng.standard_normal(len(best.w))))
        assert problem.objective.gap_bound(*point[:3]) >= point.value - best.value - 1e-12


def test_singular_values_wait_until_they_are_read_or_saved():
    X, y = patchy()
    model = HybridLinearRegression().fit(X, y)
    assert "singular_" not in vars(model)
    state = model.__getstate__()
    assert_allclose(state["singular_"], np.linalg.svd(X - X.mean(axis=0))[1])
    assert all(np.ndim(value) < 2 for value in state.values()) and "_spectrum" not in state
    assert not hasattr(model.set_params(alpha=1.0).fit(X, y), "singular_")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 5), max_size=4), min_size=1, max_size=5))
def test_duplicate_entries_are_found_in_any_order(rows):
    indices, starts = np.array([j for row in rows for j in row], np.int32), [0, *map(len, rows)]
    X = sparse.csr_array((np.ones(len(indices)), indices, np.cumsum(starts)), (len(rows), 6))
    for first in range(len(rows)):
        found = has_duplicates(Design(X, 1).storage, first, len(rows), np.zeros(6, np.int32))
        assert found == any(len(set(row)) < len(row) for row in rows[first:])


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("positive", [False, True])
def test_a_small_wide_lasso_needs_no_loop(positive, l1_ratio, intercept, store, no_loop):
    rng = np.random.default_rng(0)
    X = store(rng.standard_normal((60, 300)) + rng.standard_normal((60, 1)) + 1.0)
    X[:, 5], X[:, 6], X[:, 7] = 0.0, 3.0, X[:, 0]
    y, weights = X[:, :4] @ [2.0, -1.0, 1.0, 3.0] + rng.standard_normal(60), np.arange(60) % 4.0
    model = L1MAPRegressor(0.05, l1_ratio=l1_ratio, fit_intercept=intercept, positive=positive)
    assert gap(model.fit(X, y, weights), X.astype(float), y, weights) <= 1e-7
    assert model.n_iter_ > 1 and 0 < np.count_nonzero(model.coef_) < 100
    assert model.set_params(warm_start=True).fit(X, y, weights).n_iter_ == 1


def mid_sized_lasso(n_informative):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 500))
    y = X[:, :n_informative] @ rng.uniform(1.0, 2.0, n_informative) + rng.standard_normal(1000)
    return X, y


def test_a_mid_sized_lasso_with_few_features_needs_no_loop(no_loop):
    X, y = mid_sized_lasso(10)
    assert gap(L1MAPRegressor(0.2).fit(X, y), X, y) <= 1e-7


def test_a_lasso_that_outgrows_the_compiled_steps_goes_on_from_them():
    X, y = mid_sized_lasso(400)
    model = L1MAPRegressor(0.05).fit(X, y)
    assert gap(model, X, y) <= 1e-6
    assert (np.diff(model.history_["objective"]) <= 0.0).all()
