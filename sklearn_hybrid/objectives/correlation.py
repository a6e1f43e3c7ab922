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


def is_uncorrelated(design: Design, squares: Callable[[], Array]) -> bool:
    """`squares` gives the diagonal of the Gram matrix; only a sparse X asks for it."""
    n, d = design.n_rows, design.n_features
    # Even independent columns have this much. Only some of a classifier's rows have curvature.
    variance = 2.0 * d / n
    if variance > _MOST_VARIANCE or design.read_seconds < _LEAST_SECONDS:
        return False
    if design.is_sparse:
        if design.column_counts.sum(axis=0).min() < _LEAST_ENTRIES:
            return False
        rows = design.X[:: 1 + n // _SPARSE_ROWS].multiply(squares()[:d] ** -0.5).tocsr()
        G = (rows @ rows.T).toarray()
    else:
        rows = design.X[:: 1 + n // _DENSE_ROWS] - design.center
        if not np.ptp(rows, axis=0).all():
            return False
        rows /= np.linalg.norm(rows, axis=0)
        G = rows @ rows.T
    scale = (G.diagonal() + 1e-300) ** -0.5
    cosines = (G * scale * scale[:, None])[np.tri(len(G), k=-1, dtype=bool)]
    return bool(variance + d * cosines.var() - 1.0 < _MOST_VARIANCE)
