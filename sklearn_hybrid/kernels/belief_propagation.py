"""Loopy belief propagation on a grid whose edges score only equal labels.

With node potentials φ and edge potentials ψ, pixel p sends its neighbour q

    m_pq(a) ∝ ψ_pq(a) h(a) + Σ_{b ≠ a} h(b),    h = φ_p Π_{r ≠ q} m_rp.

Sweeps run forwards, sending down and right, and backwards, sending up and left; one of each is
exact on a single row or column. A pixel sends only if it has news, so the work goes where the
messages still move.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper
from .grid import edge_index, linked, neighbour
from .lattice_scores import ScoreTables
from .pseudo_likelihood import exponentiate, subtract_largest

# Edge scores are cut here, so that products of messages stay within the range of float64.
EDGE_LIMIT = 60.0
# Messages that still move after this many sweeps may be oscillating, and take half steps.
_UNDAMPED_SWEEPS = 200
FORWARD, BACKWARD = 1, 2


class Messages(NamedTuple):
    """The state of the propagation."""

    incoming: Array  # (n_pixels, 4, n_labels): what each pixel has from each direction
    news: Array  # for each pixel, the sweeps (FORWARD | BACKWARD) in which it has yet to send
    scratch: Array  # (3, n_labels)
    links: Array
    width: int


@borrowing_kernel
def scores_to_potentials(nodes: Array, edges: Array, n_labels: int) -> None:
    """Exponentiate the scores in place; each pixel's largest potential becomes 1."""
    for p in range(len(nodes)):
        subtract_largest(nodes, p, n_labels)
    for i in range(edges.size):
        edges.flat[i] = min(max(edges.flat[i], -EDGE_LIMIT), EDGE_LIMIT)
    exponentiate(nodes)
    exponentiate(edges)


@helper
def through_edge(edges: Array, e: int, scratch: Array, n_labels: int) -> float:
    """Turn h in ``scratch[0]`` into an unscaled message in ``scratch[1]``; return its sum."""
    # Running sums from both ends: subtracting h(a) from the total would cancel.
    before = after = total = 0.0
    for a in range(n_labels):
        scratch[1, a] = before + edges[np.uint64(e), a] * scratch[0, a]
        before += scratch[0, a]
    for k in range(n_labels):
        b = np.uint64(n_labels - 1 - k)
        scratch[1, b] += after
        after += scratch[0, b]
        total += scratch[1, b]
    return total


@helper
def unscaled_message(state: Messages, tables: ScoreTables, p: int, d: int, n_labels: int) -> float:
    """Put h in ``scratch[0]`` and the message towards `d` in ``scratch[1]``; return 1 / its sum."""
    incoming, scratch, at = state.incoming, state.scratch, np.uint64(p)
    for a in range(n_labels):
        across = incoming[at, d ^ 1, a] * incoming[at, d ^ 3, a]
        scratch[0, a] = tables.nodes[at, a] * across * incoming[at, d ^ 2, a]
    edge = edge_index(p, neighbour(state.width, p, d), d)
    return 1.0 / through_edge(tables.edges, edge, scratch, n_labels)


@helper
def _send(
    state: Messages, tables: ScoreTables, p: int, d: int, tol: float, keep: float, n_labels: int
) -> bool:
    """Update the message in direction `d`, unless it is within `tol`; return whether it moved."""
    incoming, scratch = state.incoming, state.scratch
    at, to = np.uint64(p), np.uint64(neighbour(state.width, p, d))
    inverse = unscaled_message(state, tables, p, d, n_labels)
    moved = False
    for a in range(n_labels):
        old = incoming[to, d ^ 2, a]
        moved |= abs(scratch[1, a] * inverse - old) > tol * old
    if moved:
        for a in range(n_labels):
            incoming[to, d ^ 2, a] = (1.0 - keep) * inverse * scratch[1, a] + keep * incoming[
                to, d ^ 2, a
            ]
        state.news[to] = FORWARD | BACKWARD
        if keep:
            state.news[at] = FORWARD | BACKWARD
    return moved


@helper
def _sweep(
    state: Messages,
    tables: ScoreTables,
    start: int,
    stop: int,
    tol: float,
    keep: float,
    way: int,
    n_labels: int,
) -> int:
    count = 0
    for k in range(start, stop):
        p = k if way == FORWARD else len(state.news) - 1 - k
        if state.news[np.uint64(p)] & way:
            state.news[np.uint64(p)] ^= way
            d = 0 if way == FORWARD else 2
            if linked(state.links, p, d + 1):
                count += _send(state, tables, p, d + 1, tol, keep, n_labels)
            if linked(state.links, p, d):
                count += _send(state, tables, p, d, tol, keep, n_labels)
    return count


@borrowing_kernel
def sweep(
    state: Messages, tables: ScoreTables, number: int, start: int, stop: int, tol: float
) -> int:
    """Run steps `start` to `stop` of a sweep, forwards if its `number` is even.

    Returns how many messages changed by more than the relative tolerance.
    """
    n_labels = state.incoming.shape[2]
    keep = 0.0 if number < _UNDAMPED_SWEEPS else 0.5
    # Constant arguments let the compiler unroll the loops over labels.
    if n_labels == 2 and number % 2:
        return _sweep(state, tables, start, stop, tol, keep, BACKWARD, 2)
    if n_labels == 2:
        return _sweep(state, tables, start, stop, tol, keep, FORWARD, 2)
    return _sweep(state, tables, start, stop, tol, keep, 1 + number % 2, n_labels)


@helper
def write_belief(state: Messages, nodes: Array, p: int, out: Array, n_labels: int) -> float:
    """Put the belief of pixel `p` in `out`, which may be `nodes`, and return its normaliser."""
    incoming, at, z = state.incoming, np.uint64(p), 0.0
    for a in range(n_labels):
        vertical = incoming[at, 0, a] * incoming[at, 2, a]
        out[at, a] = nodes[at, a] * vertical * incoming[at, 1, a] * incoming[at, 3, a]
        z += out[at, a]
    for a in range(n_labels):
        out[at, a] /= z
    return z


@borrowing_kernel
def potentials_to_beliefs(state: Messages, nodes: Array, start: int, stop: int) -> None:
    """Replace the potentials of pixels `start` to `stop` by their beliefs."""
    for p in range(start, stop):
        write_belief(state, nodes, p, nodes, state.incoming.shape[2])
