"""The compiled working sets of `kernels.small_lasso`, as a lasso's `Shortcut`."""

import numpy as np

from ..kernels.compiler import Array
from ..kernels.small_lasso import ROOM, lasso_steps
from .base import Shortcut
from .design import ALL_ROWS
from .grams import NO_TARGETS, gram_seconds, work_block
from .linear import NOISE, LinearObjective

# The most that a pass and the largest Gram matrix may take together. Beyond it the descent loop,
# with its threads and its float32 products, gains more than its Python costs.
_SECONDS = 2.5e-3
_MOST_STEPS = 20


def lasso_shortcut(objective: LinearObjective, w: Array, tol: float) -> Shortcut | None:
    """For one target and a dense X."""
    design, penalty = objective.design, objective.penalty
    if not objective.needs_certificate():
        return None
    # A lasso has at most as many free coefficients as rows.
    largest = np.arange(min(2 * design.n_rows + ROOM, design.n_features))
    while objective.pass_seconds + gram_seconds(design, design.n_rows, largest, False) > _SECONDS:
        largest = largest[: len(largest) * 3 // 4]
        if len(largest) < ROOM:
            return None
    points, values, gradient = (
        np.empty((_MOST_STEPS, len(w))),
        np.empty(_MOST_STEPS),
        np.empty(len(w)),
    )
    points[0] = w
    count = lasso_steps(
        design.storage, objective.loss, design.block_rows, ALL_ROWS, NO_TARGETS,
        *work_block(design.n_rows, len(largest) + 1, np.float64), penalty.l2, penalty.terms,
        design.spread() ** 2 + 1e-300, NOISE[False], 0.1 * tol, gradient, points, values,
    )  # fmt: skip
    if not count:
        return None
    value = float(values[count])
    gap = max(objective.gap_bound(points[count], value, gradient), 0.0) / objective.gap_unit(value)
    steps = [[value, 2.0 * k + 1.0, 1.0] for k, value in enumerate(values[1 : count + 1], 1)]
    return Shortcut(points[1 : count + 1], steps, gap, gap <= tol, head_start=True)
