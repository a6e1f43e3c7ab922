"""The logistic loss. More than two classes add their curvature in `multinomial`."""

import functools
import math
from abc import abstractmethod

import numpy as np

from ..kernels.compiler import Array
from ..kernels.losses import LogisticLoss, SoftmaxLoss
from ..kernels.probabilities import row_variances, wrong_odds
from ..kernels.threads import part_count, run_slices
from .base import Batch, CurvatureModel, Shortcut
from .design import Design, listed
from .giant_rows import NO_GIANTS, giant_rows
from .grams import gram
from .iterated_hessian import iterated_models
from .linear import LinearObjective
from .linear_summaries import DesignObjective, factor_hessian
from .metrics import Metric
from .penalties import Penalty
from .row_ascent import ascend_rows
from .small_logistic import logistic_shortcut

# Separable classes have no optimum. The fit ends when this share of the null loss is left.
SEPARATED_LOSS = 1e-6
# No class starts with a lower log-probability.
_LEAST_LOG = -69.0
# The modelled time that a confirming Hessian may always take: in any fit, and with giant rows.
_AUDIT_SECONDS, _GIANT_AUDIT_SECONDS = 0.5, 600.0
# The steps, each of which halves a giant row's loss, after which the others' slope shows.
_GIANT_PATIENCE = 50
# The descent loop takes less time than more epochs of `ascend_rows`.
_MOST_EPOCHS = 40


def score_count(n_classes: int) -> int:
    """Return how many scores a row has: two classes share one."""
    return n_classes if n_classes > 2 else 1


def null_model(totals: Array) -> tuple[float, Array]:
    """Return the loss and the intercepts of the best model without features."""
    weights = totals.tolist()
    total = math.fsum(weights)
    logs = [math.log(max(weight / total, 1e-300)) for weight in weights]
    loss, intercepts = -math.sumprod(weights, logs), np.maximum(logs, _LEAST_LOG)
    if len(logs) == 2:
        return loss, intercepts[1:] - intercepts[0]
    return loss, intercepts - intercepts.mean()


class ClassObjective(DesignObjective):
    """What the logistic loss adds to a linear objective, wherever its rows are."""

    saturates = True
    # Whether the optimum is known to depend on some `giant_rows`.
    has_giants = False
    _null_intercepts: Array
    _separable_under: Penalty | None = None

    @abstractmethod
    def separates(self, w: Array) -> bool:
        """Tell whether `w` puts every row on its own class's side."""

    @property
    def has_no_minimum(self) -> bool:
        return self._separable_under is self.penalty

    def is_separated(self, w: Array, value: float) -> bool:
        """Tell whether the part of `w`, or of an earlier point, that may grow at no cost does."""
        penalty = self.penalty
        if self.has_no_minimum:
            return True
        if value > 0.5 * self.null_value or self.is_penalised or self.needs_certificate():
            return False
        l1, lower, upper = penalty.terms
        free = (penalty.l2 + l1 == 0.0) & np.isinf(np.where(w > 0.0, upper, lower))
        if free[: self.n_coefs].any() and self.separates(w if free.all() else w * free):
            self._separable_under = penalty
        return self.has_no_minimum

    def giant_rows(self) -> tuple[Array, Array]:
        """Return the rows that may hide the optimum, and their sizes beside the others'."""
        return NO_GIANTS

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
        return (table - table.sum(axis=1, keepdims=True) / self.width).ravel()

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        if value < SEPARATED_LOSS * self.null_value and self.is_separated(w, value):
            return 0.0
        return super().gap_bound(w, value, gradient)


class LogisticObjective(ClassObjective, LinearObjective):
    """Labels count from zero; `totals` has each class's weight."""

    # Whether each fit leaves its curvature to the next, which then needs no quasi-Newton steps.
    on_path = False

    def __init__(
        self, design: Design, labels: Array, weights: Array, totals: Array, penalty: Penalty
    ) -> None:
        null_value, self._null_intercepts = null_model(totals)
        if len(totals) == 2:
            signs = 2.0 * labels
            signs -= 1.0
            super().__init__(design, LogisticLoss(signs, weights), 1, penalty, null_value)
        else:
            super().__init__(design, SoftmaxLoss(labels, weights), len(totals), penalty, null_value)
        self.labels, self._totals = labels, totals
        self._curvature = np.empty(design.n_rows)
        self._curvature_at: tuple[Array, Batch] | None = None

    def shortcut(self, w: Array, tol: float) -> Shortcut | None:
        # Without a penalty, the loop must decide whether the classes are separable.
        least = 0.0 if self.is_penalised else SEPARATED_LOSS * self.null_value
        totals = self._totals.tolist()
        curvature = (1.0 - (math.hypot(*totals) / sum(totals)) ** 2) / max(self.width - 1, 2)
        # The dual starts afresh, which on a path is still faster than a warm start.
        afresh = self.on_path or not w[: self.n_coefs].any()
        if afresh and (found := ascend_rows(self, w, tol, curvature, _MOST_EPOCHS)):
            return found
        return logistic_shortcut(self, w, tol, least, None if self.on_path else curvature)

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, *full = super().curvature_models(batch)
        iterated = iterated_models(self, full[0].cost) if batch is None else []
        return [diagonal, *iterated, *full]

    def full_model(self, batch: Batch, exact: bool) -> CurvatureModel:
        damped = functools.partial(self._damped_metric, exact=exact)
        return super().full_model(batch, exact)._replace(build_damped=damped)

    @functools.cached_property
    def _mean_gram(self) -> Array:
        return gram(self.design, self.weights / self.weights.sum(), None, None, False)

    def _damped_metric(self, w: Array, batch: Batch, damping: float, exact: bool) -> Metric:
        H, noise = self.hessian(w, batch, None, exact)
        for k in range(self.width):
            H[k :: self.width, k :: self.width] += damping * self._mean_gram
        metric = factor_hessian(H, self.penalty.l2, noise, self.design, None)
        metric.faithful = False
        return metric

    def patience(self) -> int:
        return _GIANT_PATIENCE if self.has_giants else super().patience()

    def audit_budget(self, work: float) -> float:
        """Beside an outlier, progress can be slow far from the optimum."""
        seconds = _GIANT_AUDIT_SECONDS if self.has_giants else _AUDIT_SECONDS
        return max(super().audit_budget(work), seconds / self.pass_seconds)

    def needs_certificate(self) -> bool:
        return (self.has_giants and self.is_penalised) or super().needs_certificate()

    def odds(self, w: Array, loss: float) -> float:
        # The plane is lowered by a Kullback-Leibler divergence, which χ² bounds.
        return wrong_odds(self.residuals(w, None), self.labels, self.weights)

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

    def giant_rows(self) -> tuple[Array, Array]:
        return giant_rows(self)

    def separates(self, w: Array) -> bool:
        residuals = self.residuals(w, None).reshape(-1, self.width)
        return bool(np.abs(residuals[self.weights > 0.0]).max() < 0.5)
