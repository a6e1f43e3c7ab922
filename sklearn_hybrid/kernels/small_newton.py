"""Newton's method for the logistic losses in one call, for problems that Python would outweigh.

It handles only the regular case, and gives up on any other. Arguments are those of `sweeps.sweep`
and `gram.dense_gram`. `terms` is None for a smooth penalty, and `scratch` for two classes.
"""

from typing import Any, NamedTuple

import numpy as np

from .cholesky import factor_scaled, solve_scaled
from .compiler import Array, helper, kernel
from .gram import add_class_pair, add_shift_curvature, dense_gram, mirror
from .probabilities import class_probabilities, row_variances
from .quadratic import add_diagonal, minimize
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
    places: Array  # (width, n_lines): where each parameter is
    h: Array  # (n_rows,)
    probabilities: Array  # (width, n_rows)
    gram: Array  # with the column of ones, whether or not there is an intercept


@helper
def _fill(out: Array, value: float) -> None:
    for k in range(len(out)):
        out[k] = value


@kernel
def evaluate(
    X: Any, loss: Any, shape: Any, block_rows: int, scratch: Any, rows: Array,
    l2: Array, w: Array, residuals: Array, g: Array,
) -> float:  # fmt: skip
    """Return the loss plus the L2 term, and fill their gradient `g`.

    It and `w` have room for intercepts, whether or not `l2` counts them, and `SLACK`.
    """
    n = len(loss.weights)
    width = len(residuals) // n
    end = len(X.center) * width
    if scratch is not None:
        for i in range(block_rows):
            for k in range(width):
                scratch.biases[i * width + k] = w[end + k]
    _fill(g, 0.0)
    value = sweep(
        X, loss, w[:end].reshape(shape), w[end : end + width], rows, np.int64(0), n, block_rows,
        scratch, residuals, g[:end].reshape(shape), g[end : end + width],
    )  # fmt: skip
    # Sums have loops of their own, so that their order does not depend on addresses.
    for p in range(len(l2)):
        value += 0.5 * l2[p] * w[p] * w[p]
    for p in range(len(l2)):
        g[p] += l2[p] * w[p]
    return value


@kernel
def _hessian(X: Any, loss: Any, scratch: Any, residuals: Array, work: GramWork, H: Array) -> None:
    # A constant for `first` or `both` would compile the kernels below a second time.
    first, both = np.int64(0), np.bool_(False)
    h, P, G, n = work.h, work.probabilities, work.gram, len(work.h)
    _fill(H.reshape(-1), 0.0)
    if scratch is None:
        row_variances(residuals, loss.weights, work.rows, first, n, h)
    else:
        class_probabilities(residuals, loss, work.rows, first, n, P)
    for b in range(1, max(len(P), 2)):
        for a in range(b):
            if scratch is not None:
                for i in range(n):
                    h[i] = loss.weights[i] * P[a, i] * P[b, i]
            _fill(G.reshape(-1), 0.0)
            dense_gram(
                X, h, 0.0, work.rows, first, n, work.columns, work.targets, work.ones,
                work.block, work.line, G.reshape(-1),
            )  # fmt: skip
            mirror(G, both, work.ones)
            if scratch is None:
                for j in range(len(H)):
                    for k in range(len(H)):
                        H[j, k] = G[j, k]
            else:
                add_class_pair(G, work.places, a, b, H)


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
    first, full = np.int64(0), (d + 1) * width
    w, g, step = np.empty(full + SLACK), np.empty(full + SLACK), np.empty(size)
    H, R, scale = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    _fill(w, 0.0)
    _fill(step, 0.0)
    count, passes, length, settled = -1, 0.0, 1.0, False
    value, slope, decrement = np.inf, 0.0, 0.0
    while count + 1 < len(points) and length > 1e-3:
        for p in range(size):
            w[p] = points[max(count, 0), p] + length * step[p]
        if settled and terms is None:
            new = value - decrement
        else:
            passes += 1.0
            new = evaluate(X, loss, shape, block_rows, scratch, work.rows, l2, w, residuals, g)
            if terms is not None:
                new += l1_norm(terms.l1, w[:size])
            if not new <= value * (1.0 + _ROUNDING) + 1e-4 * length * slope:
                length *= 0.5
                continue
        count, value, after = count + 1, new, 0.0
        for p in range(size):
            points[count, p], gradient[p] = w[p], g[p]
        for p in range(size):
            after += gradient[p] * step[p]
        record[count, 0], record[count, 1] = value, passes
        record[count, 2], record[count, 3] = length, decrement
        if settled or not least_value < value < np.inf:
            return count if settled else 0

        if count < 2 or decrement > min(_SETTLING * value, _QUADRATIC * record[count - 1, 3]):
            passes += 1.0
            _hessian(X, loss, scratch, residuals, work, H)
            if scratch is not None:
                for line in range(0 if terms is None else d, size // width):
                    add_shift_curvature(H, line, width)
            if terms is None:
                for p in range(size):
                    H[p, p] += l2[p]
                if not factor_scaled(H, 0.0, R, scale) > _RESOLVED:
                    return 0
            else:
                add_diagonal(H, l2, np.float64(_ROUNDING))

        # Far from the optimum Newton's steps are short, and the last one shows by how much.
        short = terms is None and count > 0 and decrement > 0.01 * value and after > slope
        length = min(max(length * slope / (slope - after), 1.0), 2.0) if short else 1.0
        slope = 0.0
        if terms is None:
            solve_scaled(R, scale, gradient, first, step)
            for p in range(size):
                step[p] = -step[p]
        else:
            for p in range(size):
                g[p] = gradient[p]
            minimize(terms, H, w[:size], g[:size], 0.0 if decrement < 0.01 * value else 0.01)
            for p in range(size):
                step[p] = w[p] - points[count, p]
            for p in range(size):
                slope += terms.l1[p] * (abs(w[p]) - abs(points[count, p]))
        for p in range(size):
            slope += gradient[p] * step[p]
        previous, decrement = decrement if count else np.inf, max(-0.5 * slope, 0.0)
        settled = decrement <= max(
            min(accuracy * value, _QUADRATIC * previous), _NO_DECREMENT * value
        )
    return 0
