"""Stochastic gradients of any finite sum."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.random import Generator

from ..kernels.compiler import Array
from ..kernels.stochastic import Stepper, update_all
from .penalties import Penalty

# SAGA keeps a gradient for each mini-batch; beyond this many numbers the mini-batches grow instead.
_SAGA_NUMBERS = 2**26


class MiniBatches(Protocol):
    """Runs epochs of steps on random mini-batches.

    Attributes
    ----------
    n_steps : int
        Steps in an epoch.
    passes : float
        What the latest epoch cost.
    """

    n_steps: int
    passes: float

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
        """Take a step for each of `factors`, the first of which is step number `now`.

        With `reduce`, `state.anchor` is the loss gradient at `w`, and gradients are taken relative
        to that point (SVRG) or to each example's latest visit (SAGA).
        """


def _apply_operator(state: Stepper, penalty: Penalty, before: Array, factor: float) -> None:
    # An operator has the right fixed points only if all parameters take steps at one rate.
    rate = 1.0 / (1.0 / state.rate).mean()
    w = penalty.prox(before + rate / state.rate * (state.w - before), np.full(1, factor * rate))
    state.total[:] += w - state.w
    state.w[:] = w


class ExampleBatches:
    """Mini-batches of any objective, with one call of it a step."""

    def __init__(
        self,
        loss_gradient: Callable[[Array, Array | None], tuple[float, Array]],
        n_examples: int,
        n_params: int,
        batch_size: int,
        saga: bool,
    ) -> None:
        self.loss_gradient, self.n_examples, self.saga = loss_gradient, n_examples, saga
        self.n_steps = -(-n_examples // batch_size)
        if saga:
            self.n_steps = min(self.n_steps, max(1, _SAGA_NUMBERS // n_params))
        self.passes = 0.0
        self._memory: tuple[list[Array], Array] | None = None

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
        batches = [
            np.sort(b) for b in np.array_split(rng.permutation(self.n_examples), self.n_steps)
        ]
        table = None
        self.passes = 2.0 if reduce else 1.0
        if self.saga:
            if self._memory is None:
                self._memory = batches, np.array([self.loss_gradient(w, b)[1] for b in batches])
            else:
                self.passes = 1.0
            batches, table = self._memory
            state.anchor[:] = table.sum(axis=0)
        for step, k in enumerate(rng.permutation(self.n_steps)):
            here = state.w.copy()
            change = self.loss_gradient(here, batches[k])[1]
            if reduce:
                change -= self.loss_gradient(w, batches[k])[1] if table is None else table[k]
            update_all(state, self.n_steps * change, now + step, factors[step])
            if penalty.operator is not None:
                _apply_operator(state, penalty, here, factors[step])
            if table is not None:
                table[k] += change
                state.anchor[:] += change
