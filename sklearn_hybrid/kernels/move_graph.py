"""The flow network of a move in which every pixel chooses between two labels.

A pixel on the source side of the cut takes its target, any other its fallback. An edge that costs
``e00, e01, e10, e11`` (1 for the target) becomes a term in the excess of each end, and two arcs of
capacity ``(e01 + e10 - e00 - e11) / 2``. Excess is what a pixel gains by taking its target.

Any flow within the capacities is a valid start, and the one with which the same move last ended
leaves excess only where labels have changed since. So only those pixels are seeds, and the rest of
the network is built when the search reaches it.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .grid import edge_index, linked, neighbour
from .grid_energy import ROUNDING, GridCosts, edge_cost, mark_changed

# A node's `parent` is a direction, or one of these. Up to ORPHAN it is on the source side.
ROOT, ORPHAN, FREE, UNBUILT = 4, 5, 6, 7
# Entries of `Network.counters`.
N_BUILT, HEAD, N_QUEUED, CLOCK, N_TRUNCATED = range(5)

_NODE = np.dtype(
    [
        ("excess", np.float64),
        ("checked_at", np.int64),  # when `depth` was last known to be right
        ("depth", np.int32),
        ("parent", np.int8),
        ("queued", np.bool_),
    ],
    align=True,
)


class Move(NamedTuple):
    """The choice of a pixel that has label ``a``: ``fallback[a]`` or ``target[a]``."""

    labels: Array
    fallback: Array
    target: Array
    flows: Array  # one an edge, kept between moves; empty to start from no flow


class Network(NamedTuple):
    """A residual network and the state of the search in it. Between moves no node is built."""

    nodes: Any  # an array of records
    residual: Array  # (n_pixels, 4): what can still flow out in each direction
    built: Array
    queue: Array  # a ring of the nodes whose arcs are still to be searched
    orphans: Array
    counters: Array


def empty_network(n_pixels: int) -> Network:
    """Allocate a network for a grid of `n_pixels`."""
    nodes = np.zeros(n_pixels, _NODE)
    nodes["parent"] = UNBUILT
    built, queue, orphans = np.empty((3, n_pixels), np.int32)
    return Network(nodes, np.empty((n_pixels, 4)), built, queue, orphans, np.zeros(5, np.int64))


@helper
def unary_gain(costs: GridCosts, move: Move, p: int) -> float:
    """What pixel `p` saves on its own cost by taking its target."""
    at = np.uint64(p)
    label = np.uint64(move.labels[at])
    fallback, target = np.uint64(move.fallback[label]), np.uint64(move.target[label])
    return costs.unary[at, fallback] - costs.unary[at, target]


@helper
def _write_arcs(costs: GridCosts, move: Move, network: Network, p: int) -> float:
    """Set the residual capacities out of `p` and return the edges' share of its excess."""
    at = np.uint64(p)
    label = np.uint64(move.labels[at])
    a0, a1 = move.fallback[label], move.target[label]
    excess = 0.0
    for d in range(4):
        residual = 0.0
        if linked(costs.links, p, d):
            q = neighbour(costs.width, p, d)
            edge = edge_index(p, q, d)
            other = np.uint64(move.labels[np.uint64(q)])
            b0, b1 = move.fallback[other], move.target[other]
            e00, e01 = edge_cost(costs, edge, d, a0, b0), edge_cost(costs, edge, d, a0, b1)
            e10, e11 = edge_cost(costs, edge, d, a1, b0), edge_cost(costs, edge, d, a1, b1)
            capacity = 0.5 * ((e01 + e10) - (e00 + e11)) if b0 != b1 else 0.0
            if capacity < 0.0:
                # Not submodular. Raising e01 and e10, but not the present cost, gives an upper
                # bound that is tight now, so the energy cannot rise.
                e10 -= capacity * (1 + (other == np.uint64(b1)) - (label == np.uint64(a1)))
                capacity = 0.0
                network.counters[N_TRUNCATED] += 1
            flow = np.float64(move.flows[np.uint64(edge)]) if len(move.flows) else 0.0
            residual = capacity - min(max(-flow if d & 2 else flow, -capacity), capacity)
            excess += (e00 - e10) + residual
        network.residual[at, d] = residual
    return excess


@helper
def build_node(costs: GridCosts, move: Move, network: Network, p: int, gain: float) -> None:
    """Add pixel `p`, whose `unary_gain` is `gain`, to the network, outside the forest."""
    node = network.nodes[np.uint64(p)]
    node.excess = gain + _write_arcs(costs, move, network, p)
    node.checked_at = 0
    node.depth = 0
    node.parent = FREE
    network.built[network.counters[N_BUILT]] = p
    network.counters[N_BUILT] += 1


@borrowing_kernel
def select_seeds(labels: Array, changed_at: Array, since: int, label: int, out: Array) -> int:
    """List in `out` the pixels that have `label` or were marked `since`; return their number."""
    count = 0
    for p in range(len(labels)):
        out[np.uint64(count)] = p
        count += (changed_at[p] >= since) | (labels[p] == label)
    return count


@borrowing_kernel
def build_seeds(costs: GridCosts, move: Move, network: Network, seeds: Array) -> None:
    """Add those `seeds` that have a choice."""
    # These reads miss the cache when labels are many. In a loop of their own they overlap.
    for p in seeds:
        network.nodes[p].excess = unary_gain(costs, move, p)
    for p in seeds:
        label = move.labels[p]
        if move.fallback[label] != move.target[label]:
            build_node(costs, move, network, p, network.nodes[p].excess)


@helper
def _chosen_label(move: Move, network: Network, p: int) -> int:
    label = move.labels[p]
    return move.target[label] if network.nodes[p].parent <= ROOT else move.fallback[label]


@helper
def _lowers_energy(costs: GridCosts, move: Move, network: Network, built: Array) -> bool:
    gain = size = 0.0
    for p in built:
        old, new = move.labels[p], _chosen_label(move, network, p)
        if old == new:
            continue
        term = costs.unary[p, old] - costs.unary[p, new]
        gain += term
        size += abs(term)
        for d in range(4):
            if linked(costs.links, p, d):
                q = neighbour(costs.width, p, d)
                was, will = move.labels[q], _chosen_label(move, network, q)
                if d < 2 or was == will:  # an edge between two changed pixels counts once
                    edge = edge_index(p, q, d)
                    term = edge_cost(costs, edge, d, old, was)
                    term -= edge_cost(costs, edge, d, new, will)
                    gain += term
                    size += abs(term)
    return gain > ROUNDING * size


@borrowing_kernel
def finish_move(
    costs: GridCosts, move: Move, network: Network, changed_at: Array, now: int
) -> bool:
    """Keep the flow, adopt the cut if it lowers the energy, and return whether it did."""
    nodes, residual = network.nodes, network.residual
    built = network.built[: network.counters[N_BUILT]]
    if len(move.flows):
        for p in built:
            for d in range(2):
                q = neighbour(costs.width, p, d)
                if linked(costs.links, p, d) and nodes[q].parent != UNBUILT:
                    move.flows[2 * p + d] = 0.5 * (residual[q, d ^ 2] - residual[p, d])
    improved = _lowers_energy(costs, move, network, built)
    for p in built:
        label = _chosen_label(move, network, p)
        if improved and label != move.labels[p]:
            move.labels[p] = label
            mark_changed(costs, changed_at, p, now)
        nodes[p].parent = UNBUILT
    network.counters[N_BUILT] = 0
    return improved
