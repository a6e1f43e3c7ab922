"""Rows that dwarf all others, such as those with a fill value of 1e20.

On its own class's side such a row has no loss. But while a solver pushes it there, its curvature
hides the slope of all other rows, long after its loss is lost in rounding. A fit that no duality
gap certifies is therefore searched for such rows.
"""

import numpy as np

from ..kernels.compiler import Array
from .design import ALL_ROWS, Design

# How many times the usual size of its column an entry must be.
_GIANT = 1e5
# Rows from which the usual sizes are first guessed, which mostly ends the search.
_GUESS_ROWS = 64
# Where all rows are suspects, as on separable classes, most of this many groups have no giant.
_GROUPS = 7
# A few outliers among the rows that fix a dense centre move it by this share of the spread.
_OFF_CENTRE = 0.15


def off_centre(design: Design) -> Array:
    """Return how far outliers may have pulled each column's centre from its other rows."""
    return np.abs(design.center) if design.is_sparse else _OFF_CENTRE * design.spread()


def _median_squares(design: Design, counts: Array, rows: Array) -> Array:
    """Return each column's mean square in the middle one of several groups of `rows`."""
    groups = [rows[k::_GROUPS].copy() for k in range(min(_GROUPS, len(rows)))]
    return np.median(
        [design.raw_moments(counts, group)[1] / len(group) for group in groups], axis=0
    )


def giant_rows(design: Design, weights: Array, suspects: Array) -> Array:
    """Return those of the sorted `suspects` with an entry that dwarfs its column's other rows."""
    if not len(suspects):
        return ALL_ROWS
    plain, others = Design(design.X, design.n_threads), np.sign(weights)
    if not plain.is_sparse:
        # A column's offset would hide an entry that dwarfs only its spread.
        a, b, c = (design.X[i].astype(np.float64) for i in (0, design.n_rows // 2, -1))
        middle = np.clip(a, np.minimum(b, c), np.maximum(b, c))
        plain.storage = plain.storage._replace(center=middle)
    largest = plain.raw_moments(others, suspects)[1] / _GIANT**2
    others[suspects] = 0.0
    some = np.arange(0, design.n_rows, 1 + design.n_rows // _GUESS_ROWS)
    for batch in (some, None):
        if others.any():
            usual = plain.raw_moments(others, batch)[1] / design.n_rows
        else:
            usual = _median_squares(plain, np.sign(weights), suspects if batch is None else batch)
        if not np.count_nonzero(largest > usual):
            return ALL_ROWS
    dwarfed = (largest > usual) & (usual > 1e-290)
    if not dwarfed.any():
        return ALL_ROWS
    with np.errstate(all="ignore"):
        sizes = plain.row_norms(np.where(dwarfed, 1.0 / usual, 0.0))
    return suspects[sizes[suspects] > _GIANT**2]
