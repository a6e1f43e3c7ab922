"""Class probabilities from scores. Tables are flat; a row is `width` entries from `first`."""

from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .elementary import exp
from .lanes import LANES, largest, maximum, total, zeros
from .partial import load_part, store_part
from .rows import index, row_at
from .tiles import line_length

# Entries that stay in the first-level cache through the steps of a softmax.
_BLOCK_ENTRIES = 2048
# Rows that are transposed at a time.
_TILE_ROWS = 64
# The curvature takes a row's own class to be at least this likely. A row far on the wrong side
# would otherwise have a slope without curvature, and so an endless Newton step.
LEAST_PROBABILITY = 1e-5


@helper
def shift_to_zero(z: Array, out: Array, first: int, width: int) -> float:
    """Write a row of `z` minus its largest entry to `out`, and return that entry."""
    tops = least = zeros(LANES) - np.inf
    for k in range(0, width, LANES):
        tops = maximum(tops, load_part(least, z, first + k, width - k))
    top = largest(tops)
    for k in range(0, width, LANES):
        store_part(load_part(least, z, first + k, width - k) - top, out, first + k, width - k)
    return top


@helper
def row_sum(z: Array, first: int, width: int) -> float:
    sums = zero = zeros(LANES)
    for k in range(0, width, LANES):
        sums = sums + load_part(zero, z, first + k, width - k)
    return total(sums)


@helper
def scale_row(z: Array, factor: float, out: Array, first: int, width: int) -> None:
    for k in range(0, width, LANES):
        part = load_part(zeros(LANES), z, first + k, width - k)
        store_part(part * factor, out, first + k, width - k)


@kernel
def probabilities(scores: Array, out: Array) -> None:
    """One score a row gives two probabilities. With more scores, `out` may be `scores` itself."""
    n, width = scores.shape
    if width == 1:
        for i in range(n):
            z = scores[i, 0]
            e = exp(-abs(z))
            likely = 1.0 / (1.0 + e)
            out[i, 0] = e * likely if z > 0.0 else likely
            out[i, 1] = likely if z > 0.0 else e * likely
        return
    block_rows = 1 + _BLOCK_ENTRIES // width
    terms = np.empty(block_rows * width)
    for start in range(0, n, block_rows):
        source, target = scores[start : start + block_rows], out[start : start + block_rows]
        for i in range(len(source)):
            shift_to_zero(source, terms, i * width, width)
        for i in range(source.size):
            terms[i] = exp(terms[i])
        for i in range(len(source)):
            scale_row(terms, 1.0 / row_sum(terms, i * width, width), target, i * width, width)


@helper
def _variance(residual: float) -> float:
    size = (1.0 - LEAST_PROBABILITY) * abs(residual)
    return size - size * size


@kernel
def row_variances(
    residuals: Array, weights: Array, rows: Array, first: int, last: int, out: Array
) -> None:
    """``out_i = weights_i · Σ_k p_ik (1 - p_ik)``, from the derivatives of a logistic loss."""
    width = len(residuals) // len(weights)
    for position in range(first, last):
        i, variance = index(row_at(rows, position)), 0.0
        if width == 1:
            variance = _variance(residuals[i])
        else:
            for k in range(i * index(width), (i + index(1)) * index(width)):
                variance += _variance(residuals[k])
        out[i] = weights[i] * variance


@kernel
def class_probabilities(
    residuals: Array, loss: Any, rows: Array, first: int, last: int, out: Array
) -> Array:
    """Fill `out`, a line for each class, at these positions. Return ``Σ weight · p (1 - p)``."""
    width = len(out)
    curvatures, weights = np.zeros(width), np.empty(_TILE_ROWS)
    tile = np.empty((width, line_length(_TILE_ROWS)))
    for start in range(first, last, _TILE_ROWS):
        count = min(_TILE_ROWS, last - start)
        for t in range(count):
            i = row_at(rows, start + t)
            for k in range(width):
                tile[k, t] = (1.0 - LEAST_PROBABILITY) * residuals[index(i * width + k)]
            tile[index(loss.labels[i]), t] += 1.0
            weights[t] = loss.weights[i]
        for k in range(width):
            for t in range(count):
                out[k, index(start + t)] = tile[k, t]
            total = 0.0
            for t in range(count):
                total += weights[t] * tile[k, t] * (1.0 - tile[k, t])
            curvatures[k] += total
    return curvatures


@kernel
def wrong_odds(residuals: Array, labels: Array, weights: Array) -> float:
    """Return ``Σ weight · (1 - p) / p``, for the probability p of each row's own class."""
    width, total = len(residuals) // len(weights), 0.0
    for i in range(len(weights)):
        wrong = abs(residuals[i] if width == 1 else residuals[index(i * width + labels[i])])
        total += weights[i] * wrong / max(1.0 - wrong, 1e-300)
    return total
