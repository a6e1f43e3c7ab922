"""The recursion of L-BFGS, and tables of parameters. `start` and `stop` give a slice."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from . import lanes
from .compiler import Array, helper, kernel
from .lanes import LANES, zeros
from .partial import load_part, store_part
from .rows import index

# Entries of a vector that stay in the first-level cache while many others stream past.
_TILE = 2048
# How far one step may change the scale of the initial matrix.
_MOST_RESCALING = 4.0


@register_jitable
def rescaled(gamma: float, best: float) -> float:
    """Return the next multiple of the initial inverse, from the length that would have been `best`.

    The usual ``s·y / y·H y`` follows the stiffest directions, which the pairs already hold, and
    costs a second solve.
    """
    return gamma * min(max(best, 1.0 / _MOST_RESCALING), _MOST_RESCALING)


@kernel
def store_pair(
    w: Array, gradient: Array, new_w: Array, new_gradient: Array, scale: float, S: Array, Y: Array,
    k: int, count: int, full_y: Array, ys: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Store the scaled step in ``S[k]``, the gradient's change in ``Y[k]``, and ``ys = S y``."""
    for j in range(index(start), index(stop)):
        S[k, j] = scale * (new_w[j] - w[j])
        Y[k, j] = full_y[j] = scale * (new_gradient[j] - gradient[j])
    for other, product in enumerate(dots(S[:count], full_y, start, stop)):
        ys[other] = product


@kernel
def dots(M: Array, v: Array, start: int, stop: int) -> Array:
    """Return ``M @ v``."""
    out = np.empty(len(M))
    for k in range(len(M)):
        out[k] = 0.0
    for first in range(start, stop, _TILE):
        for k in range(len(M)):
            total = 0.0
            for j in range(index(first), index(min(first + _TILE, stop))):
                total += M[k, j] * v[j]
            out[k] += total
    return out


@kernel
def combine(a: float, v: Array, M: Array, b: Array, out: Array, start: int, stop: int) -> None:
    """``out = a v + b @ M``."""
    for first in range(start, stop, _TILE):
        low, high = index(first), index(min(first + _TILE, stop))
        for j in range(low, high):
            out[j] = a * v[j]
        for k in range(len(M)):
            factor = b[k]
            for j in range(low, high):
                out[j] += factor * M[k, j]


@helper
def _place(newest: int, age: int, count: int) -> Any:
    """Return where a pair is in the ring, without the division that ``%`` would take."""
    return index(newest - age + (count if age > newest else 0))


@kernel
def first_loop(ys: Array, newest: int, sg: Array) -> Array:
    """Return minus the alphas of the L-BFGS recursion, from ``ys[a, b] = y_a·s_b`` and ``S g``."""
    count = len(sg)
    alpha = np.empty(count)
    for age in range(count):
        a = _place(newest, age, count)
        total = sg[a]
        for younger in range(age):
            b = _place(newest, younger, count)
            total += alpha[b] * ys[b, a]
        alpha[a] = -total
    return alpha


@kernel
def second_loop(ys: Array, newest: int, alpha: Array, yr: Array, gamma: float) -> Array:
    """Return the coefficients ``beta - alpha`` of the steps in the descent direction."""
    count = len(yr)
    out = np.empty(count)
    for age in range(count - 1, -1, -1):
        a = _place(newest, age, count)
        total = gamma * yr[a]
        for older in range(age + 1, count):
            b = _place(newest, older, count)
            total -= out[b] * ys[a, b]
        out[a] = total + alpha[a]
    return out


@kernel
def first_half(S: Array, Y: Array, ys: Array, newest: int, g: Array) -> Any:
    """Return the result of `first_loop`, and the vector that the initial matrix multiplies."""
    alpha, q = first_loop(ys, newest, dots(S, g, 0, len(g))), np.empty(len(g))
    combine(1.0, g, Y, alpha, q, 0, len(g))
    return alpha, q


@kernel
def second_half(
    S: Array, Y: Array, ys: Array, newest: int, alpha: Array, r: Array, gamma: float, out: Array
) -> None:
    """Put the descent direction in `out`, given that product as ``gamma · r``."""
    steps = second_loop(ys, newest, alpha, dots(Y, r, 0, len(r)), gamma)
    combine(-gamma, r, S, steps, out, 0, len(r))


@kernel
def diagonal_direction(
    S: Array, Y: Array, ys: Array, newest: int, count: int, g: Array, inverse: Array, gamma: float,
    out: Array,
) -> None:  # fmt: skip
    """Both halves, for the first `count` pairs and the initial matrix ``gamma · diag(inverse)``."""
    alpha, q = first_half(S[:count], Y[:count], ys, newest, g)
    for j in range(len(q)):
        q[j] *= inverse[j]
    second_half(S[:count], Y[:count], ys, newest, alpha, q, gamma, out)


@kernel
def centre_gradient(g: Array, means: Array) -> Array:
    """Return the flat table `g`, minus `means` times its last line."""
    out, end = np.empty(len(g)), len(g) // (len(means) + 1) * len(means)
    width = len(g) - end
    for j in range(len(means)):
        for k in range(0, width, LANES):
            last = load_part(zeros(LANES), g, end + k, width - k)
            part = load_part(last, g, j * width + k, width - k) - last * means[j]
            store_part(part, out, j * width + k, width - k)
    for k in range(end, len(g)):
        out[k] = g[k]
    return out


@kernel
def solve_centred(inverse: Array, g: Array) -> Array:
    """Return the flat ``inverse · (g - c)``, with a c for each line that makes it sum to zero."""
    out, width, zero = np.empty(len(g)), inverse.shape[1], zeros(LANES)
    for first in range(0, len(g), width):
        end, steps, weights = first + width, zero, zero
        for k in range(first, end, LANES):
            part = load_part(zero, inverse, k, end - k)
            steps, weights = steps + part * load_part(zero, g, k, end - k), weights + part
        c = lanes.total(steps) / lanes.total(weights)
        for k in range(first, end, LANES):
            part = (load_part(zero, g, k, end - k) - c) * load_part(zero, inverse, k, end - k)
            store_part(part, out, k, end - k)
    return out
