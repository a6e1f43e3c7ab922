"""Every point of a path is optimal on all columns, also on those that it never reads."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_hybrid.objectives import lasso_path
from sklearn_hybrid.objectives.design import Design
from sklearn_hybrid.objectives.least_squares import LeastSquares
from sklearn_hybrid.objectives.penalties import Penalty


def mixtures(rng, n=80, d=1500):
    """Sparse mixtures of a few patterns: such columns enter a path and soon leave it again."""
    patterns = sparse.random_array((n, 40), density=0.15, rng=rng)
    X = patterns @ sparse.random_array((40, d), density=0.05, rng=rng)
    X = (X + 0.2 * sparse.random_array((n, d), density=0.02, rng=rng)).tocsr()
    y = patterns @ rng.standard_normal(40) + 0.1 * rng.standard_normal(n)
    return X, y


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_points_meet_the_conditions_of_optimality(seed, intercept, monkeypatch):
    monkeypatch.setattr(lasso_path, "_ROOM", 4)
    rng = np.random.default_rng(seed)
    X, y = mixtures(rng)
    weights, d = rng.integers(0, 3, len(y)).astype(float), X.shape[1]
    design = Design(X, 1).for_training(weights, intercept)
    y -= intercept * np.average(y, weights=weights)
    l1 = np.append(np.ones(d), [0.0] * intercept)
    penalty = Penalty(np.zeros(len(l1)), l1)
    objective = LeastSquares(design, y[:, None], weights, penalty, 0.5 * weights @ y**2)
    A = np.column_stack([X.toarray() - design.center, np.ones((len(y), int(intercept)))])
    strengths = np.abs(A.T @ (weights * y)).max() * np.geomspace(1.0, 0.02, 200)
    path, w, done = lasso_path.LassoPath(objective, penalty, 1e-6), np.zeros(len(l1)), 0
    while done < len(strengths) and len(found := path.advance(w, strengths[done:])):
        slopes = (weights * (found @ A.T - y)) @ A / strengths[done : done + len(found), None]
        assert np.abs(slopes).max() < 1.0 + 1e-4
        assert np.abs(slopes + l1 * np.sign(found))[found != 0.0].max(initial=0.0) < 1e-4
        w, done = found[-1], done + len(found)
    assert done > 20


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_are_not_read_rest_at_zero(seed):
    rng = np.random.default_rng(seed)
    X, y = mixtures(rng)
    (n, d), A, W = X.shape, X.toarray(), np.zeros((9, X.shape[1]))
    W[1:, :3] = 3.0 * rng.standard_normal((8, 3))  # no path is this crooked
    G = (W @ A.T - y) @ A
    penalty, design = Penalty(np.zeros(d), np.ones(d)), Design(X, 1)
    objective = LeastSquares(design, y[:, None], np.ones(n), penalty, 0.5 * y @ y)
    path, strengths = lasso_path.LassoPath(objective, penalty, 1e-6), np.full(8, 1.0)
    path._at = W[0], G[0], 0.5 * y @ y
    doubtful = path._doubtful(strengths, W[1:, :3], (G[1:] - G[0])[:, :3], G[-1])
    assert np.abs(G[1:, ~doubtful]).max() <= 1.0
    assert (np.abs(G[[0, -1]][:, doubtful]).max(axis=0) < 1.0).any()
