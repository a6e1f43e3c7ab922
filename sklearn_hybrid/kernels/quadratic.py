"""Minimise a dense quadratic plus a separable penalty.

`w` is the current point and `g` the quadratic's gradient there; the kernels update both.
"""

import math
from typing import Any

import numpy as np

from .cholesky import drop_column, factor_in_place, solve_in_place
from .compiler import Array, borrowing_kernel, helper, kernel
from .rows import index
from .separable import is_smooth_at, shrink, smooth_piece

# The operations of a factorisation that is not worth avoiding.
_CHEAP = 1e6
_MOST_SWEEPS = 1000
# The modelled time of what the kernels count as an operation.
SECONDS_PER_OPERATION = 1.2e-10


@helper
def move(H: Array, w: Array, g: Array, j: int, value: float) -> None:
    change = value - w[j]
    w[j] = value
    for k in range(len(w)):
        g[k] += change * H[j, k]


@borrowing_kernel
def add_diagonal(H: Array, l2: Array, noise: float) -> None:
    """Add the L2 term, and enough to keep a matrix with this rounding positive definite."""
    factor = 1.0 + noise * (10.0 + math.sqrt(len(H)))
    for j in range(len(H)):
        total = abs(H[j, j] + l2[j])
        H[j, j] = factor * total if total > 1e-290 else 1.0


@kernel
def _sweep(terms: Any, H: Array, w: Array, g: Array) -> Any:
    """Move each coordinate once. Return the gain, and how many moved, are free, and stopped."""
    gain, moved, free, rested = 0.0, 0, 0, 0
    for j in range(len(w)):
        step = 1.0 / H[j, j]
        value = shrink(terms, j, w[j] - step * g[j], step)
        is_free = is_smooth_at(terms, j, value)
        if value != w[j]:
            gain += 0.5 * H[j, j] * (value - w[j]) ** 2
            moved, rested = moved + 1, rested + (is_smooth_at(terms, j, w[j]) and not is_free)
            move(H, w, g, j, value)
        free += is_free
    return gain, moved, free, rested


@helper
def _newton_price(free: int) -> float:
    return 1e3 + free**2 * (free / 30 + 10)


@kernel
def _coordinate_descent(
    terms: Any, H: Array, w: Array, g: Array, accuracy: float, total: float
) -> Any:
    """Sweep while that is cheaper than Newton steps.

    Returns the `total` gain, whether it is enough, and the operations. A coordinate that comes to
    rest here spares the Newton steps one of their own.
    """
    operations, spent, previous, last = 0.0, 0.0, np.inf, 0
    for count in range(_MOST_SWEEPS):
        gain, moved, free, rested = _sweep(terms, H, w, g)
        total, cost, price = total + gain, (moved + 10.0) * len(w), _newton_price(free)
        operations += cost
        # Where an exact minimum is cheap, only a loose accuracy goes without it.
        may_end = accuracy > (1e-3 if price < _CHEAP else 0.0)
        enough = max(0.03 * accuracy, 1e-4 * (price < _CHEAP)) * total
        if not gain > enough:
            return total, may_end, operations
        spent = max(spent + cost - 3.0 * rested * free**2, 0.0)
        settled = count > 1 and not rested and free == last
        hopeless = not may_end or gain * (gain / previous) ** (price / cost) > enough
        if spent > 0.5 * price or (settled and hopeless):
            break
        previous, last = gain, free
    return total, False, operations


@kernel
def _active_set_steps(terms: Any, H: Array, w: Array, g: Array) -> Any:
    """Take Newton steps on the coordinates at which the penalty is smooth.

    A step ends where a coordinate meets a kink or a bound; that one stays, and the rest go on.
    Returns false if they are singular, and the operations.
    """
    free, count = np.empty(len(w), np.int64), 0
    for j in range(len(w)):
        free[count] = j
        count += is_smooth_at(terms, j, w[j])
    R, operations = np.empty((count, count)), _newton_price(count)
    for a in range(count):
        for b in range(a, count):
            R[a, index(b)] = H[free[a], index(free[b])]
    if count and not factor_in_place(R):
        return False, operations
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
        count, operations = count - 1, operations + 3.0 * count**2
        for a in range(gone, count):
            free[a], x[a], slope[a] = free[a + 1], x[a + 1], slope[a + 1]
    for a in range(count):
        low, high = smooth_piece(terms, free[a], w[free[a]])
        move(H, w, g, free[a], min(max(x[a], low), high))
    return True, operations


@kernel
def minimize(terms: Any, H: Array, w: Array, g: Array, accuracy: float) -> Any:
    """Go on until about `accuracy` of the gain is left.

    Coordinate descent finds the free coordinates, and Newton steps on them take over. Returns
    whether the minimum is exact, and the operations.
    """
    overall = operations = 0.0
    for _ in range(100):
        overall, enough, cost = _coordinate_descent(terms, H, w, g, accuracy, overall)
        operations += cost
        if enough:
            break
        regular, cost = _active_set_steps(terms, H, w, g)
        operations += cost
        if not regular:
            break
        rounding = 0.0
        for j in range(len(w)):
            rounding += 1e-28 * H[j, j] * w[j] * w[j]
        if _sweep(terms, H, w, g)[0] <= 1e-14 * overall + rounding:
            return True, operations
    return False, operations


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
