"""A start for a fit whose giant entries, such as fill values, have to balance each other.

If a row has 1e9 in three columns, their coefficients must sum to about 1e-9 and are otherwise free.
A Hessian in float64 loses that freedom in its rounding. It resolves the same problem with 1e4 in
those places, whose optimum differs only in the size of that sum, up to terms of the second order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from ..kernels.compiler import Array
from ..objectives.design import Design
from ..objectives.giant_rows import usual_sizes

# How many times the usual size the least giant row is left with.
_EASED = 1e4


class Easing:
    """`X` is a copy of the design's, with the giant entries of `rows` nearer to its centre."""

    def __init__(self, design: Design, weights: Array, rows: Array, sizes: Array) -> None:
        usual, center = usual_sizes(design, weights.nonzero()[0]), design.center
        entries = sparse.coo_array(design.X[rows])
        is_giant = np.abs(entries.data - center[entries.col]) > _EASED * usual[entries.col]
        i, j = entries.row[is_giant], entries.col[is_giant]
        values = entries.data[is_giant] - center[j]
        self._share, self._center = _EASED / sizes.min(), center
        self._giants = sparse.csr_array((values / sizes[i], (i, j)), entries.shape)
        self.X: Any = design.X.astype(np.float64)
        self.X[rows[i], j] = center[j] + self._share * values

    def undo(
        self, coef: Array, intercept: Array, kept: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """Return the model for the given X that has the same zeros, and the same `kept` scores.

        `kept` is an orthogonal projection of the rows' scores on what their losses depend on.
        """
        giants, free, shape = self._giants, coef.T != 0.0, (self._giants.shape[0], len(coef))
        effect = LinearOperator(
            (shape[0] * shape[1], coef.size),
            lambda v: kept(giants @ (free * v.reshape(free.shape))).ravel(),
            lambda z: (free * (giants.T @ kept(z.reshape(shape)))).ravel(),
            dtype=float,
        )
        part = lsqr(effect, effect @ coef.T.ravel(), atol=1e-15, btol=1e-15, iter_lim=1000)[0]
        change = (self._share - 1.0) * part.reshape(free.shape).T
        return coef + change, intercept - change @ self._center
