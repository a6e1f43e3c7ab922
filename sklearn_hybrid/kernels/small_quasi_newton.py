"""L-BFGS for a logistic loss with an L2 term in one call, where Python would outweigh the passes.

Arguments are those of `small_newton`.
"""

import math
from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .separable import ridge_gap
from .small_newton import evaluate
from .tiles import SLACK
from .vectors import diagonal_direction, rescaled, store_pair

_MEMORY = 20
# Fewer steps do not show the pace.
_PATIENCE = 6
# The weight, beside the objective, of an intercept's squared slope: see `gap_bound`.
_INTERCEPT_WEIGHT = 1000.0


@helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for p in range(len(a)):
        total += a[p] * b[p]
    return total


@helper
def _remaining(decrements: Array, nats: float) -> float:
    """Return the steps that gain `nats` at the pace of the later half of the `decrements`.

    A pause does not last, so that is taken to be at least half of the pace of them all.
    """
    span = len(decrements) // 2
    now, then = decrements[-1] * decrements[-2], decrements[-1 - span] * decrements[-2 - span]
    least = decrements[0]
    for decrement in decrements:
        least = min(least, decrement)
    overall = math.log(decrements[0] / least) / len(decrements)
    return 2.0 * nats / max(math.log(then / now) / span, overall, 1e-9)


@kernel
def quasi_newton_steps(
    X: Any, loss: Any, shape: Any, block_rows: int, scratch: Any, rows: Array,
    l2: Array, inverse: Array, tol: float, budget: float, steepest: float,
    residuals: Array, gradient: Array, points: Array, record: Array,
) -> Any:  # fmt: skip
    """Step from ``points[0]`` until the relative duality gap is within `tol`.

    Returns how often, and whether it is: they also end when more than a `budget` of them seem to
    remain, or if the first has a slope over `steepest`. L-BFGS starts from the diagonal matrix
    `inverse`. `gradient` is that of the last point.
    """
    size, width, first = len(l2), len(residuals) // len(loss.weights), np.int64(0)
    end = len(X.center) * width
    w, g = np.zeros(end + width + SLACK), np.zeros(end + width + SLACK)
    S, Y, ys = np.empty((_MEMORY, size)), np.empty((_MEMORY, size)), np.zeros((_MEMORY, _MEMORY))
    step, y = np.zeros(size), np.zeros(size)
    count, n_pairs, newest, passes = -1, 0, int(first) - 1, 0.0
    value, slope, length, gamma = np.inf, 0.0, 1.0, 1.0
    while count + 1 < len(points) and length > 1e-3:
        for p in range(size):
            w[p] = points[max(count, 0), p] + length * step[p]
        new = evaluate(X, loss, shape, block_rows, scratch, rows, l2, w, residuals, g)
        passes += 1.0
        if not new < value + 1e-4 * length * slope:
            parabola = -0.5 * slope * length / (new - value - slope * length)
            length *= parabola if 0.1 < parabola < 0.6 else 0.1
            continue
        curvature = length * (_dot(step, g) - slope)
        if count >= 0 and curvature > -1e-10 * length * slope:
            newest, n_pairs = (newest + 1) % _MEMORY, min(n_pairs + 1, _MEMORY)
            store_pair(
                points[count], gradient, w[:size], g[:size], curvature**-0.5,
                S, Y, newest, n_pairs, y, ys[newest], first, size,
            )  # fmt: skip
            gamma = rescaled(gamma, -slope * length * length / curvature)
        count, value = count + 1, new
        for p in range(size):
            points[count, p], gradient[p] = w[p], g[p]
        record[count, 0], record[count, 1] = value, passes
        record[count, 2], record[count, 3] = length, -0.5 * slope

        squares = _dot(gradient[end:], gradient[end:])
        gap = ridge_gap(l2[:end], gradient) + _INTERCEPT_WEIGHT * width * squares / value
        if gap <= tol * value:
            return count, True
        nats = math.log(gap / (tol * value))
        judged = count >= max(_PATIENCE, budget / 3)
        if judged and _remaining(record[1 : count + 1, 3], nats) > budget:
            break
        diagonal_direction(S, Y, ys, newest, n_pairs, gradient, inverse, gamma, step)
        slope, length = _dot(step, gradient), 1.0
        if not count and -slope > steepest:
            break
    return max(count, 0), False
