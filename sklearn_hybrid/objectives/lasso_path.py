"""Many points of a lasso's path from one Hessian.

The quadratic model of least squares is exact, so on a working set it serves every penalty. One pass
with a column for each point then shows which of them hold on all features.
"""

import math

import numpy as np

from ..kernels import quadratic_path, separable
from ..kernels.compiler import Array
from ..kernels.losses import SquaredLoss
from ..kernels.separable import Separable
from .linear import LinearObjective, factor_seconds
from .penalties import Penalty
from .subproblems import DenseSubproblem

# Points that share a working set. More need a larger set; fewer need more Hessians and passes.
_STRETCH = 8
# The passes that a Hessian may cost for each point: about what a solver would spend on one.
_PASSES_PER_POINT = 4.0
# Candidates always admitted to a working set.
_ROOM = 48
# Below this share of the null loss, a loss that is updated from a Hessian has too few digits.
_RESOLVED = 1e-8
# The longest that one call of the kernel should keep Ctrl-C waiting.
_SECONDS_PER_CALL = 0.25


class LassoPath:
    """Follows the minimum of ``loss + strength · penalty``, for one target."""

    def __init__(self, objective: LinearObjective, penalty: Penalty, tol: float) -> None:
        self.objective, self.penalty, self.tol = objective, penalty, tol
        self._at: tuple[Array, Array, float] | None = None
        self._missed: tuple[Array, Array] | None = None

    def advance(self, w: Array, strengths: Array) -> Array:
        """Return the minima for the first few of the falling `strengths`: as many as are certified.

        Pass the last line of the result as the next `w`, or any other point.
        """
        objective = self.objective
        if self._at is None or not np.array_equal(w, self._at[0]):
            loss, gradient = objective.loss_gradient(w, None)
            self._at = w, gradient, loss
        budget = _PASSES_PER_POINT * len(strengths)
        tall = objective.n_params <= objective.n_examples and not objective.design.is_sparse
        if objective.hessian_cost(None, None, True) <= (budget if tall else _PASSES_PER_POINT * 4):
            seconds = factor_seconds(2 * int(np.count_nonzero(w)) + _ROOM)
            count = 1 + int(_SECONDS_PER_CALL / seconds)
            return self._follow(np.arange(objective.n_params), strengths[:count])
        for _ in range(3):
            chosen = self._working_set(strengths[:_STRETCH][-1])
            if objective.hessian_cost(chosen, None, True) > _PASSES_PER_POINT * _STRETCH:
                break
            if len(found := self._follow(chosen, strengths[:_STRETCH])) or self._missed is None:
                return found
        return np.empty((0, len(w)))

    def _working_set(self, strength: float) -> Array:
        """Take the free coordinates, and those that most want to move here or where one missed."""
        assert self._at is not None
        terms, size = self.penalty.scaled(strength).terms, self.objective.n_params
        scaling = self.objective.column_squares + 1e-300
        priority, missed = np.empty((2, size))
        n_free, n_violators = separable.priorities(terms, *self._at[:2], scaling, priority)
        if self._missed is not None:
            n_free = max(n_free, separable.priorities(terms, *self._missed, scaling, missed)[0])
            np.maximum(priority, missed, out=priority)
        size = min(n_free + min(n_violators, n_free + _ROOM) + _ROOM, size)
        return np.sort(np.argpartition(priority, -size)[-size:])

    def _follow(self, chosen: Array, strengths: Array) -> Array:
        assert self._at is not None
        objective, (w, gradient, loss) = self.objective, self._at
        H = DenseSubproblem(*objective.hessian(w, None, chosen, True), np.zeros(len(chosen))).H
        terms = Separable(*(array[chosen] for array in self.penalty.terms))
        W, G = np.empty((2, len(strengths) + 1, len(chosen)))
        losses = np.empty(len(W))
        W[0], G[0], losses[0] = w[chosen], gradient[chosen], loss
        size = np.searchsorted(chosen, objective.n_coefs)
        count = quadratic_path.follow(
            terms, self.penalty.l2[chosen], H, strengths, size, 0.5 * self.tol, (W, G, losses)
        )
        count = int((losses[1 : count + 1] > _RESOLVED * objective.null_value).sum())
        found, self._missed = np.tile(w, (count, 1)), None
        found[:, chosen], G, losses = W[1 : count + 1], G[1:], losses[1:]
        if count and len(chosen) < len(w):
            G = self._gradients(found)
            for k in range(count):
                if not self._gap(strengths[k], found[k], G[k], losses[k]) <= self.tol:
                    count, self._missed = k, (found[k], G[k])
                    break
        if count:
            self._at = found[count - 1], G[count - 1], float(losses[count - 1])
        return found[:count]

    def _gradients(self, W: Array) -> Array:
        objective, width = self.objective, len(W)
        loss = SquaredLoss(objective.loss.targets.repeat(width), objective.weights)
        gradient = objective.design.sweep(loss, W.T.ravel(), width, None)[1]
        return gradient.reshape(-1, width).T.copy()

    def _gap(self, strength: float, w: Array, g: Array, loss: float) -> float:
        terms, l2, size = self.penalty.terms, self.penalty.l2, self.objective.n_coefs
        gap = quadratic_path.relative_gap(terms, l2, strength, size, w, g, loss)
        return gap if math.isfinite(gap) else math.inf
