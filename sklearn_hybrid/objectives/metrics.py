"""Models of a Hessian that are cheap to invert."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from ..kernels import cholesky
from ..kernels.compiler import Array
from ..kernels.elementwise import scale_centred
from ..kernels.vectors import centre_gradient

EPSILON = float(np.finfo(np.float64).eps)
# Directions of a unit-diagonal matrix with less curvature are measured again, from the data.
_RESOLVED = 1e-10
# With no smaller pivot, one look at the data is enough to find that those have no curvature.
_WELL_CONDITIONED = 1e-3
# How many roundings of the data a direction must exceed to count as real.
_ROUNDINGS = 16.0


class Metric(ABC):
    """A positive definite model of the Hessian.

    Attributes
    ----------
    faithful : bool
        Whether it is within a small factor of the Hessian in every direction, so that its Newton
        decrement estimates the gap.
    error : float
        The relative error expected of a Newton step on a quadratic.
    solve_cost : float
        The passes that the latest `solve` took, if it iterates.
    """

    solve_cost = 0.0
    faithful = False
    error = 1.0

    @abstractmethod
    def solve(self, g: Array) -> Array:
        """Return the model's inverse times `g`, as a new array."""


class DiagonalMetric(Metric):
    def __init__(self, diagonal: Array) -> None:
        self.inverse = 1.0 / diagonal

    def solve(self, g: Array) -> Array:
        return g * self.inverse


class CentredMetric(Metric):
    """`inner`, for the columns minus their `means`, which uncouples them from the intercept."""

    def __init__(self, inner: Metric, means: Array) -> None:
        self.inner, self.means = inner, means

    def solve(self, g: Array) -> Array:
        if isinstance(self.inner, DiagonalMetric) and len(g) == len(self.means) + 1:
            return scale_centred(self.inner.inverse, self.means, g)
        step = self.inner.solve(centre_gradient(g, self.means))
        table = step.reshape(len(self.means) + 1, -1)
        table[-1] -= self.means @ table[:-1]
        return step


def unit_scale(H: Array) -> Array:
    """Return the factors that give `H` a unit diagonal; zero where it has no curvature."""
    diagonal = H.diagonal()
    return (diagonal > 0.0) / np.sqrt(np.maximum(diagonal, 1e-300))


def convexified(H: Array, noise: float) -> Array:
    """Return `H` with its negative curvature reversed, so that a Newton step leaves a saddle."""
    if not lapack.dpotrf(H, lower=1)[1]:
        return H
    H = np.nan_to_num(H)
    scale = unit_scale(np.diag(np.abs(H).max(axis=1)))
    values, vectors = np.linalg.eigh(H * scale * scale[:, None])
    vectors *= np.divide(1.0, scale, out=np.zeros(len(H)), where=scale > 0.0)[:, None]
    return (vectors * np.maximum(np.abs(values), noise)) @ vectors.T


class CholeskyMetric(Metric):
    """A dense Hessian, shared by as many columns of parameters as `g` has.

    `noise` is the error of its entries, relative to its diagonal. The diagonal is raised as far as
    needed to factor it, and it is faithful only if its least eigenvalue stands above the noise.
    """

    def __init__(self, H: Array, noise: float, room: tuple[Array, Array] | None = None) -> None:
        """`room` takes the factor and the scale."""
        self.factor: Array = np.empty(H.shape) if room is None else room[0]
        self.scale: Array = np.empty(len(H)) if room is None else room[1]
        jitter = 0.0
        while True:
            self.least = cholesky.factor_on_threads(H, jitter, self.factor, self.scale)
            if self.least > noise or jitter > len(H):
                break
            jitter = max(10.0 * jitter, 100.0 * noise)
        self.faithful = jitter == 0.0 and self.least > 10.0 * noise
        self.error = noise / max(self.least, noise)

    def solve(self, g: Array) -> Array:
        return cholesky.solve_shared(self.factor, self.scale, g)

    def root(self) -> Array:
        """Return R with ``RᵀR = H`` and as many rows as its rank."""
        R = cholesky.unscaled(self.factor, self.scale)
        return R if self.has_full_rank() else R[self.scale > 0.0]

    def has_full_rank(self) -> bool:
        return np.count_nonzero(self.scale) == len(self.scale)

    def null_space(self) -> Array:
        """Return columns that span the directions without curvature."""
        return (np.arange(len(self.scale))[:, None] == np.flatnonzero(self.scale == 0.0)) * 1.0


class RankRevealingMetric(Metric):
    """The pseudo-inverse of a Hessian that is singular, or too ill-conditioned to form.

    A Gram matrix squares the condition number, so it cannot tell small curvature from none. Pivoted
    Cholesky keeps the coordinates that it resolves. For each of the others, ``V`` holds the
    direction that is conjugate to those; products ``H V`` taken from the data are accurate in
    proportion to ``X V``, and give the curvature there, as a QR factorisation of X would.

    `magnitudes` are the sizes of the columns of X before centring, weighted like H: their rounding
    decides what counts as no curvature at all.
    """

    faithful = True
    error = 1e-4

    def __init__(
        self, H: Array, noise: float, product: Callable[[Array], Array], magnitudes: Array
    ) -> None:
        size = len(H)
        scale = unit_scale(H)
        resolved = min(max(_RESOLVED, 1e3 * noise), 0.1)
        factor, pivots, rank, _ = lapack.dpstrf(H * scale * scale[:, None], resolved, lower=1)
        self.good, rest = pivots[:rank] - 1, pivots[rank:] - 1
        self.flat, self.weak = rest[scale[rest] == 0.0], rest[scale[rest] > 0.0]
        self.factor, self.scale = np.asfortranarray(np.tril(factor[:rank, :rank])), scale[:, None]
        V = np.zeros((size, len(self.weak)))
        V[self.weak, np.arange(len(self.weak))] = scale[self.weak]
        self.V, vectors = V - self._solve_good(H @ V), np.eye(len(self.weak))
        pivot = self.factor.diagonal().min(initial=1.0) ** 2
        for _ in range(2):
            # A product's rounding grows with the curvature of its direction. So the second look is
            # along the eigenvectors of the first, where real curvature no longer leaks into none.
            V = self.V @ vectors
            HV = product(V) if V.size else V
            correction = self._solve_good(HV)
            schur = V.T @ HV - correction.T @ HV
            self.V -= correction @ vectors.T
            values, turn = np.linalg.eigh(0.5 * (schur + schur.T))
            vectors = vectors @ turn
            rounding = _ROUNDINGS * EPSILON * (magnitudes @ np.abs(self.V @ vectors))
            real = values > np.maximum(rounding**2, _ROUNDINGS * EPSILON * values.max(initial=0.0))
            if pivot > _WELL_CONDITIONED and not real.any():
                break
        self.values, self.vectors, self.null_vectors = (
            values[real],
            vectors[:, real],
            vectors[:, ~real],
        )
        self.basis = self.V @ self.vectors / np.sqrt(self.values)
        self.least = float(self.values.min(initial=pivot))
        if not len(self.values):
            # The least pivot can overstate the least eigenvalue by about the size.
            self.error = min(self.error, size * noise / (8.0 * pivot))

    def _solve_good(self, G: Array) -> Array:
        out, scale = np.zeros(G.shape), self.scale[self.good]
        if G.size and self.good.size:
            out[self.good] = lapack.dpotrs(self.factor, G[self.good] * scale, lower=1)[0] * scale
        return out

    def solve(self, g: Array) -> Array:
        G = g.reshape(len(self.scale), -1)
        return (self._solve_good(G) + self.basis @ (self.basis.T @ G)).ravel()

    def root(self) -> Array:
        """Return R with ``RᵀR = H`` and as many rows as its rank."""
        rank = len(self.good)
        R = np.zeros((rank + len(self.values), len(self.scale)))
        R[:rank, self.good] = self.factor.T / self.scale[self.good].T
        R[:rank, self.weak] = -R[:rank, self.good] @ self.V[self.good]
        R[rank:, self.weak] = (self.vectors * np.sqrt(self.values)).T
        R[:, self.weak] /= self.scale[self.weak].T
        return R

    def has_full_rank(self) -> bool:
        return len(self.good) + len(self.values) == len(self.scale)

    def null_space(self) -> Array:
        """Return columns that span the directions without curvature."""
        V = self.V.copy()
        # Rounding in a column of small scale would otherwise outweigh the real entries.
        V[np.abs(V) < 1e-12 * self.scale] = 0.0
        if len(self.values):
            V = V @ self.null_vectors
        return np.hstack([V, np.eye(len(V))[:, self.flat]])
