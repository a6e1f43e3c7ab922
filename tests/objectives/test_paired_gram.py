"""Gram matrices from pairs of 16-bit rows, on any processor, against NumPy's in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from sklearn_hybrid import HybridLinearRegression
from sklearn_hybrid.objectives import grams, least_squares
from sklearn_hybrid.objectives.design import Design


@pytest.fixture(autouse=True, scope="module")
def always_paired():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grams, "FAST_INTEGERS", True)
        patch.setattr(grams, "_FEWEST_PAIRED", 0)
        yield


def both_grams(X, h):
    design = Design(X, 2).for_training(np.ones(len(X)), True)
    A = np.column_stack([X - design.center, np.ones(len(X))])
    return grams.gram(design, h, None, None, True), (A.T * h) @ A


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, np.float32])
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(d=st.integers(1, 70), extra=st.integers(0, 700), outlier=st.sampled_from([1.0, 1e4, 1e12]))
def test_each_entry_is_right_beside_the_lengths_of_its_columns(store, d, extra, outlier):
    rng, n = np.random.default_rng(d * extra), 2 * d + 2 + extra
    X = rng.standard_normal((n, d)) * 10.0 ** rng.uniform(-8, 8, d)
    X[rng.integers(n), 0] *= outlier
    G, true = both_grams(store(X), rng.random(n) * (np.arange(n) % 7 != 1))
    lengths = np.sqrt(true.diagonal())
    assert np.abs((G - true) / lengths / lengths[:, None]).max() < 5e-4


def test_the_longest_sums_do_not_overflow():
    signs = np.where(np.arange(2000) % 2, -1.0, 1.0)
    G, true = both_grams(np.outer(signs, np.resize([1.0, -1.0], 600)), np.ones(2000))
    np.testing.assert_allclose(G, true, atol=3.0)


def test_rounding_gives_a_flat_direction_less_curvature_than_the_stated_noise():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 300)) @ rng.standard_normal((300, 600))
    G = both_grams(X, np.ones(4000))[0]
    values = linalg.eigvalsh(G, np.diag(G.diagonal()))
    assert 0.0 < values[0] < values[299] < 1e-7


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "large")])
def test_bad_entries_are_named(value, cause):
    X = np.random.default_rng(0).standard_normal((5000, 20))
    X[4990, 3] = value
    design = Design(X, 1).for_training(np.ones(5000), True)
    with pytest.raises(ValueError, match=cause):
        grams.gram(design, np.ones(5000), None, None, True)


@pytest.mark.parametrize("least", [1.0, 1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("n", [500, 3000])
@pytest.mark.parametrize("binary", [False, True])
def test_a_ridge_keeps_its_eight_digits(binary, n, least, monkeypatch):
    monkeypatch.setattr(least_squares, "_SPARED_PASSES", -np.inf)
    monkeypatch.setattr(least_squares, "refine_ridge", lambda *_: None)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 210))
    X = 1.0 * (X > 1.0) if binary else X
    X[:, :30] = X[:, 30:60] + X[:, 60:90] + np.sqrt(least) * X[:, :30]
    y = X @ rng.standard_normal(210) + rng.standard_normal(n)
    A = np.vstack([X - X.mean(axis=0), 0.1 * np.eye(210)])
    true = linalg.lstsq(A, np.append(y - y.mean(), np.zeros(210)))[0]
    coef = HybridLinearRegression(0.01).fit(X, y).coef_
    assert np.abs(coef - true).max() < 1e-8 * np.abs(true).max()
