"""What is known of the columns of X, when its rows are in partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from .design import Design
from .partitions import Partitions, Terms

# Partitions that fix the centre. It only conditions the problem.
_CENTER_PARTITIONS = 3

# Takes a partition's number and blocks to its X, targets and weights; None if nothing in it counts.
type Reader = Callable[..., tuple[Any, Array, Array] | None]


def _describe(read: Reader, intercept: bool, robust: bool, index: int, *blocks: Any) -> Terms:
    rows = read(index, *blocks)
    assert rows is not None
    X, _, weights = rows
    design = Design(X, 1).for_training(weights, intercept, robust=robust)
    return {index: (design.center, design.spread(), design.is_sparse, X.size / X.shape[0])}


class PartitionedDesign:
    """What a `Design` tells of its columns, for rows that are elsewhere.

    `rows` and `totals` have each partition's number of rows and its weight.
    """

    shift = np.empty(0)  # each partition decides that for itself

    def __init__(
        self, partitions: Partitions, read: Reader, rows: Array, totals: Array, intercept: bool,
        robust: bool = False,
    ) -> None:  # fmt: skip
        self.partitions, self.read, self.rows, self.totals = partitions, read, rows, totals
        live = np.flatnonzero(totals > 0.0)
        # Evenly spaced along the weights, so that a small partition seldom stands for the rest.
        marks = (np.arange(_CENTER_PARTITIONS) + 0.5) / _CENTER_PARTITIONS * totals.sum()
        chosen = np.unique(live[np.searchsorted(np.cumsum(totals[live]), marks)]).tolist()
        self.typical = chosen[len(chosen) // 2]
        found = partitions.total(partial(_describe, read, intercept, robust), chosen).values()
        centers, spreads, sparse, stored = map(np.array, zip(*found, strict=True))
        # Deviations from an actual centre are exactly zero in a constant column.
        self.center = centers[0] + (centers - centers[0]).mean(axis=0)
        self._spread = np.sqrt((spreads**2 + (centers - self.center) ** 2).mean(axis=0))
        self.is_sparse, self.stored_per_row = bool(sparse.any()), float(stored.mean())
        self.n_rows, self.n_features = int(rows.sum()), len(self.center)
        self.intercept, self.n_lines = intercept, self.n_features + intercept

    def spread(self) -> Array:
        return np.ones(self.n_features) if self.is_sparse else self._spread
