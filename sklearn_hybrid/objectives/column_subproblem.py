"""The quadratic model of a linear objective, as a copy of the working set's columns."""

import functools
from typing import Any

import numpy as np

from ..kernels import columns, separable
from ..kernels.compiler import Array
from ..kernels.lanes import aligned_zeros
from ..kernels.rows import SparseRows
from ..kernels.separable import Separable
from ..kernels.threads import part_count, run_parts, run_slices
from .design import Design
from .metrics import unit_scale
from .rounded import rounding_seconds
from .subproblems import Minimum, Subproblem

# Sweeps between extrapolations. Only the first of them visits the coordinates that rest on a kink.
_ROUND = 5
# How far a step may move the scores of a column's rows: this much, and this share of its part.
_REACH, _REACH_SHARE = 1.3, 0.1
# Beside a unit diagonal, less is rounding.
_LEAST_CURVATURE = 1e-12


def _lengths(design: Design, features: Array) -> Array:
    if design.is_sparse:
        return design.column_counts.take(features, axis=1).sum(axis=0)
    return np.full(len(features), design.n_rows)


def column_seconds(design: Design, features: Array, width: int) -> tuple[float, float]:
    """Return the modelled time of a sweep over coordinates of these `features`, and of the set-up.

    That is a dense X's copy, or the intercepts' part of many classes.
    """
    entries, size = float(_lengths(design, features).sum()), len(features)
    if not design.is_sparse:
        # Most designs are in C order, so that the copy also transposes.
        return 1.5e-10 * entries, 2.5 * rounding_seconds(design, size)
    if width == 1:
        return 1.2e-9 * entries, 0.0
    return 3e-9 * entries + 5e-10 * size * width, 5e-10 * width * (entries + 0.3 * size * width)


def _copy(design: Design, roots: Array, chosen: Array, dtype: type) -> SparseRows:
    """Return the sorted columns `chosen`, as lines, with each row times its root."""
    counts = design.column_counts.take(chosen, axis=1)
    starts = np.append(0, np.cumsum(counts.sum(axis=0)))
    cursors = np.ascontiguousarray(starts[:-1] + np.cumsum(counts, axis=0) - counts)
    lines = SparseRows(np.empty(starts[-1], dtype), np.empty(starts[-1], np.uint32), starts, None)
    places, n, n_parts = design.places(chosen), design.n_rows, len(counts)

    def copy(k: int) -> None:
        first, last = n * k // n_parts, n * (k + 1) // n_parts
        columns.copy_columns(design.storage, roots, first, last, places, cursors[k], lines)

    run_parts(copy, n_parts)
    return lines


class ColumnSubproblem(Subproblem):
    """``Σ h_i x_i x_iᵀ`` for a sorted `subset`, solved by coordinate descent with extrapolation.

    The intercepts are eliminated, which centres every column exactly. If there are any, all are in
    the subset.
    """

    width, most_sweeps = 1, 100

    def __init__(self, design: Design, h: Array, subset: Array, l2: Array, saturates: bool) -> None:
        """See `Objective.saturates`."""
        self._saturates, self._h = saturates, h
        features, classes = np.divmod(subset[subset < design.n_features * self.width], self.width)
        self.size = size = len(features)
        self._root = self._intercept_root() if len(subset) > size else np.empty((0, self.width))
        self._seconds = column_seconds(design, features, self.width)[0]
        roots, (diagonal, sizes) = np.sqrt(h), np.empty((2, size))
        # Long columns come last: their slopes, which rule the duality gap, are the most disturbed.
        order = np.argsort(_lengths(design, features), kind="stable")
        rest = roots, np.empty((size, len(self._root))), l2[:size], diagonal, sizes, order
        for dtype in (np.float32, np.float64):
            self.V = columns.Columns(self._lines(design, roots, features, classes, dtype), *rest)
            measure = functools.partial(columns.measure_columns, self.V, self._root)
            run_slices(measure, size, part_count(design.n_threads, self._seconds))
            if np.isfinite(diagonal).all():
                break
        # How far the intercepts fall when a coefficient rises by one.
        self._coupling = self.V.means.dot(self._root)
        self._coupling[np.arange(size), classes] -= design.full_shift()[features]

    def _lines(
        self, design: Design, roots: Array, features: Array, classes: Array, dtype: type
    ) -> Any:
        return _copy(design, roots, features, dtype)

    def _sweep(self, *arguments: Any) -> float:
        return columns.sweep_columns(self.V, *arguments)

    def _intercept_root(self) -> Array:
        """Return R for which ``RᵀR`` is the pseudo-inverse of the intercepts' Hessian."""
        return np.full((1, 1), max(float(self._h.sum()), 1e-300) ** -0.5)

    def _row_state(self) -> int:
        """Return the length of the rows' part of `u`."""
        return len(self._h)

    def _curvature(self, u: Array) -> float:
        """Return ``δᵀHδ`` from that part."""
        return float(u.dot(u))

    def minimize(self, terms: Separable, start: Array, g: Array, accuracy: float) -> Minimum:
        V, size, end = self.V, self.size, self._row_state()
        bias_slopes = g[size:] if len(g) > size else np.zeros(self.width)
        origin, g = start[:size], g[:size] - self._coupling.dot(bias_slopes)
        if self._saturates and origin.any():
            terms = _trusted(terms, origin, V.sizes)

        def change(w: Array, u: Array) -> float:
            curvature = self._curvature(u[:end]) - u[end:].dot(u[end:])
            smooth = (g + 0.5 * V.l2 * (w - origin)) @ (w - origin) + 0.5 * curvature
            return float(smooth) + separable.l1_change(terms.l1, origin, w)

        w, u = origin.copy(), aligned_zeros(end + len(self._root))
        visited, total = np.empty((_ROUND + 1, size)), 0.0
        for count in range(self.most_sweeps):
            place = count % _ROUND
            visited[place] = w
            gain = self._sweep(terms, origin, g, w, u, place > 0)
            total += gain
            if not gain > 0.1 * accuracy * total:
                break
            if place == _ROUND - 1:
                visited[_ROUND] = w
                moved = w.copy(), u.copy()
                columns.move_columns(V, terms, _limit(visited, V.diagonal), *moved)
                if change(*moved) < change(w, u):
                    w[:], u[:] = moved
        pull = self._root.dot(bias_slopes)
        falls = pull.dot(self._root) + (w - origin).dot(self._coupling)
        decrease = 0.5 * float(pull.dot(pull)) - change(w, u)
        w = np.append(w, start[size:] - falls[: len(start) - size])
        gave_up = count + 1 == self.most_sweeps
        return Minimum(w, decrease, False, (count + 1) * self._seconds, gave_up)


class ClassSubproblem(ColumnSubproblem):
    """The same for ``Σ weights_i (diag(p_i) - p_i p_iᵀ) ⊗ x_i x_iᵀ``. `P` has a line a class."""

    def __init__(self, design: Design, P: Array, weights: Array, subset: Array, l2: Array) -> None:
        self._P, self.width = P, len(P)
        super().__init__(design, weights, subset, l2, True)

    def _lines(
        self, design: Design, roots: Array, features: Array, classes: Array, dtype: type
    ) -> Any:
        is_new = np.diff(features, prepend=-1) > 0
        rows = _copy(design, roots, features[is_new], dtype)
        return columns.ClassLines(rows, self._P, is_new.cumsum() - 1, classes.astype(np.uint64))

    def _intercept_root(self) -> Array:
        # A shift of all classes has no curvature, so the one that has the most stays where it is.
        H = -(self._P * self._h).dot(self._P.T)
        np.fill_diagonal(H, 0.0)
        np.fill_diagonal(H, -H.sum(axis=1))
        scale = unit_scale(H)
        scale[H.diagonal().argmax()] = 0.0
        values, vectors = np.linalg.eigh(H * scale * scale[:, None])
        kept = values > _LEAST_CURVATURE
        return np.ascontiguousarray((vectors[:, kept] / np.sqrt(values[kept])).T * scale)

    def _row_state(self) -> int:
        return (self.width + 1) * len(self._h)

    def _curvature(self, u: Array) -> float:
        table = u.reshape(self.width + 1, -1)
        return float(np.vdot(self._P, (table[:-1] - table[-1]) ** 2))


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
