"""Preconditioners for a chain CRF.

The Hessian's diagonal serves rare attributes, but not common ones: these are sums of rarer ones, so
that only the penalty resists a trade between them, however large their diagonal is.
"""

import numpy as np

from ..kernels.compiler import Array
from .chain_layout import Layout
from .metrics import EPSILON, CholeskyMetric, DiagonalMetric

# The diagonal is followed up to this many times the ridge, and by a small power of it from there.
_KNEE, _POWER = 10.0, 0.2
# What stands in for a weaker ridge, in occurrences of an attribute: one that is seldom in doubt now
# may be after the next step.
_LEAST_RIDGE = 1.0
# The Gram matrix of the dense columns takes this many tokens for each column.
_TOKENS_PER_COLUMN = 50


def temper(diagonal: Array, units: Array, l2: float, weight: float) -> Array:
    """Return curvatures from the loss's `diagonal`, for sequences of a typical `weight`."""
    # With knee = _KNEE · ridge · units: floor + diagonal · (1 + diagonal / knee)^(_POWER - 1).
    out = diagonal / units
    out /= _KNEE * max(l2, _LEAST_RIDGE * weight)
    out += 1.0
    out **= _POWER - 1.0
    out *= diagonal
    floor = 0.1 * _LEAST_RIDGE * weight * units
    out += np.maximum(floor, l2, out=floor)
    return out


class DenseColumns:
    """The correlations of the dense features, and the parameters that they have."""

    def __init__(self, layout: Layout) -> None:
        n_tokens, n_columns = layout.dense.shape
        self.shape = n_columns, layout.shape[1]
        self.parameters = np.flatnonzero(layout.slots < n_columns * layout.shape[1])
        self.slots = layout.slots[self.parameters]
        size = min(n_tokens, max(_TOKENS_PER_COLUMN * n_columns, 2000))
        sample = layout.dense[np.random.default_rng(0).choice(n_tokens, size, replace=False)]
        sample = sample.astype(np.float64)
        self.gram = sample.T @ sample / size
        self.units = np.ones(n_columns)
        self.units[self.slots // self.shape[1]] = layout.units[self.parameters]
        # A column that the sample all but misses keeps the curvature of its values.
        missed = self.gram.diagonal() < 0.01 * self.units
        self.gram[missed, missed] = self.units[missed]


class WhiteningMetric(DiagonalMetric):
    """Diagonal, except that all labels share one multiple of the dense features' Gram matrix.

    Correlations and offsets of those features then cost no iterations. Treating the labels alike
    keeps steps out of the flat direction that raises every label's score.
    """

    def __init__(self, scaling: Array, l2: float, columns: DenseColumns) -> None:
        super().__init__(scaling)
        self.columns = columns
        units = columns.units[columns.slots // columns.shape[1]]
        multiple = np.mean(np.maximum(scaling[columns.parameters] - l2, 0.0) / units)
        H = max(multiple, EPSILON) * columns.gram + l2 * np.eye(len(columns.gram))
        self.block = CholeskyMetric(H, 1e3 * EPSILON)

    def solve(self, g: Array) -> Array:
        out, columns = super().solve(g), self.columns
        table = np.zeros(columns.shape).ravel()
        table[columns.slots] = g[columns.parameters]
        out[columns.parameters] = self.block.solve(table)[columns.slots]
        return out
