"""Stochastic update rules, and an epoch of them over the rows of X.

A coordinate that a mini-batch does not touch is left alone. When it is next read, one implicit
step makes up for the penalty and the mean gradient that it missed; this has the same fixed points
as the steps that it replaces.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, generic, helper, kernel
from .losses import differentiate
from .partial import prefetch
from .rows import (
    DenseColumns,
    DenseRows,
    SparseRows,
    centred_entry,
    column_ahead,
    index,
    prefetch_row,
    row_span,
)
from .separable import Separable, shrink

PLAIN, ADAGRAD, ADADELTA, ADAM = range(4)
# The published defaults of Adadelta and Adam.
_ADADELTA_DECAY, _ADADELTA_FLOOR = 0.95, 1e-6
_ADAM_FIRST, _ADAM_SECOND, _FLOOR = 0.9, 0.999, 1e-8
# Rows come in random order, so each is asked for this many turns before its own.
_ROWS_AHEAD = 4
# The same for the coordinates that they touch.
_AHEAD = 24


class Stepper(NamedTuple):
    """The state of a stochastic run. Gradients and penalties are those of the whole sum."""

    w: Array
    anchor: Array  # the gradient that variance reduction adds back; else zero
    rate: Array  # each coordinate's latest step, without the schedule's factor
    length: Array  # a typical change of each coordinate
    unit: float  # a typical change of the objective
    moments: Array  # (n_params, 3): the adaptive rules' two averages, and their count
    total: Array  # the sum of the iterates
    updated: Array  # the number of steps that each coordinate has had
    l2: Array
    terms: Any
    rule: int


def packed(state: Stepper) -> Stepper:
    """Return a copy in which what a step reads of a coordinate lies side by side, from `w` on."""
    names = ("w", "anchor", "rate", "total", "updated", "l2")
    arrays = [getattr(state, name) for name in names] + list(state.terms)
    table = np.stack([array.view(np.float64) for array in arrays], axis=1)
    views = [column.view(array.dtype) for column, array in zip(table.T, arrays, strict=True)]
    fields: dict[str, Any] = dict(zip(names, views, strict=False))
    return state._replace(terms=Separable(*views[len(names) :]), **fields)


@helper
def _prefetch_packed(state: Any, j: int) -> None:
    stride = state.w.strides[0] // 8
    if stride > 1:
        prefetch(state.w, j * stride)
        prefetch(state.w, j * stride + stride - 1)


@helper
def _advance(state: Any, j: int, gradient: float, step: float, until: int) -> None:
    damping = 1.0 / (1.0 + step * state.l2[j])
    state.w[j] = shrink(state.terms, j, (state.w[j] - step * gradient) * damping, step * damping)
    state.total[j] += (until - state.updated[j]) * state.w[j]
    state.updated[j] = until


@helper
def _catch_up(state: Any, j: int, now: int, factor: float) -> None:
    _advance(state, j, state.anchor[j], (now - state.updated[j]) * factor * state.rate[j], now)


@helper
def _adapt(state: Any, j: int, gradient: float) -> float:
    # The rules see each coordinate in its own units, so that they need no scaling of X.
    scale = state.length[j] / state.unit
    g = scale * gradient
    first, second, count = state.moments[j, 0], state.moments[j, 1], state.moments[j, 2] + 1.0
    if state.rule == ADAGRAD:
        second += g * g
        rate = 1.0 / (math.sqrt(second) + _FLOOR)
    elif state.rule == ADADELTA:
        second += (1.0 - _ADADELTA_DECAY) * (g * g - second)
        rate = math.sqrt((first + _ADADELTA_FLOOR) / (second + _ADADELTA_FLOOR))
        first += (1.0 - _ADADELTA_DECAY) * ((rate * g) ** 2 - first)
    else:
        first += max(1.0 - _ADAM_FIRST, 1.0 / count) * (g - first)
        second += max(1.0 - _ADAM_SECOND, 1.0 / count) * (g * g - second)
        rate, gradient = 1.0 / (math.sqrt(second) + _FLOOR), first / scale
    state.moments[j, 0], state.moments[j, 1], state.moments[j, 2] = first, second, count
    state.rate[j] = rate * scale * state.length[j]
    return gradient


@helper
def _update(state: Any, j: int, gradient: float, now: int, factor: float) -> None:
    gradient += state.anchor[j]
    if state.rule != PLAIN:
        gradient = _adapt(state, j, gradient)
    _advance(state, j, gradient, factor * state.rate[j], now + 1)


@borrowing_kernel
def update_all(state: Any, gradient: Array, now: int, factor: float) -> None:
    """Take step number `now` on every coordinate."""
    if state.rule == PLAIN:
        # Without the test of the rule in it, the loop vectorises.
        for j in range(len(gradient)):
            _advance(state, j, gradient[j] + state.anchor[j], factor * state.rate[j], now + 1)
        return
    for j in range(len(gradient)):
        _update(state, j, gradient[j], now, factor)


@kernel
def catch_up_all(state: Any, now: int, factor: float) -> None:
    for j in range(len(state.w)):
        _catch_up(state, j, now, factor)


def epoch_work(n_lines: int, width: int) -> tuple[Array, ...]:
    """Return the work space of `row_epoch`."""
    lines = np.empty(n_lines, np.int64), np.empty(n_lines + 1, np.uint64)
    return *lines, *np.empty((3, width, n_lines)), *np.empty((3, width)), np.empty((width, 2))


@generic
def _place(X: Any, numbers: Array, first: int, j: int) -> Any:
    """Return the place of column `j` among the lines that a mini-batch touches."""


@_place.register(DenseRows, DenseColumns)
def _dense_place(X: Any, numbers: Array, first: int, j: int) -> Any:
    return j


@_place.register(SparseRows)
def _sparse_place(X: Any, numbers: Array, first: int, j: int) -> Any:
    return index(numbers[j] - first)


@helper
def _add_row(X: Any, i: int, numbers: Array, first: int, factor: float, out: Array) -> None:
    for position in range(*row_span(X, i)):
        j, x = centred_entry(X, i, position)
        out[_place(X, numbers, first, j)] += x * factor


@borrowing_kernel
def row_epoch(
    X: Any,
    shift: Array,
    always: Array,
    loss: Any,
    width: int,
    state: Any,
    order: Array,
    inverse_chances: Array,
    batch_size: int,
    factors: Array,
    now: int,
    memory: Array,
    saga: bool,
    work: Any,
) -> None:
    """Take one step for each of `factors`, on consecutive mini-batches of the rows in `order`.

    `always` lists the lines of the parameter table that every row touches: columns that are
    centred implicitly, by `shift`, and the intercept, whose `shift` is -1. `memory`, unless empty,
    has the residuals that `state.anchor` was summed from; with `saga` both follow the run.
    """
    w, n_lines = state.w, len(state.w) // width
    # A mini-batch numbers the lines that it touches, from `first` on, and works on a copy of them:
    # for each score the parameters, their gradient, and SAGA's change of the anchor.
    numbers, touched, local, sums, changes, z, r, bias, totals = work
    for line in range(n_lines):
        numbers[line] = -1
    first = count = 0
    for step in range(len(factors)):
        batch = order[step * batch_size : (step + 1) * batch_size]
        first, count = first + count, 0
        for line in always:
            numbers[line], touched[count] = first + count, line
            count += 1
        for t, i in enumerate(batch if count < n_lines else batch[:0]):
            prefetch_row(X, order[min(step * batch_size + t + _ROWS_AHEAD, len(order) - 1)])
            for position in range(*row_span(X, i)):
                prefetch(numbers, np.int64(column_ahead(X, position, _AHEAD)))
                j, x = centred_entry(X, i, position)
                # A branch here could not be predicted.
                known = numbers[j]
                numbers[j] = known + (known < first) * (first + count - known)
                touched[index(count)] = j
                count += known < first
        for k in range(width):
            bias[k] = totals[k, 0] = totals[k, 1] = 0.0
            for c in range(count):
                _prefetch_packed(state, np.int64(touched[min(c + _AHEAD, count - 1)]) * width + k)
                p = touched[c] * index(width) + index(k)
                _catch_up(state, p, now + step, factors[step])
                local[k, c], sums[k, c], changes[k, c] = w[p], 0.0, 0.0
                if c < len(always):
                    bias[k] -= shift[c] * w[p]
        for t, i in enumerate(batch):
            prefetch_row(X, order[min(step * batch_size + t + _ROWS_AHEAD, len(order) - 1)])
            for k in range(width):
                score = bias[k]
                for position in range(*row_span(X, i)):
                    j, x = centred_entry(X, i, position)
                    score += x * local[k, _place(X, numbers, first, j)]
                z[k] = score
            differentiate(loss, i, i + 1, width, z, r)
            for k in range(width):
                change = r[k]
                if len(memory):
                    change -= loss.weights[i] * memory[i * width + k]
                    if saga:
                        memory[i * width + k] = z[k]
                estimate = change * inverse_chances[i] / len(batch)
                totals[k, 0] += estimate
                totals[k, 1] += change
                _add_row(X, i, numbers, first, estimate, sums[k])
                if saga:
                    _add_row(X, i, numbers, first, change, changes[k])
        for c in range(count):
            offset = shift[c] if c < len(always) else 0.0
            for k in range(width):
                p = touched[c] * index(width) + index(k)
                _update(state, p, sums[k, c] - offset * totals[k, 0], now + step, factors[step])
                if saga:
                    state.anchor[p] += changes[k, c] - offset * totals[k, 1]
