"""The cost model chooses a fit's route, and never its result.

Routes that only large data takes, such as sampled Hessians, are reached on small problems by
scaling each price at random. SKLEARN_HYBRID_CASES sets the count.
"""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression
from sklearn_hybrid.kernels import threads
from sklearn_hybrid.objectives import (
    column_route,
    column_subproblem,
    iterated_hessian,
    least_squares,
    linear,
    small_logistic,
)
from sklearn_hybrid.objectives.dense_columns import DenseDescent
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.least_squares import LeastSquares
from sklearn_hybrid.solvers import curvature
from tests.estimators.generated import generate
from tests.estimators.reference import gap
from tests.estimators.test_generated import CASES, assert_optimal

# These seeds do not overlap those of the test with true prices.
FIRST = 100_000

pytestmark = pytest.mark.usefixtures("each_route")


def scale_method(monkeypatch, owner, name, factor):
    method = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: factor * method(*arguments))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + CASES))
def test_any_prices_lead_to_the_optimum(seed, monkeypatch):
    sweep, gram, factor, part = 10.0 ** np.random.default_rng(-seed % 2**32).uniform(-1, 2.5, 4)
    scale_method(monkeypatch, Design, "sweep_seconds", sweep)
    scale_method(monkeypatch, linear.LinearObjective, "gram_seconds", gram)
    monkeypatch.setattr(
        linear, "_LAPACK_SECONDS_PER_FLOP", factor * linear._LAPACK_SECONDS_PER_FLOP
    )
    monkeypatch.setattr(linear, "FEW_ENTRIES", 0)
    monkeypatch.setattr(threads, "_SECONDS_PER_PART", threads._SECONDS_PER_PART / part)
    if seed % 3 == 0:
        monkeypatch.setattr(linear.LinearObjective, "diagonal_suffices", True)
    if seed % 2 == 0:
        monkeypatch.setattr(column_route, "_COLUMN_SWEEPS", 0)
        monkeypatch.setattr(column_route, "_DENSE_STEPS", 0.0)
        monkeypatch.setattr(column_subproblem, "rounding_seconds", lambda *arguments: 0.0)
        monkeypatch.setattr(DenseDescent, "_median", 1.0)
        monkeypatch.setattr(least_squares, "_FEWEST_PROBES", 0.0)
        monkeypatch.setattr(least_squares, "_PROBED_SHARE", 1e9)
        monkeypatch.setattr(small_logistic, "_LIKELY_STEPS", (0.0, 0.0))
        monkeypatch.setattr(small_logistic, "_FEWEST_FEATURES", 0)
        monkeypatch.setattr(iterated_hessian, "product_seconds", lambda design: 1e-6)
        monkeypatch.setattr(iterated_hessian, "_DEAR_HESSIAN", 1.0)
    assert_optimal(*generate(seed, every_storage=CASES > 1000))


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_a_sampled_hessian_is_not_taken_for_the_whole(store, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((10_000, 50))
    y = X @ rng.standard_normal(50) + rng.standard_normal(len(X))
    monkeypatch.setattr(linear.LinearObjective, "sample_size", lambda *arguments: 1000)
    monkeypatch.setattr(LeastSquares, "shortcut", lambda *arguments: None)
    monkeypatch.setattr(LeastSquares, "hessian_cost", lambda self, s, b, exact: 1 + 99 * exact)
    model = HybridLinearRegression(1.0).fit(store(X), y)
    assert gap(model, X, y) <= 1e-6 and model.n_iter_ > 3
    if store is np.array:
        expected = Ridge(1.0, solver="svd").fit(X, y).coef_
        assert np.abs(model.coef_ - expected).max() <= 1e-8 * np.abs(expected).max()


@pytest.mark.parametrize("C", [1e-3, 1e3])
def test_a_thrifty_sample_of_rare_and_correlated_columns_leads_to_the_optimum(C, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12_000, 400)) + 3.0 * rng.standard_normal((12_000, 1))
    X[:, :100] *= rng.random((len(X), 100)) < 1e-3
    y = X @ rng.standard_normal(400) > 20.0 * rng.logistic(size=len(X))
    sizes, gram = [], linear.gram
    monkeypatch.setattr(linear, "gram", lambda *given: sizes.append(len(given[1])) or gram(*given))
    model = HybridLogisticRegression(C=C).fit(X, y)
    assert min(sizes) < 11 * 400
    assert gap(model, X, y) <= 1e-6


@pytest.mark.parametrize("options", [{"C": 1e6}, {"C": np.inf}, {"C": 1e4, "l1_ratio": 1.0}])
def test_one_close_pair_among_uncorrelated_columns_is_resolved(options, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 60))
    y = X[:, :3].sum(axis=1) > rng.logistic(size=len(X))
    X[:, 0] = X[:, 1] + 1e-4 * X[:, 0]
    monkeypatch.setattr(linear.LinearObjective, "diagonal_suffices", True)
    monkeypatch.setattr(curvature, "_NOTABLE", 0.0)
    assert gap(HybridLogisticRegression(**options).fit(X, y), X, y) <= 1e-6
