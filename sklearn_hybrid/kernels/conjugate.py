"""Preconditioned conjugate gradients on ``H x = b``, with two rules for when to stop."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .compiler import Array

type Map = Callable[[Array], Array]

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


class Allowance(NamedTuple):
    free: int  # products that large eigenvalues take, which need gain nothing
    pace: float  # the nats that each later one should gain
    total: int  # products at that pace


class PacedSolver:
    """Solves for one `b` after another, and keeps all its directions.

    With rounded products, the short recurrence would have to find the large eigenvalues again and
    again. The method tends to speed up, so it is given up only at half the pace that is wanted.
    """

    def __init__(self, product: Map, solve: Map, size: int, allowance: Allowance) -> None:
        self.product, self.solve, self.allowance = product, solve, allowance
        self._searches, self._images = np.empty((2, 2 * allowance.total, size))
        self._count = 0

    def reduce(self, b: Array, share: float, floor: float) -> Array | None:
        """Reduce the residual to a `share` of `b`, or to `floor` times what old directions leave.

        Returns None on giving up.
        """
        (free, pace, _), wanted = self.allowance, share**2 * float(b.dot(self.solve(b)))
        total, least = np.zeros(len(self._searches)), [math.inf]
        for count in range(self._count, len(total)):
            self._count, searches, images = count, self._searches[:count], self._images[:count]
            lengths = searches @ b
            total[:count] += lengths
            b = b - lengths @ images
            search = self.solve(b)
            least.append(min(float(b.dot(search)), least[-1]))
            if least[-1] <= max(wanted, floor**2 * least[1]):
                return total[:count] @ searches
            judged = len(least) > _WINDOW and count >= free + _WINDOW
            if judged and not least[-1] < least[-_WINDOW] * math.exp(-_WINDOW * pace):
                break
            search = search - (images @ search) @ searches
            image = self.product(search)
            length = np.sqrt(search.dot(image))
            if not length > 0.0:
                break
            self._searches[count], self._images[count] = search / length, image / length
        return None
