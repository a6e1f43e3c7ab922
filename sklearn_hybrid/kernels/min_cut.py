"""Minimum cut on a grid, by augmenting paths in a forest that is repaired rather than rebuilt.

This is the method of Boykov and Kolmogorov with trees on the source side only: they grow from the
nodes with excess until they meet a node with a deficit. Pixels far from any excess are never
visited. When nothing can grow, the forest is the smallest source side of a minimum cut.
"""

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .grid import linked, neighbour
from .grid_energy import GridCosts
from .move_graph import (
    CLOCK,
    FREE,
    HEAD,
    N_BUILT,
    N_QUEUED,
    ORPHAN,
    ROOT,
    UNBUILT,
    Move,
    Network,
    build_node,
    unary_gain,
)

_CUT_OFF = 2**31 - 1  # the depth of a node with no path to a root


@helper
def _ring_slot(ring: Array, position: int) -> int:
    """The index of `position`, which has passed the end of `ring` at most once."""
    return position - len(ring) if position >= len(ring) else position


@helper
def _enqueue(network: Network, p: int) -> None:
    """Have the arcs out of `p` searched."""
    node, counters = network.nodes[np.uint64(p)], network.counters
    if not node.queued:
        node.queued = True
        network.queue[_ring_slot(network.queue, counters[HEAD] + counters[N_QUEUED])] = p
        counters[N_QUEUED] += 1


@helper
def _plant(network: Network, p: int) -> None:
    """Make the free node `p` a root if it has excess."""
    if network.nodes[np.uint64(p)].excess > 0.0:
        network.nodes[np.uint64(p)].parent = ROOT
        _enqueue(network, p)


@helper
def _pass_on(costs: GridCosts, network: Network, p: int, d: int) -> None:
    """Hand the excess or deficit of `p` to its neighbour, as far as the arcs allow."""
    nodes, residual = network.nodes, network.residual
    at, to = np.uint64(p), np.uint64(neighbour(costs.width, p, d))
    if linked(costs.links, p, d) and nodes[to].parent != UNBUILT:
        amount = min(max(nodes[at].excess, -residual[to, d ^ 2]), residual[at, d])
        residual[at, d] -= amount
        residual[to, d ^ 2] += amount
        nodes[at].excess -= amount
        nodes[to].excess += amount


@borrowing_kernel
def start_flow(costs: GridCosts, network: Network) -> None:
    """Sweep imbalances across the built nodes and back, then root a tree at each excess.

    Noise of either sign cancels on the way, which leaves a few large augmentations in place of
    many small ones.
    """
    built = network.built[: network.counters[N_BUILT]]
    for p in built:
        _pass_on(costs, network, p, 1)
        _pass_on(costs, network, p, 0)
    for p in built[::-1]:
        _pass_on(costs, network, p, 3)
        _pass_on(costs, network, p, 2)
    for p in built:
        _plant(network, p)


@helper
def _augment(network: Network, width: int, last: int, direction: int) -> tuple[int, int]:
    """Send flow from the root of `last` to its neighbour; count the orphans and the work."""
    nodes, residual = network.nodes, network.residual
    sink = neighbour(width, last, direction)
    amount = min(-nodes[np.uint64(sink)].excess, residual[np.uint64(last), direction])
    p, length = last, 1
    while nodes[np.uint64(p)].parent != ROOT:
        d = np.int64(nodes[np.uint64(p)].parent)
        p = neighbour(width, p, d)
        amount = min(amount, residual[np.uint64(p), d ^ 2])
        length += 1
    amount = min(amount, nodes[np.uint64(p)].excess)

    nodes[np.uint64(sink)].excess += amount
    residual[np.uint64(last), direction] -= amount
    residual[np.uint64(sink), direction ^ 2] += amount
    p, n_orphans = last, 0
    for _ in range(length):
        node = nodes[np.uint64(p)]
        d = np.int64(node.parent)
        q = neighbour(width, p, d)
        if d == ROOT:
            node.excess -= amount
            left = node.excess
        else:
            residual[np.uint64(p), d] += amount
            residual[np.uint64(q), d ^ 2] -= amount
            left = residual[np.uint64(q), d ^ 2]
        if left <= 0.0:
            node.parent = ORPHAN
            network.orphans[n_orphans] = p
            n_orphans += 1
        p = q
    return n_orphans, length


@helper
def _checked_depth(network: Network, width: int, start: int, now: int) -> int:
    """Return the distance from `start` to its root, and note it along the way."""
    nodes = network.nodes
    p, depth = start, 0
    while True:
        node = nodes[np.uint64(p)]
        if node.parent == ORPHAN:
            return _CUT_OFF
        if node.parent == ROOT or node.checked_at == now:
            break
        p = neighbour(width, p, node.parent)
        depth += 1
    depth += node.depth
    end, p, remaining = p, start, depth
    while p != end:
        node = nodes[np.uint64(p)]
        node.checked_at, node.depth = now, remaining
        p = neighbour(width, p, node.parent)
        remaining -= 1
    return depth


@helper
def _adopt(costs: GridCosts, network: Network, n_orphans: int) -> int:
    """Give each orphan the shallowest parent that can feed it, or free it; return the work."""
    nodes, residual, orphans = network.nodes, network.residual, network.orphans
    network.counters[CLOCK] += 1
    now = network.counters[CLOCK]
    head = work = 0
    while n_orphans:
        p = np.int64(orphans[head])
        head = _ring_slot(orphans, head + 1)
        n_orphans -= 1
        work += 1
        parent, lowest = FREE, _CUT_OFF
        for d in range(4):
            if linked(costs.links, p, d):
                q = neighbour(costs.width, p, d)
                if nodes[np.uint64(q)].parent <= ROOT and residual[np.uint64(q), d ^ 2] > 0.0:
                    depth = _checked_depth(network, costs.width, q, now)
                    if depth < lowest:
                        parent, lowest = d, depth
        node = nodes[np.uint64(p)]
        node.parent = parent
        if parent != FREE:
            node.checked_at, node.depth = now, lowest + 1
            continue
        for d in range(4):
            if linked(costs.links, p, d):
                q = neighbour(costs.width, p, d)
                other = nodes[np.uint64(q)]
                if other.parent <= ORPHAN and residual[np.uint64(q), d ^ 2] > 0.0:
                    _enqueue(network, q)
                if other.parent == d ^ 2:
                    other.parent = ORPHAN
                    orphans[_ring_slot(orphans, head + n_orphans)] = q
                    n_orphans += 1
    return work


@borrowing_kernel
def push_flow(costs: GridCosts, move: Move, network: Network, budget: int) -> bool:
    """Work for about `budget` node visits, and return whether the flow is now maximal."""
    nodes, counters = network.nodes, network.counters
    while counters[N_QUEUED] and budget > 0:
        p = np.int64(network.queue[counters[HEAD]])
        counters[HEAD] = _ring_slot(network.queue, counters[HEAD] + 1)
        counters[N_QUEUED] -= 1
        budget -= 1
        node = nodes[np.uint64(p)]
        node.queued = False
        for d in range(4):
            q = neighbour(costs.width, p, d)
            while node.parent <= ROOT and network.residual[np.uint64(p), d] > 0.0:
                other = nodes[np.uint64(q)]
                if other.parent == UNBUILT:
                    build_node(costs, move, network, q, unary_gain(costs, move, q))
                    _plant(network, q)
                if other.excess < 0.0:
                    n_orphans, work = _augment(network, costs.width, p, d)
                    budget -= work + _adopt(costs, network, n_orphans)
                    continue
                if other.parent == FREE:
                    _enqueue(network, q)
                elif other.checked_at > node.checked_at or other.depth <= node.depth + 1:
                    break
                other.parent = d ^ 2
                other.checked_at, other.depth = node.checked_at, node.depth + 1
                break
    return counters[N_QUEUED] == 0
