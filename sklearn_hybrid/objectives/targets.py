"""Regression targets as a solver gets them."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.compiler import Array, frozen
from ..kernels.targets import centre_columns


class Standardised(NamedTuple):
    """``targets = (y - center) / scale``; `null_value` is half their weighted sum of squares."""

    targets: Array
    center: Array
    scale: Array
    null_value: float


def standardise(y: Array, weights: Array, intercept: bool) -> Standardised:
    """Several targets share one run and one stopping rule, so they are brought to one size."""
    targets, summary, scale = np.empty(y.shape), np.zeros((2, y.shape[1])), np.ones(y.shape[1])
    centre_columns(frozen(y), weights, intercept, targets, summary)
    center, squares = summary
    if not all(map(math.isfinite, squares.tolist())):
        raise ValueError("y has values too large for float64: their squares overflow.")
    if len(scale) > 1:
        # Powers of two divide without rounding.
        scale = np.ldexp(1.0, np.frexp(np.sqrt(squares / weights.sum()))[1])
        targets *= 1.0 / scale
        squares = squares / scale / scale
    return Standardised(targets, center, scale, 0.5 * sum(squares.tolist()))
