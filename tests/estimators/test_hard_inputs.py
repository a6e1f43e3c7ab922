"""Inputs on which common tools fail, silently or not. Any warning here is an error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.solvers import SGD
from tests.estimators.problems import (
    SOLVERS,
    draw,
    draw_for,
    each_model,
    each_solver,
    each_storage,
    scores,
)
from tests.estimators.reference import gap

pytestmark = pytest.mark.usefixtures("each_route")

Z, y, c = draw()


@each_storage
@each_solver
@each_model()
def test_columns_of_very_different_scales(make, solver, store):
    model = make(solver=solver)
    X, target = draw_for(model, 500, 20)
    X = X * np.logspace(0, 5, 20)
    assert abs(gap(model.fit(store(X), target), X, target)) <= 1e-6


@pytest.mark.parametrize("name", ["adult", "spambase"])
def test_raw_real_data(name, data_folder):
    if name == "adult":
        table = pd.read_csv(data_folder / "adult/adult.data.gz", header=None).add_prefix("x")
    else:
        table = pd.read_csv(data_folder / "spambase/spambase.data.gz")
    X, labels = pd.get_dummies(table.iloc[:, :-1]), table.iloc[:, -1]
    assert abs(gap(HybridLogisticRegression().fit(X, labels), X, labels)) <= 1e-6


@each_storage
@each_solver
@each_model()
def test_a_timestamp_column(make, solver, store):
    model = make(solver=solver)
    _, target = draw_for(model)
    centred = Z * [1, 1, 1e6]
    X = centred + np.array([0, 0, 1.7e9])
    assert abs(gap(model.fit(store(X), target), X, target)) <= 1e-6
    assert_allclose(scores(model, X), scores(make().fit(centred, target), centred), atol=1e-2)


@each_storage
@pytest.mark.parametrize("size", [1e5, 1e7, 1e9, 1e12, 1e15, 1e20, 1e38])
@pytest.mark.parametrize("n_rows", [200, 5000])
@pytest.mark.parametrize("columns", [0, slice(None)], ids=["one entry", "one row"])
@pytest.mark.parametrize("params", [{}, {"C": np.inf}, {"l1_ratio": 1.0}], ids=str)
def test_an_outlier_on_its_own_side_costs_nothing(params, columns, n_rows, size, store):
    X, _, labels = draw(n_rows)
    X[0, columns], labels[0] = size, 1
    model = HybridLogisticRegression(**params).fit(store(X), labels)
    assert model.decision_function(X[:1]) > 50
    assert abs(gap(model, X[1:], labels[1:])) <= 1e-6


@each_storage
@pytest.mark.parametrize("n_classes", [2, 3])
def test_fill_values_that_one_class_has(n_classes, store):
    X, _, labels = draw(600, 4)
    labels = labels + (X[:, 3] > 1.0) * (n_classes - 2) * (2 - labels)
    column = 0 if n_classes == 2 else 3
    filled = np.flatnonzero(labels == n_classes - 1)[:20]
    X[filled, column] = 1e20
    model, others = HybridLogisticRegression().fit(store(X), labels), X[:, column] < 1e20
    assert (model.predict_proba(X[filled])[:, -1] == 1.0).all()
    assert abs(gap(model, X[others], labels[others])) <= 1e-6


@each_storage
def test_giant_rows_on_both_sides_silence_their_column(store):
    X, _, labels = draw()
    X[:2, 0], labels[:2] = 1e20, [0, 1]
    X[2, 1], labels[2] = 1e20, 1
    model = HybridLogisticRegression().fit(store(X), labels)
    # The first column now only marks its two giants, at no cost; the third giant has no loss.
    marked, others = np.column_stack([X[:, 0] == 1e20, X[:, 1:]]), np.arange(len(X)) != 2
    expected = HybridLogisticRegression(penalty_factor=[0, 1, 1]).fit(
        marked[others], labels[others]
    )
    assert model.predict_proba(X[2:3])[0, 1] == 1.0
    assert_allclose(
        model.predict_proba(X[others]), expected.predict_proba(marked[others]), atol=1e-3
    )


@each_solver
def test_tiny_features_without_a_penalty(solver):
    model = HybridLogisticRegression(C=np.inf, solver=solver)
    expected = model.fit(Z, c).predict_proba(Z)
    assert_allclose(model.fit(Z * 1e-5, c).predict_proba(Z * 1e-5), expected, atol=1e-3)


@each_storage
@pytest.mark.parametrize("scale", [1e7, 1e100, 1e-100])
def test_least_squares_with_one_extreme_column(scale, store):
    units = np.array([1, 1, scale])
    expected = np.linalg.lstsq(Z - Z.mean(axis=0), y)[0]
    assert_allclose(HybridLinearRegression().fit(store(Z * units), y).coef_ * units, expected)


@each_model()
def test_many_offset_float32_rows(make):
    X, target = draw_for(make(), 200_000)
    X = (X + 1e4).astype(np.float32)
    single, double = make().fit(X, target), make().fit(X.astype(np.float64), target)
    assert abs(gap(single, X, target)) <= 1e-6
    assert_allclose(scores(single, X), scores(double, X), atol=1e-2)


def test_sgd_finds_a_large_intercept_on_sparse_data():
    model = HybridLinearRegression(solver="sgd").fit(sparse.csr_array(Z), y + 100)
    assert model.intercept_ == pytest.approx(100, abs=0.03)


def test_sgd_takes_its_step_from_the_data():
    assert HybridLinearRegression(solver="sgd").fit(Z * 100, y).score(Z * 100, y) > 0.995


@pytest.mark.parametrize("method", ["svrg", "saga", "constant", "robbins-monro"])
def test_a_forced_step_that_diverges_raises(method):
    with pytest.raises(ValueError, match="diverged"):
        HybridLinearRegression(solver=SGD(method=method, step_size=0.1)).fit(Z * 100, y)


@each_storage
@pytest.mark.parametrize("solver", [*SOLVERS, SGD(method="saga")], ids=str)
@each_model()
def test_weights_equal_repeated_and_dropped_rows(make, solver, store):
    X, target = draw_for(make())
    weights = np.ones(len(X), int)
    weights[:3], weights[3:20] = 500, 0
    X[3:20] *= 1e6
    model = make(solver=solver).fit(store(X), target, weights)
    assert abs(gap(model, X.repeat(weights, axis=0), target.repeat(weights))) <= 1e-6


@each_storage
@each_solver
def test_l1_logistic_on_offset_data(solver, store):
    model = HybridLogisticRegression(l1_ratio=1.0, solver=solver)
    expected = log_loss(c, model.fit(Z, c).predict_proba(Z))
    found = log_loss(c, model.fit(store(Z + 50), c).predict_proba(Z + 50))
    assert found == pytest.approx(expected, rel=1e-4)


@each_storage
def test_lasso_on_one_factor(store):
    X, target, _ = draw(60, 31)
    X = X[:, :1] + 0.05 * X[:, 1:]
    assert abs(gap(L1MAPRegressor(alpha=1e-3).fit(store(X), target), X, target)) <= 1e-6


@each_solver
@pytest.mark.parametrize(
    "model",
    [L1MAPRegressor(0.1), HybridLinearRegression(1.0), HybridLogisticRegression(l1_ratio=1.0)],
    ids=["lasso", "ridge", "logistic"],
)
def test_penalty_factors_over_sixteen_decades(model, solver):
    X, target = draw_for(model, 200, 18)
    model.set_params(penalty_factor=np.append(np.logspace(-8, 8, 17), 0.0), solver=solver)
    assert abs(gap(model.fit(X, target), X, target)) <= 1e-6


@each_storage
@each_solver
@pytest.mark.parametrize("n_classes", [2, 3])
def test_unpenalised_logistic_with_redundant_columns(n_classes, solver, store):
    one_hot = np.arange(len(Z))[:, None] % 3 == np.arange(3)
    X = np.column_stack([Z, Z[:, 0], one_hot, np.full(len(Z), 0.1)])
    labels = np.where(np.arange(len(Z)) % 5, c, n_classes - 1)
    model = HybridLogisticRegression(C=np.inf, solver=solver).fit(store(X), labels)
    assert abs(gap(model, X, labels)) <= 1e-6


@each_storage
@each_solver
@pytest.mark.parametrize("shape", [(200, 3), (8, 20), (20, 200)], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_give_one_warning(n_classes, shape, solver, store):
    X = draw(*shape)[0]
    labels = X[:, :n_classes].argmax(axis=1)
    X[np.arange(len(X)), labels] += 0.2
    with pytest.warns(ConvergenceWarning, match="separa") as caught:
        model = HybridLogisticRegression(C=np.inf, solver=solver).fit(store(X), labels)
    assert len(caught) == 1
    assert np.isfinite(model.coef_).all()
    assert model.score(X, labels) == 1.0
    assert solver != "hybrid" or model.n_iter_ < 60


@pytest.mark.parametrize(
    "params",
    [
        {"C": np.inf, "positive": True},
        {"penalty_factor": [0, 1, 1]},
        {"penalty_factor": [0, 1, 1], "l1_ratio": 1.0},
    ],
    ids=str,
)
def test_separation_by_the_features_that_are_free_to_grow(params):
    with pytest.warns(ConvergenceWarning, match="separa"):
        HybridLogisticRegression(**params).fit(Z, Z[:, 0] > 0)
    model = HybridLogisticRegression(**params).fit(Z, Z[:, 1] < 0)
    assert abs(gap(model, Z, Z[:, 1] < 0)) <= 1e-6


@each_storage
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(
    ("rare_class", "solver"), [(False, "hybrid"), (True, "hybrid"), (False, "sgd")]
)
def test_sorted_rows_with_a_rare_feature_or_class(rare_class, l1_ratio, solver, store):
    X, _, labels = draw(30_000, 6)
    X, labels = X[np.argsort(labels)], np.sort(labels)
    X[:, 5] = 0.0
    X[[7000, 7001, 29_999], 5] = 1.0
    labels[-3:] += rare_class
    model = HybridLogisticRegression(C=100.0, l1_ratio=l1_ratio, solver=solver)
    assert abs(gap(model.fit(store(X), labels), X, labels)) <= 1e-6


@pytest.mark.parametrize("labels", [c, c + (y > 1)], ids=["binary", "multinomial"])
def test_log_probabilities_stay_finite(labels):
    model = HybridLogisticRegression().fit(Z, labels)
    far = np.array([[30.0] * 3, [-1e4] * 3])
    logs = model.predict_log_proba(far)
    assert np.isfinite(logs).all()
    assert logs.min() < -1000
    assert_allclose(np.exp(logs), model.predict_proba(far), atol=1e-300, rtol=1e-12)


@pytest.mark.parametrize("n_features", [5, 3000])
@pytest.mark.parametrize("weight", [0.0, 1e-9])
def test_a_sparse_timestamp_that_only_a_light_row_lacks(weight, n_features):
    rng = np.random.default_rng(0)
    times, weights = 1.7e9 + 100.0 * rng.standard_normal(300), np.ones(300)
    rest = sparse.random(300, n_features, min(20 / n_features, 0.5), random_state=rng)
    y = (times - 1.7e9) / 50.0 + rng.standard_normal(300)
    times[7], weights[7] = 0.0, weight
    X = sparse.hstack([times[:, None], rest], "csr")
    model = HybridLinearRegression(1.0).fit(X, y, weights)
    centred = X.toarray() - np.append(1.7e9, np.zeros(n_features))
    best = Ridge(1.0, solver="svd").fit(centred, y, weights)
    found, least = (
        weights @ (y - fit.predict(rows)) ** 2 + fit.coef_ @ fit.coef_
        for fit, rows in ((model, X), (best, centred))
    )
    assert found <= least * (1.0 + 1e-6)


def test_columns_too_alike_for_float32_still_give_accurate_coefficients():
    rng = np.random.default_rng(0)
    X = 1e3 * rng.standard_normal((3000, 600))
    X[:, :3] = X[:, 3:6] + 0.3 * rng.standard_normal((3000, 3))
    y = X[:, :20] @ rng.standard_normal(20) / 1e3 + rng.standard_normal(3000)
    found, expected = (
        m.fit(X, y).coef_ for m in (HybridLinearRegression(1.0), Ridge(solver="svd"))
    )
    assert np.abs(found - expected).max() <= 1e-8 * np.abs(expected).max()


@pytest.mark.parametrize("model", [L1MAPRegressor(1e-4), HybridLogisticRegression(l1_ratio=0.2)])
def test_correlated_columns_in_sparse_storage_take_few_iterations(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 500))
    X += 0.01 * rng.standard_normal(X.shape)
    y = (X[:, 0] + rng.standard_normal(200) > 0.0).astype(int)
    assert np.max(model.fit(sparse.csr_array(X), y).n_iter_) < 40
    assert gap(model, X, y) <= 1e-6


def test_wide_separable_counts_get_coefficients_of_a_sane_size():
    rng = np.random.default_rng(0)
    columns = (5000 ** rng.random(30_000)).astype(int)
    X = sparse.csr_array((np.ones(30_000), (np.arange(1000).repeat(30), columns)), (1000, 5000))
    y = rng.integers(2, size=1000)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = HybridLogisticRegression(C=np.inf).fit(X, y)
    assert model.n_iter_[0] < 100 and np.abs(model.coef_).max() < 1e4 and model.score(X, y) == 1.0


def test_a_long_run_of_conjugate_gradients_does_not_drift():
    rng = np.random.default_rng(0)
    for _ in range(20):
        X = rng.standard_normal((300, 2)) @ rng.standard_normal((2, 200))
        X += 0.02 * rng.standard_normal(X.shape)
        y = X @ rng.standard_normal(200) + 1e-3 * rng.standard_normal(300)
        model = HybridLinearRegression(1e-5, fit_intercept=False).fit(sparse.csr_array(X), y)
        assert gap(model, X, y) <= 1e-6


@pytest.mark.parametrize("shape", [(60, 400), (300, 200)])
@pytest.mark.parametrize("noise", [1e-5, 1e-8])
@pytest.mark.parametrize("n_peaks", [10, 30])
def test_smooth_spectra_get_their_rank_and_the_shortest_coefficients(n_peaks, noise, shape):
    (n, d), rng = shape, np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0.0, 1.0, d) - rng.random((n_peaks, 1))) ** 2) * n_peaks**2 / 9)
    X = rng.random((n, n_peaks)) @ peaks + noise * rng.standard_normal(shape)
    X = np.hstack([X, X[:, :20] - X[:, 20:40]])
    y = X[:, ::9].sum(axis=1) + 0.1 * rng.standard_normal(n)
    coef, _, rank, _ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-13)
    model = HybridLinearRegression().fit(X, y)
    assert model.rank_ == rank == min(n - 1, d)
    assert np.abs(model.coef_ - coef).max() <= 1e-13 / noise * np.abs(coef).max()
