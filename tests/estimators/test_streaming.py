"""`partial_fit`, against `fit` on all the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone, is_classifier

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.solvers import SGD


def make_data(n_classes, n=20_000, d=10):
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.4)
    scores = Z[:, :4] @ rng.standard_normal((4, max(n_classes, 1))) * 2
    scores += rng.gumbel(size=scores.shape)
    return Z, scores.argmax(axis=1) if n_classes else scores[:, 0] + 100.0, rng.integers(0, 4, n)


def feed(model, X, y, s=None, size=500):
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for first in range(0, len(y), size):
        rows = slice(first, first + size)
        model.partial_fit(X[rows], y[rows], sample_weight=None if s is None else s[rows], **classes)
    return model


def objective(model, X, y, s):
    coef = np.atleast_2d(model.coef_)
    scores = X @ coef.T + model.intercept_
    if isinstance(model, HybridLinearRegression):
        return s @ (scores[:, 0] - y) ** 2 + model.alpha * (coef**2).sum()
    v, r = coef - (getattr(model, "prior_mean", None) or 0.0), model.l1_ratio
    penalty = r * np.abs(v).sum() + (1 - r) / 2 * (v**2).sum()
    if isinstance(model, L1MAPRegressor):
        return s @ (scores[:, 0] - y) ** 2 / (2 * s.sum()) + model.alpha * penalty
    scores = np.hstack([0 * scores, scores]) if len(coef) == 1 else scores
    return penalty / model.C - s @ special.log_softmax(scores, axis=1)[np.arange(len(y)), y]


@pytest.mark.parametrize("form", ["raw", "sparse"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (HybridLinearRegression(), 0),
        (HybridLinearRegression(alpha=2e4), 0),
        (HybridLinearRegression(positive=True), 0),
        (L1MAPRegressor(alpha=0.1, l1_ratio=0.7), 0),
        (L1MAPRegressor(alpha=0.1, prior_mean=0.01), 0),
        (HybridLogisticRegression(), 2),
        (HybridLogisticRegression(C=1e-3), 2),
        (HybridLogisticRegression(C=3e-3, l1_ratio=1.0), 2),
        (HybridLogisticRegression(), 3),
    ],
)
def test_one_pass_comes_within_two_percent_of_the_optimum(model, n_classes, form):
    Z, y, s = make_data(n_classes)
    X = Z * np.logspace(-1, 2, Z.shape[1])
    X = X + 1e6 if form == "raw" else sparse.csr_array(X)
    best = objective(clone(model).fit(X, y, s), X, y, s)
    assert best <= objective(feed(clone(model), X, y, s), X, y, s) <= 1.02 * best


def test_zeros_are_exact_and_bounds_hold():
    X, y, _ = make_data(0)
    model = L1MAPRegressor(alpha=0.05, bounds=(-0.5, 0.5), penalty_factor=[1] * 9 + [0])
    coef = feed(clone(model), X, y).coef_
    assert_array_equal(coef == 0, model.fit(X, y).coef_ == 0)
    assert np.abs(coef).max() == 0.5


def test_units_of_the_data_and_of_the_weights_do_not_matter():
    X, y, s = make_data(0, n=2000)
    units = np.logspace(-8, 8, X.shape[1])
    plain = feed(HybridLinearRegression(), X, y, s)
    scaled = feed(HybridLinearRegression(), X * units, 1e5 * y, 1e-3 * s)
    assert_allclose(scaled.coef_ * units / 1e5, plain.coef_, rtol=1e-6)


def test_single_rows_and_a_change_of_storage():
    X, y, _ = make_data(0, n=3000)
    model = feed(HybridLinearRegression(), X[:1000], y[:1000], size=1)
    feed(model, sparse.csr_array(X[1000:2000]), y[1000:2000])
    feed(model, np.asfortranarray(X[2000:]), y[2000:])
    assert model.score(X, y) > clone(model).fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("n_classes", [2, 3, 19])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("n_empty", [0, 50_000])
def test_sparse_rows_take_the_steps_of_dense_ones(n_classes, l1_ratio, n_empty):
    Z, y, s = make_data(n_classes, 60, 30)
    model = HybridLogisticRegression(l1_ratio=l1_ratio, fit_intercept=False)
    X = sparse.hstack([Z, sparse.csr_array((len(Z), n_empty))], "csr")
    found, expected = (feed(clone(model), rows, y, s + 1.0, 20).coef_ for rows in (X, Z))
    assert_allclose(found[:, :30], expected, atol=1e-12)
    assert expected.any() and not found[:, 30:].any()


def test_several_targets_are_each_fitted_as_alone():
    X, y, _ = make_data(0, n=2000)
    Y = np.column_stack([y, X[:, 5] - y])
    both = feed(HybridLinearRegression(), X, Y)
    assert_allclose(both.coef_[1], feed(HybridLinearRegression(), X, Y[:, 1]).coef_)
    with pytest.raises(ValueError, match="1 targets, but the model has 2"):
        both.partial_fit(X, y)


def test_a_stream_goes_on_from_a_fit_and_a_fit_forgets_the_stream():
    X, y, _ = make_data(2)
    model = HybridLogisticRegression().fit(X[100:], y[100:])
    fitted = model.coef_
    moved = model.partial_fit(X[:100], y[:100]).coef_
    assert 0 < np.abs(moved - fitted).max() < 0.05 * np.abs(fitted).max()
    assert_array_equal(model.fit(X[100:], y[100:]).partial_fit(X[:100], y[:100]).coef_, moved)


def test_a_given_step_follows_a_drift():
    X, y, _ = make_data(0)
    y[-1000:] = 200.0 - y[-1000:]
    auto, given = (
        feed(HybridLinearRegression(solver=solver), X, y).score(X[-1000:], y[-1000:])
        for solver in ("hybrid", SGD(step_size=0.02))
    )
    assert given > max(auto, 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[np.nan] * 10]}, "NaN"),
        ({"X": [[1e200] * 10]}, "too large"),
        ({"X": [[0.0] * 9]}, "9 features"),
        ({"y": ["c"]}, "not in classes"),
        ({"classes": ["a", "b", "c"]}, "not the same"),
        ({"sample_weight": [-1.0]}, "Negative"),
    ],
)
def test_a_bad_chunk_leaves_no_trace(change, message):
    X, y, _ = make_data(2, n=500)
    y = np.array(["a", "b"])[y]
    model = feed(HybridLogisticRegression(l1_ratio=0.5), X, y)
    untouched = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": X[:1], "y": y[:1], **change})
    assert_array_equal(feed(model, X, y).coef_, feed(untouched, X, y).coef_)


def test_the_classes_and_their_weights_must_be_known():
    X, y, _ = make_data(2, n=500)
    with pytest.raises(ValueError, match="classes must be passed"):
        HybridLogisticRegression().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced"):
        feed(HybridLogisticRegression(class_weight="balanced"), X, y)
    weighted = feed(HybridLogisticRegression(class_weight={1: 3.0}), X, y)
    assert_allclose(weighted.coef_, feed(HybridLogisticRegression(), X, y, 1.0 + 2.0 * y).coef_)
