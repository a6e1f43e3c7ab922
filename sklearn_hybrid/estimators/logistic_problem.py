"""Labelled rows as a logistic objective, and its parameters as a classifier's coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels.compiler import Array
from ..objectives.design import OVERHEAD_SECONDS, Design
from ..objectives.grams import row_gram_seconds
from ..objectives.logistic import LogisticObjective, score_count
from ..objectives.multinomial import MultinomialObjective
from ..objectives.penalties import Penalty
from ..solvers.base import Result
from .linear_model import Coordinates, LinearModel

# Up to this many rows, and half the columns, their inner products cost less than they save: with
# two classes, and with the dearer and more numerous passes of many.
_ROW_SPACE_ROWS = (1000, 3000)
# If C times a row's squared length is under the first number, a fit is short anyway, and the inner
# products save it only about the second number of passes.
_EASY_LENGTH, _EASY_PASSES = 200.0, 12.0
# The intercept of a class without weight, whose true value is minus infinity.
ABSENT = -1e6


class ClassificationData(NamedTuple):
    design: Design
    labels: Array
    weights: Array  # with the class weights
    totals: Array  # of the weights in each class

    def reweighted(self, factors: Array) -> ClassificationData:
        weights = self.weights * factors
        totals = np.bincount(self.labels, weights, len(self.totals))
        return self._replace(weights=weights, totals=totals)

    def on_matrix(self, X: Any) -> ClassificationData:
        """Return the same labels and weights for the rows of `X`, which is centred afresh."""
        return self._replace(design=self.design.on_matrix(X, self.weights, robust=True))

    def objective(
        self, design: Design, labels: Array, totals: Array, penalty: Penalty
    ) -> LogisticObjective:
        """`labels` count, and `totals` weigh, only the classes that have weight."""
        kind = LogisticObjective if len(totals) == 2 else MultinomialObjective
        return kind(design, labels, self.weights, totals, penalty)


class Fit(NamedTuple):
    coef: Array
    intercept: Array
    result: Result
    complaint: str | None  # what to warn of, beyond the result's status


class LogisticProblem:
    """The objective of one data set, for the classes that have weight in it."""

    def __init__(self, model: LinearModel, data: ClassificationData) -> None:
        self.model, self.data, self.weights = model, data, data.weights
        self.present = data.totals > 0.0
        self.totals, self.labels = data.totals[self.present], data.labels
        self.complete = len(self.totals) == len(self.present)
        if not self.complete:
            self.labels = np.maximum(np.cumsum(self.present) - 1, 0)[data.labels]
        self.width = score_count(len(self.totals))
        self.coordinates = Coordinates(data.design, model._is_isotropic())

    def row_space_pays(self, C: float = math.inf) -> bool:
        """For a smooth penalty. Give `C` if it is the only one to be fitted."""
        if not self.coordinates.is_wide:
            return False
        design = self.data.design
        length = float(self.weights.mean() * design.spread().dot(design.spread()))
        saved = _EASY_PASSES * (design.sweep_seconds(self.width) + OVERHEAD_SECONDS)
        if C * length < _EASY_LENGTH and row_gram_seconds(design, False) > saved:
            return False
        return design.n_rows <= min(_ROW_SPACE_ROWS[self.width > 1], design.n_features // 2)

    def objective(self, C: float, l1_ratio: float) -> LogisticObjective:
        design = self.coordinates.design
        penalty = self.model._penalty(design, self.width, (1.0 - l1_ratio) / C, l1_ratio / C)
        return self.data.objective(design, self.labels, self.totals, penalty)

    def start(self, objective: LogisticObjective, earlier: tuple[Array, Array] | None) -> Array:
        """Return the `earlier` coefficients as parameters, unless the null model is better."""
        if earlier is not None and self.complete:
            w = objective.centred(self.coordinates.to_parameters(*earlier))
            if objective.loss_gradient(w, None)[0] < objective.null_value:
                objective.first_batch = objective.n_examples
                return w
        return objective.start()

    def coefficients(self, w: Array) -> tuple[Array, Array]:
        """Return `coef_` and `intercept_`, for all classes."""
        coef, intercept = self.coordinates.to_coefficients(w)
        if self.width > 1:
            intercept = intercept - intercept.sum() / self.width
        if self.complete:
            return coef, intercept
        if self.width == 1:
            coef, intercept = (
                np.vstack([-0.5 * coef, 0.5 * coef]),
                np.array([-0.5, 0.5]) * intercept,
            )
        return self.with_absent(coef, intercept)

    def with_absent(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Spread a row for each present class over all classes."""
        all_coef = np.zeros((len(self.present), coef.shape[1]))
        all_intercept = np.full(len(self.present), ABSENT)
        all_coef[self.present], all_intercept[self.present] = coef, intercept
        if len(self.present) == 2:
            return np.diff(all_coef, axis=0), np.diff(all_intercept)
        return all_coef, all_intercept
