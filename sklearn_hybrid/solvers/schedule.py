"""Nested batches: prefixes of one shuffled order."""

import math

import numpy as np

from ..kernels.compiler import Array
from ..objectives.base import Batch, Objective
from .base import Point, Settings

# A batch that is not solved after this many steps grows anyway.
_MAX_STEPS = 6
# The first batch has at least this many runs of consecutive examples, in case they are sorted.
_MIN_RUNS = 64


class Schedule:
    """``|B| <- ceil(min(growth · |B| + 1, M))``.

    If `patient`, a batch is kept until progress falls under its sampling noise; otherwise it grows
    at every iteration.
    """

    def __init__(
        self, objective: Objective, settings: Settings, size: int, growth: float, patient: bool
    ) -> None:
        self.objective, self.growth, self.patient = objective, growth, patient
        self.size = min(size, objective.n_examples)
        self.batch: Batch = None
        self._steps = 0
        if self.size < objective.n_examples:
            self._run = max(1, min(objective.run_length, size // _MIN_RUNS))
            self._order = settings.generator().permutation(-(-objective.n_examples // self._run))
            self._taken = 0
            self._take(size)

    def _examples(self, runs: Array) -> Array:
        examples = (np.sort(runs)[:, None] * self._run + np.arange(self._run)).ravel()
        return examples[: np.searchsorted(examples, self.objective.n_examples)]

    def _take(self, size: int) -> None:
        self._taken = -(-size // self._run)
        whole = self._taken >= len(self._order)
        self.batch = None if whole else self._examples(self._order[: self._taken])
        self.size = self.objective.n_examples if self.batch is None else len(self.batch)
        self._steps = 0

    def is_due(self, point: Point, decrease: float) -> bool:
        """Tell whether the batch should grow after a step that gained `decrease`."""
        if point.batch is None:
            return False
        self._steps += 1
        return (
            not self.patient
            or self._steps >= _MAX_STEPS
            or decrease <= self.objective.sampling_noise(point.value, point.batch)
        )

    def grow(self) -> Array:
        """Enlarge the batch, and return the examples that were added."""
        before = self._taken
        # The small term undoes rounding, as in 1.1 * 10 + 1 = 12.000000000000002.
        size = math.ceil(self.growth * max(self.size, before * self._run) + 1 - 1e-9)
        if self.patient and 2 * size > self.objective.n_examples:
            size = self.objective.n_examples
        self._take(size)
        return self._examples(self._order[before : self._taken])
