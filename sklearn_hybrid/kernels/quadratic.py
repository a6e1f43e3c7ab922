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
def move(H: Array, w: Array, g: Array, j: int, value: float) -> None:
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
                move(H, w, g, j, value)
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
        move(H, w, g, free[gone], end)
        drop_column(R, count, gone)
        count -= 1
        for a in range(gone, count):
            free[a], x[a], slope[a] = free[a + 1], x[a + 1], slope[a + 1]
    for a in range(count):
        low, high = smooth_piece(terms, free[a], w[free[a]])
        move(H, w, g, free[a], min(max(x[a], low), high))
    return True


@kernel
def minimize(terms: Any, H: Array, w: Array, g: Array, accuracy: float) -> bool:
    """Go on until about `accuracy` of the gain is left; return whether the minimum is exact.

    Coordinate descent finds the free coordinates. When it has cost as much as a factorisation,
    Newton steps on them take over.
    """
    overall = 0.0
    for _ in range(100):
        size = rounding = 0.0
        for j in range(len(w)):
            size += w[j] != 0.0
            rounding += 1e-28 * H[j, j] * w[j] * w[j]
        budget = 1e3 + size**2 * (size / 30 + 10)
        small = budget < 1e6
        gain, total = coordinate_descent(terms, H, w, g, max(0.03 * accuracy, 1e-4 * small), budget)
        overall += total
        if gain <= 0.03 * accuracy * overall and (accuracy > 1e-3 or not small) and accuracy:
            break
        if not active_set_steps(terms, H, w, g):
            break
        if coordinate_descent(terms, H, w, g, 0.0, 0.0)[0] <= 1e-14 * overall + rounding:
            return True
    return False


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
