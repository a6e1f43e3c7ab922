"""One row of a stream against a table of coefficients, of shape (width, n_features).

The table is C-ordered for dense rows and F-ordered for sparse ones.
"""

from typing import Any

from .compiler import Array, generic, helper
from .lanes import zeros
from .partial import add_part, load_part, prefetch
from .rows import DenseRows, SparseRows, centred_entry, centred_part, column_ahead, index, row_span

# The scores of a sparse row that are taken at a time.
_WIDE = 16
# The entries of a dense row that are moved at a time: a cache line.
_LINE = 8


@generic
def score_row(X: Any, i: int, steps: Array, coef: Array, z: Array) -> Any:
    """``z += coef @ x``; return ``Σ steps x²``."""


@generic
def move_row(X: Any, i: int, following: int, steps: Array, r: Array, coef: Array) -> None:
    """``coef -= outer(r, steps · x)``. The row that is `following` may be asked for meanwhile."""


@helper
def _score_by_line(X: Any, i: int, steps: Array, coef: Array, z: Array, scalar: bool) -> float:
    reach = 0.0
    for k in range(len(z)):
        score = reach = 0.0
        for position in range(*row_span(X, i)):
            if scalar:  # keeps the compiler from vector gathers, which are slower
                prefetch(X.values, position)
            j, x = centred_entry(X, i, position)
            score += x * coef[index(k), j]
            reach += x * x * steps[j]
        z[k] += score
    return reach


@score_row.register(DenseRows)
def _score_dense(X: Any, i: int, steps: Array, coef: Array, z: Array) -> Any:
    return _score_by_line(X, i, steps, coef, z, False)


@move_row.register(DenseRows)
def _move_dense(X: Any, i: int, following: int, steps: Array, r: Array, coef: Array) -> None:
    d, zero = len(steps), zeros(_LINE)
    whole = d - d % _LINE
    for k in range(len(r)):
        change = -r[k]
        for j in range(0, whole, _LINE):
            prefetch(X.values, following * d + j)
            x = centred_part(zero, X, i, j, _LINE) * load_part(zero, steps, j, _LINE)
            add_part(x * change, coef, k * d + j, _LINE)
        for position in range(index(whole), index(d)):
            column, value = centred_entry(X, i, position)
            coef[index(k), column] += change * value * steps[column]


@score_row.register(SparseRows)
def _score_sparse(X: Any, i: int, steps: Array, coef: Array, z: Array) -> Any:
    width, reach, zero = len(z), 0.0, zeros(_WIDE)
    if width == 1:
        return _score_by_line(X, i, steps, coef, z, True)
    for k in range(0, width, _WIDE):
        scores, reach = zero, 0.0
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            scores = scores + load_part(zero, coef, j * index(width) + index(k), width - k) * x
            reach += x * x * steps[j]
        add_part(scores, z, k, width - k)
    return reach


@move_row.register(SparseRows)
def _move_sparse(X: Any, i: int, following: int, steps: Array, r: Array, coef: Array) -> None:
    width = len(r)
    if width == 1:
        change, (start, stop) = r[0], row_span(X, i)
        jump = row_span(X, following)[0] - start
        for position in range(start, stop):
            ahead = column_ahead(X, position, jump)
            prefetch(coef, ahead)
            prefetch(steps, ahead)
            j, x = centred_entry(X, i, position)
            coef[0, j] -= change * x * steps[j]
        return
    for k in range(0, width, _WIDE):
        changes = load_part(zeros(_WIDE), r, k, width - k)
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            add_part(changes * (-x * steps[j]), coef, j * index(width) + index(k), width - k)
