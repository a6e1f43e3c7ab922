"""The loss ``-Σ_p log P(y_p | labels of p's neighbours)`` on score tables.

The tables cover pixels `start` to `stop` and the row above them, whose edges reach down to these.
"""

import math

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .elementary import exp
from .grid import edge_index, linked, neighbour
from .lanes import LANES, store, zeros
from .lattice_scores import ScoreTables

# Factors between 1 and the number of labels are multiplied up to here, to spare logarithms.
_LARGE_PRODUCT = 1e280


@helper
def subtract_largest(table: Array, row: int, n_labels: int) -> float:
    """Shift a row of scores so that the largest is 0, and return the shift."""
    at = np.uint64(row)
    top = table[at, 0]
    for a in range(1, n_labels):
        top = max(top, table[at, a])
    for a in range(n_labels):
        table[at, a] -= top
    return top


@helper
def exponentiate(table: Array) -> None:
    """Replace every entry by its exponential."""
    for i in range(table.size):
        table.flat[i] = exp(table.flat[i])


@helper
def _spread_to_edges(
    links: Array, width: int, labels: Array, tables: ScoreTables, start: int, factor: float
) -> None:
    """Give each edge the entries of its two pixels for each other's label, times `factor`."""
    nodes, edges, first = tables
    for e in range(len(edges)):
        for a in range(0, edges.shape[1], LANES):
            store(zeros(4), edges, e, a)
    for p in range(start, first + len(nodes)):
        for d in range(4):
            if linked(links, p, d):
                q = neighbour(width, p, d)
                edge = np.uint64(edge_index(p, q, d) - 2 * first)
                b = np.uint64(labels[np.uint64(q)])
                edges[edge, b] += factor * nodes[np.uint64(p - first), b]


@helper
def _conditionals(
    links: Array, width: int, labels: Array, tables: ScoreTables, start: int, n_labels: int
) -> float:
    nodes, edges, first = tables
    loss = 0.0
    for p in range(start, first + len(nodes)):
        row = np.uint64(p - first)
        for d in range(4):
            if linked(links, p, d):
                q = neighbour(width, p, d)
                b = np.uint64(labels[np.uint64(q)])
                nodes[row, b] += edges[np.uint64(edge_index(p, q, d) - 2 * first), b]
        subtract_largest(nodes, p - first, n_labels)
        loss -= nodes[row, np.uint64(labels[np.uint64(p)])]
    exponentiate(nodes)
    product = 1.0
    for p in range(start, first + len(nodes)):
        row = np.uint64(p - first)
        total = 0.0
        for a in range(n_labels):
            total += nodes[row, a]
        inverse = 1.0 / total
        for a in range(n_labels):
            nodes[row, a] *= inverse
        nodes[row, np.uint64(labels[np.uint64(p)])] -= 1.0
        product *= total
        if product > _LARGE_PRODUCT:
            loss += math.log(product)
            product = 1.0
    return loss + math.log(product)


@borrowing_kernel
def pseudo_residuals(
    links: Array, width: int, labels: Array, tables: ScoreTables, start: int, n_labels: int
) -> float:
    """Replace the scores by the loss's derivatives with respect to them, and return the loss."""
    # A constant count lets the compiler unroll the loops over labels.
    if n_labels == 2:
        loss = _conditionals(links, width, labels, tables, start, 2)
    else:
        loss = _conditionals(links, width, labels, tables, start, n_labels)
    tables.nodes[: start - tables.first] = 0.0
    _spread_to_edges(links, width, labels, tables, start, 1.0)
    return loss


@borrowing_kernel
def residuals_to_variances(
    links: Array, width: int, labels: Array, tables: ScoreTables, start: int
) -> None:
    """Turn residuals into the tables whose squared gradient bounds the Hessian's diagonal."""
    nodes = tables.nodes
    for row in range(len(nodes)):
        for a in range(nodes.shape[1]):
            size = min(abs(nodes[row, a]), 1.0)  # p or 1 - p
            nodes[row, a] = size * (1.0 - size)
    # The square of a sum over four edges is at most four times the sum of their squares.
    _spread_to_edges(links, width, labels, tables, start, 4.0)
