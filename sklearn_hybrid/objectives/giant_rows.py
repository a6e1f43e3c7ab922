"""Rows that dwarf all others, such as those with a fill value of 1e20.

On its own class's side such a row has no loss. But while a solver pushes it there, its curvature
hides the slope of all other rows, long after its loss is lost in rounding. A fit that no duality
gap certifies is therefore searched for such rows.
"""

import numpy as np

from ..kernels.compiler import Array
from .design import ALL_ROWS, Design

# How many times the usual size of its column an entry must be. The solvers cope with 1e9.
_GIANT = 1e6
# Rows from which the usual sizes are first guessed, which mostly ends the search.
_GUESS_ROWS = 64


def giant_rows(design: Design, weights: Array, suspects: Array) -> Array:
    """Return those of the sorted `suspects` with an entry that dwarfs its column's other rows."""
    if not len(suspects):
        return ALL_ROWS
    plain, others = Design(design.X, design.n_threads), np.sign(weights)
    largest = plain.raw_moments(others, suspects)[1] / _GIANT**2
    others[suspects] = 0.0
    some = np.arange(0, design.n_rows, 1 + design.n_rows // _GUESS_ROWS)
    for batch in (some, None):
        usual = plain.raw_moments(others, batch)[1] / design.n_rows
        if not np.count_nonzero(largest > usual):
            return ALL_ROWS
    dwarfed = (largest > usual) & (usual > 1e-290)
    if not dwarfed.any():
        return ALL_ROWS
    with np.errstate(all="ignore"):
        sizes = plain.row_norms(np.where(dwarfed, 1.0 / usual, 0.0))
    return suspects[sizes[suspects] > _GIANT**2]
