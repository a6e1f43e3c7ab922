"""Ridge regression on a dense X with many columns and more rows, without its Gram matrix.

Steps come from conjugate gradients on `RoundedRows`, and gradients from X. The penalty alone
turns a gradient into a bound on the coefficients' error, so nothing is assumed of the spectrum.
"""

import numpy as np

from ..kernels.compiler import Array
from ..kernels.conjugate import PacedSolver
from ..kernels.elementwise import add_ridge
from .base import Shortcut
from .forecast import allowance, penalty_vouches
from .linear import LinearObjective
from .metrics import CentredMetric, DiagonalMetric, Metric
from .rounded import ROUNDED_ERROR, RoundedRows

_MOST_STEPS = 6


def refine_ridge(objective: LinearObjective, tol: float) -> Shortcut | None:
    """For one target and an L2 term on every column. Gives up where a Gram matrix is faster."""
    design, l2, weights = objective.design, objective.penalty.l2, objective.weights
    d, total = design.n_features, weights.sum()
    squares = total * design.spread() ** 2
    if not penalty_vouches(l2[:d].min(), squares.max(), tol):
        return None
    price = objective.hessian_cost(None, None, False) * objective.pass_seconds
    rough = squares + l2[:d]
    allowed = allowance(design, rough**-0.5, float(np.mean(squares / rough)), price)
    if allowed is None:
        return None
    w: Array = np.zeros(objective.n_params)
    value, gradient = objective.loss_gradient(w, None)
    sums, diagonal = design.moments(weights, None)
    means, diagonal = sums / total, diagonal + l2
    product = RoundedRows(design, weights, diagonal).hessian(weights, l2)
    metric: Metric = DiagonalMetric(diagonal)
    if design.intercept:
        metric = CentredMetric(metric, means)
    solver = PacedSolver(product, metric.solve, len(w), allowed)
    points, steps, share = [], [], 0.0
    for count in range(_MOST_STEPS):
        step = solver.reduce(gradient, share, ROUNDED_ERROR)
        if step is None:
            return None
        w = w - step
        value, gradient = objective.loss_gradient(w, None)
        value += add_ridge(gradient, 1.0, l2, w)
        points.append(w)
        steps.append([value, count + 3.0, 1.0])
        centred = gradient[:d] - means * gradient[d:].sum()
        error = np.linalg.norm(centred) / l2[:d].min()
        excess = objective.scaled_error(w, np.full(len(w), error)) / (tol / 100.0)
        if excess <= 1.0:
            gap = objective.gap_bound(w, value, gradient) / objective.gap_unit(value)
            return Shortcut(np.array(points), steps, gap, True)
        share = 0.5 / excess
    return None
