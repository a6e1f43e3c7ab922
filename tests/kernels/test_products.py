"""Passes over every storage, against NumPy, at the sizes where a loop has a remainder."""

import os
import subprocess
import sys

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


ON_NARROW_REGISTERS = """
import llvmlite.binding, numpy as np
features = llvmlite.binding.get_host_cpu_features()
features.update({{name: False for name in features if name.startswith({lacking!r})}})
llvmlite.binding.get_host_cpu_features = lambda: features
from sklearn_hybrid.kernels.tiles import add_product, operand
for dtype in (np.float32, np.float64):
    block, out = operand(512 * 500, dtype), np.zeros((500, 500))
    block[:] = np.random.default_rng(0).integers(3, size=len(block))
    add_product(block, block, out.ravel(), (1, 500, 500, 500), (500, 512, 500), True)
    A = block[: 512 * 500].reshape(512, 500)
    assert not np.tril(out - A.T @ A).any()
"""


@pytest.mark.parametrize("lacking", ["avx512", "avx"])
def test_a_product_in_several_bands_on_narrower_registers(lacking, tmp_path):
    script = ON_NARROW_REGISTERS.format(lacking=lacking)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
