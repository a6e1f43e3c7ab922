"""The four descent solvers: each is a choice of a direction and a batch schedule."""

from abc import abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from ..kernels.compiler import Array
from ..objectives.base import Objective
from .base import Problem, Result, Settings, Solver, within_run
from .curvature import Curvature
from .deferred import Deferred
from .descent import descend
from .direction import Auditor, Direction
from .gradient import Gradient
from .history import History
from .newton import ConjugateNewton, SmoothNewton
from .orthant import OrthantQuasiNewton
from .projected import ProjectedNewton, ProjectedQuasiNewton
from .quasi_newton import PlainQuasiNewton, QuasiNewton
from .schedule import Schedule
from .shortcut import take_shortcut
from .working_set import WorkingSet

_COUNT = Interval(Integral, 1, None, closed="left")


def _quasi_newton(problem: Problem, tol: float, memory: int, scaled: bool = True) -> Direction:
    penalty = problem.penalty
    if penalty.operator is not None or penalty.has_bounds:
        return ProjectedQuasiNewton(problem, memory, tol, scaled)
    if not penalty.smooth:
        return OrthantQuasiNewton(problem, memory, tol, scaled)
    if not (scaled and problem.objective.has_curvature):
        return PlainQuasiNewton(problem, memory)
    return QuasiNewton(problem, memory, Curvature(problem, tol, only_diagonal=True))


def best_direction(problem: Problem, tol: float, memory: int = 1) -> Auditor:
    """Return the direction with the best curvature that the problem affords."""
    if problem.penalty.smooth:
        return QuasiNewton(problem, memory, Curvature(problem, tol))
    return WorkingSet(problem, tol, OrthantQuasiNewton(problem, memory, tol), newton=False)


class _Descent(Solver):
    @abstractmethod
    def _direction(self, problem: Problem, tol: float) -> Direction: ...

    def _schedule(self, problem: Problem, settings: Settings) -> Schedule:
        return Schedule(problem.objective, settings, problem.objective.n_examples, 1.0, False)

    def _auditor(self, problem: Problem, tol: float, direction: Direction) -> Auditor:
        return best_direction(problem, tol)

    def _run(self, problem: Problem, w: Array, settings: Settings) -> Result:
        return self._descend(problem, w, settings, History(problem, settings, self.monitor))

    def _descend(self, problem: Problem, w: Array, settings: Settings, history: History) -> Result:
        direction = self._direction(problem, settings.tol)
        if (handover := settings.handover) is not None:
            direction.inherit(handover.direction)
            handover.direction = direction
        auditor = self._auditor(problem, settings.tol, direction)
        schedule = self._schedule(problem, settings)
        return descend(problem, w, direction, auditor, schedule, settings, history)


class GD(_Descent):
    """Gradient descent with a backtracking Armijo search; proximal with L1 or constraints.

    Each parameter's step is divided by its curvature, so the units of the data do not matter.

    Parameters
    ----------
    accelerated : bool, default=False
        Use Nesterov's momentum, with restarts.
    monitor : bool, default=False
        Add ``"full_objective"`` to the history.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Solver._parameter_constraints,
        "accelerated": ["boolean"],
    }

    def __init__(self, *, accelerated: bool = False, monitor: bool = False) -> None:
        self.accelerated = accelerated
        self.monitor = monitor

    def _direction(self, problem: Problem, tol: float) -> Direction:
        return Gradient(problem, bool(self.accelerated))


class Newton(_Descent):
    """Newton's method: Cholesky for few parameters, preconditioned conjugate gradients for many.

    With L1 or bounds it is proximal Newton on a working set.

    Parameters
    ----------
    monitor : bool, default=False
        Add ``"full_objective"`` to the history.
    """

    def __init__(self, *, monitor: bool = False) -> None:
        self.monitor = monitor

    def uses_hessians(self) -> bool:
        return True

    def _direction(self, problem: Problem, tol: float) -> Direction:
        if problem.penalty.operator is not None:
            return ProjectedNewton(problem)
        if problem.penalty.smooth:
            return SmoothNewton(problem, tol)
        return WorkingSet(problem, tol, ConjugateNewton(problem), newton=True)


class LBFGS(_Descent):
    """Limited-memory BFGS, started from the Hessian's diagonal.

    It is orthant-wise with L1, and projected quasi-Newton with bounds or an operator.

    Parameters
    ----------
    memory : int, default=10
        Number of curvature pairs.
    monitor : bool, default=False
        Add ``"full_objective"`` to the history.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Solver._parameter_constraints,
        "memory": [_COUNT],
    }

    def __init__(self, *, memory: int = 10, monitor: bool = False) -> None:
        self.memory = memory
        self.monitor = monitor

    def _direction(self, problem: Problem, tol: float) -> Direction:
        return _quasi_newton(problem, tol, self.memory)


class Hybrid(_Descent):
    """Friedlander and Schmidt's method: quasi-Newton steps on a batch that grows to all the data.

    ``Hybrid(initial_batch=1, growth=1.1, curvature="lbfgs")`` is the algorithm of their talk.

    Parameters
    ----------
    initial_batch : int or "auto", default="auto"
        With a number, the batch starts there and grows at every iteration. With "auto" the model
        chooses the size, and each batch is kept until progress falls under its sampling noise.
    growth : float, default=3.0
        A batch of size b is followed by one of size ``ceil(growth * b + 1)``.
    curvature : {"auto", "diagonal", "lbfgs"}, default="auto"
        The matrix from which L-BFGS starts: the best that pays for itself, up to a factor of the
        whole Hessian; its diagonal; or a multiple of the identity.
    memory : int, default=None
        Number of curvature pairs. None takes as many as cost little beside a pass, or 10 with
        ``curvature="lbfgs"``.
    monitor : bool, default=False
        Add ``"full_objective"`` to the history: the objective on all the data at every iteration.
        Its cost counts in neither ``"passes"`` nor ``"seconds"``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Solver._parameter_constraints,
        "memory": [_COUNT, None],
        "initial_batch": [_COUNT, StrOptions({"auto"})],
        "growth": [Interval(Real, 1, None, closed="left")],
        "curvature": [StrOptions({"auto", "diagonal", "lbfgs"})],
    }

    def __init__(
        self,
        *,
        initial_batch: int | str = "auto",
        growth: float = 3.0,
        curvature: str = "auto",
        memory: int | None = None,
        monitor: bool = False,
    ) -> None:
        self.initial_batch = initial_batch
        self.growth = growth
        self.curvature = curvature
        self.memory = memory
        self.monitor = monitor

    def uses_hessians(self) -> bool:
        return self.curvature == "auto"

    def _shortcut(self, *arguments: Any) -> Result | None:
        automatic = self.curvature == "auto" and self.initial_batch == "auto"
        return take_shortcut(*arguments) if automatic else None

    def shortcut(self, objective: Objective, w: Array, settings: Settings) -> Result | None:
        problem = Problem(objective)
        history = History(problem, settings, self.monitor)
        return within_run(objective, self._shortcut, problem, w, settings, history, True)

    def _descend(self, problem: Problem, w: Array, settings: Settings, history: History) -> Result:
        if found := self._shortcut(problem, w, settings, history, False):
            if found.status:
                return found
            w, problem.objective.first_batch = found.w, problem.objective.n_examples
        return super()._descend(problem, w, settings, history)

    def _is_free_to_choose(self, problem: Problem) -> bool:
        return self.curvature == "auto" and problem.penalty.operator is None

    def _direction(self, problem: Problem, tol: float) -> Direction:
        scaled = self.curvature != "lbfgs"
        memory = self.memory or (problem.objective.memory if scaled else Objective.memory)
        if not self._is_free_to_choose(problem):
            return _quasi_newton(problem, tol, memory, scaled)
        best = best_direction(problem, tol, memory)
        if problem.objective.has_curvature:
            return best
        if problem.penalty.smooth:
            return Deferred(problem, PlainQuasiNewton(problem, memory), best)
        return Deferred(problem, OrthantQuasiNewton(problem, memory, tol), best)

    def _auditor(self, problem: Problem, tol: float, direction: Direction) -> Auditor:
        if self._is_free_to_choose(problem) and isinstance(direction, Auditor):
            return direction
        return best_direction(problem, tol)

    def _schedule(self, problem: Problem, settings: Settings) -> Schedule:
        auto = isinstance(self.initial_batch, str)
        size = problem.objective.first_batch if auto else int(self.initial_batch)
        return Schedule(problem.objective, settings, size, self.growth, patient=auto)
