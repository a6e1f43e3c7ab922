"""Many points of a lasso's path from one Hessian.

The quadratic model of least squares is exact, so on a working set it serves every penalty. One pass
with a column for each point then shows which of them hold on all features. Of sparse columns it
reads only those that a bound leaves in doubt.
"""

import numpy as np

from ..kernels import quadratic_path, separable
from ..kernels.compiler import Array
from ..kernels.losses import SquaredLoss
from .linear import LinearObjective, factor_seconds
from .penalties import Penalty
from .subproblems import DenseSubproblem, highest

# Points that share a working set. More need a larger set; fewer need more Hessians and passes.
_STRETCH = 8
# Twice as many share one whose Hessian costs no more than this many passes.
_CHEAP_PASSES = 4.0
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
            ahead = strengths[: 2 * _STRETCH]
            chosen = self._working_set(ahead)
            if objective.hessian_cost(chosen, None, True) > _CHEAP_PASSES:
                ahead = strengths[:_STRETCH]
                chosen = self._working_set(ahead)
            if objective.hessian_cost(chosen, None, True) > _PASSES_PER_POINT * _STRETCH:
                break
            if len(found := self._follow(chosen, ahead)) or self._missed is None:
                return found
        return np.empty((0, len(w)))

    def _working_set(self, strengths: Array) -> Array:
        """Take the free coordinates, and those that most want to move here or where one missed."""
        assert self._at is not None
        terms, size = self.penalty.scaled(strengths[-1]).terms, self.objective.n_params
        scaling = self.objective.column_squares + 1e-300
        priority, missed = np.empty((2, size))
        n_free, n_violators = separable.priorities(terms, *self._at[:2], scaling, priority)
        if self._missed is not None:
            n_free = max(n_free, separable.priorities(terms, *self._missed, scaling, missed)[0])
            np.maximum(priority, missed, out=priority)
        size = min(n_free + min(n_violators, n_free + _ROOM) + _ROOM, size)
        return np.sort(highest(priority, size))

    def _follow(self, chosen: Array, strengths: Array) -> Array:
        assert self._at is not None
        objective, (w, gradient, loss) = self.objective, self._at
        H = DenseSubproblem(*objective.hessian(w, None, chosen, True), np.zeros(len(chosen))).H
        terms = self.penalty.terms_at(chosen)
        W, G = np.empty((2, len(strengths) + 1, len(chosen)))
        losses = np.empty(len(W))
        W[0], G[0], losses[0] = w[chosen], gradient[chosen], loss
        size = np.searchsorted(chosen, objective.n_coefs)
        count = quadratic_path.follow(
            terms, self.penalty.l2[chosen], H, strengths, size, 0.5 * self.tol, (W, G, losses)
        )
        count = int((losses[1 : count + 1] > _RESOLVED * objective.null_value).sum())
        found, self._missed = np.tile(w, (count, 1)), None
        found[:, chosen], G, losses = W[1 : count + 1], G[: count + 1], losses[1:]
        if not count:
            return found
        if len(chosen) == len(w):
            self._at = found[-1], G[-1], float(losses[count - 1])
            return found
        lines, end = np.arange(len(w)), np.empty(len(w))
        if objective.design.is_sparse:
            end = objective.loss_gradient(found[-1], None)[1]
            doubtful = self._doubtful(strengths[:count], W[1 : count + 1] - W[0], G[1:] - G[0], end)
            doubtful[chosen] = True
            lines = np.flatnonzero(doubtful)
        return self._certify(strengths, found, losses, lines, end)

    def _doubtful(self, strengths: Array, moves: Array, changes: Array, end: Array) -> Array:
        """Mark the coordinates that may not rest at zero, given the gradient at the last point.

        A point's move is a share of the last one's, along which gradients are interpolated, and a
        detour. That changes a column's slope by at most its own length times the detour's scores'.
        """
        assert self._at is not None
        along = moves @ changes[-1]
        shares = along / along[-1] if along[-1] > 0.0 else np.zeros(len(along))
        detours, turns = (table - np.outer(shares, table[-1]) for table in (moves, changes))
        lengths = np.sqrt(np.abs((detours * turns).sum(axis=1)))
        squares, l1 = self.objective.column_squares, self.penalty.terms.l1
        return quadratic_path.may_move(l1, squares, *self._at[:2], end, strengths, shares, lengths)

    def _certify(
        self, strengths: Array, found: Array, losses: Array, lines: Array, end: Array
    ) -> Array:
        """Return the points before the first whose gap on `lines` is too large.

        `end` has the last point's gradient on the other coordinates.
        """
        objective, W = self.objective, found.take(lines, axis=1)
        design, size = objective.design, np.searchsorted(lines, objective.n_coefs)
        if len(lines) < objective.n_params:
            design = design.select(lines[:size])
        targets = np.broadcast_to(objective.loss.targets[:, None], (design.n_rows, len(W)))
        loss = SquaredLoss(targets.flatten(), objective.weights)
        G = design.sweep(loss, W.T.ravel(), len(W), None)[1].reshape(-1, len(W)).T.copy()
        terms, l2 = self.penalty.terms_at(lines), self.penalty.l2[lines]
        for k in range(len(W)):
            gap = quadratic_path.relative_gap(terms, l2, strengths[k], size, W[k], G[k], losses[k])
            if not abs(gap) <= self.tol:
                if k and len(lines) == len(end):
                    self._at = found[k - 1], G[k - 1], float(losses[k - 1])
                end[lines] = G[k]
                self._missed = found[k], end
                return found[:k]
        end[lines] = G[-1]
        self._at = found[-1], end, float(losses[len(W) - 1])
        return found
