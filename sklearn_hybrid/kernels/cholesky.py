"""Upper triangular factors ``RᵀR``, C-ordered. What lies below the diagonal is never read."""

import math
from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from .compiler import Array, borrowing_kernel, helper, kernel
from .rows import index

# SciPy's own wrapper would hold the GIL. A named symbol, unlike an address, can be cached on disk.
llvmlite.binding.add_symbol(
    "sklearn_hybrid_dpotrf", get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
)
_dpotrf = types.ExternalFunction("sklearn_hybrid_dpotrf", types.void(*[types.uintp] * 5))
_LOWER = np.array([ord("L")], np.uint8)


@kernel
def factor_in_place(R: Array) -> bool:
    """Replace a matrix's upper triangle by its factor; false unless it is positive definite."""
    numbers = np.empty(2, np.int32)
    numbers[0] = len(R)
    size = np.uintp(numbers.ctypes.data)
    _dpotrf(np.uintp(_LOWER.ctypes.data), size, np.uintp(R.ctypes.data), size, size + np.uintp(4))
    return numbers[1] == 0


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
def factor_scaled(H: Array, jitter: float, R: Array, scale: Array) -> float:
    """Factor `H` with its diagonal scaled to ``1 + jitter``; return about its least eigenvalue.

    Fills `scale`, with zeros where `H` has no curvature. Returns zero on failure.
    """
    size = len(H)
    x = np.empty(size)
    for a in range(size):
        scale[a] = 1.0 / math.sqrt(H[a, a]) if H[a, a] > 1e-300 else 0.0
        x[a] = math.sin(1.0 + a * a)
    for a in range(size):
        for b in range(index(a), index(size)):
            R[a, b] = H[a, b] * scale[a] * scale[b]
        R[a, a] = 1.0 + jitter
    if not factor_in_place(R):
        return 0.0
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
def solve_scaled(R: Array, scale: Array, g: Array, column: int, out: Array) -> None:
    """Solve with the results of `factor_scaled`, for one column of the flat table `g`."""
    size, width = len(R), len(g) // len(R)
    x = np.empty(size)
    for a in range(size):
        x[a] = g[a * width + column] * scale[a]
    solve_in_place(R, size, x)
    for a in range(size):
        out[a * width + column] = x[a] * scale[a]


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
