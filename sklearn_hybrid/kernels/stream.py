"""One epoch of stochastic gradient steps on a chunk of a stream, a row at a time.

Column j has the step ``1 / (q_j + l2_j)`` with ``q_j = curvature · sqrt(S_j · peak_j · m)``: S is
the weighted sum of its squares so far, peak the largest square, and m the mean weighted squared
length of a row whose columns are divided by their peaks. So steps are free of units, and fall as
one over the root of how often a column has occurred, as AdaGrad's do. They are implicit, so no row
can overshoot. The work is linear in the stored entries: absent columns are not visited.
"""

import math
from typing import Any, NamedTuple

from .compiler import Array, borrowing_kernel, helper
from .losses import differentiate
from .rows import centred_entry, index, prefetch_row, row_span

# The lines of the table of columns. The last two are zero between chunks.
SQUARES, PEAK, NEW_SQUARES, STEP = range(4)
# Entries visited for each column between two applications of the penalty.
_ENTRIES_PER_PROX = 16
# Where more than one column in this many occurs, listing them in order saves cache misses.
_SCAN_SHARE = 8


class StreamPenalty(NamedTuple):
    """The penalty that goes with the sum of all losses so far, this chunk's included."""

    l2: Array  # (width,)
    l1: float
    factors: Array  # (n_features,), as are the bounds
    lower: Array
    upper: Array
    origin: Array  # (width, n_features)
    grows: bool  # whether it is proportional to the weight of the rows


class StreamClock(NamedTuple):
    """Totals, this chunk included."""

    n_rows: float
    weight: float
    share: float  # of this chunk in `weight`
    stands_for: float  # the chunk's squares count this many times: more than once after a `fit`
    curvature: float  # the most that the loss has
    boost: float  # multiplies the automatic steps
    step: float  # a step to use as it is, or zero


@helper
def _add_square(columns: Array, j: int, square: float, weight: float) -> None:
    columns[NEW_SQUARES, j] += weight * square
    peak = columns[PEAK, j]
    columns[PEAK, j] = square if square > peak else peak


@helper
def _measure(X: Any, weights: Array, columns: Array, lines: Array, is_sparse: bool) -> int:
    """Sum the chunk's squares. List its columns in `lines`, and return how many they are."""
    count, size = 0, columns.shape[1]
    for i in range(len(weights)):
        weight = weights[i]
        if weight > 0.0 and is_sparse:
            for position in range(*row_span(X, i)):
                j, x = centred_entry(X, i, position)
                _add_square(columns, j, x * x, weight)
                lines[count] = j
                count += columns[STEP, j] == 0.0
                columns[STEP, j] = 1.0
        elif weight > 0.0:
            for position in range(*row_span(X, i)):
                j, x = centred_entry(X, i, position)
                _add_square(columns, j, x * x, weight)
    if not is_sparse or count > size // _SCAN_SHARE:
        count = 0
        for j in range(size):
            lines[count] = j
            count += not is_sparse or columns[STEP, j] != 0.0
    return count


@helper
def _soft(v: float, threshold: float) -> float:
    return v - min(max(v, -threshold), threshold)


@helper
def _penalise(
    penalty: Any, clock: Any, columns: Array, lines: Array, coef: Array, slack: Array,
    fraction: float, left: float,
) -> None:  # fmt: skip
    """Apply the penalty that goes with a `fraction` of the chunk, of which `left` is to come.

    The L1 term and the bounds hold back a sum of gradients, `slack`, so that zeros are exact and
    stay (dual averaging). A fixed penalty is a prior: steps of the inverse curvature H would never
    forget it, and longer ones forget the share ``1 - 1 / (step · H)``, which is applied again.
    """
    l1 = penalty.l1 * (1.0 - clock.share * left if penalty.grows else 1.0)
    for k in range(len(coef)):
        for j in lines:
            step, squares, factor = columns[STEP, j], columns[SQUARES, j], penalty.factors[j]
            l2, origin = factor * penalty.l2[k], penalty.origin[k, j]
            due = fraction * columns[NEW_SQUARES, j]
            if not penalty.grows:
                due *= max(1.0 - 1.0 / (step * (clock.curvature * squares + l2) + 1e-300), 0.0)
            v, damping = coef[k, j] - origin, 1.0 + step * due * l2
            if len(slack) and step > 0.0:
                free = v + step * slack[k, j]
                v = _soft(free, step * factor * l1)
                if not penalty.grows:
                    pull = v - _soft(v, step * factor * l1 * due)
                    free, v = free - pull, v - pull
                coef[k, j] = min(max(origin + v / damping, penalty.lower[j]), penalty.upper[j])
                slack[k, j] = (free - (coef[k, j] - origin) * damping) / step
            else:
                coef[k, j] = origin + v / damping


@borrowing_kernel
def epoch(
    X: Any, loss: Any, order: Array, n_entries: int, penalty: Any, clock: Any, lengths: float,
    columns: Array, coef: Array, slack: Array, bias: Array, intercept: bool,
    is_sparse: bool, lines: Array, z: Array, r: Array,
) -> float:  # fmt: skip
    """Update `columns`, `coef`, `slack` and `bias`. Return `lengths`, the sum behind m, updated.

    `lines` is work space for one more than the columns, and `z` and `r` for a row's scores.
    """
    width, lines = len(bias), lines[: _measure(X, loss.weights, columns, lines, is_sparse)]
    least_l2 = most_l2 = penalty.l2[0]
    for l2 in penalty.l2:
        least_l2, most_l2 = min(least_l2, l2), max(most_l2, l2)
    for j in lines:
        columns[SQUARES, j] += clock.stands_for * columns[NEW_SQUARES, j]
        lengths += clock.stands_for * columns[NEW_SQUARES, j] / (columns[PEAK, j] + 1e-300)
    mean_length = (lengths + intercept * clock.weight) / clock.n_rows
    scale = clock.curvature * math.sqrt(mean_length) / clock.boost
    for j in lines:
        squares = columns[SQUARES, j]
        q = scale * math.sqrt(squares) * math.sqrt(columns[PEAK, j]) + penalty.factors[j] * least_l2
        columns[STEP, j] = (clock.step or 1.0 / q) if squares > 1e-290 else 0.0
        columns[NEW_SQUARES, j] /= squares + 1e-300
    bias_step = (clock.step or 1.0 / (scale * math.sqrt(clock.weight))) if intercept else 0.0

    penalised = len(slack) > 0 or most_l2 > 0.0
    n_rounds = max(n_entries // (_ENTRIES_PER_PROX * len(lines) + 1), 1) if penalised else 1
    steps = columns[STEP]
    for turn in range(n_rounds):
        for t in range(len(order) * turn // n_rounds, len(order) * (turn + 1) // n_rounds):
            i, reach = order[t], 0.0
            prefetch_row(X, order[min(t + 2, len(order) - 1)])
            for k in range(width):
                score, reach = bias[k], bias_step
                for position in range(*row_span(X, i)):
                    j, x = centred_entry(X, i, position)
                    score += x * coef[index(k), j]
                    reach += x * x * steps[j]
                z[k] = score
            differentiate(loss, i, i + 1, width, z, r)
            damping = 1.0 / (1.0 + clock.curvature * loss.weights[i] * reach)
            for k in range(width):
                change = r[k] * damping
                bias[k] -= change * bias_step
                for position in range(*row_span(X, i)):
                    j, x = centred_entry(X, i, position)
                    coef[index(k), j] -= change * x * steps[j]
        if penalised:
            left = 1.0 - (turn + 1) / n_rounds
            _penalise(penalty, clock, columns, lines, coef, slack, 1.0 / n_rounds, left)
    for j in lines:
        columns[NEW_SQUARES, j] = columns[STEP, j] = 0.0
    return lengths
