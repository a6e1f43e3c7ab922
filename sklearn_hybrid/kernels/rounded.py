"""A dense matrix rounded to 16 bits, for iterations that would otherwise wait for memory.

A line holds a row or a column of X, with a unit of its own, and is padded with zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper, kernel
from .elementary import short
from .gram import gather_columns, gather_rows
from .rows import index
from .short_products import add_four, four_dots, reorder

_LARGEST = np.float32(32767.0)
# Lines that are copied at a time.
BLOCK_LINES = 32


class RoundedLines(NamedTuple):
    values: Array  # int16, (n_lines, line), in whole fours of lines
    units: Array  # zero for those that only fill the last four


@helper
def _round_block(block: Array, first: int, count: int, out: RoundedLines) -> None:
    line = index(out.values.shape[1])
    bits = block.view(np.int32)
    for k in range(index(count)):
        # Sizes are compared by their bits, since a maximum of floats is not vectorised.
        top = np.int32(1)
        for j in range(line):
            top = np.int32(max(top, np.int32(bits[k * line + j] & 0x7FFFFFFF)))
        factor = _LARGEST / max(np.int32(top).view(np.float32), np.float32(1e-30))
        out.units[index(first) + k] = 1.0 / factor
        for j in range(line):
            out.values[index(first) + k, j] = short(block[k * line + j] * factor)


@kernel
def round_rows(
    roots: Array, X: Any, scale: Array, first: int, last: int, block: Array, out: RoundedLines
) -> None:
    """Round the centred rows times their `roots` and `scale`, which may end on a column of ones.

    `block` is float32 zeros, with room for `BLOCK_LINES`.
    """
    columns, picked = np.arange(len(X.center)), np.empty(BLOCK_LINES, np.int64)
    line = out.values.shape[1]
    for start in range(first, last, BLOCK_LINES):
        count = min(BLOCK_LINES, last - start)
        for k in range(count):
            picked[k] = start + k
        gather_rows(X, picked[:count], roots[start:], columns, scale, block, line)
        for k in range(count if len(scale) > len(columns) else 0):
            block[k * line + len(columns)] = scale[-1] * roots[start + k]
        _round_block(block, start, count, out)


@borrowing_kernel
def round_columns(
    columns: Array, X: Any, scale: Array, first: int, last: int, block: Array, out: RoundedLines
) -> None:
    """The same for the `columns`, with a `scale` for each row."""
    for start in range(first, last, BLOCK_LINES):
        count = min(BLOCK_LINES, last - start)
        gather_columns(X, scale, columns[start:], count, block, out.values.shape[1])
        _round_block(block, start, count, out)


@borrowing_kernel
def round_vector(v: Array, out: Array) -> float:
    """Return the unit, which is NaN unless `v` is finite."""
    top = zero = 0.0
    for j in range(len(v)):
        top, zero = max(top, abs(v[j])), zero + 0.0 * v[j]
    unit = max(top, 1e-300) / float(_LARGEST)
    for j in range(len(v)):
        out[j] = short(v[j] * (1.0 / unit))
    return unit + zero


@borrowing_kernel
def gram_product(Q: Array, h: Array, v: Array, first: int, last: int, out: Array) -> None:
    """Fill float32 zeros with ``Σ h_i q_i (q_i·v)`` over the fours of lines `first` to `last`."""
    for i in range(4 * first, 4 * last, 4):
        p, q, s, t = four_dots(Q, i, v)
        p, q, s, t = p * h[i], q * h[i + 1], s * h[i + 2], t * h[i + 3]
        top = max(abs(p), abs(q), abs(s), abs(t), 0.5 * (abs(p) + abs(q) + abs(s) + abs(t)))
        f = _LARGEST / max(top, 1e-25)
        add_four(Q, i, (short(f * p), short(f * q), short(f * s), short(f * t)), 1.0 / f, out)
    reorder(out)
