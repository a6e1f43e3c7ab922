"""One huge entry among many columns, where a Hessian is dear and the classes are separable."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLogisticRegression
from sklearn_hybrid.estimators.classifier import LogisticProblem
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.giant_rows import giant_rows
from sklearn_hybrid.solvers import descent
from sklearn_hybrid.solvers.base import Problem


def problem(seed, shape, size, offset=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape) + offset
    y = (X - offset) @ rng.standard_normal(shape[1]) > 0.0
    X[3, 5] = size
    return X, y


def objective(model, X, y):
    margins = np.where(y, 1.0, -1.0) * model.decision_function(X)
    return model.C * np.logaddexp(0.0, -margins).sum() + 0.5 * np.sum(model.coef_**2)


@pytest.mark.parametrize("offset", [0.0, 1e3])
@pytest.mark.parametrize("size", [1e6, 1e7, 1e9])
@pytest.mark.parametrize("shape", [(90, 370), (600, 200)], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_a_fit_is_as_good_as_one_that_sets_the_entry_aside(seed, shape, size, offset):
    X, y = problem(seed, shape, size, offset)
    model = HybridLogisticRegression(C=10.0).fit(X, y)
    others = np.arange(len(y)) != 3
    rival = HybridLogisticRegression(C=10.0, tol=1e-10).fit(X[others], y[others])
    if rival.predict(X[3:4]) != y[3]:
        # The column can only be silenced: a trace of it then puts the row on its side.
        silent = X * (np.arange(shape[1]) != 5)
        rival.fit(silent[others], y[others]).coef_[0, 5] = (2.0 * y[3] - 1.0) * 60.0 / size
        rival.intercept_ -= offset * rival.coef_[0, 5]
    assert objective(model, X, y) <= (1.0 + 1e-6) * objective(rival, X, y)


def test_the_duality_gap_allows_for_a_centre_that_an_outlier_has_moved():
    X, y = problem(0, (200, 8), 1e7)
    model = HybridLogisticRegression(C=0.01, tol=1e-12)
    others = np.arange(len(y)) != 3
    coef, intercept = model.fit(X[others], y[others]).coef_, model.intercept_
    y[3] = coef[0, 5] > 0.0
    posed = LogisticProblem(model, model._check_data(X, y, None))
    solved = Problem(posed.objective(0.01, 0.0))
    best = solved.evaluate(posed.coordinates.to_parameters(coef, intercept))
    # With that coefficient held elsewhere, a slight slope of the intercept hides the column's.
    held = np.arange(8) == 5
    bounds = np.where(held, 0.5 * coef[0], -np.inf), np.where(held, 0.5 * coef[0], np.inf)
    model.set_params(bounds=bounds).fit(X[others], y[others])
    w = posed.coordinates.to_parameters(model.coef_, model.intercept_)
    first, second = (solved.evaluate(w + shift * (np.arange(9) == 8)) for shift in (0.0, 1e-6))
    w[8] -= 1e-6 * first.gradient[5] / (second.gradient[5] - first.gradient[5])
    point = solved.evaluate(w)
    assert solved.objective.gap_bound(*point[:3]) >= point.value - best.value > 1e-4


@pytest.mark.parametrize("n_sure", [50, 100])
@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_a_giant_is_found_whatever_the_offset_and_the_suspects(offset, n_sure):
    X = problem(0, (100, 20), 1e8, offset)[0]
    assert giant_rows(Design(X, 1), np.ones(100), np.arange(n_sure)).tolist() == [3]


def test_a_giant_between_two_of_three_classes_is_found():
    X, model = problem(0, (90, 8), 1e9)[0], HybridLogisticRegression()
    data = model._check_data(X, np.arange(90) % 3, None)
    objective = LogisticProblem(model, data).objective(1.0, 0.0)
    coef = np.zeros((3, 8))
    coef[2, 5] = -1e-7
    w = np.append(coef.T, data.design.center @ coef.T)
    assert objective.giant_rows(data.design, w, False).tolist() == [3]


def test_a_run_whose_steps_gain_only_rounding_ends(monkeypatch):
    monkeypatch.setattr(descent, "search", lambda problem, step: (step.origin, 1.0))
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        model = HybridLogisticRegression(solver="lbfgs").fit(*problem(0, (100, 6), 1.0))
    assert model.n_iter_[0] < 100
