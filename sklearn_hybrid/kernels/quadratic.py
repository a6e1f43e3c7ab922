"""Minimise a dense quadratic plus a separable penalty.

`w` is the current point and `g` the quadratic's gradient there; the kernels update both.
"""

import math
from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .rows import index
from .separable import is_smooth_at, shrink, smooth_piece


@helper
def _set(H: Array, w: Array, g: Array, j: int, value: float) -> None:
    change = value - w[j]
    w[j] = value
    for k in range(len(w)):
        g[k] += change * H[j, k]


@kernel
def coordinate_descent(terms: Any, H: Array, w: Array, g: Array, tol: float, budget: float) -> Any:
    """Sweep until one gains at most `tol` of the total or the operations exceed `budget`.

    Returns the gain of the last sweep, and of all.
    """
    total = 0.0
    while True:
        gain = 0.0
        for j in range(len(w)):
            step = 1.0 / H[j, j]
            value = shrink(terms, j, w[j] - step * g[j], step)
            if value != w[j]:
                gain += 0.5 * H[j, j] * (value - w[j]) ** 2
                _set(H, w, g, j, value)
                budget -= len(w)
        budget -= 10 * len(w)
        total += gain
        if not gain > tol * total or budget <= 0.0:
            return gain, total


@kernel
def free_block(terms: Any, H: Array, w: Array) -> Any:
    """Return the coordinates at which the penalty is smooth, and their block of `H`."""
    free, count = np.empty(len(w), np.int64), 0
    for j in range(len(w)):
        free[count] = j
        count += is_smooth_at(terms, j, w[j])
    block = np.empty((count, count))
    for a in range(count):
        for b in range(count):
            block[a, b] = H[free[a], index(free[b])]
    return free[:count], block


@helper
def _solve(R: Array, count: int, x: Array) -> None:
    # x = (RᵀR)⁻¹ x for the upper triangular R[:count, :count].
    for a in range(count):
        x[a] /= R[a, a]
        factor = x[a]
        for b in range(index(a + 1), index(count)):
            x[b] -= factor * R[a, b]
    for a in range(count - 1, -1, -1):
        total = x[a]
        for b in range(index(a + 1), index(count)):
            total -= R[a, b] * x[b]
        x[a] = total / R[a, a]


@helper
def _drop(R: Array, count: int, gone: int) -> None:
    # Remove a column from the factor; Givens rotations make it triangular again.
    for a in range(count):
        for b in range(index(max(gone, a - 1)), index(count - 1)):
            R[a, b] = R[a, b + index(1)]
    for a in range(gone, count - 1):
        radius = math.sqrt(R[a, a] ** 2 + R[a + 1, a] ** 2)
        c, s = R[a, a] / radius, R[a + 1, a] / radius
        for b in range(index(a), index(count - 1)):
            R[a, b], R[a + 1, b] = c * R[a, b] + s * R[a + 1, b], c * R[a + 1, b] - s * R[a, b]


@kernel
def active_set_steps(terms: Any, H: Array, w: Array, g: Array, free: Array, R: Array) -> None:
    """Take Newton steps on the `free` coordinates, whose block of `H` is ``RᵀR``.

    A step ends where a coordinate meets a kink or a bound; that one stays, and the rest go on.
    """
    count = len(free)
    slope, x, direction = np.empty(count), np.empty(count), np.empty(count)
    for a in range(count):
        j = free[a]
        x[a] = w[j]
        slope[a] = g[j] + (terms.l1[j] if w[j] > 0.0 else -terms.l1[j])
    while count:
        for a in range(count):
            direction[a] = -slope[a]
        _solve(R, count, direction)
        step, gone, end = 1.0, -1, 0.0
        for a in range(count):
            low, high = smooth_piece(terms, free[a], w[free[a]])
            edge = high if direction[a] > 0.0 else low
            if abs(edge - x[a]) < step * abs(direction[a]):
                step, gone, end = abs((edge - x[a]) / direction[a]), a, edge
        for a in range(count):
            x[a] += step * direction[a]
            slope[a] *= 1.0 - step
        if gone < 0:
            break
        _set(H, w, g, free[gone], end)
        _drop(R, count, gone)
        count -= 1
        for a in range(gone, count):
            free[a], x[a], slope[a] = free[a + 1], x[a + 1], slope[a + 1]
    for a in range(count):
        low, high = smooth_piece(terms, free[a], w[free[a]])
        _set(H, w, g, free[a], min(max(x[a], low), high))


@kernel
def secant_update(H: Array, s: Array, y: Array) -> None:
    """The BFGS update of `H`, skipped unless the pair has clearly positive curvature."""
    Hs = np.empty(len(s))
    sHs = sy = 0.0
    for a in range(len(s)):
        total = 0.0
        for b in range(len(s)):
            total += H[a, b] * s[b]
        Hs[a] = total
        sHs += s[a] * total
        sy += s[a] * y[a]
    if sHs > 0.0 and 1e-2 * sHs < sy < 1e2 * sHs:
        for a in range(len(s)):
            gain, loss = y[a] / sy, Hs[a] / sHs
            for b in range(len(s)):
                H[a, b] += gain * y[b] - loss * Hs[b]
