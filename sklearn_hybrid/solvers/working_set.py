"""Proximal Newton directions on a working set, for L1 and bounds.

The working set has the free coordinates and the others that most want to move. The quadratic model
on it is solved exactly, so zeros are exact and correlated columns do no harm.
"""

import math

import numpy as np
from scipy.linalg import lapack

from ..kernels import quadratic, separable
from ..kernels.compiler import Array
from ..kernels.separable import Separable
from .base import Point, Problem
from .curvature import Pace
from .direction import Auditor, Direction, Step, towards

# Candidates always admitted, so that the set can grow from nothing.
_LEAST_ROOM = 16
# The set is filled up with likely candidates while its Hessian costs fewer passes than this.
_CHEAP = 3.0
# Beyond this many passes, and the work so far, a Hessian is left for the fallback direction.
_DEAR = 30.0
# The set is chosen again when the outside's squared slopes exceed this share of the inside's.
_OUTSIDE = 0.2


def minimize_quadratic(H: Array, w: Array, g: Array, terms: Separable, thorough: bool) -> bool:
    """Move `w` to the minimum of the model, updating its gradient `g`; return whether exactly.

    Coordinate descent finds the free coordinates. When it has cost as much as a factorisation,
    Newton steps on them take over. Unless `thorough`, a large problem ends when descent slows.
    """
    overall = 0.0
    for _ in range(100):
        size = np.count_nonzero(w)
        budget = 5e4 + size**2 * (size / 30 + 20)
        gain, total = quadratic.coordinate_descent(terms, H, w, g, 1e-4, budget)
        overall += total
        if not thorough and gain <= 1e-4 * total and budget > 1e6:
            return False
        free, block = quadratic.free_block(terms, H, w)
        if len(free):
            factor, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
            if failed:
                return False
            quadratic.active_set_steps(terms, H, w, g, free, factor.T)
        if quadratic.coordinate_descent(terms, H, w, g, 0.0, 0.0)[0] <= 1e-14 * overall:
            return True
    return False


class WorkingSet(Auditor):
    """With `newton`, the Hessian is exact at every step; else it is kept, and corrected by BFGS."""

    def __init__(self, problem: Problem, tol: float, fallback: Direction, newton: bool) -> None:
        super().__init__(problem)
        self.fallback, self.newton, self.exact = fallback, newton, newton
        self.pace = Pace(problem, tol)
        self.chosen: Array | None = None
        self._scaling: Array | None = None
        self._H, self._cost, self._noise = np.empty((0, 0)), 0.0, 0.0
        self._fell_back = self._renew = False

    def _rank(self, point: Point) -> tuple[Array, int, int]:
        if self._scaling is None:
            self._scaling = self.problem.scaling(point)
        priority = np.empty(len(point.w))
        terms = self.problem.penalty.terms
        counts = separable.priorities(terms, point.w, point.gradient, self._scaling, priority)
        return priority, counts[0], counts[1]

    def _choose(self, point: Point, priority: Array, size: int, exact: bool) -> tuple[Array, float]:
        """Return at least `size` coordinates, and the cost of their Hessian."""
        objective, share = self.problem.objective, self.problem.objective.share(point.batch)
        best = None
        while True:
            if size >= 0.8 * len(priority):
                chosen = np.arange(len(priority))
            else:
                chosen = np.sort(np.argpartition(priority, -size)[-size:])
            cost = objective.hessian_cost(chosen, point.batch, exact)
            if best is not None and cost > _CHEAP * share:
                return best
            best, size = (chosen, cost), 2 * size
            if len(chosen) == len(priority) or 2.0 * cost > _CHEAP * share:
                return best

    def _build(self, point: Point, chosen: Array, cost: float) -> None:
        problem = self.problem
        problem.charge(point.batch, cost)
        H, self._noise = problem.objective.hessian(point.w, point.batch, chosen, self.exact)
        diagonal = np.abs(H.diagonal() + problem.penalty.l2[chosen])
        # The raised diagonal keeps the rounded matrix positive definite.
        raised = diagonal * (1.0 + self._noise * (10.0 + math.sqrt(len(H))))
        np.fill_diagonal(H, np.where(diagonal > 1e-290, raised, 1.0))
        self.chosen, self._H, self._cost, self._renew = chosen, H, cost, False
        self._terms = Separable(*(array[chosen] for array in problem.penalty.terms))
        self.pace.restart(point)

    def _slopes(self, point: Point) -> tuple[float, float]:
        """Return the squared, scaled slopes inside and outside the working set."""
        return separable.split_slopes(
            self.problem.penalty.terms, point.w, point.gradient, self._scaling, self.chosen
        )

    def _is_current(self, point: Point) -> bool:
        then = self.pace.built_at
        return (
            then is not None
            and then.batch is point.batch
            and (then.w is point.w or self.problem.objective.quadratic)
        )

    def _is_due(self, point: Point) -> bool:
        if self.chosen is None or self._fell_back or self._renew:
            return True
        inside, outside = self._slopes(point)
        if outside > _OUTSIDE * inside or (self.newton and not self._is_current(point)):
            return True
        slow = len(self.pace.decreases) > 5 and self.pace.remaining(point) > 10.0
        if slow and not self.exact:
            cost = self.problem.objective.hessian_cost(self.chosen, point.batch, True)
            self.exact = cost < self.pace.budget(point)
            if self.exact:
                return True
        return self.pace.is_stale(point, self._cost)

    def propose(self, point: Point) -> Step:
        if self.problem.objective.hessian_cost(np.arange(1), point.batch, False) == math.inf:
            self._fell_back = True
        elif self._is_due(point):
            priority, n_free, n_violators = self._rank(point)
            size = n_free + min(n_violators + n_free // 8, n_free) + _LEAST_ROOM
            chosen, cost = self._choose(point, priority, size, self.exact)
            self._fell_back = cost > max(_DEAR, self.problem.work * (0.5 if self._fell_back else 1))
            if not self._fell_back:
                self._build(point, chosen, cost)
        return self.fallback.propose(point) if self._fell_back else self._solve(point, self.newton)

    def _solve(self, point: Point, thorough: bool) -> Step:
        chosen, objective = self.chosen, self.problem.objective
        start, g_start = point.w[chosen], point.gradient[chosen]
        w, g = start.copy(), g_start.copy()
        solved = minimize_quadratic(self._H, w, g, self._terms, thorough)
        change = 0.5 * float((g_start + g) @ (w - start)) + separable.l1_change(
            self._terms.l1, start, w
        )
        target = point.w.copy()
        target[chosen] = w
        outside = 0.0 if len(w) == len(target) else self._slopes(point)[1]
        step = towards(self.problem, point, target, 0.5 * outside - change)
        if not solved or outside:
            return step
        faithful = self._noise < 1e-10 and self.exact and self._is_current(point)
        return step._replace(
            faithful=faithful, error=1e-3 if faithful and objective.quadratic else 0.5
        )

    def learn(self, old: Point, new: Point, length: float) -> None:
        if self._fell_back:
            self.fallback.learn(old, new, length)
            return
        self.pace.learn(old, new)
        if not (self.newton or (self.exact and self.problem.objective.quadratic)):
            chosen = self.chosen
            s, y = new.w[chosen] - old.w[chosen], new.gradient[chosen] - old.gradient[chosen]
            quadratic.secant_update(self._H, s, y)

    def recover(self) -> bool:
        if self._fell_back:
            return self.fallback.recover()
        spent = self.exact and len(self.pace.decreases) <= 1
        self.exact = self._renew = True
        return not spent

    def _everything_that_moves(self, point: Point) -> tuple[Array, float]:
        priority, n_free, n_violators = self._rank(point)
        return self._choose(point, priority, n_free + n_violators + _LEAST_ROOM, True)

    def audit_cost(self, point: Point) -> float:
        objective = self.problem.objective
        if self.problem.penalty.operator or math.isinf(
            objective.hessian_cost(np.arange(1), None, True)
        ):
            return math.inf
        return self._everything_that_moves(point)[1]

    def audit(self, point: Point) -> Step:
        self.exact, self._fell_back = True, False
        self._build(point, *self._everything_that_moves(point))
        return self._solve(point, thorough=True)
