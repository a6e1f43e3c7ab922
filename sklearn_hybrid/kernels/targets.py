"""The centring of regression targets."""

import numpy as np

from .compiler import Array, borrowing_kernel, kernel


@kernel
def centre_columns(Y: Array, weights: Array, moves: bool, out: Array, summary: Array) -> None:
    """Fill `out` with `Y` minus its weighted means, or as it is unless it `moves`.

    `summary` starts at zero, and gets a line of the means and one of the weighted squares.
    """
    (n, width), means, squares = Y.shape, summary[0], summary[1]
    if moves:
        # Deviations from an actual row are exactly zero in a constant column.
        total, heavy = 0.0, 0
        for i in range(n):
            total += weights[i]
        while heavy + 1 < n and weights[heavy] < 0.5 * total / n:
            heavy += 1
        origin = Y[heavy].copy()
        _add_deviations(Y, weights, origin, means, squares)
        for k in range(width):
            means[k], squares[k] = origin[k] + means[k] / total, 0.0
    _add_deviations(Y, weights, means, np.zeros(width), squares)
    if width == 1:
        center = means[0]
        for i in range(n):
            out.flat[i] = Y.flat[i] - center
        return
    for i in range(n):
        for k in range(width):
            out[i, k] = Y[i, k] - means[k]


@borrowing_kernel
def _add_deviations(Y: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    n, width = Y.shape
    if width == 1:
        center, total, square = origin[0], 0.0, 0.0
        for i in range(n):
            y = Y.flat[i] - center
            total, square = total + weights[i] * y, square + weights[i] * y * y
        sums[0], squares[0] = total, square
        return
    for i in range(n):
        for k in range(width):
            y = Y[i, k] - origin[k]
            sums[k] += weights[i] * y
            squares[k] += weights[i] * y * y
