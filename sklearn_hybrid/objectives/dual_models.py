"""Models of ``X Xᵀ S + l2``, the matrix of a ridge regression's dual. S holds the weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from ..kernels.compiler import Array
from ..kernels.conjugate import Allowance, PacedSolver
from .design import ALL_ROWS, Design
from .forecast import allowance, penalty_vouches
from .grams import cancellation, gram, gram_seconds, row_gram, row_gram_seconds, typical_entry
from .linear import MAX_DENSE_SIZE, NOISE, LinearObjective, factor_seconds
from .metrics import CholeskyMetric
from .rounded import ROUNDED_ERROR, RoundedColumns
from .subproblems import highest

# Rounding to float32 may distort the rows' inner products by this share, in any direction.
_DISTORTION = 0.3
# A column is heavy if it outweighs, by this factor, what the lighter ones give a row.
_HEAVY = 2.0
# The most columns that are solved for exactly.
_MOST_HEAVY = 512
# What their Gram matrix and its factor may cost.
_HEAVY_PASSES = 2.5
# With a wider spectrum among the other columns, scaling the columns does better than the dual.
_MOST_SPREAD = 1e3


class DualModel(ABC):
    """An approximate inverse, whose results have a weighted sum of zero if there is an intercept.

    Attributes
    ----------
    columns : ndarray
        Those whose coefficients come from `solve`, since ``Xᵀ(s z)`` would lose their digits.
    error : float
        The relative error of those coefficients.
    """

    columns = ALL_ROWS
    error = 0.0

    @abstractmethod
    def solve(self, defect: Array) -> tuple[Array, Array, Array]:
        """Return z, the coefficients of `columns` that go with it, and ``Σ s z defect``.

        A model that gives up returns NaN for the last.
        """


class WholeMatrix(DualModel):
    """The factor of the whole matrix of a dense design, from float32 products."""

    def __init__(self, design: Design, weights: Array, l2: float) -> None:
        self.roots = roots = np.sqrt(weights)
        K = row_gram(design, roots, True)
        if design.intercept:
            # Centring leaves the constant direction, which no step takes, without curvature.
            lift = roots * math.sqrt(K.trace() / len(K) / weights.sum())
            blas.dger(1.0, lift, lift, a=K.T, overwrite_a=True)
        K.ravel()[:: len(K) + 1] += l2
        self.metric = CholeskyMetric(K, NOISE[True])
        self._ones = self.metric.solve(roots)[:, None] if design.intercept else None

    def solve(self, defect: Array) -> tuple[Array, Array, Array]:
        roots = self.roots[:, None]
        z = self.metric.solve((roots * defect).ravel()).reshape(defect.shape)
        if self._ones is not None:
            z -= self._ones * (self.roots @ z / (self.roots @ self._ones))
        energy = np.abs((z * roots * defect).sum(axis=0))
        return np.divide(z, roots, out=z, where=roots > 0.0), z[:0], energy


class RoundedMatrix(DualModel):
    """Conjugate gradients on a rounded copy of a dense design, for one target."""

    def __init__(self, design: Design, weights: Array, l2: float, allowed: Allowance) -> None:
        self.roots = np.sqrt(weights)
        self._ones = ones = self.roots * (design.intercept / math.sqrt(weights.sum()))
        unit = typical_entry(design, self.roots)
        gram = RoundedColumns(design, self.roots / unit, np.arange(design.n_features)).gram(unit**2)

        def product(v: Array) -> Array:
            image = gram(v)
            return image - ones * ones.dot(image) + l2 * v

        self._solver = PacedSolver(product, np.asarray, len(weights), allowed)

    def solve(self, defect: Array) -> tuple[Array, Array, Array]:
        b = self.roots * defect[:, 0]
        z = self._solver.reduce(b, 0.0, ROUNDED_ERROR)
        if z is None:
            return defect, defect[:0], np.full(1, np.nan)
        z -= self._ones * self._ones.dot(z)
        energy = np.full(1, z.dot(b))
        return np.divide(z, self.roots, out=z, where=self.roots > 0.0)[:, None], defect[:0], energy


class RowNorms(DualModel):
    """The diagonal of the matrix of a sparse design, without the part of the `columns`."""

    def __init__(self, design: Design, weights: Array, l2: float, columns: Array) -> None:
        light = np.ones(design.n_lines)
        light[columns] = light[design.n_features :] = 0.0
        self.diagonal = (weights * design.row_norms(light) + l2)[:, None]
        self.columns, self.h = columns, weights / self.diagonal[:, 0]
        self._shares = self.h * (design.intercept / self.h.sum())

    def _regress(self, defect: Array) -> tuple[Array, Array]:
        """Return the residuals and coefficients of a ridge regression on the `columns`."""
        return defect - self._shares @ defect, defect[:0]

    def solve(self, defect: Array) -> tuple[Array, Array, Array]:
        rest, coef = self._regress(defect)
        return rest / self.diagonal, coef, self.h @ (rest * rest) + (coef * coef).sum(axis=0)


class HeavyColumns(RowNorms):
    """Adds the whole part of the `columns`, which Woodbury's identity turns into a regression."""

    def __init__(self, design: Design, weights: Array, l2: float, columns: Array) -> None:
        super().__init__(design, weights, l2, columns)
        self.design = design.select(columns).for_training(self.h, design.intercept)
        G = gram(self.design, self.h, None, None, False)
        G[np.diag_indices(len(columns))] += 1.0
        noise = NOISE[False] * cancellation(self.design, G.diagonal())
        self.metric = CholeskyMetric(G, noise)
        self.error = self.metric.error

    def _regress(self, defect: Array) -> tuple[Array, Array]:
        pull = self.design.transposed(defect, self.h)
        table = self.metric.solve(pull.ravel()).reshape(pull.shape)
        return defect - self.design.times(table), table[: len(self.columns)]


def _heavy_columns(objective: LinearObjective, l2: float) -> Array | None:
    """Return the columns for `HeavyColumns`, or None if that model would be poor."""
    design = objective.design
    n = design.n_rows
    if design.n_features < 2 * n or design.n_stored < 2 * n:
        return None
    squares = objective.column_squares[: design.n_features]
    top, light = highest(squares, n), np.ones(len(squares))
    light[top] = 0.0
    top = top[np.argsort(-squares[top])]
    # The lightest columns together act like a multiple of the identity.
    floor = l2 + squares.dot(light) / n
    matters = squares[top] > _HEAVY * (floor + np.cumsum(squares[top[::-1]])[::-1] / n)
    size = min(int(np.count_nonzero(matters)), _MOST_HEAVY)
    budget = _HEAVY_PASSES * objective.pass_seconds
    while size > 1 and gram_seconds(design, n, top[:size], False) + factor_seconds(size) > budget:
        size = size * 3 // 4
    return np.sort(top[:size]) if squares[top[min(size, n - 1)]] <= _MOST_SPREAD * floor else None


def _sparse_models(objective: LinearObjective, l2: float) -> Iterator[DualModel]:
    design, weights, columns = objective.design, objective.weights, _heavy_columns(objective, l2)
    if columns is None:
        return
    if not len(columns):
        yield RowNorms(design, weights, l2, columns)
    elif (heavy := HeavyColumns(design, weights, l2, columns)).metric.faithful:
        yield heavy


def _dense_models(objective: LinearObjective, l2: float, tol: float) -> Iterator[DualModel]:
    design, weights, n = objective.design, objective.weights, objective.n_examples
    if n > MAX_DENSE_SIZE:
        return
    squares = design.spread().dot(design.spread())
    if objective.width == 1 and penalty_vouches(l2, weights.max() * squares, tol):
        price, mean = row_gram_seconds(design, True) + factor_seconds(n), weights.mean() * squares
        if allowed := allowance(design, np.sqrt(weights), mean / (mean + l2), price):
            yield RoundedMatrix(design, weights, l2, allowed)
    whole = WholeMatrix(design, weights, l2)
    if whole.metric.faithful and whole.metric.error * math.sqrt(n) < _DISTORTION:
        yield whole


def dual_models(objective: LinearObjective, l2: float, tol: float) -> Iterator[DualModel]:
    """Yield the models that may make the dual the faster way, the most promising first."""
    if objective.design.is_sparse:
        return _sparse_models(objective, l2)
    return _dense_models(objective, l2, tol)
