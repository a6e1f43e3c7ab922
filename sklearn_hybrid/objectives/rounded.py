"""Products with a Gram matrix that is too dear to form, from a 16-bit copy of a dense X.

They take about a fifth of the time of a pass. They only find steps: gradients still come from X.
"""

import functools
import math

import numpy as np

from ..kernels.compiler import Array, Kernel
from ..kernels.conjugate import Map
from ..kernels.rounded import (
    BLOCK_LINES,
    RoundedLines,
    gram_product,
    round_columns,
    round_rows,
    round_vector,
)
from ..kernels.threads import part_count, run_rounds, run_slices
from ..kernels.tiles import line_length, operand
from .design import Design

# The share of a residual that the rounding leaves, however long a step is iterated.
ROUNDED_ERROR = 1e-4
# Seconds on one core: for each entry to be copied and to be multiplied, and around a product.
_SECONDS_TO_ROUND, _SECONDS_TO_MULTIPLY, _OVERHEAD_SECONDS = 1e-9, 1.4e-10, 6e-5
# For an entry of a Gram matrix: its float32 sum, and its factor.
_GRAM_BYTES = 12


def rounding_seconds(design: Design, n_columns: int | None = None) -> float:
    """Infinite if the copy would be larger than a quarter of X and the Gram matrix together."""
    d = design.n_features if n_columns is None else n_columns
    entries = design.n_rows * d
    allowed = design.n_rows * design.n_features * design.X.itemsize // 4
    allowed += _GRAM_BYTES * min(design.n_rows, d) ** 2
    return entries * _SECONDS_TO_ROUND if 2 * entries <= allowed else math.inf


def product_seconds(design: Design) -> float:
    return design.n_rows * design.n_features * _SECONDS_TO_MULTIPLY + _OVERHEAD_SECONDS


class RoundedCopy:
    """The rows of a dense design, or its centred columns. `scale` evens out a line's entries."""

    def __init__(self, design: Design, copy: Kernel, n_lines: int, scale: Array) -> None:
        line, room = line_length(len(scale), 2), n_lines + -n_lines % 4
        self.lines = RoundedLines(np.empty((room, line), np.int16), np.zeros(room))
        self.lines.values[n_lines:] = 0
        self.n_parts = part_count(design.n_threads, product_seconds(design) - _OVERHEAD_SECONDS)

        def task(part: int, first: int, last: int) -> None:
            block = operand(BLOCK_LINES * line, np.float32)
            copy(design.storage, scale, first, last, block, self.lines)

        seconds = n_lines * len(scale) * _SECONDS_TO_ROUND
        run_rounds(task, n_lines, part_count(design.n_threads, seconds), seconds)

    def gram(self, h: Array | float) -> Map:
        """Return the product with ``Σ h_i q_i q_iᵀ`` over the scaled lines q."""
        Q, h = self.lines.values, np.resize(h, len(self.lines.units)) * self.lines.units**2
        top = float(h.max()) or 1.0
        # Lighter lines would only add subnormal numbers, which are slow.
        h = np.where(h > 1e-20 * top, h / top, 0.0).astype(np.float32)

        def product(v: Array) -> Array:
            padded = np.zeros(Q.shape[1], np.int16)
            unit = round_vector(v, padded)

            def task(first: int, last: int) -> Array:
                out = np.zeros(len(padded), np.float32)
                gram_product(Q, h, padded, first, last, out)
                return out

            parts = run_slices(task, len(Q) // 4, self.n_parts)
            return sum(parts[1:], parts[0])[: len(v)] * np.float64(top * unit)

        return product


class RoundedColumns(RoundedCopy):
    def __init__(self, design: Design, scale: Array, columns: Array) -> None:
        super().__init__(design, functools.partial(round_columns, columns), len(columns), scale)


class RoundedRows(RoundedCopy):
    def __init__(self, design: Design, weights: Array, diagonal: Array) -> None:
        """`diagonal` is about that of the Hessian. With their `weights`, no rows overflow."""
        self._weights, self._sizes = np.where(weights > 0.0, weights, 1.0), np.sqrt(diagonal)
        copy = functools.partial(round_rows, np.sqrt(weights))
        super().__init__(design, copy, design.n_rows, 1.0 / self._sizes)

    def hessian(self, h: Array, l2: Array) -> Map:
        """Return the product with ``Σ h_i x_i x_iᵀ + diag(l2)``."""
        gram, sizes = self.gram(h / self._weights), self._sizes
        return lambda v: gram(v * sizes) * sizes + l2 * v
