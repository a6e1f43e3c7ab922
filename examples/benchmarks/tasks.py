"""A linear problem, and its objective computed apart from any estimator."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor


@dataclass
class Task:
    """`model` is "logistic", "l1-logistic", "ridge" or "lasso"; `strength` its C or alpha."""

    model: str
    X: Any
    y: np.ndarray
    strength: float
    weights: np.ndarray | None = None

    def fit(self, estimator: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.weights is None:
                return estimator.fit(self.X, self.y)
            return estimator.fit(self.X, self.y, sample_weight=self.weights)

    def objective(self, fitted: Any) -> float:
        """Compute the objective from the coefficients alone."""
        n, d = self.X.shape
        coef = np.asarray(fitted.coef_, np.float64)
        transposed = type(fitted).__module__.startswith("cyanure")
        coef = coef.reshape(d, -1) if transposed else coef.reshape(-1, d).T
        z = np.asarray(self.X @ coef) + np.ravel(fitted.intercept_)
        s = np.ones(n) if self.weights is None else self.weights
        if self.model.endswith("logistic"):
            z = np.hstack([np.zeros_like(z), z]) if z.shape[1] == 1 else z
            loss = -s @ special.log_softmax(z, axis=1)[np.arange(n), self.y]
            l1 = self.model == "l1-logistic"
            return self.strength * loss + (np.abs(coef).sum() if l1 else 0.5 * (coef**2).sum())
        squares = s @ ((z - self.y.reshape(n, -1)) ** 2).sum(axis=1)
        if self.model == "ridge":
            return squares + self.strength * (coef**2).sum()
        return squares / (2 * s.sum()) + self.strength * np.abs(coef).sum()

    def ours(self, **options: Any) -> Any:
        if self.model == "ridge":
            return HybridLinearRegression(self.strength, **options)
        if self.model == "lasso":
            return L1MAPRegressor(self.strength, **options)
        ratio = float(self.model == "l1-logistic")
        return HybridLogisticRegression(C=self.strength, l1_ratio=ratio, **options)

    @property
    def per_row(self) -> float:
        """The penalty's weight beside the mean loss, as most peers want it."""
        total = self.X.shape[0] if self.weights is None else self.weights.sum()
        if self.model == "lasso":
            return self.strength
        return (self.strength if self.model == "ridge" else 1.0 / self.strength) / total

    @property
    def width(self) -> int:
        """The number of scores a row."""
        if self.model.endswith("logistic"):
            return 1 if self.y.max() == 1 else int(self.y.max()) + 1
        return self.y.size // len(self.y)


def alpha_max(X: Any, y: np.ndarray) -> float:
    """Return the least alpha at which the lasso is all zero."""
    return float(np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y))
