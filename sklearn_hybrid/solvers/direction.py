"""The part of a descent method that says where to go."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from ..kernels import elementwise
from ..kernels.compiler import Array
from .base import Point, Problem


class Step(NamedTuple):
    """A path to search, whose length 1 is the proposal.

    Attributes
    ----------
    origin : Point
        Where the path starts.
    at : callable
        Maps a length to feasible parameters.
    decrement : float
        The decrease that the direction's model predicts.
    faithful : bool
        Whether that model is so close to the Hessian that `decrement` estimates the gap.
    error : float
        The share of the parameters' error that a faithful step is expected to leave.
    straight : bool
        Whether the path is a line on which the objective is smooth.
    armijo : float
        The share of the first-order decrease that a step must deliver.
    steep : float
        A full step that leaves this share of the slope is lengthened.
    may_estimate : bool
        Whether the search may end on an interpolated point, though the function is not quadratic.
    """

    origin: Point
    at: Callable[[float], Array]
    decrement: float
    faithful: bool = False
    error: float = 1.0
    straight: bool = False
    armijo: float = 1e-4
    steep: float = math.inf
    may_estimate: bool = False


def along(point: Point, direction: Array, faithful: bool = False, error: float = 1.0) -> Step:
    """Return the step ``w + t · direction`` of a smooth objective."""
    decrement = -0.5 * float(point.gradient.dot(direction))
    return Step(
        point,
        lambda t: elementwise.blend(1.0, point.w, t, direction),
        decrement,
        faithful,
        error,
        True,
    )


def towards(problem: Problem, point: Point, target: Array, decrement: float) -> Step:
    """Return the step to a feasible `target`, which a full step reaches exactly, zeros and all."""

    def at(t: float) -> Array:
        if t == 1.0:
            return target
        w = elementwise.blend(1.0 - t, point.w, t, target)
        return problem.penalty.project(w) if problem.penalty.has_bounds else w

    return Step(point, at, decrement)


class Direction(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def propose(self, point: Point) -> Step: ...

    def learn(self, old: Point, new: Point, length: float) -> None:  # noqa: B027
        """Take note of an accepted step. Both points are on the same batch."""

    def inherit(self, earlier: Direction | None) -> None:  # noqa: B027
        """Take over what `earlier` knew of the same loss under another penalty."""

    def recover(self) -> bool:
        """Improve or reset the model after a useless step; false if nothing is left to try."""
        return False

    def escalate(self) -> bool:
        """Buy a better model at any price, since the run would end short; false if none is left."""
        return False


class Auditor(Direction):
    """A direction that can be faithful on request."""

    @abstractmethod
    def audit_cost(self, point: Point) -> float: ...

    @abstractmethod
    def audit(self, point: Point) -> Step:
        """Propose from a fresh model, the cheapest that proves faithful."""
