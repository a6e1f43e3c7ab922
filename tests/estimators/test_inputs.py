"""Input as users have it gives the same fit; bad input gives an error that names the cause."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.solvers import Hybrid
from tests.estimators.problems import draw, each_model, each_solver, each_storage, scores

Z, _, c = draw()
X01 = (Z > 0).astype(float)


def long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_duplicates(X):
    n, d = X.shape
    halves = np.hstack([0.25 * X[:, ::-1], 0.75 * X]).ravel()
    columns = np.tile(np.r_[d - 1 : -1 : -1, :d], n)
    return sparse.csr_array((halves, columns, 2 * d * np.arange(n + 1)), X.shape)


FORMS = {
    "int64 indices": long_indices,
    "unsorted duplicates": unsorted_duplicates,
    "csr_matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "sparse bool": lambda X: sparse.csr_array(X.astype(bool)),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "int": lambda X: X.astype(np.int8),
    "bool": lambda X: X.astype(bool),
    "object": lambda X: X.astype(object),
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abc")).astype({"a": "Int64", "b": bool}),
    "polars": lambda X: pl.DataFrame(X, schema=list("abc")),
}


def contents(X):
    return (X.data, X.indices, X.indptr) if hasattr(X, "indptr") else (X,)


@each_model()
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_x_gives_the_same_fit_and_is_unchanged(make, form):
    X, y, weights = FORMS[form](X01), c.astype(float), np.linspace(1, 2, len(c))
    before = copy.deepcopy((*contents(X), y, weights))
    expected = scores(make().fit(X01, y, weights), X01)
    assert_allclose(scores(make().fit(X, y, weights), X), expected, atol=1e-6)
    for now, then in zip((*contents(X), y, weights), before, strict=True):
        assert_array_equal(*(a.toarray() if sparse.issparse(a) else a for a in (now, then)))


@each_model()
def test_read_only_memmaps(make, tmp_path):
    arrays = {"X": Z, "y": c.astype(float), "sample_weight": np.linspace(1, 2, len(c))}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in arrays}
    assert_array_equal(make().fit(**mapped).coef_, make().fit(**arrays).coef_)


@pytest.mark.parametrize(
    "labels",
    [
        c.astype(bool),
        2.0 * c - 1,
        c * 10**12,
        (c * 200 - 100).astype(np.int8),
        np.array(["no", "yes"])[c],
        np.array(["no", "yes"], object)[c],
        pd.Series(np.array(["no", "yes"])[c]),
        pd.Series(np.array(["no", "yes"])[c], dtype="category"),
        pl.Series(np.array(["no", "yes"])[c]),
        c.tolist(),
    ],
    ids=range(10),
)
def test_any_type_of_label(labels):
    model, plain = HybridLogisticRegression().fit(Z, labels), HybridLogisticRegression().fit(Z, c)
    assert_array_equal(model.coef_, plain.coef_)
    assert_array_equal(model.predict(Z), np.unique(np.asarray(labels))[plain.predict(Z)])


def spoiled(array, value, place=-1):
    array = np.array(array, float)
    array.flat[place] = value
    return array


def out_of_range(kind, index):
    X = kind(Z)
    (X.col if X.format == "coo" else X.indices)[5] = index
    return X


ONES = np.ones(len(c))
BAD = {
    "NaN in X": (spoiled(Z, np.nan), c, None, "X contains NaN"),
    "inf in X": (spoiled(Z, np.inf), c, None, "X contains infinity"),
    "NaN in sparse X": (sparse.csr_array(spoiled(Z, np.nan)), c, None, "X contains NaN"),
    "NaN without weight": (spoiled(Z, np.nan), c, spoiled(ONES, 0), "X contains NaN"),
    "huge X": (Z * 1e200, c, None, "too large"),
    "NaN in y": (Z, spoiled(c, np.nan), None, "y contains NaN"),
    "inf in y": (Z, spoiled(c, np.inf), None, "y contains infinity"),
    "negative weight": (Z, c, spoiled(ONES, -1), "Negative.*sample_weight"),
    "NaN weight": (Z, c, spoiled(ONES, np.nan), "sample_weight contains NaN"),
    "no weight": (Z, c, 0 * ONES, "non-zero"),
    "short weights": (Z, c, ONES[1:], "sample_weight.shape"),
    "no rows": (Z[:0], c[:0], None, "0 sample"),
    "no columns": (Z[:, :0], c, None, "0 feature"),
    "flat X": (Z[:, 0], c, None, "Expected 2D"),
    "short y": (Z, c[1:], None, "inconsistent numbers of samples"),
    "no y": (Z, None, None, "requires y"),
    "csr index": (out_of_range(sparse.csr_array, 3), c, None, "out of range"),
    "negative index": (out_of_range(sparse.csr_array, -1), c, None, "out of range"),
    "csc index": (out_of_range(sparse.csc_array, 10**6), c, None, "out of range"),
    "coo index": (out_of_range(sparse.coo_array, 10**6), c, None, "out of range"),
}


@each_model()
@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_named_and_leaves_the_earlier_fit(make, case):
    *data, message = BAD[case]
    model = make().fit(pd.DataFrame(Z[:, :2], columns=["a", "b"]), c + 5)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert pickle.dumps(model) == before


@each_storage
@each_solver
@each_model()
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_value_among_many_rows_is_found(make, value, solver, store):
    X, _, labels = draw(30_000)
    with pytest.raises(ValueError, match="X contains"):
        make(solver=solver).fit(store(spoiled(X, value)), labels)


@each_model()
@pytest.mark.parametrize("case", ["NaN in X", "inf in X", "NaN in sparse X", "csr index", "flat X"])
def test_bad_input_to_predict(make, case):
    model = make().fit(Z * [1, 1, 0], c)
    with pytest.raises(ValueError, match=BAD[case][-1]):
        model.predict(BAD[case][0])


@pytest.mark.parametrize(("labels", "weights"), [(0 * c, None), (c, c)])
def test_one_class(labels, weights):
    with pytest.raises(ValueError, match="only one class"):
        HybridLogisticRegression().fit(Z, labels, weights)


@each_model()
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bounds": (1, 0)}, "bounds of feature 0 leave no value"),
        ({"bounds": (None, [1, -1, 1]), "positive": True}, "feature 1.*positive=True"),
        ({"bounds": ([0, 0], None)}, "bounds.*3 features"),
        ({"bounds": (np.nan, 1)}, "bounds contains NaN"),
        ({"bounds": (0, 1, 2)}, "pair"),
        ({"penalty_factor": [1, -1, 1]}, "penalty_factor must be finite and not negative"),
        ({"penalty_factor": [1, 1]}, "penalty_factor.*3 features"),
        ({"solver": "adam"}, "'hybrid', 'gd', 'newton', 'lbfgs', 'sgd'"),
        ({"solver": Hybrid(growth=0.5)}, "growth"),
        ({"tol": -1.0}, "tol"),
    ],
    ids=str,
)
def test_bad_shared_parameters(make, params, message):
    with pytest.raises(ValueError, match=message):
        make(**params).fit(Z, c)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HybridLinearRegression(-1.0), "alpha"),
        (HybridLinearRegression([-1.0]), "alpha"),
        (HybridLogisticRegression(C=0), "'C'"),
        (HybridLogisticRegression(class_weight={0: -1}), "class_weight"),
        (HybridLogisticRegression("elasticnet", l1_ratio=None), "l1_ratio"),
        (L1MAPRegressor(-1.0), "alpha"),
        (L1MAPRegressor(l1_ratio=2), "l1_ratio"),
        (L1MAPRegressor(0.1, prior_scale=1.0), "either alpha or prior_scale"),
        (L1MAPRegressor(noise_variance=1.0), "needs prior_scale"),
        (L1MAPRegressor(prior_mean=[0, 0]), "prior_mean.*3 features"),
        (L1MAPRegressor(prior_mean=np.zeros((2, 3))), "prior_mean.*1 targets"),
    ],
    ids=str,
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(Z, c)
