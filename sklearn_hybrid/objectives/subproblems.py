"""Quadratic models of an objective on a working set, minimised with L1 terms and bounds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..kernels import quadratic, separable
from ..kernels.compiler import Array
from ..kernels.separable import Separable

# A float64 Hessian that fails to factor with this much allowance has some other trouble.
_MOST_NOISE = 1e-11


def highest(priority: Array, count: int) -> Array:
    """Return the places of the `count` highest. `argpartition` is slow where many are equal."""
    if count >= len(priority):
        return np.arange(len(priority))
    least = np.partition(priority, -count)[-count]
    above = (~(priority <= least)).nonzero()[0][:count]
    return np.concatenate([above, (priority == least).nonzero()[0][: count - len(above)]])


class Minimum(NamedTuple):
    w: Array
    decrease: float
    exact: bool
    seconds: float  # as modelled, on one thread
    gave_up: bool = False  # before the accuracy that was asked for


class Subproblem(ABC):
    """`noise` is the rounding error of the model's entries, relative to its diagonal."""

    noise = 1.0

    @abstractmethod
    def minimize(self, terms: Separable, start: Array, g: Array, accuracy: float) -> Minimum:
        """Go from `start`, where the gradient is `g`, until `accuracy` of the gain is left."""

    def learn(self, s: Array, y: Array) -> None:  # noqa: B027
        """Take note of a step and of its change of the gradient."""


class DenseSubproblem(Subproblem):
    """Has the Hessian itself, so correlated columns do no harm. Takes `H` over."""

    def __init__(self, H: Array, noise: float, l2: Array) -> None:
        self.H, self.noise = np.ascontiguousarray(H), noise
        quadratic.add_diagonal(self.H, l2, noise)

    def minimize(self, terms: Separable, start: Array, g: Array, accuracy: float) -> Minimum:
        seconds = 0.0
        while True:
            w, slope = start.copy(), g.copy()
            exact, operations = quadratic.minimize(terms, self.H, w, slope, accuracy)
            seconds += operations * quadratic.SECONDS_PER_OPERATION
            if exact or accuracy or self.noise > _MOST_NOISE:
                break
            # A block failed to factor, so the rounding is worse than stated, as it is where sparse
            # columns were centred after their products were summed.
            self.noise *= 30.0
            self.H.flat[:: len(w) + 1] *= 1.0 + 10.0 * self.noise
        change = 0.5 * float((g + slope).dot(w - start)) + separable.l1_change(terms.l1, start, w)
        return Minimum(w, -change, exact, seconds)

    def learn(self, s: Array, y: Array) -> None:
        quadratic.secant_update(self.H, s, y)
