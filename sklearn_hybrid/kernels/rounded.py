"""A dense matrix rounded to 16 bits, for iterations that would otherwise wait for memory.

A line holds a row or a column of X, with a unit of its own, and is padded with zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper, kernel
from .gram import gather_columns, gather_rows
from .rows import index

_LARGEST = np.float32(32767.0)
# Lines that are copied at a time.
BLOCK_LINES = 32


class RoundedLines(NamedTuple):
    values: Array  # int16, (n_lines, line)
    units: Array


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
            out.values[index(first) + k, j] = np.int32(np.rint(block[k * line + j] * factor))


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
    X: Any, scale: Array, first: int, last: int, block: Array, out: RoundedLines
) -> None:
    """The same for the columns, with a `scale` for each row."""
    for start in range(first, last, BLOCK_LINES):
        count = min(BLOCK_LINES, last - start)
        gather_columns(X, scale, start, count, block, out.values.shape[1])
        _round_block(block, start, count, out)


@borrowing_kernel
def add_gram_product(Q: Array, h: Array, v: Array, first: int, last: int, out: Array) -> None:
    """``out += Σ h_i q_i (q_i·v)`` over the lines `first` to `last`, in float32."""
    # Four lines far apart make four streams from memory. One past the end is replaced, and unused.
    single, zero, apart = np.float32, np.float32(0.0), (last - first + 3) // 4
    for i in range(first, first + apart):
        a, b = index(i), index(i + apart if i + apart < last else i)
        c = index(i + 2 * apart if i + 2 * apart < last else i)
        d = index(i + 3 * apart if i + 3 * apart < last else i)
        p = q = s = t = zero
        for j in range(len(v)):
            p, q = p + single(Q[a, j]) * v[j], q + single(Q[b, j]) * v[j]
            s, t = s + single(Q[c, j]) * v[j], t + single(Q[d, j]) * v[j]
        p, q = p * h[a], q * h[b] if b != a else zero
        s, t = s * h[c] if c != a else zero, t * h[d] if d != a else zero
        for j in range(len(v)):
            first_two = p * single(Q[a, j]) + q * single(Q[b, j])
            out[j] += first_two + s * single(Q[c, j]) + t * single(Q[d, j])
