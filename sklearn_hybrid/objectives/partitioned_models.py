"""Least squares and logistic regression on partitions."""

import math
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from .base import Batch, CurvatureModel
from .least_squares import SquaresObjective, shortest
from .linear import (
    ROWS_PER_PARAM,
    LinearObjective,
)
from .logistic import ClassObjective, null_model
from .metrics import CholeskyMetric, Metric
from .multinomial import CentredDiagonal, class_shares
from .partitioned_design import PartitionedDesign
from .partitioned_linear import RIDER_COST, HessianSummary, PartitionedLinear, diagonal_summary
from .penalties import Penalty

# The variance of a first batch's mean target, as a share of the variance of one row's.
_FIRST_VARIANCE = 1e-3


def _intercept_curvature(objective: LinearObjective, w: Array) -> Array:
    return np.atleast_1d(objective.intercept_curvature(w))


def _overlaps(objective: Any, w: Array) -> int:
    return int(not objective.separates(w))


class PartitionedLeastSquares(SquaresObjective, PartitionedLinear):
    """Stands in for `LeastSquares`."""

    def __init__(self, design: PartitionedDesign, make: Any, penalty: Penalty, null: float) -> None:
        super().__init__(design, make, penalty, null, design.n_lines)
        # The Hessian is constant, so it is worth more: with it, a pass or two end the fit.
        if self._extra(self.side, True) <= 10.0 * RIDER_COST:
            self.ride(HessianSummary(True))
        else:
            self.ride(diagonal_summary)

    def reuse(self, other: PartitionedLeastSquares) -> None:
        """Share the summaries of an objective with the same design and weights."""
        self._known = other._known

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        models = super().curvature_models(batch)
        # Dense fits promise accurate coefficients, which only a full model can vouch for.
        return models if self.design.is_sparse or math.isinf(models[-1].cost) else models[-1:]

    def relative_error(self, w: Array, error: Array) -> float:
        return self.scaled_error(w, error)

    def minimum_norm(self, w: Array, spent: float) -> Array:
        """Return the shortest parameters that fit as well, if the Hessian is within reach."""
        if math.isinf(self.hessian_cost(None, None, True)):
            return w
        return shortest(self.exact_metric(), w.reshape(-1, self.width), self.design.n_features)


class PartitionedLogistic(ClassObjective, PartitionedLinear):
    """Stands in for the logistic objectives. `table` has each partition's weight of each class."""

    def __init__(
        self, design: PartitionedDesign, make: Any, penalty: Penalty, table: Array
    ) -> None:
        null, self._null_intercepts = null_model(table.sum(axis=0))
        super().__init__(design, make, penalty, null, len(penalty.l2))
        self._ride_if_cheap(False)
        if not self._riders:
            self.ride(diagonal_summary)
        # Partitions that differ in their classes, as sorted ones do, are each worth few rows.
        mixes = table[self.live] / design.totals[self.live, None]
        mean = self.shares @ mixes
        self._between = float(self.shares @ ((mixes - mean) ** 2).sum(axis=1) / (mean @ (1 - mean)))
        self._rows = design.rows[self.live]
        by_rows = ROWS_PER_PARAM * self.n_params / self._rows.mean()
        self.start_with(max(by_rows, self._between / _FIRST_VARIANCE))

    def sampling_noise(self, value: float, batch: Array) -> float:
        error = self.n_params / self._rows[batch].sum() + self._between / len(batch)
        return abs(value) * min(error, 0.03) * (1.0 - self.share(batch))

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        self.ride(_intercept_curvature)
        return super().loss_gradient(w, batch)

    def intercept_curvature(self, w: Array) -> Array:
        return self.summary(_intercept_curvature, w, None)

    def _class_shares(self, w: Array, batch: Batch) -> Array:
        return class_shares(self.summary(_intercept_curvature, w, batch))

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        if self.width == 1:
            return super().diagonal_metric(w, batch)
        return CentredDiagonal(self.scaling(w, batch).reshape(-1, self.width))

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, *full = super().curvature_models(batch)
        cost = self.share(batch) * (1.0 + self._extra(self.design.n_lines, False))
        if self.width == 1 or cost >= full[0].cost:
            return [diagonal, *full]
        return [diagonal, CurvatureModel(cost, self._shared_metric), *full]

    def _shared_metric(self, w: Array, batch: Batch) -> Metric:
        """Model all classes by one Gram matrix, weighted by their mean curvature."""
        G, noise = self._unpack(self.summary(HessianSummary(False, lines=True), w, batch), batch)
        G /= self.width - 1
        self.positive(G.ravel()[:: len(G) + 1], self.width)
        metric = CholeskyMetric(G, noise)
        metric.faithful = False
        return metric

    def separates(self, w: Array) -> bool:
        return not self.summary(_overlaps, w, None)
