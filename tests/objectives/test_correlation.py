"""A few rows tell uncorrelated columns from others, whatever their units and offsets."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_hybrid.objectives import correlation
from sklearn_hybrid.objectives.design import Design


def verdict(X):
    weights = np.ones(X.shape[0])
    design = Design(X, 1).for_training(weights, True)
    return correlation.is_uncorrelated(design, lambda: design.diagonal(weights, None))


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(correlation, "_LEAST_SECONDS", 0.0)


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_copies", [0, 100])
def test_the_verdict_is_that_of_the_whole_correlation_matrix(store, n_copies):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000, 200)) * (rng.random((8000, 200)) < 0.3)
    X[:, :n_copies] = X[:, 200 - n_copies :]
    X *= 10.0 ** rng.uniform(-6, 6, 200)
    if store is not sparse.csr_array:
        X += 100.0 * X.std(axis=0)
    variance = np.linalg.eigvalsh(np.corrcoef(X.T)).var()
    assert verdict(store(X)) == (variance < 0.25) == (n_copies == 0)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_a_rare_column_or_few_rows_need_a_hessian(store):
    X = np.random.default_rng(0).standard_normal((4000, 100))
    assert verdict(store(X)) and not verdict(store(X[:400]))
    X[:-3, 0] = 0.0
    assert not verdict(store(X))
