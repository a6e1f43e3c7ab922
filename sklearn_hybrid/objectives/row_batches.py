"""Stochastic gradients of a linear model: compiled epochs, lazy updates, importance sampling."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from ..kernels.compiler import Array
from ..kernels.stochastic import Stepper, epoch_work, row_epoch
from .design import Design
from .penalties import Penalty

# The share of a pass, in seconds, between two chances for Ctrl-C; an epoch is ten times slower.
_SECONDS_PER_CALL = 0.02


class RowBatches:
    """Draws rows in proportion to `importance`, so that heavy rows cannot force a short step."""

    passes = 1.0

    def __init__(
        self,
        design: Design,
        loss: Any,
        residuals: Callable[[Array, None], Array],
        importance: Array,
        batch_size: int,
        saga: bool,
    ) -> None:
        self.design, self.loss, self.residuals = design, loss, residuals
        self.batch_size, self.saga = batch_size, saga
        self.n_steps = -(-design.n_rows // batch_size)
        # Half of the draws are uniform over the rows that count, which bounds every correction.
        counted = loss.weights > 0.0
        chances = counted / counted.sum() + importance / (importance.sum() or 1.0)
        chances /= chances.sum()
        self.cumulated = np.cumsum(chances)
        self.inverse_chances = counted / np.maximum(chances, 1e-300)
        self.always, self.shift = design.shifted, design.shift
        if not design.is_sparse:
            self.always, self.shift = np.arange(design.n_features), np.zeros(design.n_features)
        if design.intercept:
            self.always = np.append(self.always, design.n_features)
            self.shift = np.append(self.shift, -1.0)

    def epoch(
        self,
        state: Stepper,
        penalty: Penalty,
        w: Array,
        factors: Array,
        now: int,
        reduce: bool,
        rng: Generator,
    ) -> None:
        design, size = self.design, self.n_steps * self.batch_size
        evenly = (np.arange(size) + rng.random()) * (self.cumulated[-1] / size)
        order = rng.permutation(np.searchsorted(self.cumulated, evenly).clip(0, design.n_rows - 1))
        memory = self.residuals(w, None).copy() if reduce else np.empty(0)
        width = len(w) // design.n_lines
        n_calls = 1 + int(design.sweep_seconds(width) / _SECONDS_PER_CALL)
        stride = -(-self.n_steps // n_calls)
        for first in range(0, self.n_steps, stride):
            row_epoch(
                design.storage, self.shift, self.always, self.loss, width, state,
                order[first * self.batch_size :], self.inverse_chances, self.batch_size,
                factors[first : first + stride], now + first, memory, self.saga,
                epoch_work(design.n_lines, width),
            )  # fmt: skip
