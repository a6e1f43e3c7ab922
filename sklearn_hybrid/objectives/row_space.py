"""A wide matrix in an orthonormal basis of its rows.

With a plain L2 penalty, or none, the (shortest) optimal coefficients are a combination of the rows.
So a problem with far more columns than rows equals a small square one.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..kernels.compiler import Array
from .design import Design
from .grams import row_gram

# The rows' inner products square the condition number. A pivot under the first share of the largest
# is rounding; one between the two, or a column that small, would lose digits.
_ROUNDING, _RESOLVED = 1e-13, 1e-7
# The share of a mix of all rows that may lie outside the basis.
_SPANNED = 1e-11


def _join_twins(factor: Array, tolerance: float) -> None:
    """Give equal rows equal coordinates: a fit without a penalty would tell roundings apart."""
    rank, squares = factor.shape[1], np.einsum("ik,ik->i", factor, factor)
    distances = squares[rank:, None] + squares - 2.0 * factor[rank:] @ factor.T
    close = distances <= tolerance
    np.fill_diagonal(close[:, rank:], True)
    factor[rank:] = factor[close.argmax(axis=1)]


class RowSpace:
    """``X - center = coordinates @ Qᵀ`` for a dense design, with Q orthonormal.

    Attributes
    ----------
    coordinates : ndarray of shape (n_rows, rank), or None
        None if X is too ill-conditioned for this route.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        K = row_gram(design, np.ones(design.n_rows), False)
        top = K.diagonal().max()
        factor, pivots, rank, _ = lapack.dpstrf(K.T, _ROUNDING * top, lower=1, overwrite_a=1)
        factor = np.tril(factor[:, :rank])
        self._rows, self._triangle = pivots[:rank] - 1, factor[:rank]
        self.coordinates: Array | None = None
        squares = design.spread() ** 2 * design.n_rows
        complete = rank >= design.n_rows - design.intercept
        even = squares[squares > 0.0].min(initial=top) > _RESOLVED * top
        resolved = rank and factor[rank - 1, -1] ** 2 > _RESOLVED * top
        if resolved and (complete or (even and self._spans_all_rows())):
            _join_twins(factor, _ROUNDING * top)
            self.coordinates = np.empty(factor.shape)
            self.coordinates[pivots - 1] = factor

    def _spans_all_rows(self) -> bool:
        """Tell from the data, which has twice the digits, if the dropped pivots were rounding."""
        n, d = self.design.n_rows, self.design.n_features
        mix = self.design.transposed(np.sin(1.0 + np.arange(n)[:, None] ** 2), np.ones(n))[:d]
        left = mix - self.expand(self.reduce(mix))
        return bool(np.linalg.norm(left) <= _SPANNED * np.linalg.norm(mix))

    def reduce(self, coef: Array) -> Array:
        """Return ``Qᵀ coef`` for `coef` of shape (n_features, width)."""
        width = coef.shape[1]
        scores = self.design.scores(coef.ravel() if width == 1 else coef, np.zeros(width))
        return solve_triangular(self._triangle, scores[self._rows], lower=True)

    def expand(self, reduced: Array) -> Array:
        """Return ``Q @ reduced``."""
        design, width = self.design, reduced.shape[1]
        mix = np.zeros((design.n_rows, width))
        mix[self._rows] = solve_triangular(self._triangle, reduced, lower=True, trans="T")
        return design.transposed(mix, np.ones(design.n_rows))[: design.n_features]
