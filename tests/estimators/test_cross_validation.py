"""The cross-validated estimators, against scikit-learn's and against separate fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)

from sklearn_hybrid import (
    HybridLogisticRegression,
    HybridLogisticRegressionCV,
    L1MAPRegressor,
    L1MAPRegressorCV,
)
from sklearn_hybrid.estimators.cross_validation import for_each_fold
from tests.estimators.problems import draw, each_solver, each_storage, patchy

TIGHT = {"tol": 1e-12, "max_iter": 10**6}
SPLITTERS = [None, KFold(4, shuffle=True, random_state=0), ShuffleSplit(3, random_state=0)]


@each_storage
@pytest.mark.parametrize("cv", [*SPLITTERS, TimeSeriesSplit(3)])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
def test_lasso_matches_scikit_learn(store, cv, options):
    X, y = patchy()
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if options else None
    options = {"cv": cv, "alphas": 20, **options}
    ours = L1MAPRegressorCV(**options).fit(store(X), y, weights)
    peer = linear_model.LassoCV(**options, **TIGHT).fit(X, y, weights)
    assert_allclose(ours.alphas_, peer.alphas_)
    assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-5)
    assert ours.alpha_ == pytest.approx(peer.alpha_)
    assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("alphas", [8, [0.01, 1.0, 0.1]])
def test_elastic_net_matches_scikit_learn(alphas):
    X, y = patchy()
    options = {"l1_ratio": [0.2, 0.9, 1.0], "alphas": alphas}
    ours = L1MAPRegressorCV(**options).fit(X, y)
    peer = linear_model.ElasticNetCV(**options, **TIGHT).fit(X, y)
    assert_allclose(ours.alphas_, peer.alphas_)
    assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-5)
    assert (ours.alpha_, ours.l1_ratio_) == pytest.approx((peer.alpha_, peer.l1_ratio_))


@each_storage
def test_wide_lasso_matches_scikit_learn(store):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 3000)) + rng.standard_normal((60, 1))
    y = X[:, :5].sum(axis=1) + 0.3 * rng.standard_normal(60)
    options = {"alphas": 25, "eps": 0.01, "cv": 3}
    ours = L1MAPRegressorCV(**options).fit(store(X), y)
    peer = linear_model.LassoCV(**options, tol=1e-10, max_iter=10**5).fit(X, y)
    assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-3)


@each_solver
def test_every_solver_follows_the_path(solver):
    X, y, c = draw()
    for model, target, name in (
        (L1MAPRegressorCV(alphas=4, cv=2), y, "mse_path_"),
        (HybridLogisticRegressionCV(Cs=[0.1, 10], cv=2, scoring="neg_log_loss"), c, "scores_"),
    ):
        expected = getattr(clone(model).fit(X, target), name)
        found = getattr(model.set_params(solver=solver).fit(X, target), name)
        assert_allclose(found, expected, rtol=5e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty_factor": np.arange(12) % 3},
        {"bounds": (-0.2, 0.5)},
        {"prior_mean": np.linspace(-1, 1, 12)},
        {"l1_ratio": 0.0},
    ],
)
def test_lasso_scores_are_those_of_separate_fits(options):
    X, y = patchy()
    alphas, scoring = [1.0, 0.1, 0.01, 0.0], "neg_mean_absolute_error"
    model = L1MAPRegressorCV(alphas=alphas, scoring=scoring, **options).fit(X, y)
    expected = [
        cross_val_score(L1MAPRegressor(a, **options), X, y, scoring=scoring) for a in alphas
    ]
    assert_allclose(model.score_path_, expected, rtol=1e-5)
    assert model.alpha_ == alphas[np.mean(expected, axis=1).argmax()]
    assert_allclose(model.coef_, L1MAPRegressor(model.alpha_, **options).fit(X, y).coef_, atol=1e-7)


@each_storage
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
@pytest.mark.parametrize("refit", [True, False])
def test_logistic_matches_scikit_learn(store, n_classes, scoring, refit):
    X, y = patchy(n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2.0, len(y))
    options = {"Cs": [1.0, 0.01, 10.0], "refit": refit, "use_legacy_attributes": False}
    options |= {"l1_ratios": (0.0,), "class_weight": "balanced"}
    ours = HybridLogisticRegressionCV(
        scoring=None if scoring == "accuracy" else scoring, tol=1e-12, **options
    ).fit(store(X), y, weights)
    peer = linear_model.LogisticRegressionCV(
        scoring=scoring, solver="newton-cholesky", **options, **TIGHT
    ).fit(X, y, weights)
    assert_allclose(ours.scores_, peer.scores_, rtol=1e-4)
    assert_allclose(ours.coefs_paths_, peer.coefs_paths_, atol=1e-3)
    assert ours.n_iter_.shape == peer.n_iter_.shape
    assert pytest.approx(peer.C_) == ours.C_
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_logistic_elastic_net_matches_a_grid_search():
    X, y = patchy(n_classes=3)
    grid, scoring = {"C": [0.03, 0.3, 3.0], "l1_ratio": [0.0, 0.5, 1.0]}, "neg_log_loss"
    search = GridSearchCV(HybridLogisticRegression(), grid, scoring=scoring).fit(X, y)
    model = HybridLogisticRegressionCV(Cs=grid["C"], l1_ratios=grid["l1_ratio"], scoring=scoring)
    means = model.fit(X, y).scores_.mean(axis=0).T.ravel()
    assert_allclose(means, search.cv_results_["mean_test_score"], rtol=1e-3)
    assert {"C": model.C_, "l1_ratio": model.l1_ratio_} == search.best_params_


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "c"], ["a", "b", "c", "d"]])
def test_a_fold_that_lacks_a_class(scoring, refit, names):
    X, _, _ = draw(120)
    y = np.repeat(names, 120 // len(names))
    X[:, 0] += 3.0 * np.unique(y, return_inverse=True)[1]
    cv = KFold(len(names))
    model = HybridLogisticRegressionCV(Cs=[0.1, 1], cv=cv, scoring=scoring, refit=refit).fit(X, y)
    assert np.isfinite(model.scores_).all()
    if scoring is None:
        assert not model.scores_.any()
    if refit:
        assert model.score(X, y) > 0.8
    assert_allclose(model.predict_proba(X).sum(axis=1), 1.0)


def test_groups_frames_and_callable_scoring():
    X, y, _ = draw()
    frame, groups, seen = pd.DataFrame(X, columns=list("abc")), np.arange(len(y)) % 4, set()

    def scoring(model, rows, targets):
        seen.add(tuple(np.unique(groups[rows.index])))
        return model.score(rows, targets)

    L1MAPRegressorCV(alphas=3, cv=GroupKFold(4), scoring=scoring).fit(frame, y, groups=groups)
    assert seen == {(0,), (1,), (2,), (3,)}


def test_select_from_model_keeps_the_support():
    X, y = patchy()
    selector = SelectFromModel(L1MAPRegressorCV(alphas=[0.3, 0.2])).fit(X, y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_ != 0.0)
    model = HybridLogisticRegressionCV(Cs=[0.05, 0.1], l1_ratios=[1.0])
    selector = SelectFromModel(model).fit(X, y > np.median(y))
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0.0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (L1MAPRegressorCV(alphas=[1.0, -1.0]), "alphas must be"),
        (L1MAPRegressorCV(l1_ratio=0.0), "no automatic grid"),
        (L1MAPRegressorCV(cv=[([], [0, 1])]), "Fold 0 of cv"),
        (L1MAPRegressorCV(cv=[]), "no folds"),
        (HybridLogisticRegressionCV(Cs=[0.0]), "Cs must be"),
        (HybridLogisticRegressionCV(l1_ratios=[2.0]), "l1_ratios must be"),
    ],
)
def test_bad_parameters_name_the_cause(model, message):
    X, _, c = draw()
    with pytest.raises(ValueError, match=message):
        model.fit(sparse.csr_array(X), c)


def test_logistic_alphas_are_the_inverses_of_Cs():
    X, y = patchy(n_classes=2)
    by_alphas = HybridLogisticRegressionCV(alphas=[100.0, 1.0, 0.25]).fit(X, y)
    by_Cs = HybridLogisticRegressionCV(Cs=[0.01, 1.0, 4.0]).fit(X, y)
    assert_allclose(by_alphas.coef_, by_Cs.coef_)
    assert_allclose(by_Cs.alphas_, [100.0, 1.0, 0.25])
    averaged = by_alphas.set_params(refit=False).fit(X, y)
    best = averaged.alphas_[averaged.scores_[:, 0].argmax(axis=1)]
    assert averaged.alpha_ == pytest.approx(best.mean())
    with pytest.raises(ValueError, match="either Cs or alphas"):
        by_Cs.set_params(alphas=3).fit(X, y)


@pytest.mark.parametrize("n_jobs", [2, 3, 8])
def test_folds_side_by_side_give_the_paths_of_one_thread(n_jobs):
    X, y = make_classification(300, 10, random_state=0)
    for model, name in (
        (HybridLogisticRegressionCV, "coefs_paths_"),
        (L1MAPRegressorCV, "mse_path_"),
    ):
        one, many = (getattr(model(n_jobs=k).fit(X, y), name) for k in (1, n_jobs))
        assert_allclose(many, one, rtol=1e-9, atol=1e-12)


def test_a_failing_fold_ends_the_others():
    started = []

    def task(k, runs):
        started.append(k)
        if k == 0:
            raise KeyboardInterrupt
        assert runs.abandoned.wait(60)

    with pytest.raises(KeyboardInterrupt):
        for_each_fold(task, 7, 2)
    assert set(started) <= {0, 3}


def test_a_shared_generator_gives_the_same_fit_twice():
    X, y = make_classification(200, 5, random_state=0)
    model = HybridLogisticRegressionCV(Cs=[0.01, 0.1], solver="sgd", n_jobs=4)
    first, second = (
        model.set_params(random_state=np.random.RandomState(0)).fit(X, y).coefs_paths_ for _ in "12"
    )
    assert (first == second).all()
