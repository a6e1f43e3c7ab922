"""Preconditioned conjugate gradients on ``H x = b``: two recurrences, and two ways to stop."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .compiler import Array

type Map = Callable[[Array], Array]
# Each x, with ``residual · solve(residual)``, for as long as H curves upwards.
type Iterates = Iterator[tuple[Array, float]]

# Products over which the rate of progress is judged.
_WINDOW = 12


def short_iterates(product: Map, solve: Map, b: Array) -> Iterates:
    """The usual recurrence, from zero."""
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


class KeptDirections:
    """Keeps up to `most` directions, and makes each new one conjugate to them all.

    With rounded products, the short recurrence has to find the large eigenvalues again and again.
    """

    def __init__(self, product: Map, solve: Map, size: int, most: int) -> None:
        self.product, self.solve, self.count = product, solve, 0
        self._searches, self._images = np.empty((2, most, size))

    def iterates(self, b: Array) -> Iterates:
        """Start from the best x along the directions so far, and go on while there is room."""
        x = np.zeros(len(b))
        # The second round takes out what the products' rounding has left of the first.
        for _ in range(2 if self.count else 0):
            lengths = self._searches[: self.count] @ b
            x = x + lengths @ self._searches[: self.count]
            b = b - lengths @ self._images[: self.count]
        while True:
            search = self.solve(b)
            yield x, float(b.dot(search))
            if not self._add(search):
                return
            search, image = self._searches[self.count - 1], self._images[self.count - 1]
            length = search.dot(b)
            x, b = x + length * search, b - length * image

    def _add(self, search: Array) -> bool:
        if self.count == len(self._searches):
            return False
        searches, images = self._searches[: self.count], self._images[: self.count]
        search = search - images.dot(search).dot(searches)
        image = self.product(search)
        # What rounding leaves along the old directions would grow from one step to the next.
        left = searches.dot(image)
        search, image = search - left.dot(searches), image - left.dot(images)
        curvature = float(search.dot(image))
        if not curvature > 0.0:
            return False
        factor = curvature**-0.5
        self._searches[self.count], self._images[self.count] = factor * search, factor * image
        self.count += 1
        return True


def newton_step(
    product: Map, solve: Map, b: Array, scale: float, most: int, rounded: bool = False
) -> tuple[Array, int]:
    """Solve more closely as the decrement falls beside `scale`. Return x, and the products.

    Where H shows no positive curvature, x is the best descent direction found so far.
    """
    if rounded:
        iterates = KeptDirections(product, solve, len(b), most).iterates(b)
    else:
        iterates = short_iterates(product, solve, b)
    target = 0.0
    for count, (x, size) in enumerate(iterates):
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
    """Solves for one `b` after another, with the directions of all.

    The method tends to speed up, so it is given up only at half the pace that is wanted.
    """

    def __init__(self, product: Map, solve: Map, size: int, allowance: Allowance) -> None:
        self.solve, self.allowance = solve, allowance
        self._kept = KeptDirections(product, solve, size, 2 * allowance.total)

    def reduce(self, b: Array, share: float, floor: float) -> Array | None:
        """Reduce the residual to a `share` of `b`, or to `floor` times what old directions leave.

        Returns None on giving up.
        """
        (free, pace, _), wanted = self.allowance, share**2 * float(b.dot(self.solve(b)))
        least = [math.inf]
        for x, size in self._kept.iterates(b):
            least.append(min(size, least[-1]))
            if least[-1] <= max(wanted, floor**2 * least[1]):
                return x
            judged = len(least) > _WINDOW and self._kept.count >= free + _WINDOW
            if judged and not least[-1] < least[-_WINDOW] * math.exp(-_WINDOW * pace):
                break
        return None
