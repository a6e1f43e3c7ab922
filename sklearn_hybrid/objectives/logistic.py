"""The logistic loss. More than two classes add their curvature in `multinomial`."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from ..kernels.losses import LogisticLoss, SoftmaxLoss
from ..kernels.probabilities import row_variances
from ..kernels.threads import part_count, run_slices
from .base import Batch, Objective
from .design import Design, listed
from .linear import LinearObjective
from .penalties import Penalty

# Separable classes have no optimum. The fit ends when this share of the null loss is left.
SEPARATED_LOSS = 1e-6


def null_model(totals: Array) -> tuple[float, Array]:
    """Return the loss and the intercepts of the best model without features."""
    shares = np.maximum(totals / totals.sum(), 1e-300)
    logs = np.log(np.maximum(shares, 1e-30))
    return -float(totals @ np.log(shares)), np.diff(logs) if len(logs) == 2 else logs - logs.mean()


def costless_part(objective: Any, w: Array, value: float) -> Array | None:
    """Return the part of `w` that may grow at no cost, if it could separate the classes."""
    penalty, n_coefs = objective.penalty, objective.n_coefs
    if value > 0.5 * objective.null_value or penalty.l2[:n_coefs].all():
        return None
    l1, lower, upper = penalty.terms
    free = (penalty.l2 + l1 == 0.0) & np.isinf(np.where(w > 0.0, upper, lower))
    return None if not free[:n_coefs].any() else w if free.all() else w * free


class ClassObjective(Objective):
    """What the logistic loss adds to a linear objective, wherever its rows are."""

    saturates = True
    design: Any
    width: int
    n_coefs: int
    _null_intercepts: Array

    @abstractmethod
    def is_separated(self, w: Array, value: float) -> bool: ...

    def start(self) -> Array:
        """Return the parameters of the intercept-only model."""
        w = np.zeros(self.n_params)
        if self.design.intercept:
            w[self.n_coefs :] = self._null_intercepts
        return w

    def centred(self, w: Array) -> Array:
        """Return the parameters with the same loss and the least smooth penalty."""
        if self.width == 1 or not self.penalty.smooth:
            return w
        table = w.reshape(-1, self.width)
        return (table - table.mean(axis=1, keepdims=True)).ravel()

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        if value < SEPARATED_LOSS * self.null_value and self.is_separated(w, value):
            return 0.0
        return super().gap_bound(w, value, gradient)


class LogisticObjective(ClassObjective, LinearObjective):
    """Labels count from zero; `totals` has each class's weight."""

    _separable_under: Penalty | None = None

    def __init__(
        self, design: Design, labels: Array, weights: Array, totals: Array, penalty: Penalty
    ) -> None:
        null_value, self._null_intercepts = null_model(totals)
        if len(totals) == 2:
            super().__init__(
                design, LogisticLoss(2.0 * labels - 1.0, weights), 1, penalty, null_value
            )
        else:
            super().__init__(design, SoftmaxLoss(labels, weights), len(totals), penalty, null_value)
        self.labels = labels
        self._curvature = np.empty(design.n_rows)
        self._curvature_at: tuple[Array, Batch] | None = None

    def row_curvature(self, w: Array, batch: Batch) -> Array:
        known, out = self._curvature_at, self._curvature
        if known is None or known[0] is not w or known[1] is not batch:
            residuals, (rows, size) = self.residuals(w, batch), listed(batch, self.n_examples)
            run_slices(
                lambda a, b: row_variances(residuals, self.weights, rows, a, b, out),
                size,
                part_count(self.n_threads, 1e-9 * size * self.width),
            )
            self._curvature_at = (w, batch)
        return out

    def is_separated(self, w: Array, value: float) -> bool:
        """Tell whether `w`, or an earlier point, shows that the classes are separable.

        It does if its part that may grow at no cost puts every row on its own class's side.
        """
        penalty = self.penalty
        if self._separable_under is penalty:
            return True
        if (direction := costless_part(self, w, value)) is None:
            return False
        residuals = self.residuals(direction, None).reshape(-1, self.width)
        if np.abs(residuals[self.weights > 0.0]).max() < 0.5:
            self._separable_under = penalty
        return self._separable_under is penalty
