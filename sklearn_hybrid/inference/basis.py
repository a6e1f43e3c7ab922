"""A basis in which the weighted columns of X are orthonormal.

A Gram matrix squares the condition number, so one formed from X alone can lose every digit. It
still gives a better basis, in which the next one loses fewer: this is repeated Cholesky QR, with
eigenvectors in place of the factor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.compiler import Array

# Entries of a block of rows; X itself is never copied.
_BLOCK_ENTRIES = 2**20
# A Gram matrix with this ratio of least to greatest eigenvalue keeps ten digits.
_WELL_CONDITIONED = 1e-6
# Eigenvalues under this share of the greatest are rounding.
_RESOLVED = 1e-14
# Columns are dependent when a combination of them cancels to this share of its terms.
_CANCELLED = 1e-13


class Basis:
    """``Q = Z T`` for ``Z = [1, X - center]``, or for X alone without an intercept.

    Attributes
    ----------
    to_terms : ndarray of shape (n_terms, n_terms)
        Maps coordinates in Q to the intercept and the coefficients of X.
    """

    def __init__(self, X: Any, weights: Array, intercept: bool, names: Array) -> None:
        self.X, self.intercept, self.size = X, intercept, len(names)
        self._center = np.zeros(X.shape[1])
        if intercept and not sparse.issparse(X):
            self._center = np.einsum("i,ij->j", weights / weights.sum(), X)
        self._T, self._by_rows = np.eye(self.size), False
        G = self._plain_gram(weights)
        magnitudes = G.diagonal().copy()
        magnitudes[intercept:] += weights.sum() * self._center**2
        magnitudes = np.sqrt(np.where(magnitudes > 0.0, magnitudes, 1.0))
        scale = 1.0 / np.maximum(np.sqrt(G.diagonal()), _CANCELLED * magnitudes)
        self._T, G = np.diag(scale), G * scale * scale[:, None]
        while True:
            values, vectors = np.linalg.eigh(G)
            self._T = self._T @ vectors / np.sqrt(np.maximum(values, _RESOLVED))
            weakest = self._T[:, :1]
            terms = magnitudes * np.abs(weakest[:, 0])
            if np.sqrt(weights @ self.scores(weakest)[:, 0] ** 2) <= _CANCELLED * terms.sum():
                raise ValueError(_dependence(names, magnitudes * self._uncentred(weakest)[:, 0]))
            if values[0] > _WELL_CONDITIONED * values[-1]:
                break
            self._by_rows = True
            G = self.gram(weights)
        self.to_terms = self._uncentred(self._T)

    def _uncentred(self, W: Array) -> Array:
        W = W.copy()
        if self.intercept:
            W[0] -= self._center @ W[1:]
        return W

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        X = self.X
        step = max(_BLOCK_ENTRIES // self.size, self.size)
        for first in range(0, X.shape[0], step):
            rows = slice(first, first + step)
            block = X[rows].astype(np.float64) if sparse.issparse(X) else X[rows] - self._center
            if self.intercept:
                parts = [np.ones((block.shape[0], 1)), block]
                block = sparse.hstack(parts, "csr") if sparse.issparse(X) else np.hstack(parts)
            yield rows, sparse.csr_array(block) if sparse.issparse(X) else block

    def _plain_gram(self, h: Array) -> Array:
        G = np.zeros((self.size, self.size))
        for rows, block in self._blocks():
            block = block @ self._T if self._by_rows else block
            product = (block.T * h[rows]) @ block
            G += product.toarray() if sparse.issparse(product) else product
        if not np.isfinite(G).all():
            raise ValueError("The data has values too large for float64: their squares overflow.")
        return G

    def gram(self, h: Array) -> Array:
        """Return ``Qᵀ diag(h) Q``."""
        G = self._plain_gram(h)
        return G if self._by_rows else self._T.T @ G @ self._T

    def scores(self, W: Array) -> Array:
        """Return ``Z W``."""
        return np.vstack([block @ W for _, block in self._blocks()])

    def fitted(self, terms: Array) -> Array:
        """Return the scores of a model, which has a column of `terms` for each."""
        W = terms.copy()
        if self.intercept:
            W[0] += self._center @ W[1:]
        return self.scores(W)

    def times(self, coordinates: Array) -> Array:
        """Return ``Q coordinates``."""
        return self.scores(self._T @ coordinates)

    def transposed(self, R: Array) -> Array:
        """Return ``Qᵀ R``."""
        if self._by_rows:
            return np.sum([(block @ self._T).T @ R[rows] for rows, block in self._blocks()], axis=0)
        return self._T.T @ np.sum([block.T @ R[rows] for rows, block in self._blocks()], axis=0)


def _dependence(names: Array, combination: Array) -> str:
    sizes = np.abs(combination)
    involved = [repr(name) for name in names[sizes > 1e-6 * sizes.max()].tolist()]
    listed = ", ".join(involved[:10]) + (", ..." if len(involved) > 10 else "")
    return (
        f"X is rank-deficient: a combination of the terms {listed} is zero in every row, so their "
        "coefficients are not identified. Drop a redundant column, such as one of a one-hot block."
    )
