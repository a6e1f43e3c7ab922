"""Passes over every storage, against NumPy, at the sizes where a loop has a remainder."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_hybrid.kernels.losses import SquaredLoss
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.grams import gram, row_gram

STORES = [np.array, np.asfortranarray, np.float32, sparse.csr_array]


def centred(store, n, d, rng):
    X = store(np.round(rng.random((n, d)) * (rng.random((n, d)) < rng.random((n, 1))) * 8))
    design = Design(X, 2).for_training(np.ones(n), True)
    return design, (X.toarray() if sparse.issparse(X) else X) - design.center


@pytest.mark.parametrize("store", STORES)
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    n=st.integers(1, 140),
    d=st.one_of(st.integers(1, 40), st.integers(125, 140)),
    width=st.integers(1, 10),
    blank=st.booleans(),
)
def test_scores_and_gradients(store, n, d, width, blank):
    rng = np.random.default_rng(n * d)
    design, X = centred(store, n, d, rng)
    A, weights, Y = np.column_stack([X, np.ones(n)]), rng.random(n), rng.random((n, width))
    W = rng.standard_normal((d + 1, width))
    W[:d] *= not blank
    assert_allclose(design.times(W), A @ W, atol=1e-11)
    batch = np.flatnonzero(rng.random(n) < 0.8)
    R = (A @ W - Y)[batch]
    if len(batch):
        value, gradient = design.sweep(SquaredLoss(Y.ravel(), weights), W.ravel(), width, batch)
        assert value == pytest.approx(0.5 * weights[batch] @ (R * R).sum(axis=1))
        assert_allclose(gradient, ((A[batch].T * weights[batch]) @ R).ravel(), atol=1e-8)


@pytest.mark.parametrize("store", STORES[:3])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (17, 97), (613, 700)])
def test_gram_matrices_of_columns_and_of_rows(store, single, n, d):
    rng = np.random.default_rng(0)
    (design, X), h, error = centred(store, n, d, rng), rng.random(n), 1e-2 if single else 1e-9
    assert_allclose(gram(design, h, None, None, single)[:d, :d], (X.T * h) @ X, atol=error)
    assert_allclose(row_gram(design, h, single), np.outer(h, h) * (X @ X.T), atol=error)
