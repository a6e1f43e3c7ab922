"""Sparse token features against a sparse table of (attribute, label) weights."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel
from .node_scores import SparseNodes


class TokenRows(NamedTuple):
    """A CSR matrix with a row a token. Empty `values` stand for ones."""

    starts: Array
    indices: Array
    values: Array


class States(NamedTuple):
    """Attribute `a` has weights ``starts[a]`` to ``starts[a + 1]``, for ascending `labels`."""

    starts: Array
    labels: Array


@borrowing_kernel
def summarise(X: TokenRows, counts: Array, squares: Array, binary: Array) -> None:
    """For each attribute, count and sum the squares of its non-zero values; note any but 1."""
    for k, a in enumerate(X.indices):
        value = X.values[k] if len(X.values) else 1.0
        counts[a] += value != 0.0
        squares[a] += value * value
        if value != 0.0 and value != 1.0:
            binary[a] = False


@borrowing_kernel
def count_pairs(X: TokenRows, tokens: Array, weights: Array, counts: Array, found: Array) -> int:
    """Add the `weights` of `tokens` to the `counts` of their attributes, which start at zero.

    Returns how many attributes that touches, and lists them in `found`.
    """
    n = 0
    for t in tokens:
        for k in range(X.starts[t], X.starts[t + 1]):
            found[n] = a = X.indices[k]
            n += counts[a] == 0.0
            counts[a] += weights[t]
    return n


@borrowing_kernel
def arrange(
    X: TokenRows,
    states: States,
    rows: Array,
    slots: Array,
    width: int,
    dense: Array,
    out: SparseNodes,
) -> None:
    """Copy each non-zero of `X` to `dense`, or to the rows or the cells of `out`.

    Attribute `a` owns row ``rows[a]`` of the weight table, or cells if that is -1. The first rows
    are those of the columns of `dense`. Weight `k` is at ``slots[k]`` in the flattened table.
    """
    n_rows = n_cells = 0
    for t in range(len(X.starts) - 1):
        for k in range(X.starts[t], X.starts[t + 1]):
            a = X.indices[k]
            value = X.values[k] if len(X.values) else 1.0
            if value == 0.0:
                continue
            if rows[a] >= dense.shape[1]:
                out.rows[n_rows] = rows[a]
                if len(out.row_values):
                    out.row_values[n_rows] = value
                n_rows += 1
            elif rows[a] >= 0:
                dense[t, rows[a]] += value
            else:
                for p in range(states.starts[a], states.starts[a + 1]):
                    out.cells[n_cells] = slots[p]
                    out.cell_scores[n_cells] = t * width + states.labels[p]
                    if len(out.cell_values):
                        out.cell_values[n_cells] = value
                    n_cells += 1
        out.row_starts[t + 1], out.cell_starts[t + 1] = n_rows, n_cells


@borrowing_kernel
def add_state_scores(
    X: TokenRows, start: int, stop: int, states: States, weights: Array, scores: Array
) -> None:
    """`add_sparse_scores` with nothing arranged beforehand, for features that are read once."""
    for i in range(start, stop):
        t = np.uintp(i - start)
        for k in range(X.starts[i], X.starts[i + 1]):
            a = X.indices[k]
            value = X.values[k] if len(X.values) else 1.0
            for p in range(np.uintp(states.starts[a]), np.uintp(states.starts[a + 1])):
                scores[t, np.uintp(states.labels[p])] += value * weights[p]
