import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_hybrid.kernels.compiler import frozen
from sklearn_hybrid.kernels.lanes import padded
from sklearn_hybrid.kernels.node_scores import add_dense_gradient, add_dense_scores


@pytest.mark.parametrize("n_labels", [2, 7, 11, 30])
@pytest.mark.parametrize(("n_nodes", "n_features"), [(1, 1), (7, 2), (301, 9)])
def test_dense_kernels_are_matrix_products(n_labels, n_nodes, n_features):
    rng = np.random.default_rng(0)
    X = frozen(rng.normal(size=(n_nodes + 5, n_features)))
    weights = rng.normal(size=(n_features, padded(n_labels)))
    block = X[3 : 3 + n_nodes]

    scores = np.ones((n_nodes, padded(n_labels)))
    add_dense_scores(X, 3, 3 + n_nodes, weights, scores)
    assert_allclose(scores, 1 + block @ weights, atol=1e-12)

    for squared in (False, True):
        gradient = np.ones_like(weights)
        add_dense_gradient(X, 3, 3 + n_nodes, scores, squared, gradient)
        assert_allclose(gradient, 1 + (block ** (1 + squared)).T @ scores, atol=1e-10)
