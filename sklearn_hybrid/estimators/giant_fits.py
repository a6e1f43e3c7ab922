"""A classifier's optimum when it has `giant_rows`, which no solver resolves at their full size.

Such a row is in effect a constraint: stay on my class's side. So it is first left out, and if the
fit then breaks the constraint, it is shrunk towards the centre to a size that float64 can handle.
Either fit is the optimum if the row has next to no loss in it, both as fitted and as given. Rows
that are at odds with each other keep their size, and need the start that `Easing` gives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special

from ..kernels.compiler import Array
from ..objectives.metrics import EPSILON
from .easing import Easing
from .logistic_problem import ClassificationData, Fit

# Fits the data, from any earlier coefficients, and knowing whether it depends on giant rows.
type Solve = Callable[[ClassificationData, Any, bool], Fit]

# A row that is shrunk to s times the usual size mostly costs a relative gap of under 10 / s.
_SIZE_TIMES_TOL = 100.0
# No solver resolves the sizes that a smaller tolerance would ask for.
_LEAST_TOL = 1e-8
# A row with a higher loss than this holds no constraint, but is at odds with another giant.
_MOST_LOSS = 0.01
# A score that stays this far under that of a row's own class does not matter to it.
_HOPELESS = -30.0
# The optimum is under this many times that of the eased rows.
_EASED_MARGIN = 1.001
_UNRESOLVED = (
    "The fit did not converge: X has entries that dwarf the rest of their columns, as fill values "
    "do, and float64 cannot balance them. Impute or clip those entries."
)


def _log_chances(X: Any, rows: Array, fit: Fit) -> Array:
    scores = X[rows] @ fit.coef.T + fit.intercept
    scores = np.hstack([-scores, scores]) / 2.0 if len(fit.coef) == 1 else scores
    return special.log_softmax(scores, axis=1)


def _losses(X: Any, labels: Array, rows: Array, fit: Fit) -> Array:
    return -_log_chances(X, rows, fit)[np.arange(len(rows)), labels[rows]]


def _eased(solve: Solve, data: ClassificationData, rows: Array, sizes: Array) -> Fit:
    """Return the coefficients that `Easing` gives, with the result on the eased rows."""
    easing, labels = Easing(data.design, data.weights, rows, sizes), data.labels
    fit = solve(data.on_matrix(easing.X), None, True)
    logs = np.array([_log_chances(X, rows, fit) for X in (easing.X, data.design.X)])
    own = logs[:, np.arange(len(rows)), labels[rows], None]
    rivals = (logs - own > _HOPELESS).any(axis=0)

    def differences(scores: Array) -> Array:
        if scores.shape[1] == 1:
            return scores * rivals.all(axis=1, keepdims=True)
        return rivals * (scores - scores.mean(axis=1, keepdims=True, where=rivals))

    return Fit(*easing.undo(fit.coef, fit.intercept, differences), fit.result, None)


def _judged(fit: Fit, eased: Fit) -> Fit:
    """Blame the giants if the last `fit` has stalled, or is well above the `eased` one."""
    result = fit.result
    missed = not result.certified and result.value > _EASED_MARGIN * eased.result.value
    if missed or result.status == "stalled":
        return fit._replace(complaint=fit.complaint or _UNRESOLVED)
    return fit


def _shrunk(X: Any, center: Array, rows: Array, shares: Array) -> Any:
    """Return a copy of X whose `rows` keep these `shares` of their distance from `center`."""
    if not sparse.issparse(X):
        X = X.astype(np.float64)
        X[rows] = center + shares[:, None] * (X[rows] - center)
        return X
    kept = np.ones(X.shape[0])
    kept[rows] = shares
    added = sparse.csr_matrix(1.0 - kept[:, None]) @ sparse.csr_matrix(center)
    return sparse.diags(kept, format="csr") @ X + added


def fit_around(
    solve: Solve, data: ClassificationData, rows: Array, sizes: Array, first: Fit, C: float,
    tol: float,
) -> Fit:  # fmt: skip
    """Improve on the `first` fit. The giant `rows` are `sizes` times as large as the others."""
    X, labels, tol = data.design.X, data.labels, max(tol, _LEAST_TOL)
    factors = np.ones(len(labels))
    factors[rows] = 0.0
    rest = data.reweighted(factors)
    if np.count_nonzero(rest.totals) == np.count_nonzero(data.totals):
        fit = solve(rest.on_matrix(X), None, False)
        if not _losses(X, labels, rows, fit).any():
            return fit
    eased = _eased(solve, data, rows, sizes)
    # The rounding of the rows' scores adds about its square to their losses.
    added = data.weights[rows] @ (EPSILON * abs(X[rows]) @ np.abs(eased.coef).max(axis=0)) ** 2
    gain = max(first.result.value - eased.result.value, tol * first.result.value)
    start = eased if C * added < gain else first
    shares = _SIZE_TIMES_TOL / tol / sizes
    while True:
        rows, shares = rows[shares < 1.0], shares[shares < 1.0]
        posed = data.on_matrix(_shrunk(X, data.design.center, rows, shares)) if len(rows) else data
        fit = solve(posed, (start.coef, start.intercept), True)
        fitted = _losses(posed.design.X, labels, rows, fit)
        at_odds = (fitted > _MOST_LOSS) | (_losses(X, labels, rows, fit) > fitted)
        # The dual objective of the given rows is lower than that of the shrunk by their entropy.
        gap = C * data.weights[rows] @ (fitted + special.entr(fitted)) / fit.result.value
        if at_odds.any():
            shares[at_odds] = 1.0
        elif gap > 0.3 * tol:
            shares *= 10.0 * gap / tol
        else:
            return _judged(fit, eased)
