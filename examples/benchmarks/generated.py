"""Seeded matrices and targets of many shapes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize


def gaussian(n: int, d: int, correlation: float = 0.3) -> np.ndarray:
    """Columns of unit variance that share a few factors."""
    rng = np.random.default_rng(n + d)
    loadings = normalize(rng.standard_normal((d, 5))).T
    X = rng.standard_normal((n, d)) * np.sqrt(1.0 - correlation)
    X += rng.standard_normal((n, 5)) @ (loadings * np.sqrt(correlation))
    return X


def _zipf(rng: np.random.Generator, n_levels: int, size: int) -> np.ndarray:
    return (n_levels ** rng.random(size)).astype(np.int32) - 1


def one_hot(n: int, levels: tuple[int, ...] = (3, 10, 30, 100, 1000, 5000, 20_000)) -> Any:
    """Categorical columns whose levels have chances ∝ 1 / rank."""
    rng = np.random.default_rng(n)
    starts = np.cumsum((0, *levels), dtype=np.int32)
    columns = [_zipf(rng, size + 1, n) + start for size, start in zip(levels, starts, strict=False)]
    pointers = np.arange(n + 1, dtype=np.int32) * len(levels)
    indices = np.column_stack(columns).ravel()
    return sparse.csr_matrix((np.ones(len(indices)), indices, pointers), (n, starts[-1]))


def documents(n: int, d: int, words: int = 80) -> Any:
    """Rows of unit length, with words whose chances are ∝ 1 / rank and weights like tf-idf."""
    rng = np.random.default_rng(n + d)
    ranks = _zipf(rng, d + 1, n * words)
    places = (np.arange(n).repeat(words), rng.permutation(d)[ranks])
    return normalize(sparse.csr_matrix((np.log(ranks + 2.0), places), (n, d)))


def scattered(n: int, d: int, density: float) -> Any:
    """Uniform entries at uniform places."""
    return sparse.random(n, d, density, format="csr", random_state=np.random.default_rng(n + d))


def _signal(X: Any, width: int, share: float) -> np.ndarray:
    rng = np.random.default_rng(width)
    W = rng.standard_normal((X.shape[1], width))
    W[3:] *= rng.random(W[3:].shape) < share
    z = np.asarray(X @ W)
    return (z - z.mean(axis=0)) / z.std(axis=0)


def labels(X: Any, n_classes: int = 2, share: float = 0.3) -> np.ndarray:
    """Draws from a multinomial model in which `share` of the features matter."""
    z = 2.0 * _signal(X, n_classes, share)
    return (z + np.random.default_rng(0).gumbel(size=z.shape)).argmax(axis=1)


def targets(X: Any, width: int = 1, share: float = 0.3) -> np.ndarray:
    z = _signal(X, width, share)
    return (z + 0.5 * np.random.default_rng(0).standard_normal(z.shape) + 3.0).squeeze()
