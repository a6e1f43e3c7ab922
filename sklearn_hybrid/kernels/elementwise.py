"""Entry-by-entry work on vectors of parameters, shared among threads when they are long."""

from typing import Any

import numpy as np

from .compiler import Array, Kernel, kernel
from .threads import n_threads, part_count, run_slices

_SECONDS_PER_ENTRY = 1.5e-9
# Shorter vectors never pay for a second thread, and are spared the bookkeeping.
_LONG = 100_000


def _piece(v: Any, start: int, stop: int) -> Any:
    if isinstance(v, tuple):
        return type(v)(*(array[start:stop] for array in v))
    return v[start:stop] if np.ndim(v) else v


def shared(function: Kernel, *arguments: Any) -> Any:
    """Return the sum of `function` over slices of its vectors. The last argument is one."""
    size = len(arguments[-1])
    if size < _LONG:
        return function(*arguments)
    parts = run_slices(
        lambda a, b: function(*(_piece(v, a, b) for v in arguments)),
        size,
        part_count(n_threads.get(), size * _SECONDS_PER_ENTRY),
    )
    return np.sum(parts, axis=0).tolist()


@kernel
def _add_ridge(scale: float, gradient: Array, l2: Array, w: Array) -> float:
    total = 0.0
    for j in range(len(w)):
        gradient[j] = scale * gradient[j] + l2[j] * w[j]
        total += l2[j] * w[j] * w[j] + 0.0 * gradient[j]
    return 0.5 * total


def add_ridge(gradient: Array, scale: float, l2: Array, w: Array) -> float:
    """``gradient = scale · gradient + l2 · w``. Return ``Σ l2 w² / 2``, or NaN for a bad entry."""
    return shared(_add_ridge, scale, gradient, l2, w)


@kernel
def _blend(a: float, b: float, x: Array, y: Array, out: Array) -> float:
    for j in range(len(x)):
        out[j] = a * x[j] + b * y[j]
    return 0.0


def blend(a: float, x: Array, b: float, y: Array) -> Array:
    """Return ``a x + b y``."""
    out = np.empty(len(x))
    shared(_blend, a, b, x, y, out)
    return out


@kernel
def _product(x: Array, y: Array, out: Array) -> float:
    for j in range(len(x)):
        out[j] = x[j] * y[j]
    return 0.0


def product(x: Array, y: Array) -> Array:
    out = np.empty(len(x))
    shared(_product, x, y, out)
    return out


@kernel
def _weighted_square(v: Array, weights: Array) -> float:
    total = 0.0
    for j in range(len(v)):
        total += weights[j] * v[j] * v[j]
    return total


def weighted_square(v: Array, weights: Array) -> float:
    return shared(_weighted_square, v, weights)


@kernel
def _slopes(w: Array, gradient: Array, new_w: Array, new_gradient: Array) -> Any:
    before = after = 0.0
    for j in range(len(w)):
        s = new_w[j] - w[j]
        before += s * gradient[j]
        after += s * new_gradient[j]
    return before, after


def slopes(w: Array, gradient: Array, new_w: Array, new_gradient: Array) -> Any:
    """Return the slope along ``new_w - w`` at its two ends."""
    return shared(_slopes, w, gradient, new_w, new_gradient)


@kernel
def step_products(w: Array, gradient: Array, new_w: Array, new_gradient: Array) -> Any:
    """Return ``s·s``, ``s·y`` and ``y·y`` for a step s and its change y of the gradient."""
    ss = sy = yy = 0.0
    for j in range(len(w)):
        s, y = new_w[j] - w[j], new_gradient[j] - gradient[j]
        ss, sy, yy = ss + s * s, sy + s * y, yy + y * y
    return ss, sy, yy


@kernel
def _scale_centred(last: float, inverse: Array, means: Array, g: Array, out: Array) -> float:
    total = 0.0
    for j in range(len(g)):
        out[j] = inverse[j] * (g[j] - means[j] * last)
    for j in range(len(g)):  # apart, so that the order of the sum does not depend on addresses
        total += means[j] * out[j]
    return total


def scale_centred(inverse: Array, means: Array, g: Array) -> Array:
    """Return the step of a diagonal `inverse` that belongs to the columns minus their `means`.

    The intercept comes last, and has no mean.
    """
    out = np.empty(len(g))
    moved = shared(_scale_centred, g[-1], inverse[:-1], means, g[:-1], out[:-1])
    out[-1] = inverse[-1] * g[-1] - moved
    return out
