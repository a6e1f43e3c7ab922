"""Ridge regression with more columns than rows, by conjugate gradients on its dual.

The optimum is ``w = Xᵀ(s a)`` for the `a`, one number a row, whose defect ``y - X w - b - l2 a`` is
zero. For any `a`, half the defect's weighted sum of squares is the duality gap. Unlike scaled steps
on `w`, steps on `a` never leave the span of the rows, where only the penalty would bring them back.
"""

import math

import numpy as np

from ..kernels.compiler import Array
from .base import LEAST_UNIT, Shortcut
from .dual_models import DualModel, dual_models
from .linear import LinearObjective
from .metrics import EPSILON

# The recurrences keep the defect to about this share of the targets.
_ROUNDING = 1e3 * EPSILON
# Tighter tolerances are left to the descent loop.
_LEAST_TOL = 1e-13
_MAX_ITERATIONS = 1000


def _ratio(top: Array, bottom: Array) -> Array:
    """A target that is already fitted exactly takes no step."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0.0)


def solve_dual(objective: LinearObjective, tol: float) -> Shortcut | None:
    """For a squared loss and a smooth penalty. None says that this way does not suit them."""
    if tol < _LEAST_TOL or not (l2 := objective.uniform_l2()):
        return None
    attempts = (_iterate(objective, model, l2, tol) for model in dual_models(objective, l2, tol))
    return next(filter(None, attempts), None)


def _iterate(
    objective: LinearObjective, model: DualModel, l2: float, tol: float
) -> Shortcut | None:
    design, weights, width = objective.design, objective.weights, objective.width
    d = design.n_features
    shares = weights * (design.intercept / weights.sum())
    targets = objective.loss.targets.reshape(-1, width)
    W, defect = np.zeros((design.n_lines, width)), targets.copy()
    a, direction = np.zeros((2, *defect.shape))
    heavy, previous = np.zeros((len(model.columns), width)), np.zeros(width)
    null = 0.5 * (weights @ (targets * targets))
    rounding = max(_ROUNDING, model.error) ** 2 * null

    def is_accurate(squares: Array) -> bool:
        """`squares` bound the squared length of each target's error in the coefficients."""
        error = np.broadcast_to(np.sqrt(squares), W.shape)
        return design.is_sparse or objective.scaled_error(W, error) <= tol / 100.0

    for n_steps in range(_MAX_ITERATIONS):
        mean = shares @ defect
        defect -= mean
        W[d:] += mean
        # The penalty is ``l2 (s a)·(X w) / 2``, so the objective needs only the rows.
        residuals = defect + l2 * a
        values = 0.5 * (weights @ (residuals * defect + l2 * a * targets))
        gaps = 0.5 * (weights @ (defect * defect))
        # Each target is held to the tolerance, whatever its units.
        units = np.maximum(values - gaps, LEAST_UNIT * null + 1e-300)
        gap = float(((gaps + rounding) / units).max())
        if not math.isfinite(gap):
            return None
        found = Shortcut(W.reshape(1, -1), [[values.sum(), n_steps + 1.0, 1.0]], gap, True)
        close = gap <= tol or (gaps <= 1e-3 * rounding).all()
        if close and is_accurate(gaps / (2.0 * l2)):
            return found
        z, heavy_z, energy = model.solve(defect)
        if close and is_accurate(energy):
            return found
        if np.isnan(energy).any():
            return None
        keep, previous = _ratio(energy, previous), energy
        direction, heavy = z + keep * direction, heavy_z + keep * heavy
        V = design.transposed(direction, weights)
        V[model.columns], V[d:] = heavy, 0.0
        length = _ratio(energy, np.einsum("jk,jk->k", V, V) + l2 * (weights @ direction**2))
        defect -= length * (design.times(V) + l2 * direction)
        a += length * direction
        V *= length
        W += V
    return None
