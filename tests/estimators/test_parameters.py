"""What the parameters and attributes of the linear estimators mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Lasso, LogisticRegression

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.solvers import Hybrid
from tests.estimators.problems import draw_for, each_model, each_solver, each_storage, patchy
from tests.estimators.reference import Reference, gap

PENALISED = {
    "ridge": HybridLinearRegression(alpha=1.0),
    "lasso": L1MAPRegressor(alpha=0.05),
    "logistic": HybridLogisticRegression(),
}


@pytest.mark.parametrize(
    ("spelled", "plain"),
    [
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "l1"}, {"l1_ratio": 1.0}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None, "C": 0.01}, {"C": np.inf}),
    ],
    ids=str,
)
def test_the_penalty_spelling(spelled, plain):
    X, y = draw_for(HybridLogisticRegression())
    found, expected = (clone(HybridLogisticRegression(**p)).fit(X, y) for p in (spelled, plain))
    assert_array_equal(found.coef_, expected.coef_)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0}], ids=str)
def test_class_weights_and_outputs_match_scikit_learn(class_weight, n_classes):
    X, y = patchy(n_classes=n_classes)
    weights = np.linspace(0.1, 2, len(y))
    ours, theirs = (
        kind(class_weight=class_weight, solver="newton-cg", tol=1e-12).fit(X, y, weights)
        for kind in (HybridLogisticRegression, LogisticRegression)
    )
    for name in ("coef_", "intercept_", "classes_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-5, strict=True)
    assert_array_equal(ours.predict(X), clone(ours).fit(X, y, weights).sparsify().predict(X))


@pytest.mark.parametrize("intercept", [True, False])
def test_a_class_without_weight_is_never_predicted(intercept):
    X, y = patchy(n_classes=4)
    model = HybridLogisticRegression(fit_intercept=intercept)
    expected = model.fit(X[y != 1], y[y != 1]).predict_proba(X)
    found = model.fit(X, y, y != 1).predict_proba(X)
    assert_allclose(found, np.insert(expected, 1, 0.0, axis=1), atol=2e-3)


@each_solver
@each_model(PENALISED)
@pytest.mark.parametrize("shape", [(300, 12), (30, 200)], ids=str)
def test_a_warm_start_begins_at_the_earlier_fit(make, shape, solver):
    model = make(solver=solver, warm_start=True)
    X, y = patchy(*shape, n_classes=3 * is_classifier(model))
    model.set_params(solver="hybrid", tol=1e-10).fit(X, y)
    model.set_params(solver=solver, tol=1e-6).fit(X, y)
    assert np.max(model.n_iter_) <= 1
    assert abs(gap(model, X, y)) <= 1e-6
    assert abs(gap(model.fit(X[5:] * 3 + 10, y[5:]), X[5:] * 3 + 10, y[5:])) <= 1e-6


@each_model()
def test_a_warm_start_is_cold_after_the_shape_changed(make):
    X, y = patchy(n_classes=4)
    model = make(warm_start=True).fit(X, y)
    for data in [(X[:, :5], y), (X[:, 5:10], y % 3), (X, y % 2)]:
        if is_classifier(model) or data[0].shape[1] != model.n_features_in_:
            assert_array_equal(model.fit(*data).coef_, make().fit(*data).coef_)


@each_solver
@each_model(PENALISED)
def test_history_ends_at_the_documented_objective(make, solver):
    model = make(solver=solver)
    X, y = patchy(n_classes=3 * is_classifier(model))
    history = model.fit(X, y).history_
    assert history.keys() >= {"objective", "passes", "seconds", "batch_size", "step"}
    assert {len(column) for column in history.values()} == {np.max(model.n_iter_)}
    assert (np.diff(history["passes"]) >= 0).all()
    assert (np.diff(history["seconds"]) >= 0).all()
    reference = Reference(model, X, y)
    assert history["objective"][-1] == pytest.approx(reference.value(reference.parameters(model)))


@each_storage
@each_solver
def test_a_small_target_is_fitted_as_well_as_a_large_one(solver, store):
    X, y = patchy()
    Y = np.column_stack([y, 1e6 * np.cos(y)])
    model = HybridLinearRegression(alpha=2.0, solver=solver).fit(store(X), Y)
    model.coef_, model.intercept_ = model.coef_[0], model.intercept_[0]
    assert abs(gap(model, X, y)) <= 1e-6


def test_small_batches_do_not_use_up_max_iter():
    X, y = patchy(n=3000, n_classes=2)
    model = HybridLogisticRegression(solver=Hybrid(initial_batch=1, growth=1.02), max_iter=100)
    assert len(model.fit(X, y).history_["step"]) > 100 > model.n_iter_[0]


@each_storage
@pytest.mark.parametrize("solver", ["hybrid", "sgd"])
@each_model(PENALISED)
def test_two_fits_give_the_same_bits(make, solver, store):
    model = make(solver=solver, n_jobs=2)
    X, y = patchy(40_000, 30, n_classes=2 * is_classifier(model))
    X = store(X)
    assert_array_equal(model.fit(X, y).coef_, clone(model).fit(X, y).coef_)
    assert_allclose(clone(model).set_params(n_jobs=1).fit(X, y).coef_, model.coef_, atol=1e-2)


def test_the_prior_takes_the_place_of_alpha():
    X, y = patchy()
    weights = np.full(len(y), 2.0)
    model = L1MAPRegressor(prior_scale=0.1, noise_variance=3.0).fit(X, y, weights)
    # The stationary point of  Σ s·res² / (2·3) + |w|₁ / 0.1.
    slopes = X.T @ (weights * (y - model.predict(X))) / 3.0
    active = model.coef_ != 0
    assert 0 < active.sum() < len(active)
    assert_allclose(slopes[active], np.sign(model.coef_[active]) / 0.1, rtol=1e-4)
    assert (np.abs(slopes[~active]) < 1 / 0.1).all()


@each_storage
def test_coefficients_shrink_exactly_to_the_prior_mean(store):
    X, y = patchy()
    Y, prior = np.column_stack([y, -y]), np.random.default_rng(0).normal(0, 0.1, (2, 12))
    model = L1MAPRegressor(0.1, prior_mean=prior).fit(store(X), Y)
    peer = Lasso(0.1, tol=1e-14).fit(X, Y - X @ prior.T)
    assert_allclose(model.coef_, prior + peer.coef_, atol=1e-6)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-6)
    assert_array_equal(model.coef_ == prior, peer.coef_ == 0)


@each_solver
def test_a_large_alpha_leaves_the_intercept_alone(solver):
    X, y = patchy()
    model = L1MAPRegressor(1e3, solver=solver).fit(X, y)
    assert model.sparse_coef_.nnz == 0
    assert model.intercept_ == pytest.approx(y.mean(), rel=1e-4)


@pytest.mark.parametrize("tol", [1e-1, 1e-3])
@each_solver
def test_dual_gap_bounds_the_true_gap(solver, tol):
    X, y = patchy(n=80, d=120)
    model = L1MAPRegressor(0.05, solver=solver, tol=tol).fit(X, y)
    reference = Reference(model, X, y)
    value = reference.value(reference.parameters(model))
    assert value - reference.value(reference.solve()) <= model.dual_gap_ <= tol * value


@pytest.mark.parametrize(("alpha", "C"), [(4.0, 0.25), (0.0, np.inf)])
def test_logistic_alpha_is_the_inverse_of_C(alpha, C):
    X, y = patchy(n_classes=2)
    by_alpha, by_C = HybridLogisticRegression(alpha=alpha), HybridLogisticRegression(C=C)
    assert_array_equal(by_alpha.fit(X, y).coef_, by_C.fit(X, y).coef_)
    assert_array_equal(by_alpha.partial_fit(X, y).coef_, by_C.partial_fit(X, y).coef_)
    with pytest.raises(ValueError, match="either C or alpha"):
        HybridLogisticRegression(C=C, alpha=alpha).fit(X, y)


def test_a_warm_start_may_set_the_coefficients_alone():
    X, y = patchy()
    model = L1MAPRegressor(0.05, warm_start=True)
    model.coef_ = np.arange(X.shape[1])
    assert_allclose(model.fit(X, y).coef_, Lasso(0.05, tol=1e-12).fit(X, y).coef_, atol=1e-6)
