"""Minimise a dense quadratic plus a separable penalty.

`w` is the current point and `g` the quadratic's gradient there; the kernels update both.
"""

from typing import Any

import numpy as np

from .cholesky import drop_column, factor_in_place, solve_in_place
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
def active_set_steps(terms: Any, H: Array, w: Array, g: Array) -> bool:
    """Take Newton steps on the coordinates at which the penalty is smooth; false if singular.

    A step ends where a coordinate meets a kink or a bound; that one stays, and the rest go on.
    """
    free, count = np.empty(len(w), np.int64), 0
    for j in range(len(w)):
        free[count] = j
        count += is_smooth_at(terms, j, w[j])
    R = np.empty((count, count))
    for a in range(count):
        for b in range(a, count):
            R[a, index(b)] = H[free[a], index(free[b])]
    if count and not factor_in_place(R):
        return False
    slope, x, direction = np.empty(count), np.empty(count), np.empty(count)
    for a in range(count):
        j = free[a]
        x[a] = w[j]
        slope[a] = g[j] + (terms.l1[j] if w[j] > 0.0 else -terms.l1[j])
    while count:
        for a in range(count):
            direction[a] = -slope[a]
        solve_in_place(R, count, direction)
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
        drop_column(R, count, gone)
        count -= 1
        for a in range(gone, count):
            free[a], x[a], slope[a] = free[a + 1], x[a + 1], slope[a + 1]
    for a in range(count):
        low, high = smooth_piece(terms, free[a], w[free[a]])
        _set(H, w, g, free[a], min(max(x[a], low), high))
    return True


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
