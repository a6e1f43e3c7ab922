"""The compiled quasi-Newton steps of mid-sized logistic fits, and what follows them."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLogisticRegression
from sklearn_hybrid.objectives import small_logistic
from sklearn_hybrid.solvers import descent_methods
from tests.estimators.reference import gap


def problem(n, d, n_classes=2, mixing=0.0):
    rng = np.random.default_rng(n + d)
    X = rng.standard_normal((n, d))
    X += mixing * X.cumsum(axis=1)
    scores = X @ rng.standard_normal((d, n_classes))
    return X, (scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture
def runs(monkeypatch):
    """Lists the steps of each run and whether it ended the fit, whatever the machine's prices."""
    found, run = [], small_logistic.quasi_newton_steps
    monkeypatch.setattr(small_logistic, "_step_budget", lambda *arguments: 60.0)
    monkeypatch.setattr(
        small_logistic, "quasi_newton_steps", lambda *a: found.append(run(*a)) or found[-1]
    )
    return found


def assert_one_history(model):
    history = model.history_
    assert model.n_iter_ == len(history["objective"])
    assert (np.diff(history["objective"]) < 1e-9).all() and (np.diff(history["passes"]) >= 0).all()


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(1500, 70), (90, 300), (600, 40, 4)])
def test_they_reach_the_optimum_alone(shape, intercept, store, runs, monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")
    X, y = problem(*shape)
    X, weights = store(X + 5.0 * intercept), np.arange(len(y)) % 3.0
    model = HybridLogisticRegression(fit_intercept=intercept).fit(X, y, weights)
    assert gap(model, X.astype(float), y, weights) <= 1e-6
    assert runs == [(model.n_iter_[0], True)]
    assert_one_history(model)


@pytest.mark.parametrize("shape", [(300, 40), (2000, 150), (1000, 60, 3)])
def test_newton_or_the_loop_goes_on_where_they_are_slow(shape, runs, monkeypatch):
    monkeypatch.setattr(small_logistic, "_step_budget", lambda *arguments: 12.0)
    monkeypatch.setattr(small_logistic, "_CORRELATED_STEPS", 0.0)
    X, y = problem(*shape, mixing=3.0)
    model = HybridLogisticRegression().fit(X, y)
    assert gap(model, X, y) <= 1e-6
    [(count, done)] = runs
    assert not done and 0 < count < model.n_iter_[0]
    assert_one_history(model)


@pytest.mark.parametrize(("mixing", "expected"), [(0.0, True), (3.0, False)])
def test_a_small_budget_is_not_spent_on_correlated_columns(mixing, expected, runs, monkeypatch):
    monkeypatch.setattr(small_logistic, "_step_budget", lambda *arguments: 20.0)
    X, y = problem(3000, 50, mixing=mixing)
    assert gap(HybridLogisticRegression().fit(X, y), X, y) <= 1e-6
    assert [(count > 0, done) for count, done in runs] == [(expected, expected)]


def test_a_wide_fit_begins_anew_in_the_basis_of_its_rows(runs):
    X, y = problem(80, 400, mixing=3.0)
    model = HybridLogisticRegression(C=1e3).fit(X, y)
    assert gap(model, X, y) <= 1e-6 and not runs[0][1]
    assert_one_history(model)


def test_a_head_start_does_not_use_up_max_iter(runs):
    X, y = problem(2000, 150, mixing=3.0)
    assert gap(HybridLogisticRegression(max_iter=25).fit(X, y), X, y) <= 1e-6
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert HybridLogisticRegression(max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (1e200, "too large")])
def test_a_bad_entry_is_named(value, cause, runs):
    X, y = problem(1500, 70)
    X[-40, 7] = value
    with pytest.raises(ValueError, match=cause):
        HybridLogisticRegression().fit(X, y)
