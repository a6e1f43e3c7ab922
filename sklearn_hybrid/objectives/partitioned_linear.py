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
from .linear import (
    MAX_DENSE_SIZE,
    LinearObjective,
    factor_seconds,
)
from .linear_summaries import DesignObjective, factor_hessian
from .metrics import Metric
from .partitioned import PartitionedObjective
from .partitioned_design import PartitionedDesign, Reader
from .penalties import Penalty

# Modelled seconds on one core: to schedule a partition, and to read or decode a stored number.
_SECONDS_PER_TASK = 5e-3
_SECONDS_PER_READ = 5e-9
# A Hessian with more entries than this, and than a partition, would outweigh the data on a worker.
_SMALL_SUMMARY = 4e6
# The passes that a Hessian may add to a gradient; asking for it later costs one more than that.
RIDER_COST = 1.0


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
class HessianSummary:
    """The Hessian of `subset` and its noise, flat. With `lines`, a line's classes are summed."""

    exact: bool
    subset: bytes | None = None
    lines: bool = False

    def __call__(self, objective: LinearObjective, w: Array) -> Array:
        subset = None if self.subset is None else np.frombuffer(self.subset, np.int64).copy()
        method = objective.line_hessian if self.lines else objective.hessian
        H, noise = method(w, None, subset, self.exact)
        return np.append(H, [noise, 1.0])


def diagonal_summary(objective: LinearObjective, w: Array) -> Array:
    return objective.design.diagonal(objective.row_curvature(w, None), None)


def _prices(sizes: Array, objective: LinearObjective, w: Array) -> tuple[float, Array]:
    """Return the modelled seconds of a gradient, and of rough and exact Hessians of `sizes`."""
    side = sizes[-1]
    subsets = [np.arange(size) * side // size for size in sizes[:-1]] + [None]
    costs = [[objective.hessian_cost(s, None, exact) for s in subsets] for exact in (False, True)]
    return objective.pass_seconds, objective.pass_seconds * np.array(costs)


class PartitionedLinear(PartitionedObjective, DesignObjective):
    """``make(design, targets, weights, penalty=...)`` gives a partition's `LinearObjective`.

    `side` is that of the Hessian: several targets share one.
    """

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
        if self._extra(self.side, exact) <= RIDER_COST:
            self._riders.pop(HessianSummary(False), None)
            self.ride(HessianSummary(exact or self.is_riding(HessianSummary(True))))

    def _whole(self, w: Array, batch: Batch, exact: bool) -> Array | None:
        """Return the sum of a whole Hessian that is at hand, and at least as good as asked."""
        total = self.known(HessianSummary(True), w, batch)
        return self.known(HessianSummary(exact), w, batch) if total is None else total

    def _unpack(self, total: Array, batch: Batch) -> tuple[Array, float]:
        size = math.isqrt(len(total) - 2)
        return total[:-2].reshape(size, size) / self.share(batch), float(total[-2] / total[-1])

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        size = self.side if subset is None else len(subset)
        n_waves = math.ceil(self.n_examples / self.partitions.n_slots)
        factoring = factor_seconds(size) / (self._task_seconds * n_waves)
        if self.quadratic and self._whole(np.empty(0), batch, exact) is not None:
            return factoring
        if self.is_riding(HessianSummary(True)) or self.is_riding(HessianSummary(exact)):
            return factoring
        return factoring + self.share(batch) * (1.0 + self._extra(size, exact))

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        self._ride_if_cheap(exact)
        total = self._whole(w, batch, exact)
        if total is None:
            if subset is not None and self._extra(self.side, exact) > RIDER_COST:
                part = HessianSummary(exact, subset.astype(np.int64).tobytes())
                return self._unpack(self.sums([part], w, batch)[0], batch)
            total = self.summary(HessianSummary(exact), w, batch)
        H, noise = self._unpack(total, batch)
        return H if subset is None else H[np.ix_(subset, subset)], noise

    def _line_diagonal(self, w: Array, batch: Batch) -> Array:
        total = self._whole(w, batch, False)
        self.ride(diagonal_summary)
        if total is None:
            return self.summary(diagonal_summary, w, batch) / self.share(batch)
        diagonal = self._unpack(total, batch)[0].diagonal()
        return diagonal.reshape(self.design.n_lines, -1).sum(axis=1)

    def _class_shares(self, w: Array, batch: Batch) -> Array:
        return np.ones(self.width)

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = np.outer(self._line_diagonal(w, batch), self._class_shares(w, batch)).ravel()
        return self.positive(diagonal)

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


def _products(V: Array, objective: LinearObjective, w: Array) -> Array:
    return np.array([objective.hessian_product(w, None, v.copy()) for v in V.T]).T
