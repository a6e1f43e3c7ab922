"""Preconditioned conjugate gradients on ``H x = b``, with two rules for when to stop."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..kernels.compiler import Array

Map = Callable[[Array], Array]

# Products over which the rate of progress is judged.
_WINDOW = 12


def _iterates(product: Map, solve: Map, b: Array) -> Iterator[tuple[Array, float]]:
    """Yield each x from zero on, with ``residual · solve(residual)``, while H curves upwards."""
    x, search = np.zeros(len(b)), solve(b)
    size = float(b.dot(search))
    while True:
        yield x, size
        image = product(search)
        curvature = float(search.dot(image))
        if not curvature > 0.0:
            return
        x, b = x + size / curvature * search, b - size / curvature * image
        preconditioned = solve(b)
        previous, size = size, float(b.dot(preconditioned))
        search = preconditioned + size / previous * search


def newton_step(product: Map, solve: Map, b: Array, scale: float, most: int) -> tuple[Array, int]:
    """Solve more closely as the decrement falls beside `scale`. Return x, and the products.

    Where H shows no positive curvature, x is the best descent direction found so far.
    """
    target = 0.0
    for count, (x, size) in enumerate(_iterates(product, solve, b)):
        if not count:
            target = size * min(max(math.sqrt(size / max(scale, 1e-300)), 1e-6), 0.05)
        elif size <= target or count == most:
            return x, count
    return x if count else solve(b), count + 1


def reduce_at_pace(product: Map, solve: Map, b: Array, share: float, pace: float) -> Array | None:
    """Reduce the residual to a `share` of `b`, or return None if products gain too few nats.

    The method tends to speed up, so it is given up only at half the `pace` that is wanted.
    """
    least: list[float] = []
    for x, size in _iterates(product, solve, b):
        least.append(min([size, *least[-1:]]))
        if size <= share**2 * least[0]:
            return x
        if len(least) > _WINDOW and not least[-1] < least[-_WINDOW] * math.exp(-_WINDOW * pace):
            break
    return None
