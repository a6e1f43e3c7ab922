"""Small problems that the tests of the linear estimators share."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone, is_classifier

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor

SOLVERS = ["hybrid", "gd", "newton", "lbfgs", "sgd"]
STORAGES = {"dense": np.asarray, "sparse": sparse.csr_array}
MODELS = {
    "least squares": HybridLinearRegression(),
    "lasso": L1MAPRegressor(alpha=0.01),
    "logistic": HybridLogisticRegression(),
}

each_solver = pytest.mark.parametrize("solver", SOLVERS)
each_storage = pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)


def each_model(models=MODELS):
    """Parametrise a test by `make`, which returns a fresh model with further parameters."""
    makers = [lambda m=m, **params: clone(m).set_params(**params) for m in models.values()]
    return pytest.mark.parametrize("make", makers, ids=list(models))


def draw(n=200, d=3, seed=0):
    """Return standard normal Z, its row sums with a little noise, and a logistic draw of them."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, d))
    y = Z.sum(axis=1) + 0.1 * rng.standard_normal(n)
    return Z, y, (rng.random(n) < special.expit(Z.sum(axis=1))).astype(int)


def draw_for(model, n=200, d=3, seed=0):
    """Return Z and the kind of target that `model` takes."""
    Z, y, c = draw(n, d, seed)
    return Z, c if is_classifier(model) else y


def patchy(n=300, d=12, n_classes=0, seed=0):
    """Return X with zeros, offsets and mixed units, and a target that half of its columns drive."""
    rng = np.random.default_rng(seed)
    Z = (rng.standard_normal((n, d)) + 0.5) * (rng.random((n, d)) < np.geomspace(0.02, 1, d))
    scores = Z @ (rng.standard_normal((d, max(n_classes, 1))) * (np.arange(d) % 2)[:, None])
    scores += rng.gumbel(size=scores.shape)
    y = scores.argmax(axis=1) if n_classes else scores[:, 0] + 5.0
    return Z * rng.uniform(0.5, 4, d), y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
