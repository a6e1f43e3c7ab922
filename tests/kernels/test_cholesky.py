import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from sklearn_hybrid.kernels.cholesky import factor_in_place, factor_on_threads, solve_table
from sklearn_hybrid.kernels.threads import n_threads


@pytest.mark.parametrize("size", [1, 7, 8, 9, 25, 128, 129, 300])
def test_the_factor_and_its_solves_match_lapack(size):
    rng = np.random.default_rng(size)
    A = rng.standard_normal((size + 5, size))
    H = A.T @ A
    R = np.where(np.tri(size, k=-1), np.nan, H)
    assert factor_in_place(R)
    assert_allclose(np.triu(R), linalg.cholesky(H), atol=1e-10)
    for width in (1, 3, 30):
        B = rng.standard_normal((size, width))
        solve_table(R, X := B.copy())
        assert_allclose(X, linalg.solve(H, B), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_threads_share_a_large_factorisation(count):
    A = np.random.default_rng(0).standard_normal((1000, 901))
    H, R, scale = A.T @ A, np.empty((901, 901)), np.empty(901)
    earlier = n_threads.set(count)
    try:
        assert factor_on_threads(H, 0.0, R, scale) > 0.0
        assert_allclose(np.triu(R) / scale, linalg.cholesky(H), atol=1e-9)
        H[700, 700] /= 100.0
        assert factor_on_threads(H, 0.0, R, scale) == 0.0
    finally:
        n_threads.reset(earlier)


@pytest.mark.parametrize("bad", [-1.0, 0.0, np.nan])
@pytest.mark.parametrize("place", [0, 8, 199])
def test_a_matrix_that_is_not_positive_definite_is_refused(place, bad):
    H = np.eye(200)
    H[place, place] = bad
    assert not factor_in_place(H)
