"""Logistic fits with a few huge entries."""

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLogisticRegression, HybridLogisticRegressionCV
from sklearn_hybrid.estimators.logistic_problem import LogisticProblem
from sklearn_hybrid.solvers import descent
from sklearn_hybrid.solvers.base import Problem

STORES = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array]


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


def test_an_outlier_hides_no_slope_from_the_duality_gap():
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


def posed_objective(X, y, **parameters):
    model = HybridLogisticRegression(**parameters)
    return LogisticProblem(model, model._check_data(X, y, None)).objective(1.0, 0.0)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("n_giants", [1, 8])
@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_the_centre_ignores_outliers(offset, n_giants, store):
    X, y = problem(0, (200, 20), 0.0, offset)
    X[: 10 * n_giants : 10, 5] = np.geomspace(1e9, 1e12, n_giants)
    center = posed_objective(store(X), y).design.center
    assert abs(center[5] - offset) < 3.0
    np.testing.assert_allclose(center[6:], X[:, 6:].mean(axis=0), rtol=1e-9)


def test_the_centre_of_a_wide_sparse_matrix_ignores_outliers_in_every_part():
    X, y = problem(0, (40, 5000), 0.0)
    X[7, ::100] = 1e9
    assert np.abs(posed_objective(sparse.csr_array(X), y).design.center).max() < 3.0


@pytest.mark.parametrize("store", STORES)
def test_an_indicator_keeps_its_mean_unless_it_has_an_outlier(store):
    X = 1.0 * (np.random.default_rng(0).random((200, 10)) < 0.1)
    X[7, 0] = 1e9
    center = posed_objective(store(X), np.arange(200) % 2).design.center
    assert center[0] == 0.0
    np.testing.assert_allclose(center[1:], X[:, 1:].mean(axis=0))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("offset", [0.0, 100.0])
def test_giants_of_any_size_are_found_and_measured(offset, n_classes, store):
    X = problem(0, (100, 20), 1e10, offset)[0]
    X[[0, 50], 5] = 1e20, -1e30
    rows, sizes = posed_objective(store(X), np.arange(100) % n_classes).giant_rows()
    assert rows.tolist() == [0, 3, 50]
    usual = offset if offset and store is sparse.csr_array else 0.5
    np.testing.assert_allclose(np.log10(sizes * usual), [20.0, 10.0, 30.0], atol=0.5)


def test_a_giant_is_found_in_a_column_with_few_entries():
    X, y = problem(0, (60, 20), 0.0)
    X[:, 5] = 0.0
    X[[0, 1, 3, 5, 7, 9], 5] = 1e14, 1.0, -1.0, 2.0, 0.5, 1.5
    assert posed_objective(X, y).giant_rows()[0].tolist() == [0]


def test_entries_beside_mere_rounding_are_not_giants():
    X, y = problem(0, (100, 20), 0.0)
    X[:, 5] = np.where(np.arange(100) < 3, 1.0, 1e-17 * X[:, 5])
    assert not len(posed_objective(X, y).giant_rows()[0])


def summed_loss(table, X, y):
    """`table` has the coefficients and then the intercept of each score."""
    scores = X @ table[:, :-1].T + table[:, -1]
    scores = np.hstack([0.0 * scores, scores]) if len(table) == 1 else scores
    return -special.log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("size", [1e14, 1e20, 1e38])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("n_classes", "columns"), [(2, [0, 1, 2]), (3, [0]), (3, [0, 1, 2])])
def test_a_fill_value_on_the_wrong_side_acts_as_a_constraint(
    n_classes, columns, l1_ratio, size, store
):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 4))
    y = np.digitize(
        X @ [2.0, -1.0, 0.5, 1.0] + rng.logistic(size=300), [-1.0, 1.0][3 - n_classes :]
    )
    width, rest = (1 if n_classes == 2 else 3), (X[1:].copy(), y[1:])
    X[0, columns], y[0] = size, 0

    def penalised(table, rows, sizes):
        return (
            summed_loss(table, *rows)
            + l1_ratio * sizes.sum()
            + 0.5 * (1 - l1_ratio) * np.sum(table[:, :-1] ** 2)
        )

    def split(v):
        positive, negative = v.reshape(2, width, 5)
        return positive - negative, (positive + negative)[:, :-1]

    def margins(v):
        pulls = split(v)[0][:, columns].sum(axis=1)
        return -pulls if width == 1 else pulls[0] - pulls[1:]

    best = optimize.minimize(
        lambda v: penalised(split(v)[0], rest, split(v)[1]), np.zeros(10 * width), method="SLSQP",
        bounds=optimize.Bounds(0.0), constraints={"type": "ineq", "fun": margins}, tol=1e-12,
    )  # fmt: skip
    assert margins(best.x).min() < 1e-8
    model = HybridLogisticRegression(l1_ratio=l1_ratio).fit(store(X), y)
    table = np.column_stack([model.coef_, model.intercept_])
    assert penalised(table, (X, y), np.abs(model.coef_)) == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("label", [0, 1])
def test_the_folds_of_a_search_reach_the_optimum_beside_a_fill_value(label, n_classes, l1_ratio):
    X, y = problem(0, (200, 8), 0.0)
    y = np.where(np.arange(200) % 5, y, n_classes - 1)
    X[3, :3], y[3], rows = 1e20, label, np.arange(200)
    search = HybridLogisticRegressionCV(
        Cs=[0.1, 10.0], l1_ratios=[l1_ratio], cv=[(rows[:150], rows[150:])]
    ).fit(X, y)
    for C, table in zip(search.Cs_, search.coefs_paths_[0, 0], strict=True):
        model = HybridLogisticRegression(C=C, l1_ratio=l1_ratio).fit(X[:150], y[:150])
        np.testing.assert_allclose(table[:, :-1], model.coef_, atol=2e-3)


def test_a_run_whose_steps_gain_only_rounding_ends(monkeypatch):
    monkeypatch.setattr(descent, "search", lambda problem, step: (step.origin, 1.0))
    with pytest.warns(ConvergenceWarning, match="stopped making progress"):
        model = HybridLogisticRegression(solver="lbfgs").fit(*problem(0, (100, 6), 1.0))
    assert model.n_iter_[0] < 100
