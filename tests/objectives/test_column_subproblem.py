import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from sklearn_hybrid import HybridLogisticRegression
from sklearn_hybrid.kernels.separable import Separable
from sklearn_hybrid.objectives import column_route, column_subproblem
from sklearn_hybrid.objectives.design import Design
from tests.estimators.problems import patchy
from tests.estimators.reference import gap


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [1, 3, 7])
def test_the_minimum_is_that_of_the_written_out_hessian(width, intercept):
    rng = np.random.default_rng(width)
    X = sparse.random(150, 12, 0.3, format="csr", random_state=rng)
    weights = rng.integers(0, 3, 150).astype(float)
    design = Design(X, 2).for_training(weights, intercept)
    A = np.column_stack([X.toarray() - design.center, np.ones((150, int(intercept)))])
    is_intercept = np.arange(A.shape[1] * width) >= design.n_features * width
    subset = np.flatnonzero(is_intercept | (rng.random(len(is_intercept)) < 0.6))
    l1, l2 = 0.3 * ~is_intercept[subset], 0.1 * ~is_intercept[subset]
    if width == 1:
        blocks = np.ones((150, 1, 1))
        model = column_subproblem.ColumnSubproblem(design, weights, subset, l2, False)
    else:
        P = special.softmax(rng.standard_normal((150, width)), axis=1)
        blocks = [np.diag(p) - np.outer(p, p) for p in P]
        model = column_subproblem.ClassSubproblem(design, P.T.copy(), weights, subset, l2)
    H = sum(s * np.kron(np.outer(a, a), B) for s, a, B in zip(weights, A, blocks, strict=True))
    H = H[np.ix_(subset, subset)] + np.diag(l2)
    g, endless = H @ rng.standard_normal(len(H)), np.full(len(H), np.inf)

    found = model.minimize(Separable(l1, -endless, endless), np.zeros(len(H)), g, 1e-16)
    w = found.w
    slopes = g + H @ w
    assert_allclose(slopes[w != 0], -(l1 * np.sign(w))[w != 0], atol=1e-4)
    assert (np.abs(slopes[w == 0]) <= l1[w == 0] + 1e-4).all()
    assert found.decrease == pytest.approx(-(g + 0.5 * H @ w) @ w - l1 @ np.abs(w), rel=1e-6)


@pytest.mark.parametrize("by_class", [(1.0, 1.0, 1.0, 1.0), (1e-4, 1.0, 30.0, 1.0)])
@pytest.mark.parametrize(
    "params",
    [
        {"l1_ratio": 1.0},
        {"l1_ratio": 1.0, "C": 100.0, "fit_intercept": False},
        {"l1_ratio": 0.5},
        {"positive": True},
    ],
)
def test_many_classes_reach_the_optimum_by_their_columns(params, by_class, monkeypatch):
    solve, calls = column_subproblem.ClassSubproblem.minimize, []
    monkeypatch.setattr(column_route, "_COLUMN_SWEEPS", 0)
    monkeypatch.setattr(
        column_subproblem.ClassSubproblem, "minimize", lambda *a: calls.append(1) or solve(*a)
    )
    X, y = patchy(1500, 40, 4)
    X, weights = sparse.csr_array(X), np.take(by_class, y)
    assert gap(HybridLogisticRegression(**params).fit(X, y, weights), X, y, weights) < 1e-6
    assert calls
