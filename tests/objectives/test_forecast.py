"""The forecast of conjugate gradients' products, and the solver that spends them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_hybrid.kernels.conjugate import Allowance, PacedSolver
from sklearn_hybrid.objectives import forecast
from sklearn_hybrid.objectives.design import Design


def allowed(X, monkeypatch, share=1.0):
    """With time for 100 products."""
    monkeypatch.setattr(forecast, "product_seconds", lambda design: 1.0)
    design = Design(X, 1).for_training(np.ones(len(X)), True)
    with np.errstate(all="ignore"):
        return forecast.allowance(design, np.ones(min(X.shape)), share, 100.0)


@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_a_few_factors_are_told_from_a_spectrum_that_decays(turn, monkeypatch):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((3000, 500))
    factors = 3.0 * rng.standard_normal((3000, 7)) @ rng.standard_normal((7, 500))
    assert allowed(turn(noise), monkeypatch)
    assert allowed(turn(noise + factors), monkeypatch).free >= 7
    decaying = turn(noise / np.arange(1, 501))
    assert allowed(decaying, monkeypatch) is None
    assert allowed(decaying, monkeypatch, share=0.05)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_sample_that_shows_nothing_allows_nothing(value, monkeypatch):
    X = np.zeros((3000, 500))
    X[1] = 1.0
    monkeypatch.setattr(forecast, "product_seconds", lambda design: 1.0)
    design = Design(X, 1).for_training(np.ones(3000), False)
    X[0] = value
    with np.errstate(all="ignore"):
        assert forecast.allowance(design, np.ones(500), 1.0, 100.0) is None


def rounded_solver(values, allowance):
    rng = np.random.default_rng(1)
    Q = np.linalg.qr(rng.standard_normal((len(values), len(values))))[0]
    H, calls = Q * values @ Q.T, []

    def product(v):
        calls.append(1)
        return (np.float32(H) @ np.float32(v)).astype(float)

    return H, PacedSolver(product, np.asarray, len(H), allowance), calls


def test_large_eigenvalues_are_found_once():
    values = np.append(np.geomspace(1e2, 1e4, 10), np.linspace(1, 2, 190))
    H, solver, calls = rounded_solver(values, Allowance(10, 0.5, 50))
    for b, most in zip(np.random.default_rng(2).standard_normal((2, 200)), (24, 9), strict=True):
        calls.clear()
        assert_allclose(solver.reduce(b, 1e-4, 0.0), np.linalg.solve(H, b), atol=1e-2)
        assert len(calls) <= most


@pytest.mark.parametrize(("allowance", "most"), [((0, 0.5, 99), 13), ((0, 0.0, 3), 6)])
def test_a_slow_solve_is_given_up(allowance, most):
    _, solver, calls = rounded_solver(np.geomspace(1, 1e5, 200), Allowance(*allowance))
    assert solver.reduce(np.ones(200), 1e-4, 0.0) is None
    assert len(calls) <= most
