"""Fits on Dask collections, on local threads, against the same fits in memory."""

import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.solvers import Hybrid

UNEVEN = (0, 700, 1, 0, 299, 40, 960, 0)


def make_data(n_classes=0, n=2000, d=6, seed=0):
    """Raw columns, with rows sorted by their target."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.5)
    scores = Z @ (rng.standard_normal((d, max(n_classes, 1))) * (rng.random((d, 1)) < 0.7))
    scores += rng.gumbel(size=scores.shape)
    y = scores.argmax(axis=1) if n_classes else scores[:, 0] + 100.0
    X = Z * np.logspace(-1, 3, d)
    X[:, -1] += 1e6
    order = np.argsort(y, kind="stable")
    return X[order], y[order], rng.integers(0, 4, n).astype(float)


def cut(array, lengths=UNEVEN):
    chunks = (lengths, *array.shape[1:]) if isinstance(lengths, tuple) else {0: lengths, 1: -1}
    return da.from_array(array, chunks if array.ndim > 1 or isinstance(lengths, tuple) else lengths)


def objective(model, X, y, s):
    """The documented objective, up to a constant factor."""
    coef = np.atleast_2d(model.coef_)
    scores = X @ coef.T + model.intercept_
    if isinstance(model, HybridLinearRegression):
        return s @ ((scores - y.reshape(len(y), -1)) ** 2).sum(1) + model.alpha * (coef**2).sum()
    r = model.l1_ratio
    penalty = r * np.abs(coef).sum() + (1 - r) / 2 * (coef**2).sum()
    if isinstance(model, L1MAPRegressor):
        return s @ (scores[:, 0] - y) ** 2 / (2 * s.sum()) + model.alpha * penalty
    if len(coef) == 1:
        scores = np.hstack([0 * scores, scores])
    return penalty / model.C - s @ special.log_softmax(scores, axis=1)[np.arange(len(y)), y]


def assert_same_optimum(model, X, y, s):
    reference = clone(model).set_params(solver="newton", tol=1e-11).fit(X, y, s)
    assert objective(model, X, y, s) == pytest.approx(objective(reference, X, y, s), rel=1e-6)
    return reference


MODELS = {
    "binary": (HybridLogisticRegression(), 2),
    "binary-l1": (HybridLogisticRegression(C=0.02, l1_ratio=1.0), 2),
    "classes": (HybridLogisticRegression(), 4),
    # With an even number of classes, the L1 optimum is not unique.
    "classes-l1": (HybridLogisticRegression(C=0.02, l1_ratio=1.0), 3),
    "least-squares": (HybridLinearRegression(), 0),
    "ridge": (HybridLinearRegression(alpha=30.0), 0),
    "positive": (HybridLinearRegression(positive=True), 0),
    "lasso": (L1MAPRegressor(alpha=0.1), 0),
    "elastic-net": (L1MAPRegressor(alpha=0.1, l1_ratio=0.5, fit_intercept=False), 0),
}


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("name", MODELS)
def test_sorted_uneven_and_empty_partitions_give_the_optimum(name, storage):
    model, n_classes = MODELS[name]
    X, y, s = make_data(n_classes)
    s[701:1000] = 0.0
    blocks = cut(X) if storage == "dense" else cut(X).map_blocks(sparse.csr_array)
    model = clone(model).fit(blocks, cut(y), cut(s))
    reference = assert_same_optimum(model, X, y, s)
    assert_array_equal(model.coef_ == 0, reference.coef_ == 0)


@pytest.mark.parametrize("solver", ["gd", "newton", "lbfgs", "sgd", Hybrid(initial_batch=1)])
@pytest.mark.parametrize("name", ["binary", "classes-l1", "ridge"])
def test_every_solver(name, solver):
    model, n_classes = MODELS[name]
    X, y, s = make_data(n_classes, n=600, d=3)
    model = clone(model).set_params(solver=solver).fit(cut(X, 200), y, s)
    assert_same_optimum(model, X, y, s)


@pytest.mark.parametrize("name", ["binary", "classes", "binary-l1", "ridge", "lasso"])
def test_wide_sparse_data_needs_no_whole_hessian(name):
    model, n_classes = MODELS[name]
    rng = np.random.default_rng(1)
    X = sparse.random_array((1500, 9000), density=0.003, format="csr", rng=rng) * 10
    y = X @ rng.standard_normal((9000, max(n_classes, 1)))
    y = y.argmax(axis=1) if n_classes else y[:, 0]
    blocks = [
        da.from_delayed(dask.delayed(X[k : k + 500]), (500, 9000), meta=X[:0, :0])
        for k in range(0, 1500, 500)
    ]
    model = clone(model).set_params(**({"C": 0.3} if n_classes else {}))
    assert_same_optimum(model.fit(da.concatenate(blocks), y), X, y, np.ones(1500))


def counting(X, reads):
    def read(block):
        reads.append(len(block))
        return block

    return X.map_blocks(read, meta=X._meta, name=f"read-{id(reads)}")


@pytest.mark.parametrize("shuffled", [True, False])
def test_the_batch_grows_and_history_counts_the_reads(shuffled):
    X, y, _ = make_data(2, n=120_000, d=4)
    if shuffled:
        order = np.random.default_rng(0).permutation(len(y))
        X, y = X[order], y[order]
    reads = []
    model = HybridLogisticRegression(n_jobs=2).fit(counting(cut(X, 3000), reads), cut(y, 3000))
    assert_same_optimum(model, X, y, np.ones(len(y)))
    passes = sum(reads) / len(y)
    assert model.history_["passes"][-1] == pytest.approx(passes, abs=0.1)
    assert model.history_["batch_size"][0] == (2 if shuffled else 40)
    assert passes < (5 if shuffled else 8)


def test_ridge_reads_the_data_once_and_gives_the_same_bits():
    X, y, _ = make_data()
    reads = []
    model = HybridLinearRegression(alpha=1.0).fit(counting(cut(X, 100), reads), y)
    assert sum(reads) == len(y) + 4 * 100
    assert_array_equal(model.coef_, clone(model).fit(counting(cut(X, 100), []), y).coef_)


def test_dependent_columns_and_several_targets_give_the_shortest_coefficients():
    X, y, s = make_data()
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1), np.eye(3)[np.arange(len(X)) % 3]])
    Y = np.column_stack([y, 1e-6 * X[:, 1] - 1e-5 * y])
    model, reference = HybridLinearRegression().fit(cut(X), cut(Y), s), HybridLinearRegression()
    assert_allclose(model.coef_, reference.fit(X, Y, s).coef_, rtol=1e-6, atol=1e-11)
    assert model.rank_ == reference.rank_ == 8
    assert_allclose(model.singular_, reference.singular_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (L1MAPRegressor(alpha=0.1, prior_mean=np.linspace(0, 1e-3, 6)), 0),
        (L1MAPRegressor(prior_scale=0.01, bounds=(-0.01, 0.5)), 0),
        (HybridLogisticRegression(class_weight="balanced", penalty_factor=np.arange(6)), 3),
        (HybridLogisticRegression(class_weight={0: 0.0, 1: 2.0}), 3),
    ],
)
def test_options_mean_the_same(model, n_classes):
    X, y, s = make_data(n_classes)
    reference = clone(model).set_params(tol=1e-12).fit(X, y, s)
    model = clone(reference).fit(cut(X), cut(y), cut(s))
    assert_allclose(model.coef_, reference.coef_, rtol=1e-4, atol=1e-9)
    assert_allclose(model.intercept_, reference.intercept_, rtol=1e-4)


def test_warm_start_needs_fewer_passes():
    X, y, _ = make_data(3)
    model = HybridLogisticRegression(warm_start=True)
    cold = model.fit(cut(X), y).history_["passes"][-1]
    assert model.fit(cut(X), y).history_["passes"][-1] < cold


def test_separable_classes_warn():
    X = np.linspace(-1, 1, 200)[:, None]
    with pytest.warns(ConvergenceWarning, match="separable"):
        HybridLogisticRegression(C=np.inf).fit(cut(X, 50), X[:, 0] > 0)


@pytest.mark.parametrize("targets", ["unknown", "known", "numpy", "other-blocks"])
def test_unknown_chunk_sizes(targets):
    X, y, _ = make_data(2)
    kept = X[:, 1] <= 0
    lazy = da.from_array(X, (300, 4))[cut(kept, 300)]
    assert np.isnan(lazy.shape[0])
    given = {
        "unknown": cut(y, 300)[cut(kept, 300)],
        "known": cut(y[kept], 500),
        "numpy": y[kept],
        "other-blocks": cut(y, 900)[cut(kept, 900)],
    }[targets]
    model = HybridLogisticRegression().fit(lazy, given, 2.0)
    assert_same_optimum(model, X[kept], y[kept], np.full(kept.sum(), 2.0))
    assert_array_equal(model.predict(lazy).compute(), model.predict(X[kept]))
    assert np.isnan(lazy.shape[0])


def test_a_frame_from_parquet_with_text_labels(tmp_path):
    X, y, s = make_data(3)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(g=s > 1, h=np.arange(len(y)) % 5)
    features = list(table)
    table = table.assign(label=np.array(["x", "y", "é"])[y], weight=s)
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path)
    model = HybridLogisticRegression(tol=1e-10).fit(frame[features], frame.label, frame.weight)
    reference = clone(model).fit(table[features], table.label, s)
    assert_array_equal(model.feature_names_in_, features)
    assert_array_equal(model.classes_, reference.classes_)
    expected = reference.predict_proba(table[features])
    assert_allclose(model.predict_proba(frame[features]).compute(), expected, atol=1e-5)
    assert model.score(frame[features], frame.label, frame.weight) == pytest.approx(
        model.score(table[features], table.label, s)
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[features[::-1]])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_predictions_are_lazy_and_outlive_a_refit(n_classes):
    X, y, s = make_data(n_classes)
    model = (HybridLogisticRegression() if n_classes else HybridLinearRegression()).fit(X, y)
    methods = ["predict", "decision_function", "predict_proba", "predict_log_proba"]
    reads = []
    pairs = [
        (getattr(model, name)(counting(cut(X), reads)), getattr(model, name)(X))
        for name in methods[: 4 if n_classes else 1]
    ]
    assert not reads
    assert model.score(cut(X), y, s) == pytest.approx(model.score(X, y, s))
    model.fit(-X, y)
    for lazy, expected in pairs:
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(lazy.compute(), expected, atol=1e-9)
    with pytest.raises(NotFittedError):
        clone(model).predict(cut(X))


def spoil(array, value, row=1500):
    array = array.astype(float)
    array[row] = value
    return array


@pytest.mark.parametrize("name", ["binary", "lasso"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, s: (cut(spoil(X, np.nan)), y, s), "X contains NaN"),
        (lambda X, y, s: (cut(spoil(X, np.inf, 700)), y, spoil(s, 0, 700)), "X contains infinity"),
        (lambda X, y, s: (cut(X), cut(spoil(y, np.nan)), s), "y contains NaN"),
        (lambda X, y, s: (cut(X), y, cut(spoil(s, -1))), "Negative"),
        (lambda X, y, s: (cut(X), y, 0 * s), "weight"),
        (lambda X, y, s: (cut(X), y[1:], None), "inconsistent numbers"),
        (lambda X, y, s: (cut(X)[cut(s > 0)], cut(y), None), "inconsistent.* in partition"),
        (lambda X, y, s: (cut(X)[:0], y[:0], None), "0 sample"),
        (lambda X, y, s: (cut(X)[:, 0], y, None), "2D"),
        (lambda X, y, s: (cut(X), None, None), "requires y"),
        (lambda X, y, s: (cut(X).map_blocks(lambda b: b[:, 1:]), y, None), "has 6 features"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_fit(name, change, message):
    model, n_classes = MODELS[name]
    X, y, s = make_data(n_classes)
    model = clone(model).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(*change(X, y, s))
    assert_array_equal(model.predict(X), expected)


def test_dask_is_in_neither_a_fitted_model_nor_the_imports():
    X, y, _ = make_data(2)
    assert b"dask" not in pickle.dumps(HybridLogisticRegression().fit(cut(X), cut(y)))
    code = "import sys, sklearn_hybrid; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("model", [HybridLogisticRegression(), HybridLinearRegression()], ids=repr)
def test_a_model_too_large_for_memory_is_refused_before_x_is_read(model):
    X = da.zeros((10, 2**40), chunks=(5, -1))
    with pytest.raises(MemoryError, match="1,099,511,627,776 coefficients"):
        model.fit(X, np.arange(10) % 2)
