"""Coordinate descent on a 16-bit copy of dense columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_hybrid import HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.kernels.separable import Separable
from sklearn_hybrid.objectives import column_route, column_subproblem
from sklearn_hybrid.objectives.dense_columns import DenseColumnSubproblem, DenseDescent
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.least_squares import LeastSquares
from tests.estimators.reference import gap

STORES = [np.array, np.asfortranarray, np.float32]


def columns(n, d, factor=0.0):
    rng = np.random.default_rng(n + d)
    return rng.standard_normal((n, d)) + factor * rng.standard_normal((n, 1)), rng


@pytest.fixture
def solves(monkeypatch):
    """Makes the route cheap, and lists its solves."""
    found, solve = [], DenseColumnSubproblem.minimize
    monkeypatch.setattr(column_route, "_COLUMN_SWEEPS", 0)
    monkeypatch.setattr(column_route, "_DENSE_STEPS", 0.0)
    monkeypatch.setattr(column_subproblem, "rounding_seconds", lambda *arguments: 0.0)
    monkeypatch.setattr(LeastSquares, "shortcut", lambda *arguments: None)
    monkeypatch.setattr(
        DenseColumnSubproblem, "minimize", lambda *a: found.append(solve(*a)) or found[-1]
    )
    return found


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("unit", [1e-60, 1.0, 1e60])
def test_the_minimum_is_that_of_the_written_out_hessian(unit, intercept, store):
    X, rng = columns(151, 40)
    X, weights = store(X * np.geomspace(1e-3, 1e3, 40)), rng.integers(0, 3, 151).astype(float)
    design = Design(X, 2).for_training(weights, intercept)
    subset = np.append(np.arange(1, 40, 2), np.arange(40, design.n_lines))
    A = np.column_stack([X - design.center, np.ones(151)])[:, subset]
    H = A.T @ (weights[:, None] * A)
    sizes = np.sqrt(H.diagonal())
    g, l1 = unit * sizes * rng.standard_normal(len(H)), 0.5 * unit * sizes * (subset < 40)
    endless, zeros = np.full(len(H), np.inf), np.zeros(len(H))

    model = DenseColumnSubproblem(DenseDescent(design), unit**2, 100, weights, subset, zeros, False)
    found = model.minimize(Separable(l1, -endless, endless), zeros, g, 1e-10)
    w = found.w
    slopes, limits = (g + H @ w) / sizes / unit, l1 / sizes / unit
    assert 3 < np.count_nonzero(w) < len(w)
    assert_allclose(slopes[w != 0], -(limits * np.sign(w))[w != 0], atol=1e-3)
    assert (np.abs(slopes[w == 0]) <= limits[w == 0] + 1e-3).all()
    assert found.decrease == pytest.approx(-(g + 0.5 * H @ w) @ w - l1 @ np.abs(w), rel=1e-3)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("factor", [0.0, 0.6])
@pytest.mark.parametrize(
    "model",
    [
        L1MAPRegressor(0.2),
        L1MAPRegressor(0.2, l1_ratio=0.5, fit_intercept=False, positive=True),
        HybridLogisticRegression(C=0.3, l1_ratio=1.0),
    ],
    ids=repr,
)
def test_fits_reach_the_optimum(model, factor, store, solves):
    X, rng = columns(500, 400, factor)
    y, weights = X @ rng.standard_normal(400), rng.integers(0, 3, 500)
    y = y > 0.0 if isinstance(model, HybridLogisticRegression) else y
    X = store(X + 2.0 * model.fit_intercept)
    assert gap(model.fit(X, y, weights), X.astype(float), y, weights) <= 1e-6
    assert solves


def test_twins_that_the_sample_misses_end_the_method(solves, monkeypatch):
    monkeypatch.setattr(DenseDescent, "_median", 1.0)
    X, rng = columns(500, 400)
    X[:, 200:] = X[:, :200] + 0.02 * X[:, 200:]
    y = (X[:, 200:] - X[:, :200]) @ rng.standard_normal(200)
    assert gap(L1MAPRegressor(1e-5).fit(X, y), X, y) <= 1e-6
    assert [found.gave_up for found in solves].index(True) == len(solves) - 1


def test_a_sample_tells_common_factors_from_weak_directions():
    def look(X):
        descent = DenseDescent(Design(X, 1).for_training(np.ones(len(X)), True))
        return descent.serves, descent.shuffles

    assert look(columns(1000, 600)[0]) == (True, False)
    assert look(columns(1000, 600, 0.5)[0]) == (True, True)
    assert not look(columns(1000, 600)[0].cumsum(axis=1))[0]
