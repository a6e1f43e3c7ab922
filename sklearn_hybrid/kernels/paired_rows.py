"""A block of rows in 16 bits, for a Gram matrix that need only be as good as one in float32.

One instruction multiplies twice as many such integers as floats, and adds neighbouring products.
So each word holds an entry of two rows. Each column of a block is scaled to the largest length
whose sums fit in 32 bits. For up to 512 rows, rounding then adds under 1e-7 of its square.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, helper
from .elementary import scattered, short
from .rows import index
from .tiles import add_product

_LENGTH = 32700.0


class PairedRows(NamedTuple):
    """Work space. Each array is a `tiles.operand`."""

    words: Array  # int32, with half as many lines as the block
    factors: Array  # float32, for each column
    units: Array  # their inverses, in float64


@helper
def add_paired_gram(
    block: Array, line: int, count: int, size: int, seed: int, work: PairedRows, out: Array
) -> None:
    """Add the Gram matrix of `size` columns of `count` float32 rows to `out`'s lower triangle.

    The length varies with `seed`, or a column of few values would round alike in all blocks.
    """
    words, factors, units = work
    length = np.float32(_LENGTH * (1.0 - 0.1 * scattered(seed)))
    for j in range(index(size)):
        factors[j] = 1e-36
    for k in range(count):
        for j in range(index(size)):
            factors[j] += block[index(k * line) + j] ** 2
    for j in range(index(size)):
        factors[j] = length / np.sqrt(factors[j])
        units[j] = 1.0 / factors[j]
    for k in range(0, count, 2):
        # An odd block's last row is paired with itself times zero.
        first, second = index(k * line), index(min(k + 1, count - 1) * line)
        shift, place = np.int32(65536 * (k + 1 < count)), index(k // 2 * line)
        for j in range(index(size)):
            low = short(block[first + j] * factors[j]) & 0xFFFF
            words[place + j] = low + short(block[second + j] * factors[j]) * shift
    shape = size, (count + 1) // 2, size
    add_product(words, words, out, (1, line, line, size), shape, True, units)
