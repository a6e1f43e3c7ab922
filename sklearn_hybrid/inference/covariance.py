"""The optimum and its covariance, for least squares and for the logistic likelihood.

Everything is worked out in an orthonormal `Basis`, where Hessians are well conditioned. Parameters
are ordered by output, and within an output by term.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.compiler import Array
from .basis import Basis

# From a converged fit Newton's method needs one or two steps; on separable classes it never ends.
_NEWTON_STEPS = 10
# The optimum is reached when a step would change no log-odds by more than this.
_SETTLED = 1e-7
# In the basis, curvature under this belongs to rows whose probabilities have rounded to 0 and 1.
_FLAT = 1e-12


class Rows(NamedTuple):
    """How the rows count: `weights` in the loss, and `score_weights` in the sandwich's filling."""

    weights: Array
    score_weights: Array | None  # None asks for the classical covariance
    n_observations: float


def _block_matrix(basis: Basis, width: int, h: Callable[[int, int], Array]) -> Array:
    """Return the symmetric matrix whose block (a, b) is ``Qᵀ diag(h(a, b)) Q``."""
    M = np.empty((width, basis.size, width, basis.size))
    for a, b in itertools.combinations_with_replacement(range(width), 2):
        M[a, :, b] = M[b, :, a] = basis.gram(h(a, b))
    return M.reshape(width * basis.size, -1)


def _filling(basis: Basis, residuals: Array, weights: Array) -> Array:
    return _block_matrix(
        basis, residuals.shape[1], lambda a, b: weights * residuals[:, a] * residuals[:, b]
    )


def _in_terms(basis: Basis, covariance: Array) -> Array:
    T = np.kron(np.eye(len(covariance) // basis.size), basis.to_terms)
    covariance = T @ covariance @ T.T
    return 0.5 * (covariance + covariance.T)


def _require_optimum(gap: float, tol: float) -> None:
    if not gap <= max(10.0 * tol, 1e-5):
        raise ValueError(
            f"The model is not at the optimum for this data: its relative gap is {gap:.1g}. Pass "
            "the X, y and sample_weight that it was fitted on, and check that the fit converged."
        )


def least_squares(
    basis: Basis, terms: Array, targets: Array, rows: Rows, tol: float
) -> tuple[Array, Array]:
    """Return the optimal terms, with a column for each target, and their covariance."""
    weights = rows.weights
    residuals = targets - basis.fitted(terms)
    step = basis.transposed(weights[:, None] * residuals)
    floor = 1e-10 * (weights @ targets**2) + 1e-300
    gap = float(((step**2).sum(axis=0) / np.maximum(weights @ residuals**2, floor)).max())
    _require_optimum(gap, tol)
    # A smaller step is the rounding of the residuals, which the fit may well have avoided.
    if gap > 1e-12:
        terms, residuals = terms + basis.to_terms @ step, residuals - basis.times(step)
    if rows.score_weights is not None:
        return terms, _in_terms(basis, _filling(basis, residuals, rows.score_weights))
    noise = (residuals.T * weights) @ residuals / (rows.n_observations - basis.size)
    return terms, np.kron(noise, basis.to_terms @ basis.to_terms.T)


def logistic(
    basis: Basis, terms: Array, targets: Array, rows: Rows, tol: float
) -> tuple[Array, Array]:
    """The same, with a column of log-odds for each class after the first."""
    weights, width = rows.weights, terms.shape[1]
    scores, indicators = basis.fitted(terms), targets[:, None] == np.arange(1, width + 1)
    first_gap = None
    for _ in range(_NEWTON_STEPS):
        logs = special.log_softmax(np.column_stack([np.zeros(len(scores)), scores]), axis=1)
        P = np.exp(logs[:, 1:])
        values, vectors = np.linalg.eigh(_logistic_hessian(basis, P, weights))
        if values[0] < _FLAT:
            break
        inverse, residuals = (vectors / values) @ vectors.T, indicators - P
        slope = basis.transposed(weights[:, None] * residuals).T.ravel()
        step = inverse @ slope
        if first_gap is None:
            loss = -float(weights @ logs[np.arange(len(logs)), targets])
            first_gap = 0.5 * float(slope @ step) / loss
            if (logs.argmax(axis=1) == targets)[weights > 0.0].all():
                break
            _require_optimum(first_gap, tol)
        step = step.reshape(width, -1).T
        change = basis.times(step)
        terms, scores = terms + basis.to_terms @ step, scores + change
        if np.abs(change[weights > 0.0]).max() < _SETTLED:
            if rows.score_weights is not None:
                inverse = inverse @ _filling(basis, residuals, rows.score_weights) @ inverse
            return terms, _in_terms(basis, inverse)
    raise ValueError(
        "The classes are separable, in all rows or in those that share some feature, so the "
        "likelihood has no maximum and some coefficients are infinite. Drop or merge that feature."
    )


def _logistic_hessian(basis: Basis, P: Array, weights: Array) -> Array:
    return _block_matrix(basis, P.shape[1], lambda a, b: weights * P[:, a] * ((a == b) - P[:, b]))
