"""For objectives whose only source of curvature is more gradients: a Hessian must earn its price.

L-BFGS needs about as many iterations for each digit as the square root of the condition number,
and the curvatures that its steps meet bound that number from below, at no cost.
"""

import math

from ..kernels.elementwise import step_products
from .base import Point, Problem
from .direction import Auditor, Direction, Step

# Iterations for which L-BFGS is always left alone: few runs end sooner with a Hessian.
_GRACE = 24
# Curvature is measured on one step in this many.
_STRIDE = 3
# A Hessian is renewed about this often, and the Python around it costs about this many passes.
_RENEWALS, _OVERHEAD = 2.0, 10.0
# Iterations in the first turn of the Hessian, which differences may be too coarse to resolve.
_FIRST_TURN = 40


class Deferred(Auditor):
    """Follows `cheap` until the problem proves ill-conditioned, and then `best`.

    If that does not finish the run, the two take turns that double in length.
    """

    def __init__(self, problem: Problem, cheap: Direction, best: Auditor) -> None:
        super().__init__(problem)
        self.current, self.cheap, self.best = cheap, cheap, best
        self._price = _RENEWALS * (problem.objective.hessian_cost(None, None, True) + _OVERHEAD)
        self._least, self._most = math.inf, 0.0
        self._count, self._turn, self._until = 0, _FIRST_TURN, _GRACE

    def propose(self, point: Point) -> Step:
        return self.current.propose(point)

    def _switch(self, direction: Direction) -> None:
        if direction is not self.current:
            self.current, self._until = direction, self._count + self._turn
            self._turn *= 2

    def learn(self, old: Point, new: Point, length: float) -> None:
        self.current.learn(old, new, length)
        self._count += 1
        if self._count % _STRIDE or self._price == math.inf or old.batch is not None:
            return
        ss, sy, yy = step_products(old.w, old.gradient, new.w, new.gradient)
        if sy > 0.0 and ss > 0.0:
            self._least, self._most = min(self._least, sy / ss), max(self._most, yy / sy)
        if self._count >= self._until and self._most > self._least * self._price**2:
            self._switch(self.cheap if self.current is self.best else self.best)

    def recover(self) -> bool:
        return self.current.recover()

    def audit_cost(self, point: Point) -> float:
        return self.best.audit_cost(point)

    def audit(self, point: Point) -> Step:
        self._switch(self.best)
        return self.best.audit(point)
