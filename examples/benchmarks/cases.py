"""The problems on which default fits are timed. Each is built when it is called."""

from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
from generated import documents, gaussian, labels, one_hot, scattered, targets
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.preprocessing import scale
from tasks import Task, alpha_max


def _lasso(X: Any, y: np.ndarray, divisor: float) -> Task:
    return Task("lasso", X, y.astype(float), alpha_max(X, y) / divisor)


def _ridge(X: Any, y: np.ndarray, alpha: float = 1.0) -> Task:
    return Task("ridge", X, y.astype(float), alpha)


def logistic(X: Any, C: float = 1.0, n_classes: int = 2, model: str = "logistic") -> Task:
    return Task(model, X, labels(X, n_classes), C)


def ridge(X: Any, alpha: float = 1.0, width: int = 1) -> Task:
    return _ridge(X, targets(X, width), alpha)


def lasso(X: Any, divisor: float, share: float = 0.3) -> Task:
    return _lasso(X, targets(X, share=share), divisor)


def _weighted(task: Task) -> Task:
    task.weights = np.random.default_rng(0).exponential(size=len(task.y))
    return task


REAL: dict[str, Callable[[], Task]] = {
    "logistic, raw iris": lambda: Task("logistic", *load_iris(return_X_y=True), 1.0),
    "logistic, wine": lambda: Task("logistic", scale(load_wine().data), load_wine().target, 1.0),
    "logistic, breast cancer": lambda: Task("logistic", *datasets.breast_cancer(), 1.0),
    "logistic, digits": lambda: Task("logistic", *datasets.digits(), 1.0),
    "logistic, a9a": lambda: Task("logistic", *datasets.a9a(), 1.0),
    "logistic, raw adult": lambda: Task("logistic", *datasets.adult(), 1.0),
    "logistic, raw spambase frame": lambda: Task("logistic", *datasets.spambase(), 1.0),
    "logistic, Fashion shirts": lambda: Task("logistic", *datasets.shirts(), 1.0),
    "logistic, Fashion 10 classes, C=0.1": lambda: Task("logistic", *datasets.fashion(20_000), 0.1),
    "logistic, IMDB bigrams, C=10": lambda: Task("logistic", *datasets.imdb(2), 10.0),
    "logistic, 1,000 IMDB reviews": lambda: Task("logistic", *datasets.imdb(1, 1000), 1.0),
    "L1 logistic, IMDB words": lambda: Task("l1-logistic", *datasets.imdb(1), 1.0),
    "L1 logistic, a fifth of IMDB, C=10": lambda: Task(
        "l1-logistic", *(part[::5] for part in datasets.imdb(1)), 10.0
    ),
    "least squares, California frame": lambda: _ridge(*datasets.california(), 0.0),
    "ridge, diamonds": lambda: _ridge(*datasets.diamonds()),
    "ridge, Fashion shirts": lambda: _ridge(*datasets.shirts()),
    "ridge, IMDB bigrams": lambda: _ridge(*datasets.imdb(2)),
    "ridge, 1,000 IMDB reviews": lambda: _ridge(*datasets.imdb(1, 1000)),
    "lasso, diabetes, max/20": lambda: _lasso(*load_diabetes(return_X_y=True), 20),
    "lasso, riboflavin, max/100": lambda: _lasso(*datasets.riboflavin(), 100),
    "lasso, diamonds, max/1000": lambda: _lasso(*datasets.diamonds(), 1000),
    "lasso, Fashion shirts, max/100": lambda: _lasso(*datasets.shirts(), 100),
    "lasso, IMDB bigrams, max/100": lambda: _lasso(*datasets.imdb(2), 100),
}

GENERATED: dict[str, Callable[[], Task]] = {
    "logistic, tiny": lambda: logistic(gaussian(100, 5)),
    "logistic, small, uncorrelated": lambda: logistic(gaussian(4000, 60, 0.0)),
    "logistic, medium": lambda: logistic(gaussian(10_000, 100)),
    "logistic, very tall": lambda: logistic(gaussian(5_000_000, 5)),
    "logistic, wide": lambda: logistic(gaussian(300, 10_000)),
    "logistic, small and wide": lambda: logistic(gaussian(100, 300, 0.0)),
    "logistic, wide, float32, C=0.01": lambda: logistic(
        gaussian(1000, 8000, 0.0).astype(np.float32), 0.01
    ),
    "logistic, many columns": lambda: logistic(gaussian(10_000, 1000)),
    "logistic, square": lambda: logistic(gaussian(3000, 2000), 0.1),
    "logistic, Fortran order": lambda: logistic(np.asfortranarray(gaussian(100_000, 50))),
    "logistic, float32": lambda: logistic(gaussian(100_000, 200).astype(np.float32)),
    "logistic, weights": lambda: _weighted(logistic(gaussian(50_000, 50))),
    "logistic, correlated, C=100": lambda: logistic(gaussian(20_000, 200, 0.99), 100.0),
    "logistic, C=0.0001": lambda: logistic(gaussian(20_000, 500), 1e-4),
    "logistic, one-hot": lambda: logistic(one_hot(300_000)),
    "logistic, text": lambda: logistic(documents(30_000, 1_000_000)),
    "logistic, text CSC, C=100": lambda: logistic(documents(20_000, 50_000).tocsc(), 100.0),
    "logistic, 3 classes": lambda: logistic(gaussian(50_000, 30), n_classes=3),
    "logistic, small, 8 classes": lambda: logistic(gaussian(1000, 25), n_classes=8),
    "logistic, 100 classes": lambda: logistic(gaussian(10_000, 50), n_classes=100),
    "logistic, text, 20 classes": lambda: logistic(documents(10_000, 30_000), n_classes=20),
    "L1 logistic, medium": lambda: logistic(gaussian(10_000, 200), 0.1, model="l1-logistic"),
    "L1 logistic, text": lambda: logistic(documents(30_000, 100_000), 2.0, model="l1-logistic"),
    "L1 logistic, 5 classes": lambda: logistic(gaussian(5000, 100), 0.1, 5, "l1-logistic"),
    "L1 logistic, text, 5 classes": lambda: logistic(
        documents(3000, 10_000), 3.0, 5, "l1-logistic"
    ),
    "L1 logistic, scattered": lambda: logistic(
        scattered(5000, 20_000, 0.002), 0.5, 2, "l1-logistic"
    ),
    "least squares, tiny": lambda: ridge(gaussian(100, 5), 0.0),
    "least squares, tall": lambda: ridge(gaussian(1_000_000, 20), 0.0),
    "least squares, scattered": lambda: ridge(scattered(20_000, 1000, 0.01), 0.0),
    "ridge, medium": lambda: ridge(gaussian(10_000, 100)),
    "ridge, correlated": lambda: ridge(gaussian(10_000, 1000, 0.99)),
    "ridge, wide": lambda: ridge(gaussian(500, 10_000)),
    "ridge, small and wide": lambda: ridge(gaussian(80, 4000)),
    "ridge, wide, uncorrelated": lambda: ridge(gaussian(2000, 5000, 0.0)),
    "ridge, square, uncorrelated": lambda: ridge(gaussian(5000, 2000, 0.0)),
    "ridge, scattered": lambda: ridge(scattered(20_000, 2000, 0.01)),
    "ridge, float32, weights": lambda: _weighted(ridge(gaussian(100_000, 200).astype(np.float32))),
    "ridge, 50 targets": lambda: ridge(gaussian(20_000, 200), width=50),
    "ridge, one-hot": lambda: ridge(one_hot(300_000)),
    "lasso, tiny, max/100": lambda: lasso(gaussian(100, 10), 100),
    "lasso, small and wide, max/20": lambda: lasso(gaussian(100, 1000, 0.0), 20, 0.05),
    "lasso, tall, max/1000": lambda: lasso(gaussian(100_000, 100), 1000),
    "lasso, wide, correlated, max/100": lambda: lasso(gaussian(500, 5000, 0.8), 100, 0.01),
    "lasso, wide, max/10": lambda: lasso(np.asfortranarray(gaussian(1000, 10_000)), 10, 0.005),
    "lasso, square, max/20": lambda: lasso(gaussian(2000, 2000, 0.0), 20),
    "lasso, text CSC, max/100": lambda: lasso(documents(20_000, 200_000).tocsc(), 100),
    "lasso, one-hot, max/1000": lambda: lasso(one_hot(300_000), 1000),
}
