"""Inputs on which common tools fail, silently or not. Any warning here is an error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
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
