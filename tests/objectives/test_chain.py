import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from sklearn_hybrid import encode_sequences
from sklearn_hybrid.objectives.chain import ChainObjective
from sklearn_hybrid.objectives.chain_weights import choose_weights


@pytest.mark.parametrize("size", [1.0, 30.0, 300.0, 1e4])
@pytest.mark.parametrize("batch", [None, [1, 2, 5]])
def test_loss_and_gradient_equal_enumeration_at_any_weights(size, batch):
    rng, n_labels = np.random.default_rng(0), 3
    X = [rng.normal(size=(length, 2)) for length in (1, 5, 4, 2, 5, 3)]
    y = [rng.integers(-1, n_labels, len(x)) for x in X]
    weights, allowed = rng.random(len(X)), np.ones((n_labels + 1, n_labels + 1), bool)
    data = encode_sequences(X), np.concatenate(y).astype(np.int32), weights
    pattern = choose_weights(*data, allowed, 0, True, True)
    objective = ChainObjective(*data, pattern, allowed, 0.0, 1.0, 1)
    w = size * rng.normal(size=objective.n_params)

    value, gradient = 0.0, 0.0
    for i in batch or range(len(X)):
        paths = np.array(list(itertools.product(range(n_labels), repeat=len(X[i]))))
        counts = np.array(
            [np.append(X[i].T @ hot, hot[:-1].T @ hot[1:]) for hot in np.eye(n_labels)[paths]]
        )
        for sign, chosen in (1, counts), (-1, counts[np.all((paths == y[i]) | (y[i] < 0), axis=1)]):
            value += sign * weights[i] * logsumexp(chosen @ w)
            gradient += sign * weights[i] * softmax(chosen @ w) @ chosen
    found = objective.loss_gradient(w, batch and np.array(batch))
    assert found[0] == pytest.approx(value, rel=1e-12)
    assert_allclose(found[1], gradient, atol=1e-9)
