"""Where to centre the columns of X. That only conditions a problem, so a sample's means will do."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..kernels.compiler import Array
from .base import Batch

if TYPE_CHECKING:
    from .design import Design

# Rows that fix the centre. Sparse columns need more, to tell which are dense enough to centre.
_DENSE_ROWS, SPARSE_ROWS = 256, 1024
# Choosing those rows takes as long as this much reading.
_SAMPLING_SECONDS = 1e-5
# Sparse columns that fewer rows store are not centred: it would gain little, and cost laziness.
_CENTRED_DENSITY = 1 / 32


class SparseCentre(NamedTuple):
    center: Array
    stored: Array | None  # the part that is taken off the stored entries
    shifted: Array  # the columns that are centred through the intercept instead


def _sample(design: Design, weights: Array, size: int) -> tuple[Batch, Array]:
    """Return runs of rows from all over X, and their weights."""
    if design.n_rows > size and design.read_seconds > _SAMPLING_SECONDS:
        starts = np.arange(size // 16) * (design.n_rows // (size // 16))
        rows = (starts[:, None] + np.arange(16)).ravel()
        if weights[rows].any():
            return rows, weights[rows]
    return None, weights


def dense_centre(design: Design, weights: Array, center: Array | None) -> tuple[Array, Array]:
    """Return the centre, which is `center` if given, and a rough size of each centred column."""
    rows, chosen = _sample(design, weights, _DENSE_ROWS)
    origin = center
    if origin is None:
        # Deviations from an actual row are exactly zero in a constant column.
        heaviest = chosen.argmax()
        origin = design.X[heaviest if rows is None else rows[heaviest]].astype(np.float64)
    mean, square = design.raw_moments(weights, rows, origin) / (chosen.sum() or 1.0)
    return origin + mean if center is None else center, np.sqrt(square)


def sparse_centre(design: Design, weights: Array, given: Array | None) -> SparseCentre:
    rows, chosen = _sample(design, weights, SPARSE_ROWS)
    total, (sums, squares) = chosen.sum() or 1.0, design.raw_moments(weights, rows)
    center = given
    if center is None:
        shifted = np.flatnonzero(
            design.entry_counts(rows) >= math.ceil(_CENTRED_DENSITY * len(chosen))
        )
        center = np.zeros(design.n_features)
        center[shifted] = sums[shifted] / total
        shifted = shifted[center[shifted] != 0.0]
    else:
        shifted = np.flatnonzero(center)
    # Centring through the intercept would cancel the digits of a column that is all offset.
    offset = shifted[squares[shifted] < 1.0001 * total * center[shifted] ** 2]
    if len(offset):
        counted = np.flatnonzero(weights)
        offset = offset[design.entry_counts(counted)[offset] == len(counted)]
    if not len(offset):
        return SparseCentre(center, None, shifted)
    stored = np.zeros(design.n_features)
    stored[offset] = center[offset]
    if given is None:
        # A second pass removes the rounding of the first, so a constant column is zero.
        center[offset] += design.raw_moments(weights, rows, stored)[0, offset] / total
        stored[offset] = center[offset]
    return SparseCentre(center, stored, np.setdiff1d(shifted, offset))
