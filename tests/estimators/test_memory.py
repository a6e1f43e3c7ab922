"""A fit takes under a quarter of X in extra memory, beside vectors of rows and the Hessian."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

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


@pytest.mark.parametrize("storage", STORAGES)
@each_model({name: MODELS[name] for name in ("least squares", "logistic")})
def test_x_is_not_copied(make, storage, data):
    X, labels = STORAGES[storage](data[0]), data[2]
    (n, d), model = X.shape, make(n_jobs=2).fit(X, labels)
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    tracemalloc.start()
    try:
        model.fit(X, labels).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Sparse wide data keeps ten L-BFGS pairs as its curvature model.
    curvature = 8 * (24 * d if sparse.issparse(X) and d > n else 6 * min(n, d) ** 2)
    assert peak < size / 4 + 8 * 10 * n + curvature
