"""One call of `partial_fit`, against scikit-learn's stochastic estimators."""

from functools import partial
from typing import Any

import numpy as np
from generated import documents, gaussian, labels, targets
from racing import Cell, Race, duel
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor

CHUNKS = {
    "one row": lambda: gaussian(100, 50),
    "narrow": lambda: gaussian(10_000, 10),
    "wide": lambda: gaussian(2000, 784),
    "hashed": lambda: documents(1000, 2**20, 100),
    "long, hashed": lambda: documents(10_000, 2**18, 100),
}
# The number of classes, and the two contenders.
MODELS: dict[str, Any] = {
    "2 classes": (2, HybridLogisticRegression, partial(SGDClassifier, "log_loss")),
    "10 classes": (10, HybridLogisticRegression, partial(SGDClassifier, "log_loss")),
    "ridge": (0, partial(HybridLinearRegression, 1.0), SGDRegressor),
    "lasso": (0, partial(L1MAPRegressor, 1e-4), partial(SGDRegressor, penalty="l1")),
}


def race(chunk: str, model: str) -> Race:
    X, (n_classes, *makers) = CHUNKS[chunk](), MODELS[model]
    y = labels(X, n_classes) if n_classes else targets(X)
    if chunk == "one row":
        X, y = X[:1], y[:1]
    elif sparse.issparse(X):
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    first = {"classes": range(n_classes)} if n_classes else {}
    ours, peer = (make().partial_fit(X, y, **first) for make in makers)
    found = duel(
        partial(ours.partial_fit, X, y), type(peer).__name__, partial(peer.partial_fit, X, y)
    )
    return found._replace(note="{:,} x {:,}".format(*X.shape))


CELLS: dict[str, Cell] = {
    f"partial_fit: {chunk}, {model}": partial(race, chunk, model)
    for chunk in CHUNKS
    for model in MODELS
}
