"""Writes this version's stored models: python -m tests.stored.models

A file maps names to a fitted estimator, an input, and what each of its methods returned.
"""

import pickle
import tomllib
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.pipeline import make_pipeline

import sklearn_hybrid as package
from sklearn_hybrid.solvers import SGD, Hybrid

FOLDER = Path(__file__).parent
METHODS = ("predict", "predict_proba", "predict_marginals")


def fitted():
    """Yield a name, a fitted estimator and an input for it."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 3))
    y = X @ [1.0, 0.0, -2.0] + rng.standard_normal(30)
    labels = np.array(["low", "mid", "high"])[np.digitize(y, [-1.0, 1.0])]
    yield "least squares", package.HybridLinearRegression().fit(X, y), X
    yield "lasso", package.L1MAPRegressor(0.3, solver=SGD()).fit(X, y), X
    yield "lasso CV", package.L1MAPRegressorCV(alphas=3, cv=2).fit(X, y), X
    logistic = package.HybridLogisticRegression(solver=Hybrid(growth=2.0))
    yield "logistic", logistic.fit(sparse.csr_array(X), labels), X
    yield "logistic CV", package.HybridLogisticRegressionCV(Cs=2, cv=2).fit(X, y > 0), X
    yield "stream", package.L1MAPRegressor(0.1).partial_fit(X, y), X

    words = [["the", "cat", "sleeps"], ["dogs", "bark"]]
    tags = [["B-NP", "I-NP", "B-VP"], ["B-NP", "B-VP"]]
    dicts = [[{"word": word, "size": len(word)} for word in sentence] for sentence in words]
    yield "chain", package.ChainCRF().fit(dicts, tags), dicts
    rows = [[(word, word[-1]) for word in sentence] for sentence in words]
    chunker = make_pipeline(package.WindowFeatures(), package.ChainCRF(c1=0.01))
    yield "chunker", [step for _, step in chunker.fit(rows, tags).steps], rows

    masks = rng.integers(2, size=(2, 2, 2)).repeat(3, axis=1).repeat(3, axis=2)
    images = masks[..., None] + rng.standard_normal((2, 6, 6, 1))
    yield "lattice", package.LatticeCRF().fit(images, masks), images


def outputs(model, X):
    """`model` is an estimator, or a transformer and an estimator."""
    if isinstance(model, list):
        model, X = model[1], model[0].transform(X)
    return {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}


if __name__ == "__main__":
    project = tomllib.loads((FOLDER.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    stored = {name: (model, X, outputs(model, X)) for name, model, X in fitted()}
    (FOLDER / f"{project['project']['version']}.pickle").write_bytes(pickle.dumps(stored, 5))
