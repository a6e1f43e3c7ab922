"""The quadratic model of a linear objective on sparse X, as a copy of the working set's columns."""

import numpy as np

from ..kernels import columns, separable
from ..kernels.compiler import Array
from ..kernels.rows import SparseRows
from ..kernels.separable import Separable
from ..kernels.threads import part_count, run_parts, run_slices
from .design import Design
from .subproblems import Minimum, Subproblem

# The modelled time of coordinate descent for each stored entry.
SECONDS_PER_ENTRY = 1.2e-9
# Sweeps between extrapolations. Only the first of them visits the coordinates that rest on a kink.
_ROUND = 5
_MAX_ROUNDS = 20
# How far a step may move the scores of a column's rows: this much, and this share of its part.
_REACH, _REACH_SHARE = 1.3, 0.1


class ColumnSubproblem(Subproblem):
    """``Σ h_i x_i x_iᵀ`` for sorted `lines`, solved by coordinate descent with extrapolation.

    If the intercept is among them it is eliminated, which centres every column exactly.
    """

    def __init__(self, design: Design, h: Array, lines: Array, l2: Array, saturates: bool) -> None:
        """See `Objective.saturates`."""
        self._saturates = saturates
        self._copy(design, h, lines, l2, np.float32)
        if not np.isfinite(self.V.diagonal).all():
            self._copy(design, h, lines, l2, np.float64)

    def _copy(self, design: Design, h: Array, lines: Array, l2: Array, dtype: type) -> None:
        chosen = lines[lines < design.n_features]
        self.size, self.n_rows = len(chosen), design.n_rows
        counts = design.column_counts.take(chosen, axis=1)
        starts = np.append(0, np.cumsum(counts.sum(axis=0)))
        cursors = np.ascontiguousarray(starts[:-1] + np.cumsum(counts, axis=0) - counts)
        # Long columns come last: their slopes, which rule the duality gap, are the most disturbed.
        order = np.argsort(np.diff(starts), kind="stable")
        copied = SparseRows(
            np.empty(starts[-1], dtype), np.empty(starts[-1], np.uint32), starts, None
        )
        means, diagonal, sizes = np.empty((3, self.size))
        self.V = V = columns.SparseColumns(copied, means, l2[: self.size], diagonal, sizes, order)
        places, n, n_parts = design.places(chosen), design.n_rows, len(counts)

        def copy(k: int) -> None:
            first, last = n * k // n_parts, n * (k + 1) // n_parts
            columns.copy_columns(design.storage, h, first, last, places, cursors[k], V)

        run_parts(copy, n_parts)
        self._total = max(float(h.sum()), 1e-300) if len(lines) > self.size else np.inf
        roots, scale = np.sqrt(h), self._total**-0.5
        n_parts = part_count(design.n_threads, starts[-1] * SECONDS_PER_ENTRY)
        run_slices(lambda a, b: columns.measure_columns(V, roots, scale, a, b), self.size, n_parts)
        # How far the intercept falls when a coefficient rises by one.
        shift = np.zeros(design.n_features)
        shift[design.shifted] = design.shift
        self._coupling = V.means / np.sqrt(self._total) - shift[chosen]

    def minimize(self, terms: Separable, start: Array, g: Array, accuracy: float) -> Minimum:
        V, size = self.V, self.size
        bias_slope = g[size:].sum()
        origin, g = start[:size], g[:size] - self._coupling * bias_slope
        if self._saturates and origin.any():
            terms = _trusted(terms, origin, V.sizes)

        def change(w: Array, u: Array) -> float:
            smooth = (g + 0.5 * V.l2 * (w - origin)) @ (w - origin) + 0.5 * (u @ u) - u[-1] ** 2
            return float(smooth) + separable.l1_change(terms.l1, origin, w)

        w, u = origin.copy(), np.zeros(self.n_rows + 1)
        visited, total = np.empty((_ROUND + 1, size)), 0.0
        for count in range(_ROUND * _MAX_ROUNDS):
            place = count % _ROUND
            visited[place] = w
            gain = columns.sweep_columns(V, terms, origin, g, w, u, place > 0)
            total += gain
            if not gain > 0.1 * accuracy * total:
                break
            if place == _ROUND - 1:
                visited[_ROUND] = w
                moved = w.copy(), u.copy()
                columns.move_columns(V, terms, _limit(visited, V.diagonal), *moved)
                if change(*moved) < change(w, u):
                    w, u = moved
        bias = start[size:] - bias_slope / self._total - self._coupling @ (w - origin)
        decrease = 0.5 * bias_slope**2 / self._total - change(w, u)
        seconds = (count + 1) * len(V.lines.values) * SECONDS_PER_ENTRY
        gave_up = count + 1 == _ROUND * _MAX_ROUNDS
        return Minimum(np.append(w, bias), decrease, False, seconds, gave_up)


def _trusted(terms: Separable, w: Array, sizes: Array) -> Separable:
    """Narrow the bounds to where a saturating loss is near its quadratic model.

    A rare feature's rows may have almost no curvature. Its step is then far too long, and a line
    search would have to shorten all the others with it.
    """
    room = _REACH / (sizes + 1e-300) + _REACH_SHARE * np.abs(w)
    lower, upper = terms.lower[: len(w)], terms.upper[: len(w)]
    return Separable(terms.l1, np.maximum(lower, w - room), np.minimum(upper, w + room))


def _limit(visited: Array, diagonal: Array) -> Array:
    """Anderson's estimate of where the points are heading: the mix with the shortest step."""
    steps = np.diff(visited, axis=0)
    products = (steps * diagonal) @ steps.T
    mix = np.linalg.solve(products / products.trace() + 1e-12 * np.eye(_ROUND), np.ones(_ROUND))
    return mix / mix.sum() @ visited[1:]
