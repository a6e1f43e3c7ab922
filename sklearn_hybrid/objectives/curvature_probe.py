"""A floor under the eigenvalues of a sparse Gram matrix, from a dozen products instead of a factor.

Conjugate gradients leave of a right-hand side b the residual ``p(H) b``, for a polynomial with
``p(λ) >= 1 - q λ`` up to its first root, where ``q = -p'(0)``. An eigenvector whose eigenvalue is
under ``1 / 2q`` therefore keeps half of its part of b. For a standard normal b, that part is under
ε with a chance of less than ε. So a residual under ``ε / 2`` rules such eigenvalues out.
"""

import math

import numpy as np

from ..kernels.compiler import Array
from ..kernels.conjugate import short_iterates
from ..kernels.losses import DiagonalForm
from .design import Design

_CHANCE = 1e-5
# Products over which the pace is judged.
_WINDOW = 3
# A column with a smaller share of its squares left after centring may be constant.
_VARYING = 1e-8
# An entry of b with an eigenvalue of zero ends as q times itself. This one changes no sum.
_WITNESS = 1e-30


class CurvatureProbe:
    """Works on the centred, standardised columns.

    Attributes
    ----------
    floor : float
        Zero if none was found in `most` products. Otherwise the only null space is `empty`.
    empty : ndarray of bool
        The columns that have no entry with weight.
    """

    def __init__(self, design: Design, weights: Array, most: float) -> None:
        self.design, self._form, d = design, DiagonalForm(weights), design.n_features
        sums, squares = design.moments(weights, None)
        self.empty, self.floor = squares == 0.0, 0.0
        self._means = sums / squares[-1] if design.intercept else np.zeros(d)
        sizes = squares[:d] + design.center**2 * weights.sum()
        squares[:d] -= self._means * sums
        if (squares[:d] >= _VARYING * sizes).all():
            self._scale = ~self.empty / np.sqrt(squares + self.empty)
            self.floor = self._search(most)

    def _standardised(self, gradient: Array) -> Array:
        table = gradient.reshape(len(self._scale), -1).copy()
        table[: len(self._means)] -= self._means[:, None] * table[-1]
        return table * self._scale[:, None]

    def _product(self, v: Array) -> Array:
        w = v[:-1] * self._scale
        w[-1] -= self._means.dot(w[: len(self._means)])
        return np.append(self._standardised(self.design.sweep(self._form, w, 1, None)[1]), 0.0)

    def _search(self, most: float) -> float:
        b = np.random.default_rng(0).standard_normal(len(self._scale)) * ~self.empty
        wanted = (0.5 * _CHANCE) ** 2
        sizes: list[float] = []
        for x, size in short_iterates(self._product, np.asarray, np.append(b, _WITNESS)):
            if size <= wanted:
                return 0.5 * _WITNESS / float(x[-1]) if sizes else 0.0
            sizes.append(size)
            if len(sizes) > _WINDOW:
                pace = math.log(sizes[-1 - _WINDOW] / size) / _WINDOW
                if not pace * (most - len(sizes)) > math.log(size / wanted) or len(sizes) >= most:
                    break
        return 0.0

    def gap(self, gradient: Array) -> float:
        """Return a bound on what a quadratic with at least this Hessian can still fall."""
        return 0.5 * float(np.square(self._standardised(gradient)).sum()) / self.floor
