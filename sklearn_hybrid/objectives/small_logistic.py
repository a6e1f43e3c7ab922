"""The compiled Newton iteration of `kernels.small_newton`, as a logistic objective's `Shortcut`."""

import math

import numpy as np

from ..kernels.compiler import Array, frozen
from ..kernels.rows import DenseRows
from ..kernels.separable import ridge_gap
from ..kernels.small_newton import GramWork, newton_steps
from .base import Shortcut
from .design import ALL_ROWS, Design
from .grams import NO_TARGETS, gram_seconds, work_block
from .linear import LinearObjective, factor_seconds

# The most that an iteration may take: with two classes, and for each Gram matrix of more. Beyond it
# the descent loop, with its threads and its rough Hessians, gains more than its Python costs.
_SECONDS, _SECONDS_PER_GRAM = 2.5e-4, 6e-5
_MOST_STEPS = 40
# Where the iteration ends, as a share of `tol`: near enough for the coefficients' eighth digit.
_ACCURACY = 1e-8


def _small_design(objective: LinearObjective) -> Design | None:
    """Return the design, dense, if an iteration on it is short."""
    design, n_grams = objective.design, max(math.comb(objective.width, 2), 1)
    budget = _SECONDS + _SECONDS_PER_GRAM * (n_grams - 1) - factor_seconds(objective.n_params)
    if design.is_sparse:
        if (
            design.n_rows * design.n_features * 1e-9 > budget
            or design.X.shape[1] > design.n_features
        ):
            return None
        center, design = design.center, Design(design.X.toarray(), 1)
        design.storage = DenseRows(frozen(design.X), center)
    seconds = n_grams * gram_seconds(design, design.n_rows, None, False)
    return design if seconds + design.sweep_seconds(objective.width) < budget else None


def _is_regular(objective: LinearObjective) -> bool:
    """Tell whether the optimum can be trusted to a duality gap, or to a Cholesky factor."""
    design, penalty = objective.design, objective.penalty
    if not penalty.smooth:
        return objective.needs_certificate() and not penalty.has_bounds
    if objective.is_penalised:
        return True
    # A column that varies only by rounding would be fitted, where it counts as constant.
    return not design.is_sparse and bool((design.spread() > 1e-12 * np.abs(design.center)).all())


def newton_shortcut(
    objective: LinearObjective, w: Array, tol: float, least_value: float
) -> Shortcut | None:
    """Give up if the objective falls under `least_value`."""
    design = _small_design(objective)
    if design is None or not _is_regular(objective):
        return None
    d, width, penalty = design.n_features, objective.width, objective.penalty
    block = work_block(design.n_rows, d + 1, np.float64)
    places, table = (
        np.arange(len(w)).reshape(-1, width).T.copy(),
        np.empty((1 + width, design.n_rows)),
    )
    work = GramWork(
        ALL_ROWS, np.arange(d), NO_TARGETS, np.ones(d + 1), *block,
        places, table[0], table[1:], np.empty((d + 1, d + 1)),
    )  # fmt: skip
    points, record = np.empty((_MOST_STEPS, len(w))), np.empty((_MOST_STEPS, 4))
    points[0], gradient = w, np.empty(len(w))
    count = newton_steps(
        design.storage, objective.loss, (d,) if width == 1 else (d, width),
        *design.blocking(np.zeros(width)), work,
        penalty.l2, None if penalty.smooth else penalty.terms, _ACCURACY * min(tol, 1e-6),
        least_value, objective.spare_residuals(), gradient, points, record,
    )  # fmt: skip
    if not count:
        return None
    value, _, _, gap = record[count].tolist()
    if penalty.smooth:
        bound = ridge_gap(penalty.l2[: objective.n_coefs], gradient)
    else:
        objective.take_residuals(w := points[count])
        bound = gap = objective.gap_bound(w, value, gradient)
    steps = record[1 : count + 1, :3].tolist()
    return Shortcut(points[1 : count + 1], steps, gap / value, bound <= tol * value)
