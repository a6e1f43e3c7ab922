"""Weighted Gram matrices of a `Design`, and what they cost."""

import math

import numpy as np

from ..kernels import gram as kernels
from ..kernels.compiler import FAST_INTEGERS, Array
from ..kernels.paired_rows import PairedRows
from ..kernels.threads import part_count, run_rounds
from ..kernels.tiles import SECONDS_PER_FLOP, line_length, operand
from .base import Batch
from .design import SECONDS_PER_ROW, Design, listed

_SECONDS_PER_PAIR = 0.8e-9
# With fewer columns, rounding them costs what their faster products save.
_FEWEST_PAIRED = 240
NO_TARGETS = np.empty((0, 0))


def is_paired(n_rows: float, size: int) -> bool:
    """Tell whether a dense Gram matrix in single precision is summed from `paired_rows`."""
    return FAST_INTEGERS and _FEWEST_PAIRED <= size <= n_rows / 2


def gram_seconds(design: Design, n_rows: float, columns: Array | None, single: bool) -> float:
    """Return the modelled time of `gram` on one core."""
    size = design.n_features if columns is None else len(columns)
    reading = design.read_seconds * n_rows / design.n_rows
    if not design.is_sparse:
        flops = n_rows * size * (size + 30) / (1 + single)
        if single and is_paired(n_rows, size):
            flops = n_rows * size * (size + 130) / 3
        return reading + n_rows * SECONDS_PER_ROW + flops * SECONDS_PER_FLOP + 2e-9 * size**2
    per_row = 1.0 + (design.densities if columns is None else design.densities[columns]).sum()
    # Rows of uneven length, and a matrix that leaves the cache, both make pairs dearer.
    pairs = n_rows * per_row**2 * (0.6 if size < 256 else 1.2)
    return reading + (pairs + 6 * size**2) * _SECONDS_PER_PAIR


def work_block(n_rows: int, size: int, dtype: type) -> tuple[Array, int]:
    """Return the work space of a dense Gram matrix of this `size`, and the length of its lines."""
    line = line_length(size, np.dtype(dtype).itemsize)
    return operand(max(min(n_rows, max(size, 96), 512), 1) * line, dtype), line


def _paired_rows(block: Array, line: int) -> PairedRows:
    return PairedRows(
        operand(len(block) // 2 + line, np.int32), operand(line, np.float32), operand(line)
    )


def gram(design: Design, h: Array, batch: Batch, lines: Array | None, single: bool) -> Array:
    """Return ``Σ h_i x_i x_iᵀ`` for sorted `lines`. `h` has an entry for each row of `batch`.

    With `single`, dense products are rounded to float32, or their factors to 16 bits.
    """
    d = design.n_features
    columns = np.arange(d) if lines is None else lines[lines < d]
    G = _summed(design, h, batch, columns, single, NO_TARGETS)
    if len(design.shift):
        shift = np.append(design.full_shift()[columns], 0.0)
        half = G[-1] - 0.5 * G[-1, -1] * shift
        moved = np.flatnonzero(shift)
        correction = shift[moved, None] * half
        G[moved] -= correction
        G[:, moved] -= correction.T
    return G if len(G) == (design.n_lines if lines is None else len(lines)) else G[:-1, :-1].copy()


def cancellation(design: Design, diagonal: Array) -> float:
    """Return how much the `shift` has magnified the rounding of a Hessian with this diagonal."""
    if not len(design.shift):
        return 1.0
    table = diagonal.reshape(design.n_lines, -1)
    removed = design.shift[:, None] ** 2 * table[-1]
    left = np.maximum(table[design.shifted], 1e-14 * removed + 1e-300)
    return 1.0 + float((removed / left).max())


def normal_equations(design: Design, weights: Array, targets: Array) -> tuple[Array, Array]:
    """Return the Gram matrix of a dense design and its products with `targets`, from one read."""
    d, size = design.n_features, design.n_lines
    G = _summed(design, weights, None, np.arange(d), False, targets)
    return G[:size, :size].copy(), G[:size, d + 1 :].copy()


def typical_entry(design: Design, roots: Array) -> float:
    """Return a unit that keeps the dense rows, times their roots, in the range of float32."""
    return float(design.spread().max() * roots.max()) or 1.0


def row_gram_seconds(design: Design, single: bool) -> float:
    flops = design.n_rows**2 * design.n_features / (1 + single)
    return flops * SECONDS_PER_FLOP + design.read_seconds


def row_gram(design: Design, roots: Array, single: bool) -> Array:
    """Return the inner products of the centred rows of a dense design, each times its root."""
    n, d, dtype = design.n_rows, design.n_features, np.float32 if single else np.float64
    seconds = row_gram_seconds(design, single)
    parts = [NO_TARGETS] * part_count(design.n_threads, seconds - 3e-9 * n * n)
    unit = typical_entry(design, roots) if single else 1.0

    def task(part: int, first: int, last: int) -> None:
        if parts[part] is NO_TARGETS:
            parts[part] = np.zeros((n, n))
        columns, block = np.arange(first, last), work_block(d, n, dtype)
        kernels.row_gram(design.storage, roots / unit, columns, *block, parts[part].ravel())

    run_rounds(task, d, len(parts), seconds)
    K = _joined(parts, False, np.full(n, unit))
    if not single:
        design.require_squares(K.diagonal())
    return K


def _joined(parts: list[Array], both: bool, factors: Array) -> Array:
    """Add up the threads' matrices, in the first. See `mirror` for the rest."""
    G = parts[0]
    for other in parts[1:]:
        G += other
    kernels.mirror(G, both, factors)
    return G


def _summed(
    design: Design, h: Array, batch: Batch, columns: Array, single: bool, targets: Array
) -> Array:
    """Return the Gram matrix of the stored `columns`, a column of ones, and `targets`."""
    (rows, n_rows), X = listed(batch, design.n_rows), design.storage
    size = len(columns) + 1 + targets.shape[1]
    seconds = gram_seconds(design, n_rows, columns, single)
    parts = [NO_TARGETS] * part_count(design.n_threads, seconds - 3e-9 * size * size)
    scale, floor, dtype = np.ones(size), 0.0, np.float32 if single else np.float64
    if design.is_sparse:
        places = design.places(columns)
    elif single:
        spread = design.spread()[columns]
        np.divide(1.0, spread, out=scale[:-1], where=spread > 0.0)
        top = h.max(initial=1e-200)
        # Lighter rows would only add subnormal numbers, which are slow.
        scale, floor = scale / math.sqrt(top), 1e-24 * top

    def task(part: int, first: int, last: int) -> None:
        if parts[part] is NO_TARGETS:
            parts[part] = np.zeros((size, size))
        if design.is_sparse:
            kernels.sparse_gram(X, h, rows, first, last, places, parts[part])
        else:
            block, line = work_block(n_rows, size, dtype)
            paired = _paired_rows(block, line) if single and is_paired(n_rows, size) else None
            kernels.dense_gram(
                X, h, floor, rows, first, last, columns, targets, scale, block, line,
                parts[part].ravel(), paired,
            )  # fmt: skip

    run_rounds(task, n_rows, len(parts), seconds)
    G = _joined(parts, design.is_sparse, 1.0 / scale)
    if not math.isfinite(G.trace()):
        if single:
            return _summed(design, h, batch, columns, False, targets)
        design.require_squares(G)
    return G
