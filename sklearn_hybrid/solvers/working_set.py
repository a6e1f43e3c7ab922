"""Proximal Newton directions on a working set, for L1 and bounds.

The working set has the free coordinates and the others that most want to move. The objective gives
a quadratic model on it, whose minimum has exact zeros.
"""

import functools
import math

import numpy as np

from ..kernels import separable
from ..kernels.compiler import Array
from ..objectives.subproblems import Subproblem, highest
from .base import Point, Problem
from .curvature import Pace
from .direction import Auditor, Direction, Step, towards

# Candidates always admitted, so that the set can grow from nothing.
_LEAST_ROOM = 16
# Past this share of what an optimum can have free, a set grows slowly: its model turns singular.
_ROOMY, _CROWDED_GROWTH = 0.8, 1.15
# The set is filled up with likely candidates while its Hessian costs fewer passes than this.
_CHEAP = 3.0
# More violators are admitted while they raise the cost by no more than this factor.
_GENEROUS = 1.6
# A set that is too small is chosen about this many times; a quadratic's whole Hessian only once.
_RENEWALS = 5.0
# The most parameters for which all are ranked, or taken.
_ALL_AT_MOST = 2048
# Beyond this many passes, and the work so far, a Hessian is left for the fallback direction.
_DEAR = 30.0
# The same where that direction should do well, for a model that will be renewed.
_DEAR_IF_EASY = 3.0
# After a set that was too dear, the work grows by this factor before another is priced.
_NEXT_LOOK = 1.25
# The set is chosen again when the outside's squared slopes exceed this share of the inside's.
_OUTSIDE = 0.2
# A step that must be cut to under this share shows that its model is out of date.
_SHORT = 0.3
# The share of its gain that a subproblem may leave: while the set is incomplete, and after.
_LOOSE, _TIGHT = 1e-2, 1e-4


class WorkingSet(Auditor):
    """With `newton`, the Hessian is exact at every step; else it is kept, and corrected by BFGS."""

    def __init__(self, problem: Problem, tol: float, fallback: Direction, newton: bool) -> None:
        super().__init__(problem)
        self.fallback, self.newton, self.exact = fallback, newton, newton
        self.pace = Pace(problem, tol)
        self.chosen: Array | None = None
        self._scaling: Array | None = None
        self._model: Subproblem | None = None
        self._cost = self._solve_cost = self._wasted = self._next_look = 0.0
        self._sloped: Point | None = None
        self._known_slopes = (0.0, 0.0)
        self._fell_back = self._renew = self._dear = self._stuck = False

    @functools.cached_property
    def _has_hessians(self) -> bool:
        return self.problem.objective.hessian_cost(np.arange(1), None, False) < math.inf

    def _rank(self, point: Point) -> tuple[Array, int, int]:
        if self._scaling is None:
            self._scaling = self.problem.scaling(point)
        priority = np.empty(len(point.w))
        terms = self.problem.penalty.terms
        counts = separable.priorities(terms, point.w, point.gradient, self._scaling, priority)
        return priority, counts[0], counts[1]

    def _choose(self, point: Point, exact: bool, all_violators: bool) -> tuple[Array, float]:
        """Return a working set, and the cost of its model."""
        objective, share = self.problem.objective, self.problem.objective.share(point.batch)
        n_params = objective.n_params

        def whole(limit: float) -> tuple[Array, float] | None:
            if n_params > _ALL_AT_MOST:
                return None
            cost = objective.subproblem_cost(np.arange(n_params), point.batch, exact, limit)
            return (np.arange(n_params), cost) if cost <= limit else None

        if found := whole(_CHEAP * share * (2.0 if objective.quadratic else 1.0)):
            return found
        priority, n_free, n_violators = self._rank(point)
        wanted = n_free + n_violators + _LEAST_ROOM
        size = wanted
        if not all_violators:
            roomy = max(_ROOMY * objective.most_free(), _CROWDED_GROWTH * n_free + _LEAST_ROOM)
            size = int(min(wanted + n_free // 8, 2 * n_free + _LEAST_ROOM, roomy))
            wanted = int(min(wanted, roomy))
        most = min(max(2 * wanted, _ALL_AT_MOST), n_params)
        ranked = highest(priority, most)
        ranked = ranked[np.argsort(-priority[ranked])]

        def first(size: int) -> tuple[Array, float]:
            chosen = np.arange(n_params) if size >= 0.8 * n_params else np.sort(ranked[:size])
            return chosen, objective.subproblem_cost(chosen, point.batch, exact)

        best = first(size)
        worthwhile = max(_CHEAP * share, _GENEROUS * best[1])
        while len(best[0]) < most:
            larger = first(2 * size)
            if larger[1] > (worthwhile if size < wanted else _CHEAP * share):
                break
            best, size = larger, 2 * size
        if objective.quadratic and wanted > len(best[0]):
            return whole(_RENEWALS * best[1]) or best
        return best

    def _build(self, point: Point, chosen: Array, cost: float) -> None:
        problem = self.problem
        problem.charge(point.batch, cost)
        self._model = None  # frees the old one first
        self._model = problem.objective.subproblem(point.w, point.batch, chosen, self.exact)
        self.chosen, self._cost, self._renew, self._sloped = chosen, cost, False, None
        self._terms = problem.penalty.terms_at(chosen)
        self.pace.restart(point)

    def _slopes(self, point: Point) -> tuple[float, float]:
        """Return the squared, scaled slopes inside and outside the working set."""
        if self.chosen is not None and len(self.chosen) == len(point.w):
            return math.inf, 0.0
        if self._sloped is not point:
            self._sloped = point
            self._known_slopes = separable.split_slopes(
                self.problem.penalty.terms, point.w, point.gradient, self._scaling, self.chosen
            )
        return self._known_slopes

    def _is_due(self, point: Point) -> bool:
        if self._fell_back:
            return self._stuck or self.problem.work >= self._next_look
        if self.chosen is None or self._renew:
            return True
        inside, outside = self._slopes(point)
        if outside > _OUTSIDE * inside or (self.newton and not self.pace.is_current(point)):
            return True
        slow = len(self.pace.decreases) > 5 and self.pace.remaining(point) > 10.0
        if slow and not self.exact:
            cost = self.problem.objective.hessian_cost(self.chosen, point.batch, True)
            self.exact = cost < self.pace.budget(point)
            if self.exact:
                return True
        return self.pace.is_stale(point, self._cost)

    def _is_optimal(self, point: Point) -> bool:
        objective = self.problem.objective
        bound = objective.gap_bound(point.w, point.value, point.gradient)
        return bound <= self.pace.tol * objective.gap_unit(point.value)

    def _is_near(self, point: Point) -> bool:
        return bool(self.pace.decreases) and self.pace.decreases[-1] < _LOOSE * abs(point.value)

    def _least_budget(self, point: Point, cost: float) -> float:
        """Return what a model may cost at any time."""
        objective = self.problem.objective
        easy = _DEAR_IF_EASY * (_RENEWALS if objective.quadratic else 1.0)
        return easy if cost > easy and objective.diagonal_suffices else _DEAR

    def propose(self, point: Point) -> Step:
        dear = self._dear or self._solve_cost > _CHEAP
        if dear and point.batch is None and self._is_near(point) and self._is_optimal(point):
            return towards(self.problem, point, point.w, 0.0)
        if not self._has_hessians:
            self._fell_back = True
        elif self._is_due(point):
            chosen, cost = self._choose(point, self.exact, all_violators=False)
            budget = max(
                self._least_budget(point, cost), self.problem.work * (0.5 if self._fell_back else 1)
            )
            self._fell_back = math.isinf(cost) if self._stuck else cost > budget
            self._next_look = min(_NEXT_LOOK * self.problem.work, 2.0 * cost)
            if not self._fell_back:
                self._build(point, chosen, cost)
        return self.fallback.propose(point) if self._fell_back else self._solve(point)

    def _solve(self, point: Point) -> Step:
        chosen, model, objective = self.chosen, self._model, self.problem.objective
        assert chosen is not None and model is not None
        outside = self._slopes(point)[1]
        early = outside or (self._dear and not self._is_near(point))
        accuracy = 0.0 if self.exact else _LOOSE if early else _TIGHT
        found = model.minimize(self._terms, point.w[chosen], point.gradient[chosen], accuracy)
        cost = self._solve_cost = found.seconds * objective.n_threads / objective.pass_seconds
        self.problem.work += cost
        # A model that is dearer to solve than to build is never kept when out of date.
        self._dear = cost > 0.3 * self._cost
        moves = found.decrease > _TIGHT * abs(point.value)
        self._renew = found.gave_up or (self._dear and moves and not objective.quadratic)
        if found.gave_up:
            # Correlated columns defeat coordinate descent. It gets the price of a Hessian, no more.
            self._wasted += cost
            self.exact |= self._wasted > objective.hessian_cost(chosen, point.batch, True)
        target = point.w.copy()
        target[chosen] = found.w
        step = towards(self.problem, point, target, 0.5 * outside + found.decrease)
        if not found.exact or outside:
            return step
        faithful = model.noise < 1e-10 and self.exact and self.pace.is_current(point)
        return step._replace(
            faithful=faithful, error=1e-3 if faithful and objective.quadratic else 0.5
        )

    def learn(self, old: Point, new: Point, length: float) -> None:
        if self._fell_back:
            self.fallback.learn(old, new, length)
            return
        self.pace.learn(old, new)
        self._renew |= length < _SHORT and not self.problem.objective.quadratic
        if self._model and not (self.newton or (self.exact and self.problem.objective.quadratic)):
            chosen = self.chosen
            s, y = new.w[chosen] - old.w[chosen], new.gradient[chosen] - old.gradient[chosen]
            self._model.learn(s, y)

    def inherit(self, earlier: Direction | None) -> None:
        if isinstance(earlier, WorkingSet):
            self._scaling = earlier._scaling

    def recover(self) -> bool:
        if self._fell_back:
            return self.fallback.recover()
        spent = self.exact and len(self.pace.decreases) <= 1
        self.exact = self._renew = True
        return not spent

    def escalate(self) -> bool:
        untried, self._stuck = self._fell_back and not self._stuck, True
        return untried

    def audit_cost(self, point: Point) -> float:
        if self.problem.penalty.operator or not self._has_hessians:
            return math.inf
        return self._choose(point, True, all_violators=True)[1]

    def audit(self, point: Point) -> Step:
        self.exact, self._fell_back = True, False
        self._build(point, *self._choose(point, True, all_violators=True))
        return self._solve(point)
