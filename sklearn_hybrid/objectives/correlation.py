"""Whether the columns of X are so near uncorrelated that a Hessian knows no more than its diagonal.

With standardised columns, the cosines between rows have a variance of ``(1 + v) / d``, where v is
that of the d eigenvalues of the correlation matrix. A few rows show that.
"""

from collections.abc import Callable

import numpy as np

from ..kernels.compiler import Array
from .design import Design

# Sparse rows seldom share a column, so it takes more of them.
_DENSE_ROWS, _SPARSE_ROWS = 64, 192
# Up to this v, L-BFGS gains about a digit a pass, as it does from a sampled Hessian.
_MOST_VARIANCE = 0.25
# A sparse column with fewer entries can lose all its curvature.
_LEAST_ENTRIES = 100
# Shorter passes do not pay for the look.
_LEAST_SECONDS = 1e-3


def _cosines(G: Array) -> Array:
    scale = (G.diagonal() + 1e-300) ** -0.5
    return G * scale * scale[:, None]


def row_cosines(design: Design, columns: slice = slice(None)) -> Array | None:
    """Return those between a few standardised rows of a dense X; None if a column is flat there."""
    rows = design.X[:: 1 + design.n_rows // _DENSE_ROWS, columns] - design.center[columns]
    lengths = np.linalg.norm(rows, axis=0)
    if not (np.ptp(rows, axis=0).all() and lengths.all() and np.isfinite(lengths).all()):
        return None
    rows /= lengths
    return _cosines(rows @ rows.T)


def spectral_variance(cosines: Array, n_features: int) -> float:
    """Return v, the variance of the correlation matrix's eigenvalues."""
    return n_features * float(cosines[np.tri(len(cosines), k=-1, dtype=bool)].var()) - 1.0


def is_uncorrelated(design: Design, squares: Callable[[], Array]) -> bool:
    """`squares` gives the diagonal of the Gram matrix; only a sparse X asks for it."""
    n, d = design.n_rows, design.n_features
    # Even independent columns have this much. Only some of a classifier's rows have curvature.
    variance = 2.0 * d / n
    if variance > _MOST_VARIANCE or design.read_seconds < _LEAST_SECONDS:
        return False
    cosines = None
    if not design.is_sparse:
        cosines = row_cosines(design)
    elif design.column_counts.sum(axis=0).min() >= _LEAST_ENTRIES:
        rows = design.X[:: 1 + n // _SPARSE_ROWS].multiply(squares()[:d] ** -0.5).tocsr()
        cosines = _cosines((rows @ rows.T).toarray())
    return cosines is not None and variance + spectral_variance(cosines, d) < _MOST_VARIANCE
