"""The linear estimators keep scikit-learn's contract, and work inside its tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_hybrid import (
    HybridLinearRegression,
    HybridLogisticRegression,
    HybridLogisticRegressionCV,
    L1MAPRegressor,
    L1MAPRegressorCV,
)
from sklearn_hybrid.solvers import SGD, Hybrid
from tests.estimators.problems import SOLVERS, draw_for, each_model, patchy, scores

TIGHT = {"tol": 1e-12, "max_iter": 10**5}
# Each of our models, with the one that it replaces.
PAIRS = {
    "least squares": (HybridLinearRegression(), linear_model.LinearRegression()),
    "ridge": (HybridLinearRegression(20.0), linear_model.Ridge(20.0)),
    "lasso": (L1MAPRegressor(0.05), linear_model.Lasso(0.05, **TIGHT)),
    "net": (L1MAPRegressor(0.05, l1_ratio=0.5), linear_model.ElasticNet(0.05, **TIGHT)),
    "logistic": (
        HybridLogisticRegression(),
        linear_model.LogisticRegression(solver="newton-cholesky", **TIGHT),
    ),
}


@parametrize_with_checks(
    [
        HybridLinearRegression(),
        HybridLogisticRegression(),
        HybridLogisticRegressionCV(),
        L1MAPRegressor(),
        L1MAPRegressorCV(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_model()
def test_column_names(make):
    check_dataframe_column_names_consistency(type(make()).__name__, make())
    X, y = draw_for(make())
    model = make().fit(pd.DataFrame(X, columns=list("abc")), y)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@each_model()
def test_grid_search_over_solvers_and_their_options(make):
    X, y = draw_for(make())
    grid = [{"m__solver": SOLVERS}, {"m__solver__growth": [1.5, 4.0]}]
    grid.append({"m__solver": ["sgd", SGD()], "m__solver__method": ["saga"]})
    pipeline = sklearn.pipeline.Pipeline([("scale", StandardScaler()), ("m", make())])
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert np.ptp(search.cv_results_["mean_test_score"]) < 0.011
    assert pipeline["m"].solver == "hybrid"
    assert make(solver__growth=1.5).get_params()["solver__growth"] == 1.5


@each_model()
def test_clone_and_pickle(make):
    X, y = draw_for(make())
    model = make(solver=Hybrid(growth=2.0), bounds=(-1, np.ones(3))).fit(X, y)
    stored = pickle.dumps(model)
    assert b"sklearn_hybrid.estimators" not in stored
    assert b"sklearn_hybrid.solvers." not in stored
    assert_array_equal(scores(pickle.loads(stored), X), scores(model, X))
    assert_array_equal(clone(model).fit(X, y).coef_, model.coef_)


@each_model()
def test_metadata_routing(make):
    X, y = draw_for(make())
    weights, rows = np.linspace(0, 3, len(y)), np.arange(150)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make().set_fit_request(sample_weight="w").set_score_request(sample_weight=True)
        run = cross_validate(
            make_pipeline(model), X, y, params={"w": weights}, cv=[(rows, rows)],
            return_estimator=True,
        )  # fmt: skip
    expected = make().fit(X[rows], y[rows], weights[rows])
    assert_array_equal(run["estimator"][0][-1].coef_, expected.coef_)


@pytest.mark.parametrize("solver", ["liblinear", "saga", "newton-cholesky", "auto", "svd"])
@each_model()
def test_foreign_solver_names_select_the_default(make, solver):
    X, y = draw_for(make())
    assert_array_equal(make(solver=solver).fit(X, y).coef_, make().fit(X, y).coef_)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_targets", [0, 1, 2])
@pytest.mark.parametrize("name", ["least squares", "lasso"])
def test_regressors_have_the_shapes_of_the_classes_that_they_replace(name, n_targets, intercept):
    X, y = patchy()
    y = np.column_stack([y, y**2])[:, :n_targets] if n_targets else y
    ours, theirs = (clone(m).set_params(fit_intercept=intercept).fit(X, y) for m in PAIRS[name])
    for attribute in ("coef_", "intercept_", "dual_gap_", "n_iter_", "sparse_coef_"):
        if hasattr(theirs, attribute):
            assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        PAIRS["lasso"],
        PAIRS["net"],
        PAIRS["logistic"],
        *[
            (
                HybridLogisticRegression(C=0.1, **spelling),
                linear_model.LogisticRegression(C=0.1, l1_ratio=1, solver="saga", **TIGHT),
            )
            for spelling in ({"l1_ratio": 1}, {"penalty": "l1"})
        ],
    ],
)
def test_select_from_model_picks_the_same_features(ours, theirs):
    X, y = patchy(n_classes=2 * is_classifier(ours))
    picked, expected = (SelectFromModel(m).fit(X, y).get_support() for m in (ours, theirs))
    assert 0 < expected.sum() < len(expected)
    assert_array_equal(picked, expected)


def tools(model, X, y):
    """Yield what each of scikit-learn's tools makes of `model`."""
    yield RFE(model, n_features_to_select=4).fit(X, y).ranking_
    fitted = clone(model).fit(X, y)
    scoring = "neg_log_loss" if is_classifier(model) else None
    yield permutation_importance(fitted, X, y, scoring=scoring, random_state=0).importances
    members = [("a", model), ("b", make_pipeline(StandardScaler(), model))]
    if is_classifier(model):
        for tool in (
            OneVsRestClassifier(model),
            CalibratedClassifierCV(model),
            ensemble.StackingClassifier(members, final_estimator=model),
            ensemble.BaggingClassifier(model, max_samples=100, random_state=0),
        ):
            yield tool.fit(X, y).predict_proba(X)
    else:
        yield ensemble.StackingRegressor(members[:1], final_estimator=model).fit(X, y).predict(X)
        yield ensemble.BaggingRegressor(model, random_state=0).fit(X, y).predict(X)


@pytest.mark.parametrize("name", ["ridge", "lasso", "logistic"])
def test_meta_estimators_give_the_same_results(name):
    ours, theirs = PAIRS[name]
    X, y = patchy(n_classes=3 * is_classifier(ours))
    for found, expected in zip(tools(ours, X, y), tools(theirs, X, y), strict=True):
        assert_allclose(found, expected, atol=2e-3)
