"""The theory behind the growing batch, and the examples that show it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import graphical_lasso

from sklearn_hybrid.operators import Box, GroupL2Ball


def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "examples" / f"{name}.py"))


@pytest.fixture(scope="module")
def errors():
    return example("gradient_errors")


@pytest.mark.parametrize("ratio", [0.97, 0.9, 0.5, 0.0])
def test_the_gap_follows_geometric_errors_up_to_the_deterministic_rate(errors, ratio):
    squares = ratio**errors.STEPS
    gaps = errors.gaps(squares)
    contraction = 1 - errors.MU / errors.L
    assert (gaps[1:] <= contraction * gaps[:-1] + squares[1:] / (2 * errors.L)).all()
    # On a quadratic the distance contracts by 1 - μ/L, and the gap by its square.
    rate = np.exp(errors.late_slope(errors.STEPS, gaps))
    assert rate == pytest.approx(max(ratio, contraction**2), abs=0.01)


@pytest.mark.parametrize("power", [1.0, 2.0, 3.0])
def test_the_gap_follows_polynomial_errors(errors, power):
    gaps = errors.gaps(errors.STEPS**-power)
    assert -errors.late_slope(np.log(errors.STEPS), gaps) == pytest.approx(power, abs=0.15)


@pytest.fixture(params=["wine", "sachs"])
def graphical(request, monkeypatch):
    if request.param == "sachs":
        request.getfixturevalue("data_folder")
    else:
        monkeypatch.delenv("SKLEARN_HYBRID_DATA", raising=False)
    model = example("graphical_model")
    return model.precision, np.corrcoef(model.load()[0].T)


@pytest.mark.parametrize("alpha", [0.02, 0.2])
def test_the_dual_with_a_box_is_the_graphical_lasso(graphical, alpha):
    precision, S = graphical
    expected = graphical_lasso(S, alpha, tol=1e-10, enet_tol=1e-12, max_iter=1000)[1]
    assert_allclose(precision(S, Box(-alpha, alpha)), expected, atol=1e-6)


def test_the_dual_with_balls_closes_the_group_penalised_gap(graphical):
    precision, S = graphical
    above = np.triu_indices(len(S), 1)
    groups = np.arange(len(above[0])) // 5
    K = precision(S, GroupL2Ball(groups, 0.7))
    norms = np.sqrt(np.bincount(groups, K[above] ** 2))
    assert (S * K).sum() + 2 * 0.7 * norms.sum() - len(S) == pytest.approx(0, abs=1e-6)
    assert 0 < (norms < 1e-6).sum() < len(norms)
