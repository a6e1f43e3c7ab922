"""Linear models on partitions. Each partition is an in-memory objective with the same centre."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from .base import Batch, CurvatureModel
from .design import Design
from .least_squares import shortest, singular_values
from .linear import (
    MAX_DENSE_SIZE,
    ROWS_PER_PARAM,
    LinearObjective,
    factor_seconds,
)
from .linear_summaries import factor_hessian, linear_gap, scaled_error
from .logistic import ClassObjective, costless_part, null_model
from .metrics import CholeskyMetric, Metric
from .multinomial import CentredDiagonal
from .partitioned import PartitionedObjective
from .partitions import Partitions, Terms
from .penalties import Penalty

# Modelled seconds on one core: to schedule a partition, and to read or decode a stored number.
_SECONDS_PER_TASK = 5e-3
_SECONDS_PER_READ = 5e-9
# A Hessian with more entries than this, and than a partition, would outweigh the data on a worker.
_SMALL_SUMMARY = 4e6
# The passes that a Hessian may add to a gradient; asking for it later costs one more than that.
_RIDER_COST = 1.0
# Partitions that fix the centre. It only conditions the problem.
_CENTER_PARTITIONS = 3
# The variance of a first batch's mean target, as a share of the variance of one row's.
_FIRST_VARIANCE = 1e-3

# Takes a partition's number and blocks to its X, targets and weights; None if nothing in it counts.
Reader = Callable[..., tuple[Any, Array, Array] | None]


def _describe(read: Reader, intercept: bool, index: int, *blocks: Any) -> Terms:
    rows = read(index, *blocks)
    assert rows is not None
    X, _, weights = rows
    design = Design(X, 1).for_training(weights, intercept)
    return {index: (design.center, design.spread(), design.is_sparse, X.size / X.shape[0])}


class PartitionedDesign:
    """What a `Design` tells of its columns, for rows that are elsewhere.

    `rows` and `totals` have each partition's number of rows and its weight.
    """

    def __init__(
        self, partitions: Partitions, read: Reader, rows: Array, totals: Array, intercept: bool
    ) -> None:
        self.partitions, self.read, self.rows, self.totals = partitions, read, rows, totals
        live = np.flatnonzero(totals > 0.0)
        # Evenly spaced along the weights, so that a small partition seldom stands for the rest.
        marks = (np.arange(_CENTER_PARTITIONS) + 0.5) / _CENTER_PARTITIONS * totals.sum()
        chosen = np.unique(live[np.searchsorted(np.cumsum(totals[live]), marks)]).tolist()
        self.typical = chosen[len(chosen) // 2]
        found = partitions.total(partial(_describe, read, intercept), chosen).values()
        centers, spreads, sparse, stored = map(np.array, zip(*found, strict=True))
        # Deviations from an actual centre are exactly zero in a constant column.
        self.center = centers[0] + (centers - centers[0]).mean(axis=0)
        self._spread = np.sqrt((spreads**2 + (centers - self.center) ** 2).mean(axis=0))
        self.is_sparse, self.stored_per_row = bool(sparse.any()), float(stored.mean())
        self.n_rows, self.n_features = int(rows.sum()), len(self.center)
        self.intercept, self.n_lines = intercept, self.n_features + intercept

    def spread(self) -> Array:
        return np.ones(self.n_features) if self.is_sparse else self._spread


@dataclass(frozen=True)
class _Local:
    """Makes the objective of one partition."""

    read: Reader
    make: Callable[..., LinearObjective]
    center: Array
    intercept: bool
    n_params: int

    def __call__(self, *partition: Any) -> LinearObjective | None:
        rows = self.read(*partition)
        if rows is None:
            return None
        X, targets, weights = rows
        design = Design(X, 1).for_training(weights, self.intercept, self.center)
        return self.make(design, targets, weights, penalty=Penalty(np.zeros(self.n_params)))


@dataclass(frozen=True)
class _Hessian:
    """The Hessian of `subset` and its noise, flat. With `lines`, a line's classes are summed."""

    exact: bool
    subset: bytes | None = None
    lines: bool = False

    def __call__(self, objective: LinearObjective, w: Array) -> Array:
        subset = None if self.subset is None else np.frombuffer(self.subset, np.int64).copy()
        method = objective.line_hessian if self.lines else objective.hessian
        H, noise = method(w, None, subset, self.exact)
        return np.append(H, [noise, 1.0])


def _diagonal(objective: LinearObjective, w: Array) -> Array:
    return objective.design.diagonal(objective.row_curvature(w, None), None)


def _intercept_curvature(objective: LinearObjective, w: Array) -> Array:
    return np.atleast_1d(objective.intercept_curvature(w))


def _overlaps(objective: Any, w: Array) -> int:
    return int(not objective.is_separated(w, 0.0))


def _prices(sizes: Array, objective: LinearObjective, w: Array) -> tuple[float, Array]:
    """Return the modelled seconds of a gradient, and of rough and exact Hessians of `sizes`."""
    side = sizes[-1]
    subsets = [np.arange(size) * side // size for size in sizes[:-1]] + [None]
    costs = [[objective.hessian_cost(s, None, exact) for s in subsets] for exact in (False, True)]
    return objective.pass_seconds, objective.pass_seconds * np.array(costs)


class PartitionedLinear(PartitionedObjective):
    """``make(design, targets, weights, penalty=...)`` gives a partition's `LinearObjective`.

    `side` is that of the Hessian: several targets share one.
    """

    caution = LinearObjective.caution

    def __init__(
        self, design: PartitionedDesign, make: Any, penalty: Penalty, null: float, side: int
    ) -> None:
        local = _Local(design.read, make, design.center, design.intercept, len(penalty.l2))
        super().__init__(design.partitions, local, design.totals, penalty, null)
        self.design, self.side = design, side
        self.width = self.n_params // design.n_lines
        self.n_coefs = design.n_features * self.width

        self._sizes = np.unique(np.geomspace(1, side, 2 * side.bit_length()).round().astype(int))
        typical = np.searchsorted(self.live, [design.typical])
        [(sweep, seconds)] = self.sums([partial(_prices, self._sizes)], np.empty(0), typical)
        stored = design.rows[design.typical] * design.stored_per_row
        reading = 0.0 if design.partitions.resident else stored * _SECONDS_PER_READ
        self._task_seconds = sweep + reading + _SECONDS_PER_TASK
        self._extras = np.minimum(seconds / self._task_seconds, 1e300)
        self._largest = min(MAX_DENSE_SIZE, math.sqrt(max(_SMALL_SUMMARY, stored)))

    def _extra(self, size: int, exact: bool) -> float:
        """Return the passes that a Hessian adds to a gradient."""
        if size > self._largest:
            return math.inf
        logs = np.log(self._extras[int(exact)])
        return math.exp(np.interp(math.log(size), np.log(self._sizes), logs))

    def _ride_if_cheap(self, exact: bool) -> None:
        if self._extra(self.side, exact) <= _RIDER_COST:
            self._riders.pop(_Hessian(False), None)
            self.ride(_Hessian(exact or self.is_riding(_Hessian(True))))

    def _whole(self, w: Array, batch: Batch, exact: bool) -> Array | None:
        """Return the sum of a whole Hessian that is at hand, and at least as good as asked."""
        total = self.known(_Hessian(True), w, batch)
        return self.known(_Hessian(exact), w, batch) if total is None else total

    def _unpack(self, total: Array, batch: Batch) -> tuple[Array, float]:
        size = math.isqrt(len(total) - 2)
        return total[:-2].reshape(size, size) / self.share(batch), float(total[-2] / total[-1])

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        size = self.side if subset is None else len(subset)
        n_waves = math.ceil(self.n_examples / self.partitions.n_slots)
        factoring = factor_seconds(size) / (self._task_seconds * n_waves)
        if self.quadratic and self._whole(np.empty(0), batch, exact) is not None:
            return factoring
        if self.is_riding(_Hessian(True)) or self.is_riding(_Hessian(exact)):
            return factoring
        return factoring + self.share(batch) * (1.0 + self._extra(size, exact))

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        self._ride_if_cheap(exact)
        total = self._whole(w, batch, exact)
        if total is None:
            if subset is not None and self._extra(self.side, exact) > _RIDER_COST:
                part = _Hessian(exact, subset.astype(np.int64).tobytes())
                return self._unpack(self.sums([part], w, batch)[0], batch)
            total = self.summary(_Hessian(exact), w, batch)
        H, noise = self._unpack(total, batch)
        return H if subset is None else H[np.ix_(subset, subset)], noise

    def _line_diagonal(self, w: Array, batch: Batch) -> Array:
        total = self._whole(w, batch, False)
        self.ride(_diagonal)
        if total is None:
            return self.summary(_diagonal, w, batch) / self.share(batch)
        diagonal = self._unpack(total, batch)[0].diagonal()
        return diagonal.reshape(self.design.n_lines, -1).sum(axis=1)

    def _class_shares(self, w: Array, batch: Batch) -> Array:
        return np.ones(self.width)

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = np.outer(self._line_diagonal(w, batch), self._class_shares(w, batch)).ravel()
        diagonal += self.penalty.l2
        return np.where(diagonal < 1e-290, 1.0, diagonal)

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, rough, exact = super().curvature_models(batch)
        alike = exact.cost < rough.cost + 0.3 * self.share(batch)
        return [diagonal, exact] if alike else [diagonal, rough, exact]

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        H, noise = self.hessian(w, batch, None, exact)
        l2 = self.penalty.l2[:: self.n_params // self.side]

        def product(V: Array) -> Array:
            return self.sums([partial(_products, V)], w, batch)[0] / self.share(batch)

        return factor_hessian(H, l2, noise, self.design, product if exact else None)

    def intercept_curvature(self, w: Array) -> Array | float:
        return float(self.design.totals.sum())

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        return linear_gap(self, w, value, gradient)

    def needs_certificate(self) -> bool:
        penalty = self.penalty
        return penalty.has_l1 and bool((penalty.terms.l1 + penalty.l2)[: self.n_coefs].all())


def _products(V: Array, objective: LinearObjective, w: Array) -> Array:
    return np.array([objective.hessian_product(w, None, v.copy()) for v in V.T]).T


class PartitionedLeastSquares(PartitionedLinear):
    """Stands in for `LeastSquares`."""

    quadratic = True

    def __init__(self, design: PartitionedDesign, make: Any, penalty: Penalty, null: float) -> None:
        super().__init__(design, make, penalty, null, design.n_lines)
        self.unpenalised = penalty.smooth and not penalty.l2[: self.n_coefs].all()
        self._exact: Any = None
        # The Hessian is constant, so it is worth more: with it, a pass or two end the fit.
        if self._extra(self.side, True) <= 10.0 * _RIDER_COST:
            self.ride(_Hessian(True))
        else:
            self.ride(_diagonal)

    def reuse(self, other: "PartitionedLeastSquares") -> None:
        """Share the summaries of an objective with the same design and weights."""
        self._known = other._known

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        models = super().curvature_models(batch)
        # Dense fits promise accurate coefficients, which only a full model can vouch for.
        return models if self.design.is_sparse or math.isinf(models[-1].cost) else models[-1:]

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        if not exact or batch is not None:
            return super().dense_metric(w, batch, exact)
        if self._exact is None:
            self._exact = super().dense_metric(w, None, True)
        return self._exact

    def relative_error(self, w: Array, error: Array) -> float:
        return scaled_error(self.design.spread(), self.width, w, error)

    def has_spectrum(self) -> bool:
        return not (self._exact is None or self.design.is_sparse or self.penalty.l2.any())

    def singular_values(self) -> Array:
        return singular_values(self._exact, self.design.intercept)

    def minimum_norm(self, w: Array, spent: float) -> Array:
        """Return the shortest parameters that fit as well, if the Hessian is within reach."""
        if math.isinf(self.hessian_cost(None, None, True)):
            return w
        self.dense_metric(w, None, True)
        return shortest(self._exact, w.reshape(-1, self.width), self.design.n_features)


class PartitionedLogistic(ClassObjective, PartitionedLinear):
    """Stands in for the logistic objectives. `table` has each partition's weight of each class."""

    _separable = False

    def __init__(
        self, design: PartitionedDesign, make: Any, penalty: Penalty, table: Array
    ) -> None:
        null, self._null_intercepts = null_model(table.sum(axis=0))
        super().__init__(design, make, penalty, null, len(penalty.l2))
        self._ride_if_cheap(False)
        if not self._riders:
            self.ride(_diagonal)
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
        classes = self.summary(_intercept_curvature, w, batch)
        return np.maximum(classes / (classes.sum() or 1.0), 1e-6)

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
        G, noise = self._unpack(self.summary(_Hessian(False, lines=True), w, batch), batch)
        G /= self.width - 1
        diagonal = G.diagonal() + self.penalty.l2[:: self.width]
        np.fill_diagonal(G, np.where(diagonal < 1e-290, 1.0, diagonal))
        metric = CholeskyMetric(G, noise)
        metric.faithful = False
        return metric

    def is_separated(self, w: Array, value: float) -> bool:
        if not self._separable and (direction := costless_part(self, w, value)) is not None:
            self._separable = not self.summary(_overlaps, direction, None)
        return self._separable
