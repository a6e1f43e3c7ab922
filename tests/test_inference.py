import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sklearn_hybrid import (
    HybridLinearRegression,
    HybridLogisticRegression,
    L1MAPRegressor,
    standard_errors,
)

KINDS = {"classical": "nonrobust", "sandwich": "HC0"}
rng = np.random.default_rng(0)
X = rng.standard_normal((300, 3)) * [1, 10, 0.1] + [0, 5, 1]
y = X @ [1, 0.1, 0] + rng.standard_normal(300) * (1 + np.abs(X[:, 0]))
binary, classes = (y > 0.5).astype(int), np.digitize(y, [-0.5, 1.5])
counts = rng.integers(0, 4, 300)


def linear(**options):
    return HybridLinearRegression(**options)


def logistic(**options):
    return HybridLogisticRegression(C=np.inf, **options)


def table(model, X, y, weights=None, **options):
    return standard_errors(model.fit(X, y, weights), X, y, weights, **options)


def assert_matches(ours, theirs, alpha=0.05):
    assert_allclose(ours.estimate, theirs.params.T, rtol=1e-7)
    assert_allclose(ours.std_error, theirs.bse.T, rtol=1e-7)
    assert_allclose(ours.statistic, theirs.tvalues.T, rtol=1e-6)
    assert_allclose(ours.p_value, theirs.pvalues.T, rtol=1e-5)
    assert_allclose(np.stack([ours.lower, ours.upper], -1), theirs.conf_int(alpha), rtol=1e-6)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("make", "peer", "target"),
    [(linear, sm.OLS, y), (logistic, sm.Logit, binary), (logistic, sm.MNLogit, classes)],
    ids=["linear", "binary", "multinomial"],
)
def test_matches_statsmodels(make, peer, target, intercept, kind):
    ours = table(make(fit_intercept=intercept), X, target, kind=kind, confidence=0.9)
    theirs = peer(target, sm.add_constant(X) if intercept else X)
    quiet = {} if peer is sm.OLS else {"disp": 0}
    assert_matches(ours, theirs.fit(cov_type=KINDS[kind], **quiet), alpha=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_precision_weights_match_weighted_least_squares(kind):
    weights = 1e-3 / (1 + np.abs(X[:, 0]))
    ours = table(linear(), X, y, weights, kind=kind, frequency_weights=False)
    assert_matches(ours, sm.WLS(y, sm.add_constant(X), weights).fit(cov_type=KINDS[kind]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("make", "target"), [(linear, y), (logistic, binary), (logistic, classes)])
def test_weights_equal_repeated_rows_and_storage_does_not_matter(make, target, kind):
    expected = table(make(), X.repeat(counts, axis=0), target.repeat(counts), kind=kind)
    for storage in (np.asfortranarray, sparse.csr_matrix, sparse.coo_array):
        found = table(make(), storage(X), target, counts, kind=kind)
        assert_allclose(found.estimate, expected.estimate, rtol=1e-5)
        assert_allclose(found.std_error, expected.std_error, rtol=1e-6)
        assert found.degrees_of_freedom == expected.degrees_of_freedom


def test_class_weights_are_sampling_weights():
    model = logistic(class_weight={0: 1, 1: 3})
    found = table(model, X, binary, kind="sandwich")
    Z, weights, p = sm.add_constant(X), 1 + 2 * binary, model.predict_proba(X)[:, 1]
    scores = np.linalg.solve((Z.T * weights * p * (1 - p)) @ Z, Z.T * weights * (binary - p))
    assert_allclose(found.covariance, scores @ scores.T, rtol=1e-3)
    with pytest.raises(ValueError, match='kind="sandwich"'):
        standard_errors(model, X, binary)


@pytest.mark.parametrize("kind", KINDS)
def test_each_target_gets_its_own_errors(kind):
    Y = np.column_stack([y, 100 * y**2])
    both = table(linear(), X, Y, kind=kind)
    for k in range(2):
        assert_allclose(both.std_error[k], table(linear(), X, Y[:, k], kind=kind).std_error)
    assert both.covariance.shape == (8, 8)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("make", "target"), [(linear, y), (logistic, binary)])
def test_units_and_offsets_do_not_matter(make, target, storage):
    units = np.array([1e-9, 1e9, 1e3])
    raw = table(make(), storage(X * units + [0, 0, 1.7e9]), target, kind="sandwich")
    expected = table(make(), X, target, kind="sandwich")
    assert_allclose(raw.std_error[1:] * units, expected.std_error[1:], rtol=1e-6)


def test_a_loose_fit_is_taken_to_the_optimum_and_left_unchanged():
    model = logistic(solver="gd", tol=1e-2).fit(X, binary)
    before = pickle.dumps(model)
    assert_matches(standard_errors(model, X, binary), sm.Logit(binary, sm.add_constant(X)).fit())
    assert pickle.dumps(model) == before


def test_names_printing_and_frames():
    frame = pd.DataFrame(X, columns=["age", "$x$", "größe"])
    found = table(logistic(), frame, np.array(["a", "b", "c"])[classes])
    columns = pd.DataFrame(pickle.loads(pickle.dumps(found)).to_dict())
    assert list(columns.term) == 2 * ["intercept", "age", "$x$", "größe"]
    assert list(columns.output) == 4 * ["b"] + 4 * ["c"]
    assert_array_equal(columns.p_value, found.p_value.ravel())
    assert str(found).splitlines()[6].split()[:3] == ["c", "age", f"{found.estimate[1, 1]:.4g}"]
    assert list(table(linear(fit_intercept=False), X, y).names) == ["x0", "x1", "x2"]


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]


@pytest.mark.parametrize("name", [*NIST, *(f"Wampler{k}" for k in range(1, 6))])
def test_nist_certified_deviations(data_folder, name):
    certified = json.loads((data_folder / "nist_strd" / "certified.json").read_text())[name]
    data = np.loadtxt(data_folder / "nist_strd" / f"{name}.dat", skiprows=60)
    features = data[:, 1:]
    if certified["powers"]:
        features = features ** np.array([power for power in certified["powers"] if power])
    found = table(linear(fit_intercept=certified["intercept"]), features, data[:, 0])
    # Rounding Filip's tenth powers to float64 already moves its answer in the eighth digit.
    digits = 1e-6 if name == "Filip" else 1e-11
    exact_fit = not any(certified["coef_sd"])
    assert_allclose(found.std_error, certified["coef_sd"], rtol=digits, atol=1e-9 * exact_fit)
    assert_allclose(found.estimate, certified["coef"], rtol=max(digits, 1e-8))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear(alpha=0.1), "penalised.*alpha=0"),
        (HybridLogisticRegression(), "penalised.*C=np.inf"),
        (linear(positive=True), "bounds"),
        (logistic(bounds=(-1, 1)), "bounds"),
        (L1MAPRegressor(), "unpenalised.*got L1MAPRegressor"),
    ],
)
def test_a_penalised_fit_is_refused(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        table(model, X, binary)


def test_other_spellings_of_no_penalty():
    expected = table(logistic(), X, binary).std_error
    for model in (HybridLogisticRegression(None), HybridLogisticRegression(penalty_factor=0)):
        assert_allclose(table(model, X, binary).std_error, expected)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("make", [linear, logistic])
@pytest.mark.parametrize(
    ("extra", "terms"),
    [
        (X[:, 0] - 0.3 * X[:, 2], "'x0', 'x2', 'x3'"),
        (np.full(300, 0.1), "'intercept', 'x3'"),
        (np.zeros(300), "'x3'"),
        (np.eye(2)[counts % 2], "'intercept', 'x3', 'x4'"),
    ],
    ids=["combination", "constant", "zero", "one-hot"],
)
def test_dependent_columns_are_named(make, storage, extra, terms):
    with pytest.raises(ValueError, match=f"rank-deficient: a combination of the terms {terms} is"):
        table(make(), storage(np.column_stack([X, extra])), binary)


def test_separation_is_refused():
    with pytest.warns(ConvergenceWarning), pytest.raises(ValueError, match="separable"):
        table(logistic(), X, X[:, 0] > 0)
    only_in_one_class = (binary == 1) & (counts == 0)
    with pytest.raises(ValueError, match="separable"):
        table(logistic(), np.column_stack([X, only_in_one_class]), binary)


def test_data_that_cannot_be_the_fits_is_refused():
    with pytest.raises(NotFittedError):
        standard_errors(linear(), X, y)
    regression, classifier = linear().fit(X, y), logistic().fit(X, binary)
    for arguments, message in [
        ((regression, X[:150], y[:150]), "not at the optimum"),
        ((classifier, X, binary, counts), "not at the optimum"),
        ((classifier, X, classes), "model's classes"),
        ((regression, X[:, :2], y), "2 features"),
        ((regression, X * np.nan, y), "NaN"),
        ((regression, X, np.column_stack([y, y])), "2 targets"),
        ((regression, X[:3], y[:3]), "3 rows cannot identify 4 terms"),
        ((regression, X, y, np.full(300, 1 / 300)), "frequency_weights=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            standard_errors(*arguments)


def test_a_covariance_too_large_for_memory_is_refused():
    model = linear()
    model.coef_, model.intercept_, model.n_features_in_ = np.zeros(10**6), 0.0, 10**6
    with pytest.raises(MemoryError, match="1,000,001 coefficients"):
        standard_errors(model, sparse.eye_array(10**6 + 5, 10**6, format="csr"), np.ones(10**6 + 5))
