"""Coordinate descent on a copy of some columns, whose Gram matrix would be too dear to form.

The quadratic is ``g·δ + (δᵀHδ - |meansᵀδ|² + Σ l2 δ²) / 2`` in the change δ of the parameters.
The `means` take out what the intercepts would undo. The vector `u` holds what δ has done so far:
first to the rows, in a form that depends on H, and last ``meansᵀδ``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, generic, helper, kernel
from .partial import prefetch
from .products import add_sparse_row, sparse_dot
from .rows import SparseRows, entry, index, pick_entries, row_span
from .separable import is_smooth_at, shrink, smooth_piece


class Columns(NamedTuple):
    """With one score a row, ``H = VᵀV`` and `u` starts with ``V δ``."""

    lines: Any  # the transpose of V: `SparseRows`, `DenseLines` or `ClassLines`
    roots: Array  # V is X times these
    means: Array  # a line for each coordinate
    l2: Array
    diagonal: Array
    sizes: Array  # of each column's stored entries of X
    order: Array  # of a sweep


class DenseLines(NamedTuple):
    """V in 16 bits. The start of `u` is read as float32, in units of `scale`."""

    values: Array  # as in `RoundedLines`
    units: Array
    scale: float


class ClassLines(NamedTuple):
    """A softmax. `u` starts with a line of ``V δ`` for each class, and their mean under `P`."""

    rows: SparseRows
    P: Array  # a line of probabilities for each class
    places: Array  # of each coordinate in `rows`
    classes: Array


@kernel
def copy_columns(
    X: Any, roots: Array, first: int, last: int, places: Array, cursors: Array, lines: Any
) -> None:
    """Append ``roots_i x_ij`` to line ``places[j]``, at its cursor, unless that is -1."""
    found, values = np.empty(len(cursors) + 1, np.uint32), np.empty(len(cursors) + 1)
    for i in range(first, last):
        root = roots[i]
        for k in range(pick_entries(X, i, places, found, values)):
            end = index(cursors[found[k]])
            lines.indices[end], lines.values[end] = i, root * values[k]
            cursors[found[k]] += 1


@generic
def _measure(lines: Any, roots: Array, j: int, out: Array) -> Any:
    """Return ``H[j, j]`` and the same for entries of one. `out` gets H between j and intercepts."""


@generic
def _slope(lines: Any, j: int, u: Array) -> Any:
    """Return ``(H δ)[j]``."""


@generic
def _move(lines: Any, j: int, change: float, u: Array) -> None:
    """Update the rows' part of `u`."""


@_measure.register(SparseRows)
def _measure_sparse(lines: Any, roots: Array, j: int, out: Array) -> Any:
    squares = products = weight = 0.0
    for position in range(*row_span(lines, j)):
        i, v = entry(lines, j, position)
        root = roots[i]
        squares, products, weight = squares + v * v, products + v * root, weight + root * root
    out[0] = products
    return squares, weight


@_slope.register(SparseRows)
def _sparse_slope(lines: Any, j: int, u: Array) -> Any:
    return sparse_dot(lines, j, u)


@_move.register(SparseRows)
def _move_sparse(lines: Any, j: int, change: float, u: Array) -> None:
    add_sparse_row(lines, j, change, u)


@_measure.register(DenseLines)
def _measure_dense(lines: Any, roots: Array, j: int, out: Array) -> Any:
    squares = products = weight = 0.0
    for i in range(index(len(roots))):
        v, root = np.float64(lines.values[index(j), i]), roots[i]
        squares, products, weight = squares + v * v, products + v * root, weight + root * root
    out[0] = products * lines.units[j]
    return squares * lines.units[j] ** 2, weight


@_slope.register(DenseLines)
def _dense_slope(lines: Any, j: int, u: Array) -> Any:
    total, rows = np.float32(0.0), u.view(np.float32)
    for i in range(index(lines.values.shape[1])):
        total += np.float32(lines.values[index(j), i]) * rows[i]
    return total * lines.units[j] * lines.scale


@_move.register(DenseLines)
def _move_dense(lines: Any, j: int, change: float, u: Array) -> None:
    factor, rows = np.float32(change * lines.units[j] / lines.scale), u.view(np.float32)
    for i in range(index(lines.values.shape[1])):
        rows[i] += factor * np.float32(lines.values[index(j), i])


@_measure.register(ClassLines)
def _measure_class(lines: Any, roots: Array, j: int, out: Array) -> Any:
    k, P, squares, weight, total = lines.classes[j], lines.P, 0.0, 0.0, 0.0
    for other in range(len(out)):
        out[other] = 0.0
    for position in range(*row_span(lines.rows, lines.places[j])):
        i, v = entry(lines.rows, lines.places[j], position)
        p, root = P[k, i], roots[i]
        squares, weight = squares + v * v * p * (1.0 - p), weight + root * root * p * (1.0 - p)
        total += v * root * p
        for other in range(index(len(out))):
            out[other] -= v * root * p * P[other, i]
    out[k] += total
    return squares, weight


@_slope.register(ClassLines)
def _class_slope(lines: Any, j: int, u: Array) -> Any:
    k, n, slope = lines.classes[j], index(lines.P.shape[1]), 0.0
    own, mean = k * n, index(len(lines.P)) * n
    for position in range(*row_span(lines.rows, lines.places[j])):
        prefetch(lines.rows.values, position)  # keeps the compiler from slow vector gathers
        i, v = entry(lines.rows, lines.places[j], position)
        slope += v * lines.P[k, i] * (u[own + i] - u[mean + i])
    return slope


@_move.register(ClassLines)
def _move_class(lines: Any, j: int, change: float, u: Array) -> None:
    k, n = lines.classes[j], index(lines.P.shape[1])
    own, mean = k * n, index(len(lines.P)) * n
    for position in range(*row_span(lines.rows, lines.places[j])):
        i, v = entry(lines.rows, lines.places[j], position)
        u[own + i] += change * v
        u[mean + i] += change * v * lines.P[k, i]


@kernel
def measure_columns(V: Any, root: Array, first: int, last: int) -> None:
    """Fill the `diagonal`, `sizes` and `means`. ``rootᵀroot`` inverts the intercepts' Hessian."""
    products = np.empty(root.shape[1])
    for j in range(first, last):
        squares, weight = _measure(V.lines, V.roots, j, products)
        left, V.sizes[j] = squares, math.sqrt(squares / (weight + 1e-300))
        for a in range(len(root)):
            mean = 0.0
            for b in range(len(products)):
                mean += root[a, b] * products[b]
            V.means[j, a], left = mean, left - mean * mean
        diagonal = max(left, 1e-12 * squares) + V.l2[j]
        V.diagonal[j] = 1.0 if diagonal < 1e-290 else diagonal


@helper
def _set(V: Any, w: Array, u: Array, j: int, value: float) -> None:
    change, w[j], rank = value - w[j], value, V.means.shape[1]
    _move(V.lines, j, change, u)
    for a in range(index(rank)):
        u[index(len(u) - rank) + a] += change * V.means[j, a]


@borrowing_kernel
def sweep_columns(
    V: Any, terms: Any, start: Array, g: Array, w: Array, u: Array, only_free: bool
) -> float:
    """Move each coordinate of `w` once; return the gain."""
    gain, rank = 0.0, V.means.shape[1]
    for j in V.order:
        if only_free and not is_smooth_at(terms, j, w[j]):
            continue
        slope = g[j] + _slope(V.lines, j, u) + V.l2[j] * (w[j] - start[j])
        for a in range(index(rank)):
            slope -= V.means[j, a] * u[index(len(u) - rank) + a]
        value = shrink(terms, j, w[j] - slope / V.diagonal[j], 1.0 / V.diagonal[j])
        if value != w[j]:
            gain += 0.5 * V.diagonal[j] * (value - w[j]) ** 2
            _set(V, w, u, j, value)
    return gain


@borrowing_kernel
def move_columns(V: Any, terms: Any, target: Array, w: Array, u: Array) -> None:
    """Move the free coordinates of `w` to `target`, each up to its first kink or bound."""
    for j in range(len(w)):
        if is_smooth_at(terms, j, w[j]):
            low, high = smooth_piece(terms, j, w[j])
            _set(V, w, u, j, min(max(target[j], low), high))
