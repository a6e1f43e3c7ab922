"""The compiled Newton and quasi-Newton iterations, as a logistic objective's `Shortcut`."""

import math

import numpy as np

from ..kernels.compiler import Array, frozen
from ..kernels.rows import DenseRows
from ..kernels.separable import ridge_gap
from ..kernels.small_newton import GramWork, newton_steps
from ..kernels.small_quasi_newton import quasi_newton_steps
from .base import Shortcut
from .design import ALL_ROWS, Design
from .grams import NO_TARGETS, gram_seconds, row_gram_seconds, work_block
from .linear import LinearObjective, factor_seconds

# The most that an iteration may take: with two classes, and for each Gram matrix of more. Beyond it
# the descent loop, with its threads and its rough Hessians, gains more than its Python costs.
_SECONDS, _SECONDS_PER_GRAM = 2.5e-4, 6e-5
# The same for a pass of the quasi-Newton steps.
_PASS_SECONDS = 2.2e-4
# With fewer, counted for each class but one, a Hessian costs hardly more than a pass.
_FEWEST_FEATURES = 32
# The steps are tried if another way would take as long as this many: if X is tall, or wide.
_LIKELY_STEPS = (15.0, 25.0)
# The same for correlated columns.
_CORRELATED_STEPS = 40.0
# What one takes for each parameter, beside its pass.
_SECONDS_PER_PARAMETER = 8e-9
# The Python of the descent loop, and that of finding a basis of the rows.
_LOOP_SECONDS, _BASIS_SECONDS = 1.3e-3, 4e-4
# A wide matrix's column stands out if its squares are this many times the median.
_HEAVY = 1.5
_MOST_STEPS, _MOST_QUASI_STEPS = 40, 200
# Where the iteration ends, as a share of `tol`: near enough for the coefficients' eighth digit.
_ACCURACY = 1e-8
# The same for the quasi-Newton steps, whose estimate of the duality gap is a little low.
_AIM = 0.6


def _hessian_seconds(objective: LinearObjective, design: Design) -> float:
    gram = gram_seconds(design, design.n_rows, None, False)
    return max(math.comb(objective.width, 2), 1) * gram + factor_seconds(objective.n_params)


def _small_design(objective: LinearObjective) -> Design | None:
    """Return the design, dense, if an iteration on it is short."""
    design, n_grams = objective.design, max(math.comb(objective.width, 2), 1)
    budget = _SECONDS + _SECONDS_PER_GRAM * (n_grams - 1)
    if design.is_sparse:
        if (
            design.n_rows * design.n_features * 1e-9 + factor_seconds(objective.n_params) > budget
            or design.X.shape[1] > design.n_features
        ):
            return None
        center, design = design.center, Design(design.X.toarray(), 1)
        design.storage = DenseRows(frozen(design.X), center)
    seconds = _hessian_seconds(objective, design) + design.sweep_seconds(objective.width)
    return design if seconds < budget else None


def _is_regular(objective: LinearObjective) -> bool:
    """Tell whether the optimum can be trusted to a duality gap, or to a Cholesky factor."""
    design, penalty = objective.design, objective.penalty
    if not penalty.smooth:
        return objective.needs_certificate() and not penalty.has_bounds
    if objective.is_penalised:
        return True
    # A column that varies only by rounding would be fitted, where it counts as constant.
    return not design.is_sparse and bool((design.spread() > 1e-12 * np.abs(design.center)).all())


def _newton(
    objective: LinearObjective, design: Design, w: Array, tol: float, least_value: float
) -> Shortcut | None:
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


def _rival_seconds(objective: LinearObjective, small: Design | None) -> float:
    """Return about the time of a fit without quasi-Newton steps."""
    design, width = objective.design, objective.width
    n, sweep = design.n_rows, design.sweep_seconds(width)
    if small is not None:
        return 7.0 * (sweep + _hessian_seconds(objective, small))
    if design.n_features > n:
        return row_gram_seconds(design, False) + _BASIS_SECONDS + 14.0 * width * factor_seconds(n)
    hessian = gram_seconds(design, n, None, True) + factor_seconds(design.n_lines)
    return 8.0 * sweep + 2.0 * width * hessian + _LOOP_SECONDS


def _step_budget(objective: LinearObjective, small: Design | None) -> float:
    """Return how many quasi-Newton steps may remain for them to go on; zero if none will pay."""
    design = objective.design
    sweep = design.sweep_seconds(objective.width)
    narrow = design.n_features * max(objective.width - 1, 1) < _FEWEST_FEATURES
    if sweep > _PASS_SECONDS or narrow or design.is_sparse or objective.tiny:
        return 0.0
    step = sweep + _SECONDS_PER_PARAMETER * objective.n_params
    steps, wide = _rival_seconds(objective, small) / step, design.n_features > design.n_rows
    if small is not None:
        # Newton's steps give more digits, so they are kept unless they are clearly slower.
        steps *= 0.5
    if steps < _LIKELY_STEPS[wide] or not (objective.penalty.smooth and objective.is_penalised):
        return 0.0
    return steps


def _quasi_newton(
    objective: LinearObjective, w: Array, tol: float, curvature: float, budget: float
) -> Shortcut | None:
    design, width, d = objective.design, objective.width, objective.design.n_features
    diagonal = objective.column_squares * curvature
    if objective.is_wide:
        # Only columns that stand out are scaled: see `damped`.
        median = np.partition(diagonal[:d], d // 2)[d // 2]
        diagonal[:d] = np.maximum(diagonal[:d], _HEAVY * median)
    inverse = 1.0 / objective.positive(diagonal.repeat(width))
    # The first slope sums the columns' squared correlations with the classes. It can exceed this
    # only if they are correlated with one another, which takes more steps.
    steepest = objective.weights.sum() * max(width - 1, 1) * (1.0 + (d / design.n_rows) ** 0.5) ** 2
    steepest = float(steepest) if budget < _CORRELATED_STEPS else math.inf
    points, record = np.empty((_MOST_QUASI_STEPS, len(w))), np.empty((_MOST_QUASI_STEPS, 4))
    points[0], gradient = w, np.empty(len(w))
    count, done = quasi_newton_steps(
        design.storage, objective.loss, (d,) if width == 1 else (d, width),
        *design.blocking(np.zeros(width)), ALL_ROWS, objective.penalty.l2, inverse, _AIM * tol,
        budget, steepest, objective.spare_residuals(), gradient, points, record,
    )  # fmt: skip
    if not (count or done):
        return None
    # A start that is already within `tol` counts as one step.
    taken = slice(min(count, 1), count + 1)
    value, w = float(record[count, 0]), points[count]
    gap = math.inf
    if done:
        objective.take_residuals(w)
        gap = objective.gap_bound(w, value, gradient) / objective.gap_unit(value)
    return Shortcut(points[taken], record[taken, :3].tolist(), gap, gap <= tol, head_start=True)


def logistic_shortcut(
    objective: LinearObjective, w: Array, tol: float, least_value: float, curvature: float | None
) -> Shortcut | None:
    """Take quasi-Newton steps while they gain fast, and then Newton's, where each is short.

    The first need the `curvature` of a row of unit weight under the null model. Newton's are given
    up if the objective falls under `least_value`.
    """
    small, start = _small_design(objective), None
    if curvature is not None and (budget := _step_budget(objective, small)):
        start = _quasi_newton(objective, w, tol, curvature, budget)
    if (start and start.certified) or small is None or not _is_regular(objective):
        return start
    rest = _newton(objective, small, start.points[-1] if start else w, tol, least_value)
    if not (start and rest):
        return rest or start
    steps = [[value, start.steps[-1][1] + passes, length] for value, passes, length in rest.steps]
    return rest._replace(points=np.vstack([start.points, rest.points]), steps=start.steps + steps)
