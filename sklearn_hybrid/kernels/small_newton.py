"""Newton's method for the logistic losses in one call, for problems that Python would outweigh.

It handles only the regular case, and gives up on any other. Arguments are those of `sweeps.sweep`
and `gram.dense_gram`. `terms` is None for a smooth penalty, and `scratch` for two classes.
"""

from typing import Any, NamedTuple

import numpy as np

from .cholesky import factor_scaled, solve_scaled
from .compiler import Array, helper, kernel
from .gram import dense_gram, mirror
from .probabilities import class_probabilities, row_variances
from .quadratic import minimize
from .separable import l1_norm
from .sweeps import sweep
from .tiles import SLACK

# The least eigenvalue of the scaled Hessian at which its decrement is trusted.
_RESOLVED = 1e-11
# After a step that gains less than this share of the objective, the Hessian has hardly moved.
_SETTLING = 1e-5
# Near an optimum the decrement falls faster than this. On an exponential tail it does not.
_QUADRATIC = 0.05
# Shares of the objective: the rounding of its value, and of a decrement.
_ROUNDING, _NO_DECREMENT = 1e-13, 1e-26


class GramWork(NamedTuple):
    rows: Array  # empty
    columns: Array
    targets: Array  # empty
    ones: Array
    block: Array
    line: int


@helper
def _fill(out: Array, value: float) -> None:
    for k in range(len(out)):
        out[k] = value


@helper
def _add_block(G: Array, sign: float, H: Array, a: int, b: int, width: int) -> None:
    for j in range(len(H) // width):
        for k in range(len(H) // width):
            H[j * width + a, k * width + b] += sign * G[j, k]


@helper
def _curve_shifts(H: Array, first: int, width: int) -> None:
    """Give curvature to a shift of all classes alike, which has no gradient."""
    for top in range(first, len(H), width):
        mean = 0.0
        for a in range(top, top + width):
            mean += H[a, a] / width**2
        for a in range(top, top + width):
            for b in range(top, top + width):
                H[a, b] += mean


@kernel
def newton_steps(
    X: Any, loss: Any, shape: Any, block_rows: int, scratch: Any, work: GramWork,
    l2: Array, terms: Any, accuracy: float, least_value: float,
    residuals: Array, gradient: Array, points: Array, record: Array,
) -> int:  # fmt: skip
    """Step from ``points[0]`` until the relative decrement is under `accuracy`. Return how often.

    Fills the next lines of `points`, and those of `record` with the value, the passes, the step's
    length and its decrement. Returns zero if they run out, if a Hessian is too ill-conditioned, or
    if the value falls under `least_value`. With `terms`, the last point is evaluated too, which
    leaves its `residuals` and its `gradient`.
    """
    n, d, size = len(loss.weights), len(X.center), len(l2)
    width = len(residuals) // n
    end, full = d * width, (d + 1) * width
    w, g, step = np.empty(full + SLACK), np.empty(full + SLACK), np.empty(size)
    H, R, scale = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    G, h, P = np.empty((d + 1, d + 1)), np.empty(n), np.empty((width, n))
    _fill(w, 0.0)
    _fill(step, 0.0)
    count, passes, length, settled = -1, 0.0, 1.0, False
    value, slope, decrement = np.inf, 0.0, 0.0
    while count + 1 < len(points) and length > 1e-3:
        new = 0.0
        for p in range(size):
            w[p] = points[max(count, 0), p] + length * step[p]
            new += 0.5 * l2[p] * w[p] * w[p]
        if terms is not None:
            new += l1_norm(terms.l1, w[:size])
        if settled and terms is None:
            new = value - decrement
        else:
            if scratch is not None:
                for i in range(block_rows):
                    for k in range(width):
                        scratch.biases[i * width + k] = w[end + k]
            _fill(g, 0.0)
            passes += 1.0
            new += sweep(
                X, loss, w[:end].reshape(shape), w[end:full], work.rows, 0, n, block_rows, scratch,
                residuals, g[:end].reshape(shape), g[end:full],
            )  # fmt: skip
            if not new <= value * (1.0 + _ROUNDING) + 1e-4 * length * slope:
                length *= 0.5
                continue
        count, value, after = count + 1, new, 0.0
        for p in range(size):
            points[count, p], gradient[p] = w[p], g[p] + l2[p] * w[p]
            after += gradient[p] * step[p]
        record[count, 0], record[count, 1] = value, passes
        record[count, 2], record[count, 3] = length, decrement
        if settled or not least_value < value < np.inf:
            return count if settled else 0

        if count < 2 or decrement > min(_SETTLING * value, _QUADRATIC * record[count - 1, 3]):
            passes += 1.0
            _fill(H.reshape(-1), 0.0)
            if scratch is None:
                row_variances(residuals, loss.weights, work.rows, 0, n, h)
            else:
                class_probabilities(residuals, loss, work.rows, 0, n, P)
            # diag(p) - p pᵀ = Σ_{a<b} p_a p_b (e_a - e_b)(e_a - e_b)ᵀ
            for b in range(min(width - 1, 1), width):
                for a in range(max(b, 1)):
                    for i in range(n if width > 1 else 0):
                        h[i] = loss.weights[i] * P[a, i] * P[b, i]
                    _fill(G.reshape(-1), 0.0)
                    dense_gram(
                        X, h, 0.0, work.rows, 0, n, work.columns, work.targets, work.ones,
                        work.block, work.line, G.reshape(-1),
                    )  # fmt: skip
                    mirror(G, False, work.ones)
                    for k in range(4 if width > 1 else 1):
                        sign = 1.0 if k < 2 else -1.0
                        _add_block(G, sign, H, b if k % 2 else a, b if 0 < k < 3 else a, width)
            if scratch is not None:
                _curve_shifts(H, 0 if terms is None else end, width)
            for p in range(size):
                H[p, p] += l2[p]
            if terms is None:
                if not factor_scaled(H, 0.0, R, scale) > _RESOLVED:
                    return 0
            else:
                for p in range(size):
                    H[p, p] = H[p, p] * (1.0 + 1e-12) if H[p, p] > 1e-290 else 1.0

        # Far from the optimum Newton's steps are short, and the last one shows by how much.
        short = terms is None and count > 0 and decrement > 0.01 * value and after > slope
        length = min(max(length * slope / (slope - after), 1.0), 2.0) if short else 1.0
        slope = 0.0
        if terms is None:
            solve_scaled(R, scale, gradient, 0, step)
            for p in range(size):
                step[p] = -step[p]
        else:
            for p in range(size):
                g[p] = gradient[p]
            minimize(terms, H, w[:size], g[:size], 0.0 if decrement < 0.01 * value else 0.01)
            for p in range(size):
                step[p] = w[p] - points[count, p]
                slope += terms.l1[p] * (abs(w[p]) - abs(points[count, p]))
        for p in range(size):
            slope += gradient[p] * step[p]
        previous, decrement = decrement if count else np.inf, max(-0.5 * slope, 0.0)
        settled = decrement <= max(
            min(accuracy * value, _QUADRATIC * previous), _NO_DECREMENT * value
        )
    return 0
