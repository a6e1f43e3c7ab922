"""Where to centre the columns of X. That only conditions a problem, so a sample's means will do.

A `robust` centre ignores outliers. A classifier needs one: an outlier on its own class's side has
no curvature, so the other rows would see its column as a near copy of the intercept. That slows
every solver, and hides the column's slope from the duality gap.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..kernels.bulk import copy_dense, move_to_bulk, probe_rows
from ..kernels.compiler import Array, frozen
from ..kernels.moments import mean_and_spread
from .base import Batch

if TYPE_CHECKING:
    from .design import Design

# Rows that fix the centre. Sparse columns need more, to tell which are dense enough to centre.
_DENSE_ROWS, SPARSE_ROWS = 256, 1024
# Choosing those rows takes as long as this much reading.
_SAMPLING_SECONDS = 1e-5
# Sparse columns that fewer rows store are not centred: it would gain little, and cost laziness.
CENTRED_DENSITY = 1 / 32
# Sparse rows are made dense this many columns at a time, or in this many parts, to bound memory.
_SLAB_COLUMNS, _MOST_SLABS = 2048, 8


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


def _probes(rows: Batch, chosen: Array) -> Array:
    """Return scattered rows of a sample, among those whose `chosen` weight is not zero."""
    return probe_rows(chosen) if rows is None else rows[probe_rows(chosen)]


def dense_centre(
    design: Design, weights: Array, given: Array | None, robust: bool
) -> tuple[Array, Array]:
    """Return the centre, unless that is `given`, and a rough size of each centred column."""
    rows, chosen = _sample(design, weights, _DENSE_ROWS)
    origin = given
    if origin is None:
        # Deviations from an actual row are exactly zero in a constant column.
        origin = design.X[chosen.argmax() if rows is None else rows[chosen.argmax()]]
    center, spread = origin.astype(np.float64), np.empty(len(origin))
    moments = design.raw_moments(weights, rows, center)
    mean_and_spread(moments, chosen.sum() or 1.0, center, spread)
    if robust and given is None:
        values = design.storage.values if design.X.flags.c_contiguous else design.storage.values.T
        move_to_bulk(values, _probes(rows, chosen), moments[1], center)
    return center if given is None else given, spread


def _sparse_bulk(
    design: Design, rows: Array, columns: Array, means: Array, squares: Array
) -> Array:
    """Return the robust centres of `columns`, which have these `means` and mean `squares`."""
    center, variances = means.copy(), squares - means * means
    size = max(_SLAB_COLUMNS, -(-len(columns) // _MOST_SLABS))
    for first in range(0, len(columns), size):
        slab = slice(first, first + size)
        table = np.zeros((len(rows), len(columns[slab])))
        copy_dense(design.storage, rows, design.places(columns[slab]), table)
        move_to_bulk(frozen(table), np.arange(len(rows)), variances[slab], center[slab])
    return center


def sparse_centre(
    design: Design, weights: Array, given: Array | None, robust: bool
) -> SparseCentre:
    rows, chosen = _sample(design, weights, SPARSE_ROWS)
    total, (sums, squares) = chosen.sum() or 1.0, design.raw_moments(weights, rows)
    center = given
    if center is None:
        shifted = np.flatnonzero(
            design.entry_counts(rows) >= math.ceil(CENTRED_DENSITY * len(chosen))
        )
        center = np.zeros(design.n_features)
        center[shifted] = means = sums[shifted] / total
        if robust and len(shifted):
            probes, square = _probes(rows, chosen), squares[shifted] / total
            center[shifted] = _sparse_bulk(design, probes, shifted, means, square)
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
        errors = design.raw_moments(weights, rows, stored)[0, offset] / total
        center[offset] += np.where(center[offset] == sums[offset] / total, errors, 0.0)
        stored[offset] = center[offset]
    return SparseCentre(center, stored, np.setdiff1d(shifted, offset))
