"""Class probabilities from scores. Tables are flat; a row is `width` entries from `first`."""

import numpy as np

from .compiler import Array, helper, kernel
from .elementary import exp
from .lanes import LANES, largest, maximum, total, zeros
from .partial import load_part, store_part

# Entries that stay in the first-level cache through the steps of a softmax.
_BLOCK_ENTRIES = 2048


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
