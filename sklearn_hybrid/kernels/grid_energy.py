"""The energy of a labelled grid, and what single pixels can gain."""

from typing import NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .grid import edge_index, linked, neighbour

# A gain under this share of the costs that it is made of may be rounding error, and could cycle.
ROUNDING = 1e-14


class GridCosts(NamedTuple):
    """Labels ``(a, b)`` on an edge cost ``weights[edge_step edge + label_step a] tables[d, a, b]``.

    A step of 0 shares the weights. Weights may depend on the label only if the tables are diagonal.
    """

    unary: Array  # (n_pixels, n_labels)
    tables: Array  # (4, n_labels, n_labels), as seen from the pixel that has label a
    weights: Array
    edge_step: int
    label_step: int
    links: Array  # bit d is set where the pixel has a neighbour in direction d
    width: int


@helper
def edge_cost(costs: GridCosts, edge: int, d: int, a: int, b: int) -> float:
    """The cost of label `a` at the start of `edge`, taken in direction `d`, and `b` at its end."""
    weight = costs.weights[np.uint64(costs.edge_step * edge + costs.label_step * a)]
    return weight * costs.tables[d, np.uint64(a), np.uint64(b)]


@helper
def mark_changed(costs: GridCosts, changed_at: Array, p: int, now: int) -> None:
    """Record that `p` changed its label, which also concerns its neighbours."""
    changed_at[p] = now
    for d in range(4):
        if linked(costs.links, p, d):
            changed_at[neighbour(costs.width, p, d)] = now


@borrowing_kernel
def total_energy(costs: GridCosts, labels: Array) -> float:
    """Return the sum of the costs of all pixels and edges."""
    energy = 0.0
    for p in range(len(labels)):
        energy += costs.unary[p, labels[p]]
        for d in range(2):
            if linked(costs.links, p, d):
                other = labels[neighbour(costs.width, p, d)]
                energy += edge_cost(costs, 2 * p + d, d, labels[p], other)
    return energy


@helper
def _local_cost(costs: GridCosts, labels: Array, p: int, label: int) -> tuple[float, float]:
    cost = costs.unary[p, label]
    size = abs(cost)
    for d in range(4):
        if linked(costs.links, p, d):
            q = neighbour(costs.width, p, d)
            term = edge_cost(costs, edge_index(p, q, d), d, label, labels[q])
            cost += term
            size += abs(term)
    return cost, size


@borrowing_kernel
def improve_pixels(
    costs: GridCosts, labels: Array, changed_at: Array, now: int, start: int, stop: int
) -> bool:
    """Give pixels `start` to `stop` their best labels in turn; return whether any changed.

    This is sweep number `now`. It skips pixels around which nothing changed since the last one.
    """
    improved = False
    for p in range(start, stop):
        if changed_at[p] < now - 1:
            continue
        best = labels[p]
        lowest, size = _local_cost(costs, labels, p, best)
        lowest -= ROUNDING * size
        for label in range(costs.unary.shape[1]):
            cost, _ = _local_cost(costs, labels, p, label)
            if cost < lowest:
                best, lowest = label, cost
        if best != labels[p]:
            labels[p] = best
            mark_changed(costs, changed_at, p, now)
            improved = True
    return improved


@borrowing_kernel
def mark_promising_swaps(
    costs: GridCosts, labels: Array, promising: Array, start: int, stop: int
) -> None:
    """Set ``promising[a, b]`` if one of these pixels could gain from trading its ``a`` for ``b``.

    A swap gains at most the sum of its changed pixels' bounds, in which an edge counts fully if
    only this end changes and by half if both do.
    """
    for p in range(start, stop):
        a = labels[p]
        for b in range(costs.unary.shape[1]):
            if promising[a, b]:
                continue
            bound = costs.unary[p, a] - costs.unary[p, b]
            for d in range(4):
                if linked(costs.links, p, d):
                    q = neighbour(costs.width, p, d)
                    edge, other = edge_index(p, q, d), labels[q]
                    present = edge_cost(costs, edge, d, a, other)
                    gain = present - edge_cost(costs, edge, d, b, other)
                    if other == a or other == b:  # noqa: SIM109
                        both = present - edge_cost(costs, edge, d, b, a + b - other)
                        gain = max(gain, 0.5 * both)
                    bound += gain
            promising[a, b] = bound > 0.0
