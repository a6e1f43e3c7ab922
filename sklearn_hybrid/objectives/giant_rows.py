"""Rows that dwarf all others, such as those with a fill value of 1e20.

On its own class's side such a row has no loss. But while a solver pushes it there, its curvature
hides the slope of all other rows, long after its loss is lost in rounding. A fit that no duality
gap certifies is therefore searched for such rows.
"""

import numpy as np

from ..kernels.bulk import add_log_sizes
from ..kernels.compiler import Array
from .design import ALL_ROWS, Design
from .linear import LinearObjective

# How many times the usual size of its column an entry must be.
_GIANT = 1e5
# Rows from which the usual sizes are first guessed, which mostly ends the search; and the entries
# that a column needs among them, lest a giant be its own measure.
_GUESS_ROWS, _GUESS_ENTRIES = 32, 4
# Entries over this many times their column's geometric mean are left out of a second one.
_TRIMMED = 100.0

NO_GIANTS = ALL_ROWS, np.empty(0)


def _geometric_means(design: Design, rows: Array, limits: Array, fewest: int = 1) -> Array:
    """Return geometric means of the entries that are not zero; that of all, where too few are."""
    logs, counts = np.zeros((2, design.n_features))
    add_log_sizes(design.storage, rows, limits, logs, counts)
    sizes, seen = np.full(len(logs), np.exp(logs.sum() / (counts.sum() or 1.0))), counts >= fewest
    sizes[seen] = np.exp(logs[seen] / counts[seen])
    return sizes


def usual_sizes(design: Design, rows: Array) -> Array:
    """Return the size of each centred column's entries in `rows`, whatever its outliers."""
    rough = _geometric_means(design, rows, np.full(design.n_features, np.inf))
    return _geometric_means(design, rows, _TRIMMED * rough)


def giant_rows(objective: LinearObjective) -> tuple[Array, Array]:
    """Return the rows with an entry that dwarfs its column's others, and by what factor."""
    design, penalty, weights = objective.design, objective.penalty, objective.weights
    rows, total, d = weights.nonzero()[0], weights.sum(), design.n_features
    largest = np.sqrt(objective.column_squares[:d] * (len(rows) / total))
    some = rows[:: 1 + len(rows) // _GUESS_ROWS].copy()
    guess = _geometric_means(design, some, np.full(d, np.inf), _GUESS_ENTRIES)
    if not np.count_nonzero(largest > _GIANT * guess):
        return NO_GIANTS
    usual = usual_sizes(design, rows)
    # Where the penalty leaves the usual entries no effect, a giant has nothing to hide.
    l1, l2 = (
        terms[: objective.n_coefs : objective.width] for terms in (penalty.terms.l1, penalty.l2)
    )
    matters = usual * total > 1e-3 * (l1 + np.sqrt(l2 * total)) + 1e-140
    dwarfed = matters & (largest > _GIANT * usual)
    with np.errstate(all="ignore"):
        factors = np.append(np.where(dwarfed, usual**-2.0, 0.0), 0.0)
        sizes = np.sqrt(design.row_norms(factors)[rows])
    return rows[sizes > _GIANT], sizes[sizes > _GIANT]
