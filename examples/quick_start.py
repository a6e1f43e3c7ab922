"""Fit raw, unscaled data with default settings, beside scikit-learn."""

import time
import warnings

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sklearn_hybrid import HybridLogisticRegression

X, y = load_breast_cancer(return_X_y=True)
print("The first fit on a machine compiles the kernels, which takes a few seconds.")

for model in (LogisticRegression(), HybridLogisticRegression()):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
    loss = log_loss(y, model.predict_proba(X), normalize=False)
    print(
        f"{type(model).__name__:>24}: objective {loss + 0.5 * (model.coef_**2).sum():.4f} "
        f"in {1e3 * seconds:.1f} ms, {'did not converge' if caught else 'converged'}"
    )
