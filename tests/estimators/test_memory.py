"""A fit takes under a quarter of X in extra memory, beside vectors of rows and the Hessian."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression
from sklearn_hybrid.objectives import linear
from sklearn_hybrid.objectives.rounded import RoundedCopy
from tests.estimators.problems import MODELS, draw, each_model

STORAGES = {
    "rows": np.asarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": lambda X: sparse.csr_array(X * (np.abs(X) > 0.5)),
}


@pytest.fixture(scope="module", params=[(30_000, 200), (100, 60_000)], ids=["tall", "wide"])
def data(request):
    return draw(*request.param)


def peak_memory(model, X, y):
    model.fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("storage", STORAGES)
@each_model({name: MODELS[name] for name in ("least squares", "logistic")})
def test_x_is_not_copied(make, storage, data):
    X, labels = STORAGES[storage](data[0]), data[2]
    (n, d), peak = X.shape, peak_memory(make(n_jobs=2), X, labels)
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    # Sparse wide data keeps ten L-BFGS pairs as its curvature model.
    curvature = 8 * (24 * d if sparse.issparse(X) and d > n else 6 * min(n, d) ** 2)
    assert peak < size / 4 + 8 * 10 * n + curvature


def test_long_float32_data_gets_no_16_bit_copy_however_dear_its_gram_matrix(monkeypatch):
    monkeypatch.setattr(linear, "_LAPACK_SECONDS_PER_FLOP", 1e-6)
    X = np.random.default_rng(0).standard_normal((200, 30_000), np.float32)
    assert peak_memory(HybridLinearRegression(1.0), X, X[:, 0]) < X.nbytes / 4


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_16_bit_copy_is_the_only_one(l1_ratio, monkeypatch):
    copies, make = [], RoundedCopy.__init__
    monkeypatch.setattr(RoundedCopy, "__init__", lambda *a: copies.append(1) or make(*a))
    monkeypatch.setattr(linear, "_LAPACK_SECONDS_PER_FLOP", 1e-9)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 1000)) + 0.3 * rng.standard_normal((4000, 1))
    y = X @ rng.standard_normal(1000) > 10.0 * rng.logistic(size=len(X))
    peak = peak_memory(HybridLogisticRegression(l1_ratio=l1_ratio, n_jobs=2), X, y)
    assert copies and peak < X.nbytes / 4 + 4 * 1000**2


@each_model()
def test_a_model_too_large_for_memory_is_refused_with_its_size(make):
    model, (X, _, labels) = make(), draw()
    coef = model.fit(X, labels).coef_
    hashed = sparse.csr_array((np.ones(200), 2**32 * np.arange(200), np.arange(201)), (200, 2**40))
    with pytest.raises(MemoryError, match=r"1 x 1,099,511,627,776 coefficients.*[\d,.]+ GB"):
        model.fit(hashed, labels)
    assert model.coef_ is coef


def test_too_many_classes_for_memory():
    X = sparse.eye_array(300_000, format="csr")
    with pytest.raises(MemoryError, match="100,000 x 300,000 coefficients"):
        HybridLogisticRegression().fit(X, np.arange(300_000) // 3)
