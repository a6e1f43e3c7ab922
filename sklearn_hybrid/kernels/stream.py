"""One epoch of stochastic gradient steps on a chunk of a stream, a row at a time.

Column j has the step ``1 / (q_j + l2_j)`` with ``q_j = curvature · sqrt(S_j · peak_j · m)``: S is
the weighted sum of its squares so far, peak the largest square, and m the mean weighted squared
length of a row whose columns are divided by their peaks. So steps are free of units, and fall as
one over the root of how often a column has occurred, as AdaGrad's do. They are implicit, so no row
can overshoot. The work is linear in the stored entries: absent columns are not visited.
"""

import math
from typing import Any, NamedTuple

from .compiler import Array, borrowing_kernel, generic, helper
from .lanes import LANES, maximum, zeros
from .losses import differentiate
from .partial import add_part, load_part, prefetch, store_part
from .rows import (
    DenseRows,
    SparseRows,
    centred_entry,
    centred_part,
    column_ahead,
    index,
    prefetch_row,
    prefetch_tile,
    row_span,
)
from .stream_rows import move_row, score_row

# The lines of the table of columns. The last is zero between chunks.
SQUARES, PEAK, NEW_SQUARES = range(3)
# The lines of the work space, for the chunk's columns alone: first, its share of their squares.
_SHARE, _SQUARES, _STEP, _FACTOR = range(4)
# Entries visited for each column between two applications of the penalty.
_ENTRIES_PER_PROX = 16
# With more than one entry for this many columns, listing them in order saves cache misses.
_SCAN_SHARE = 4
# How many entries or columns ahead of their use the tables' scattered places are asked for.
_AHEAD = 24
# Dense rows whose sums are kept in registers.
_TILE_ROWS = 8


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
def _prefetch_column(table: Array, j: int) -> None:
    prefetch(table, j * index(table.strides[1] // 8))


@helper
def _add_square(columns: Array, j: int, square: float, weight: float) -> bool:
    """Tell whether it is the column's first in the chunk."""
    earlier, peak = columns[NEW_SQUARES, j], columns[PEAK, j]
    columns[PEAK, j] = square if square > peak else peak
    total = columns[NEW_SQUARES, j] = earlier + weight * square
    return (earlier == 0.0) & (total > 0.0)


@generic
def _measure(X: Any, weights: Array, columns: Array, lines: Array) -> Any:
    """Sum the chunk's squares. List its columns in `lines`, and return how many they are."""


@_measure.register(DenseRows)
def _measure_dense(X: Any, weights: Array, columns: Array, lines: Array) -> Any:
    d, zero = len(X.center), zeros(LANES)
    for first in range(0, len(weights), _TILE_ROWS):
        for j in range(0, d, LANES):
            sums, peaks = zero, load_part(zero, columns, PEAK * d + j, d - j)
            for i in range(first, min(first + _TILE_ROWS, len(weights))):
                prefetch_tile(X, first, _TILE_ROWS, i, j)
                if weights[i] > 0.0:
                    x = centred_part(zero, X, i, j, d - j)
                    sums, peaks = sums + x * x * weights[i], maximum(peaks, x * x)
            add_part(sums, columns, NEW_SQUARES * d + j, d - j)
            store_part(peaks, columns, PEAK * d + j, d - j)
    for j in range(d):
        lines[j] = j
    return d


@_measure.register(SparseRows)
def _measure_sparse(X: Any, weights: Array, columns: Array, lines: Array) -> Any:
    count, size = 0, columns.shape[1]
    scans = X.indptr[-1] > size // _SCAN_SHARE
    for i in range(len(weights)):
        weight = weights[i]
        if weight > 0.0 and scans:
            for position in range(*row_span(X, i)):
                _prefetch_column(columns, column_ahead(X, position, _AHEAD))
                j, x = centred_entry(X, i, position)
                _add_square(columns, j, x * x, weight)
        elif weight > 0.0:
            for position in range(*row_span(X, i)):
                _prefetch_column(columns, column_ahead(X, position, _AHEAD))
                j, x = centred_entry(X, i, position)
                lines[index(count)] = j
                count += _add_square(columns, j, x * x, weight)
    for j in range(index(size if scans else 0)):
        lines[index(count)] = j
        count += columns[NEW_SQUARES, j] > 0.0
    return count


@helper
def _soft(v: float, threshold: float) -> float:
    return v - min(max(v, -threshold), threshold)


@helper
def _penalise(
    penalty: Any, clock: Any, lines: Array, work: Array, coef: Array, slack: Array,
    fraction: float, left: float,
) -> None:  # fmt: skip
    """Apply the penalty that goes with a `fraction` of the chunk, of which `left` is to come.

    The L1 term and the bounds hold back a sum of gradients, `slack`, so that zeros are exact and
    stay (dual averaging). A fixed penalty is a prior: steps of the inverse curvature H would never
    forget it, and longer ones forget the share ``1 - 1 / (step · H)``, which is applied again.
    """
    l1 = penalty.l1 * (1.0 - clock.share * left if penalty.grows else 1.0)
    for t, j in enumerate(lines):
        ahead = lines[min(t + _AHEAD, len(lines) - 1)]
        _prefetch_column(coef, ahead)
        _prefetch_column(slack, ahead)
        step, squares, factor = work[_STEP, t], work[_SQUARES, t], work[_FACTOR, t]
        due = damping = shrink = 0.0
        for k in range(len(coef)):
            if k == 0 or penalty.l2[k] != penalty.l2[k - 1]:
                l2, due = factor * penalty.l2[k], fraction * work[_SHARE, t]
                if not penalty.grows:
                    due *= max(1.0 - 1.0 / (step * (clock.curvature * squares + l2) + 1e-300), 0.0)
                damping = 1.0 + step * due * l2
                shrink = 1.0 / damping
            origin = penalty.origin[k, j]
            v = coef[k, j] - origin
            if len(slack) and step > 0.0:
                free = v + step * slack[k, j]
                v = _soft(free, step * factor * l1)
                if not penalty.grows:
                    pull = v - _soft(v, step * factor * l1 * due)
                    free, v = free - pull, v - pull
                coef[k, j] = min(max(origin + v * shrink, penalty.lower[j]), penalty.upper[j])
                slack[k, j] = (free - (coef[k, j] - origin) * damping) / step
            else:
                coef[k, j] = origin + v * shrink


@helper
def _set_steps(
    penalty: Any, clock: Any, lengths: float, intercept: bool, columns: Array, lines: Array,
    work: Array, steps: Array,
) -> Any:  # fmt: skip
    """Take in the chunk's squares. Return `lengths`, updated, and the intercept's step.

    The arithmetic has loops of its own, on the lines of `work`, so that it is vectorised.
    """
    shares, squares, own, factors = work[_SHARE], work[_SQUARES], work[_STEP], work[_FACTOR]
    for t, j in enumerate(lines):
        _prefetch_column(columns, lines[min(t + _AHEAD, len(lines) - 1)])
        shares[t], own[t], factors[t] = (
            columns[NEW_SQUARES, j],
            columns[PEAK, j],
            penalty.factors[j],
        )
        squares[t] = columns[SQUARES, j] = columns[SQUARES, j] + clock.stands_for * shares[t]
        columns[NEW_SQUARES, j] = 0.0
    for t in range(len(lines)):
        lengths += clock.stands_for * shares[t] / (own[t] + 1e-300)
    scale = (
        clock.curvature
        * math.sqrt((lengths + intercept * clock.weight) / clock.n_rows)
        / clock.boost
    )
    least_l2 = penalty.l2[0]
    for l2 in penalty.l2:
        least_l2 = min(least_l2, l2)
    for t in range(len(lines)):
        q = scale * math.sqrt(squares[t]) * math.sqrt(own[t]) + factors[t] * least_l2
        step = clock.step if clock.step > 0.0 else 1.0 / q
        own[t] = step if squares[t] > 1e-290 else 0.0
        shares[t] /= squares[t] + 1e-300
    for t, j in enumerate(lines):
        prefetch(steps, lines[min(t + _AHEAD, len(lines) - 1)])
        steps[j] = own[t]
    return lengths, (clock.step or 1.0 / (scale * math.sqrt(clock.weight))) if intercept else 0.0


@borrowing_kernel
def epoch(
    X: Any, loss: Any, order: Array, n_entries: int, penalty: Any, clock: Any, lengths: float,
    columns: Array, steps: Array, coef: Array, slack: Array, bias: Array, intercept: bool,
    lines: Array, work: Array, z: Array, r: Array,
) -> float:  # fmt: skip
    """Update the arrays from `columns` to `bias`. Return `lengths`, the sum behind m, updated.

    `lines` and the four lines of `work` have room for one more than the chunk's columns, and `z`
    and `r` for a row's scores.
    """
    width, penalised = len(bias), len(slack) > 0
    lines = lines[: _measure(X, loss.weights, columns, lines)]
    lengths, bias_step = _set_steps(penalty, clock, lengths, intercept, columns, lines, work, steps)
    for l2 in penalty.l2:
        penalised |= l2 > 0.0
    n_rounds = max(n_entries // (_ENTRIES_PER_PROX * len(lines) + 1), 1) if penalised else 1
    for turn in range(n_rounds):
        for t in range(len(order) * turn // n_rounds, len(order) * (turn + 1) // n_rounds):
            i = order[t]
            prefetch_row(X, order[min(t + 2, len(order) - 1)])
            for k in range(width):
                z[k] = bias[k]
            reach = bias_step + score_row(X, i, steps, coef, z)
            differentiate(loss, i, i + 1, width, z, r)
            damping = 1.0 / (1.0 + clock.curvature * loss.weights[i] * reach)
            for k in range(width):
                r[k] *= damping
                bias[k] -= r[k] * bias_step
            move_row(X, i, order[min(t + 1, len(order) - 1)], steps, r, coef)
        if penalised:
            left = 1.0 - (turn + 1) / n_rounds
            _penalise(penalty, clock, lines, work, coef, slack, 1.0 / n_rounds, left)
    return lengths
