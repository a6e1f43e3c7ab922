"""The epochs of `kernels.row_ascent`, as the `Shortcut` of a wide, sparse X with an L2 term.

Such rows have little in common, so a step on one hardly disturbs the others. On text an epoch gains
a factor of five to ten, whatever the frequent columns do, and does no work on whole vectors.
"""

import math
from functools import partial

import numpy as np

from ..kernels.compiler import Array
from ..kernels.row_ascent import LENGTH, SCORES, DualSums, ascend, measure_rows
from ..kernels.threads import part_count, run_rounds, run_slices
from ..kernels.tiles import SLACK
from .base import Shortcut
from .centring import CENTRED_DENSITY
from .design import OVERHEAD_SECONDS, SECONDS_PER_PARAM
from .linear import LinearObjective

# The intercept's prior variance must outweigh what the coefficients can do in its place. Centring
# leaves them under `CENTRED_DENSITY` of a row's reach; this factor is for the rows' own part.
_OUTWEIGHING = 30.0
# The intercept is taken to be within this many times its last move of the optimum.
_MARGIN = 10.0
# A longer reach leaves a row's scores too few digits.
_MOST_REACH = 1e8
_SAMPLED_ROWS = 64
# What the easiest problems take; and what the loop adds, with its diagonals, for a reach of one.
_FEWEST_EPOCHS, _FEWEST_PASSES, _MORE_PASSES = 6.0, 4.0, 21.0
# A row's own arithmetic, beside its entries.
_SECONDS_PER_ROW = 1.6e-7
# The duality gap is a difference of objectives, and resolves no tighter tolerance.
_LEAST_TOL = 1e-11
# The first epoch has no estimate of the gap, so this one is the first to show a pace.
_FIRST_PACED = 3


class _Ascent:
    """A row's reach says how far its derivative moves its own scores."""

    def __init__(self, objective: LinearObjective, C: float, curvature: float) -> None:
        design = objective.design
        self.objective, self.C, self.curvature, self.count = objective, C, curvature, 0
        self._state = np.zeros((design.n_rows, SCORES + 2 * objective.width))
        shift, self._square = design.full_shift(), float(design.shift @ design.shift)
        self._measure = partial(measure_rows, design.storage, shift, self._square, self._state)

    def is_promising(self) -> bool:
        """Compare the modelled time with that of the descent loop, from a sample of the rows.

        A step is damped by its row's whole reach. Only the part of the rare columns is the row's
        own, and less of it as X nears a square. The loop's diagonal takes care of the rest.
        """
        objective, design = self.objective, self.objective.design
        n, seconds = design.n_rows, objective.pass_seconds
        stride = 1 + n // _SAMPLED_ROWS
        lengths = self._state[::stride, LENGTH]
        unit = self.curvature * self.C * objective.weights.mean() / len(lengths)
        rare = unit * self._measure(stride, 0, n)
        # Rows that a classifier has learnt lose their curvature, and so leave room for the others.
        crowding = min(n / max(design.n_stored, 1), 1.0)
        room = (1.0 - math.sqrt(crowding)) ** 2 if objective.quadratic else 1.0 - crowding
        epochs = 1.0 + _FEWEST_EPOCHS * (1.0 + unit * lengths.sum()) / (1.0 + room * rare)
        passes = _FEWEST_PASSES + _MORE_PASSES * rare**0.4
        step = seconds / part_count(design.n_threads, seconds) + 2.0 * OVERHEAD_SECONDS
        step += SECONDS_PER_PARAM * objective.n_params
        return epochs * (seconds + _SECONDS_PER_ROW * n) < passes * step

    def begin(self, bias: Array) -> bool:
        """Return false if some row's reach is too long."""
        objective, width = self.objective, self.objective.width
        design, weights = objective.design, objective.weights
        n_parts = part_count(design.n_threads, design.read_seconds)
        run_slices(partial(self._measure, 1), design.n_rows, n_parts)
        reaches = self.C * weights * self._state[:, LENGTH]
        self._order, self._rng = weights.nonzero()[0], np.random.default_rng(0)
        reach = reaches.sum() / weights.sum()
        own = reach / len(self._order) + 1.0 / (self.curvature * weights.sum())
        variance = float(CENTRED_DENSITY * reach + _OUTWEIGHING * own) * design.intercept
        self._sums = DualSums(np.zeros(width), np.zeros(width), bias, variance, self._square)
        self._w = np.zeros(objective.n_params + SLACK)[: objective.n_params]
        self._coef = design.split(self._w, width)[0]
        self._work, self._scratch = np.zeros((5, width + SLACK)), design.blocking(bias)[1]
        return bool(reaches.max() < _MOST_REACH)

    def epoch(self) -> tuple[float, float]:
        """Return estimates of the relative gap: while the epoch ran, and the intercept's part."""
        objective, sums, totals = self.objective, self._sums, np.zeros(3)
        self._rng.shuffle(self._order)

        def task(part: int, first: int, last: int) -> None:
            totals[:] += ascend(
                objective.design.storage, objective.loss, self._order[first:last], self.C,
                not self.count, self._coef, self._scratch, sums, self._state, self._work,
            )  # fmt: skip

        run_rounds(task, len(self._order), 1, 2.0 * objective.pass_seconds)
        self.count += 1
        sums.bias[:] += sums.variance * sums.pull
        loss, product, gap = totals.tolist()
        # At the optimum, this is minus twice the penalty.
        product += float(sums.bias.dot(sums.pull))
        self._conjugate = loss - product
        self._doubt = _MARGIN * sums.variance * float(sums.pull.dot(sums.pull))
        unit = objective.gap_unit(loss - 0.5 * product)
        return gap / unit, self._doubt / unit

    def certify(self, tol: float) -> Shortcut:
        """Return the parameters, with the gap between their objective and the dual's."""
        objective, design, w = self.objective, self.objective.design, self._w.copy()
        table = w.reshape(design.n_lines, -1)
        table[design.shifted] -= self.C * design.shift[:, None] * self._sums.pull
        penalty = 0.5 * float(w.dot(w)) / self.C
        table[design.n_features :] = self._sums.bias
        value = objective.loss_gradient(w, None)[0] + penalty
        gap = (abs(value + penalty - self._conjugate) + self._doubt) / objective.gap_unit(value)
        steps = [[value, self.count + 2.0, 1.0]]
        return Shortcut(w[None], steps, gap, gap <= tol, head_start=value < objective.null_value)


def ascend_rows(
    objective: LinearObjective, w: Array, tol: float, curvature: float, most: float
) -> Shortcut | None:
    """Start from the intercepts of `w`. Stop short if over `most` epochs seem to remain.

    `curvature` is that of a row of unit weight under the null model.
    """
    if not (objective.design.is_sparse and objective.is_wide) or objective.tiny:
        return None
    if tol < _LEAST_TOL or not (objective.penalty.smooth and (l2 := objective.uniform_l2())):
        return None
    ascent = _Ascent(objective, 1.0 / l2, curvature)
    bias = np.resize(w[objective.n_coefs :], objective.width)
    if not (ascent.is_promising() and ascent.begin(bias)):
        return None
    gaps = [math.inf]
    while True:
        gap, doubt = ascent.epoch()
        gaps.append(gap + doubt + 1e-300)
        span = max((ascent.count - 1) // 2, 1)
        rate = (gaps[-1] / gaps[-1 - span]) ** (1 / span) if ascent.count >= _FIRST_PACED else 0.1
        slow = not gaps[-1] * min(rate, 1.0) ** most <= tol or ascent.count > 3 * most
        if slow or (ascent.count > 1 and gap * rate + doubt <= tol):
            found = ascent.certify(tol)
            if slow or found.certified:
                return found
