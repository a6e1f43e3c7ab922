"""Wide, sparse fits with an L2 term, which the default solver takes a row at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn.preprocessing import normalize

from sklearn_hybrid import (
    HybridLinearRegression,
    HybridLogisticRegression,
    HybridLogisticRegressionCV,
)
from sklearn_hybrid.objectives import row_ascent
from sklearn_hybrid.solvers import descent_methods


def documents(rng, n=120, d=3000):
    columns = (d ** rng.random(40 * n)).astype(int)
    return normalize(sparse.csr_array((np.log(columns + 1.0), (np.arange(n).repeat(40), columns))))


def labels(rng, X, n_classes):
    scores = X @ rng.standard_normal((X.shape[1], n_classes))
    y = (3.0 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    return y


def relative_gap(model, X, y, weights):
    """The optimum is SciPy's, in a basis of the rows."""
    is_ridge, X = isinstance(model, HybridLinearRegression), X.toarray().astype(float)
    coef, l2 = np.atleast_2d(model.coef_), model.alpha if is_ridge else 1.0 / model.C

    def loss(Z):
        if is_ridge:
            return 0.5 * weights @ (Z[:, 0] - y) ** 2, weights[:, None] * (Z - y[:, None])
        logs = special.log_softmax(np.hstack([0.0 * Z, Z]) if len(coef) == 1 else Z, axis=1)
        own = np.eye(logs.shape[1])[y]
        slopes = weights[:, None] * (np.exp(logs) - own)
        return -weights @ logs[own > 0.0], slopes[:, -len(coef) :]

    U, s, _ = np.linalg.svd(X - model.fit_intercept * X.mean(axis=0), full_matrices=False)
    A = np.column_stack([U * s, np.full(len(X), float(model.fit_intercept))])
    terms = np.append(np.full(len(s), l2), 0.0)[:, None]
    scale = 1.0 / np.sqrt((weights @ A**2)[:, None] + l2)

    def objective(v):
        W = v.reshape(len(terms), -1) * scale
        value, slopes = loss(A @ W)
        return value + 0.5 * np.sum(terms * W * W), ((A.T @ slopes + terms * W) * scale).ravel()

    start = np.zeros(len(terms) * len(coef))
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-14).fun
    return (loss(X @ coef.T + model.intercept_)[0] + 0.5 * l2 * np.sum(coef**2)) / best - 1.0


def posed(rng, X, n_classes, C, **parameters):
    """No classes stand for a regression."""
    if n_classes:
        return HybridLogisticRegression(C=C, **parameters), labels(rng, X, n_classes)
    return HybridLinearRegression(1.0 / C, **parameters), 50.0 + rng.standard_normal(X.shape[0])


@pytest.fixture
def epochs(monkeypatch):
    """Lists the epochs that have run."""
    calls, epoch = [], row_ascent._Ascent.epoch
    monkeypatch.setattr(row_ascent._Ascent, "epoch", lambda self: calls.append(1) or epoch(self))
    return calls


@pytest.mark.parametrize("n_classes", [0, 2, 3, 11])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("C", [1.0, 100.0])
def test_text_needs_only_epochs(C, weighted, intercept, n_classes, epochs, monkeypatch):
    monkeypatch.delattr(descent_methods, "descend")
    rng = np.random.default_rng(0)
    X = documents(rng)
    weights = np.append(np.ones(20), rng.integers(0, 4, 100)) if weighted else np.ones(120)
    model, y = posed(rng, X, n_classes, C, fit_intercept=intercept)
    assert abs(relative_gap(model.fit(X, y, weights), X, y, weights)) <= 1e-6
    assert 2 <= len(epochs) <= 40


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([0, 2, 4]),
    log_C=st.floats(-3.0, 3.0),
    trouble=st.sampled_from(["none", "twins", "empty", "offset", "outlier", "weights", "float32"]),
)
def test_epochs_claim_no_optimum_that_they_miss(seed, n_classes, log_C, trouble):
    rng = np.random.default_rng(seed)
    X, weights = documents(rng, 60, 1500), np.ones(60)
    model, y = posed(rng, X, n_classes, 10.0**log_C)
    if trouble == "twins":
        X = X[rng.integers(30, size=60)]
    elif trouble == "empty":
        X = sparse.diags_array(1.0 * (np.arange(60) % 3 > 0)) @ X
    elif trouble == "offset":
        X = sparse.hstack([X, rng.normal([10.0, 1e4], 1.0, (60, 2))], format="csr")
    elif trouble == "outlier":
        X.data[rng.integers(X.nnz)] = 1e3
    elif trouble == "weights":
        weights = 100.0 ** rng.uniform(-1.0, 1.0, 60)
    X = X.astype(np.float32 if trouble == "float32" else float)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_ascent._Ascent, "is_promising", lambda self: True)
        assert relative_gap(model.fit(X, y, weights), X, y, weights) <= 1e-6


def test_a_raw_column_is_left_to_the_loop(epochs):
    rng = np.random.default_rng(0)
    X = sparse.hstack([documents(rng), 100.0 * rng.standard_normal((120, 1))], format="csr")
    y = np.arange(120) % 2
    assert relative_gap(HybridLogisticRegression().fit(X, y), X, y, np.ones(120)) <= 1e-6
    assert not epochs


def test_a_warm_start_is_kept(epochs):
    X, y = documents(np.random.default_rng(0)), np.arange(120) % 2
    model = HybridLogisticRegression(tol=1e-10, warm_start=True).fit(X, y)
    count = len(epochs)
    assert model.set_params(tol=1e-6).fit(X, y).history_["passes"][-1] < 5
    assert len(epochs) == count > 0


@pytest.mark.parametrize("weight", [0.0, 1.0])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf")])
def test_bad_entries_are_named(value, cause, weight):
    X = documents(np.random.default_rng(0), 3000, 100_000)
    X.data[X.indptr[1001]] = value
    with pytest.raises(ValueError, match=cause):
        HybridLogisticRegression(C=100.0).fit(
            X, np.arange(3000) % 2, np.where(np.arange(3000) == 1001, weight, 1.0)
        )


def test_the_folds_of_a_search_are_optimal(epochs):
    rng = np.random.default_rng(0)
    X, rows = documents(rng), np.arange(120)
    y = labels(rng, X, 2)
    search = HybridLogisticRegressionCV(Cs=[1.0, 30.0], cv=[(rows[:90], rows[90:])]).fit(X, y)
    assert epochs
    for C, table in zip(search.Cs_, search.coefs_paths_[0, 0], strict=True):
        model = HybridLogisticRegression(C=C)
        model.coef_, model.intercept_ = table[:, :-1], table[:, -1]
        assert relative_gap(model, X[:90], y[:90], np.ones(90)) <= 1e-6
