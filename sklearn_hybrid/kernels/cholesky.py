"""Upper triangular factors ``RᵀR``, C-ordered. What lies below the diagonal is never read."""

import functools
import math
from typing import Any

import numpy as np

from .compiler import Array, borrowing_kernel, helper, kernel
from .rows import index
from .threads import n_threads, part_count, run_parts
from .tiles import SECONDS_PER_FLOP, SLACK, TILE_COLUMNS, TILE_LINES, add_product, line_length

# Lines that are finished before the rest is updated: enough to pay for a trip through it.
_PANEL = 128
# No update of a smaller matrix pays for a second thread.
_SHARED_SIZE = 500


@helper
def _finish_line(R: Array, first: int, a: int, plus: Array, minus: Array) -> bool:
    """Take the lines from `first` off line `a`, scale it, and copy it with both signs."""
    low, high = index(a), index(len(R))
    for k in range(first, a):
        factor = R[k, a]
        for b in range(low, high):
            R[a, b] -= factor * R[k, b]
    if not R[a, a] > 0.0:
        return False
    factor = 1.0 / math.sqrt(R[a, a])
    for b in range(low, high):
        value = factor * R[a, b]
        R[a, b], plus[b], minus[b] = value, value, -value
    return True


@kernel
def _panels(size: int) -> Array:
    """Return the work space for the finished lines of a panel, with both signs."""
    panels = np.empty((2, min(size, _PANEL) * line_length(size) + SLACK))
    for k in range(panels.shape[1]):
        panels[0, k] = 0.0
    return panels


@kernel
def _finish_panel(R: Array, top: int, panels: Array) -> bool:
    size, flat, plus, minus = len(R), R.reshape(-1), panels[0], panels[1]
    line, end = line_length(size), min(top + _PANEL, size)
    for first in range(top, end, TILE_LINES):
        strides, shape = (
            (1, line, line, size),
            (min(TILE_LINES, end - first), first - top, size - first),
        )
        add_product(minus[first:], plus[first:], flat[first * (size + 1) :], strides, shape, False)
        for a in range(first, first + shape[0]):
            if not _finish_line(R, first, a, plus[(a - top) * line :], minus[(a - top) * line :]):
                return False
    return True


@kernel
def _subtract_panel(R: Array, end: int, panels: Array, first: int, last: int) -> None:
    """Take the panel that ends at line `end` off the columns `first` to `last` of the rest."""
    size, flat = len(R), R.reshape(-1)
    line = line_length(size)
    for j in range(first, last, TILE_COLUMNS):
        width = min(TILE_COLUMNS, last - j)
        strides, shape = (1, line, line, size), (j + width - end, _PANEL, width)
        add_product(panels[1][end:], panels[0][j:], flat[end * size + j :], strides, shape, False)


@kernel
def factor_in_place(R: Array) -> bool:
    """Replace a matrix's upper triangle by its factor; false unless it is positive definite.

    With `tiles` this takes half the time of OpenBLAS's on processors with AVX-512.
    """
    panels = _panels(len(R))
    for top in range(0, len(R), _PANEL):
        if not _finish_panel(R, top, panels):
            return False
        _subtract_panel(R, top + _PANEL, panels, top + _PANEL, len(R))
    return True


def _subtract_part(R: Array, panels: Array, edges: Array, part: int) -> None:
    _subtract_panel(R, edges[0], panels, edges[part], edges[part + 1])


def _factor_in_parts(R: Array) -> bool:
    """`factor_in_place`, with threads that share the area of each update."""
    size, panels = len(R), _panels(len(R))
    for top in range(0, size, _PANEL):
        if not _finish_panel(R, top, panels):
            return False
        end = min(top + _PANEL, size)
        n_parts = part_count(n_threads.get(), (size - end) ** 2 * _PANEL * SECONDS_PER_FLOP)
        edges = end + ((size - end) * np.sqrt(np.linspace(0.0, 1.0, n_parts + 1))).astype(int)
        run_parts(functools.partial(_subtract_part, R, panels, edges), n_parts)
    return True


@borrowing_kernel
def solve_in_place(R: Array, count: int, x: Array) -> None:
    """``x = (RᵀR)⁻¹ x`` for the first `count` lines and columns of `R`."""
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


@kernel
def _scale(H: Array, jitter: float, R: Array, scale: Array) -> None:
    for a in range(len(H)):
        scale[a] = 1.0 / math.sqrt(H[a, a]) if H[a, a] > 1e-300 else 0.0
    for a in range(len(H)):
        for b in range(index(a), index(len(H))):
            R[a, b] = H[a, b] * scale[a] * scale[b]
        R[a, a] = 1.0 + jitter


@kernel
def _least_eigenvalue(R: Array) -> float:
    size = len(R)
    x = np.empty(size)
    for a in range(size):
        x[a] = math.sin(1.0 + a * a)
    # Inverse iteration from an irregular vector. It errs upwards, by about the fourth root of size.
    squares = before = 0.0
    for _ in range(2):
        solve_in_place(R, size, x)
        before, squares = squares, 0.0
        for a in range(size):
            squares += x[a] * x[a]
    least = math.sqrt(before / squares / math.sqrt(size))
    return least if least > 0.0 else 0.0


@kernel
def factor_scaled(H: Array, jitter: float, R: Array, scale: Array) -> float:
    """Factor `H` with its diagonal scaled to ``1 + jitter``; return about its least eigenvalue.

    Fills `scale`, with zeros where `H` has no curvature. Returns zero on failure.
    """
    _scale(H, jitter, R, scale)
    return _least_eigenvalue(R) if factor_in_place(R) else 0.0


def factor_on_threads(H: Array, jitter: float, R: Array, scale: Array) -> float:
    """`factor_scaled`, on the threads of the run in progress."""
    if len(H) < _SHARED_SIZE:
        return factor_scaled(H, jitter, R, scale)
    _scale(H, jitter, R, scale)
    return _least_eigenvalue(R) if _factor_in_parts(R) else 0.0


@kernel
def solve_scaled(R: Array, scale: Array, g: Array, column: int, out: Array) -> None:
    """Solve with the results of `factor_scaled`, for one column of the flat table `g`."""
    size, width = len(R), len(g) // len(R)
    x = np.empty(size)
    for a in range(size):
        x[a] = g[a * width + column] * scale[a]
    solve_in_place(R, size, x)
    for a in range(size):
        out[a * width + column] = x[a] * scale[a]


@kernel
def solve_each(R: Array, scales: Array, g: Array, first: int, last: int, out: Array) -> None:
    """`solve_scaled` for the columns `first` to `last`, each with its own factor."""
    for k in range(first, last):
        solve_scaled(R[k], scales[k], g, k, out)


@helper
def _substitute(R: Array, X: Array, minus: Array, a: int, others: Any, transposed: bool) -> None:
    width = X.shape[1]
    for b in others:
        factor = R[b, a] if transposed else R[a, b]
        for k in range(width):
            X[a, k] -= factor * X[b, k]
    factor = 1.0 / R[a, a]
    for k in range(width):
        X[a, k] *= factor
        minus[index(a * width + k)] = -X[a, k]


@kernel
def solve_table(R: Array, X: Array) -> None:
    """``X = (RᵀR)⁻¹ X``, for all columns at once."""
    (size, width), flat, out = X.shape, R.reshape(-1), X.reshape(-1)
    minus = np.empty(size * width + SLACK)
    for k in range(len(minus)):
        minus[k] = 0.0
    for first in range(0, size, TILE_LINES):
        last = min(first + TILE_LINES, size)
        shape = (last - first, first, width)
        add_product(
            flat[first:], minus, out[first * width :], (1, size, width, width), shape, False
        )
        for a in range(first, last):
            _substitute(R, X, minus, a, range(first, a), True)
    for last in range(size, 0, -TILE_LINES):
        first = max(last - TILE_LINES, 0)
        strides, shape = (size, 1, width, width), (last - first, size - last, width)
        add_product(
            flat[first * size + last :],
            minus[last * width :],
            out[first * width :],
            strides,
            shape,
            False,
        )
        for a in range(last - 1, first - 1, -1):
            _substitute(R, X, minus, a, range(a + 1, last), False)


def solve_shared(R: Array, scale: Array, g: Array) -> Array:
    """Return `solve_scaled` for all columns of the flat table `g`."""
    if len(g) == len(scale):
        out = np.empty(len(g))
        solve_scaled(R, scale, g, 0, out)
        return out
    scaled = g.reshape(len(scale), -1) * scale[:, None]
    solve_table(R, scaled)
    return (scaled * scale[:, None]).ravel()


@helper
def drop_column(R: Array, count: int, gone: int) -> Any:
    """Remove a column from the factor; Givens rotations make it triangular again."""
    for a in range(count):
        for b in range(index(max(gone, a - 1)), index(count - 1)):
            R[a, b] = R[a, b + index(1)]
    for a in range(gone, count - 1):
        radius = math.sqrt(R[a, a] ** 2 + R[a + 1, a] ** 2)
        c, s = R[a, a] / radius, R[a + 1, a] / radius
        for b in range(index(a), index(count - 1)):
            R[a, b], R[a + 1, b] = c * R[a, b] + s * R[a + 1, b], c * R[a + 1, b] - s * R[a, b]


@kernel
def unscaled(R: Array, scale: Array) -> Array:
    """Return the upper triangle of `R`, with its columns divided by `scale`; zero where that is."""
    out = np.empty(R.shape)
    for i in range(len(R)):
        for j in range(len(R)):
            out[i, j] = R[i, j] / scale[j] if j >= i and scale[j] > 0.0 else 0.0
    return out
