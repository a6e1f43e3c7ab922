"""Coordinate descent on a few sparse columns, whose Gram matrix would be too dear to form.

The quadratic is ``g·δ + (|V δ|² - (means·δ)² + Σ l2 δ²) / 2`` in the change δ of the parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, helper, kernel
from .products import add_sparse_row, sparse_dot
from .rows import SparseRows, entry, index, pick_entries, row_span
from .separable import is_smooth_at, shrink, smooth_piece


class SparseColumns(NamedTuple):
    lines: SparseRows  # the transpose of V
    means: Array
    l2: Array
    diagonal: Array
    sizes: Array  # of each column's stored entries of X
    order: Array  # of a sweep


@kernel
def copy_columns(
    X: Any, h: Array, first: int, last: int, places: Array, cursors: Array, V: Any
) -> None:
    """Append ``√h_i x_ij`` to column ``places[j]`` of `V`, at its cursor, unless that is -1."""
    found, values = np.empty(len(cursors) + 1, np.uint32), np.empty(len(cursors) + 1)
    for i in range(first, last):
        root = math.sqrt(h[i])
        for k in range(pick_entries(X, i, places, found, values)):
            end = index(cursors[found[k]])
            V.lines.indices[end], V.lines.values[end] = i, root * values[k]
            cursors[found[k]] += 1


@kernel
def measure_columns(V: Any, roots: Array, scale: float, first: int, last: int) -> None:
    """Fill the `diagonal`, the `sizes`, and the `means`: the products with ``scale · √h``."""
    for j in range(first, last):
        squares = products = weight = 0.0
        for position in range(*row_span(V.lines, j)):
            i, v = entry(V.lines, j, position)
            squares, products, weight = (
                squares + v * v,
                products + v * roots[i],
                weight + roots[i] ** 2,
            )
        V.means[j], V.sizes[j] = scale * products, math.sqrt(squares / (weight + 1e-300))
        diagonal = max(squares - V.means[j] ** 2, 1e-12 * squares) + V.l2[j]
        V.diagonal[j] = 1.0 if diagonal < 1e-290 else diagonal


@helper
def _set(V: Any, w: Array, u: Array, j: int, value: float) -> None:
    change, w[j] = value - w[j], value
    add_sparse_row(V.lines, j, change, u)
    u[-1] += change * V.means[j]


@kernel
def sweep_columns(
    V: Any, terms: Any, start: Array, g: Array, w: Array, u: Array, only_free: bool
) -> float:
    """Move each coordinate of `w` once; return the gain. `u` is ``V δ``, then ``means·δ``."""
    gain = 0.0
    for j in V.order:
        if only_free and not is_smooth_at(terms, j, w[j]):
            continue
        slope = g[j] + sparse_dot(V.lines, j, u) - V.means[j] * u[-1] + V.l2[j] * (w[j] - start[j])
        value = shrink(terms, j, w[j] - slope / V.diagonal[j], 1.0 / V.diagonal[j])
        if value != w[j]:
            gain += 0.5 * V.diagonal[j] * (value - w[j]) ** 2
            _set(V, w, u, j, value)
    return gain


@kernel
def move_columns(V: Any, terms: Any, target: Array, w: Array, u: Array) -> None:
    """Move the free coordinates of `w` to `target`, each up to its first kink or bound."""
    for j in range(len(w)):
        if is_smooth_at(terms, j, w[j]):
            low, high = smooth_piece(terms, j, w[j])
            _set(V, w, u, j, min(max(target[j], low), high))
