"""The loss ``-Σ_p log b_p(y_p)`` of the beliefs after one forward and one backward sweep.

Its gradient comes from running the two sweeps in reverse. Each message is written once, so nothing
else need be kept. Derivatives are with respect to logarithms: `slopes` has those of the messages,
in the shape of `Messages.incoming`, and `out` those of the potentials.
"""

import math

import numpy as np

from .belief_propagation import (
    BACKWARD,
    EDGE_LIMIT,
    FORWARD,
    Messages,
    through_edge,
    unscaled_message,
    write_belief,
)
from .compiler import Array, borrowing_kernel, helper
from .grid import edge_index, linked, neighbour
from .lattice_scores import ScoreTables

# An edge potential beyond this, or under its inverse, has been cut and has no derivative.
_CUT_POTENTIAL = math.exp(EDGE_LIMIT) * (1.0 - 1e-9)


@borrowing_kernel
def score_shortfall(nodes: Array, labels: Array, n_labels: int) -> float:
    """Return ``-Σ_p log φ_p(y_p)`` from the scores, since the potentials may underflow."""
    shortfall = 0.0
    for p in range(len(labels)):
        top = nodes[p, 0]
        for a in range(1, n_labels):
            top = max(top, nodes[p, a])
        shortfall += top - nodes[p, np.uint64(labels[p])]
    return shortfall


@helper
def _start(
    state: Messages, tables: ScoreTables, labels: Array, slopes: Array, out: ScoreTables, n: int
) -> float:
    incoming, loss = state.incoming, 0.0
    for p in range(len(labels)):
        y = np.uint64(labels[p])
        z = write_belief(state, tables.nodes, p, out.nodes, n)
        vertical = incoming[p, 0, y] * incoming[p, 2, y]
        loss += math.log(z / (vertical * incoming[p, 1, y] * incoming[p, 3, y]))
        out.nodes[p, y] -= 1.0
        for d in range(4):
            for a in range(n):
                slopes[p, d, a] = out.nodes[p, a]
    return loss


@borrowing_kernel
def start_slopes(
    state: Messages, tables: ScoreTables, labels: Array, slopes: Array, out: ScoreTables
) -> float:
    """Write the beliefs' own derivatives, and return the loss less `score_shortfall`."""
    n_labels = state.incoming.shape[2]
    # Constant arguments let the compiler unroll the loops over labels.
    if n_labels == 2:
        return _start(state, tables, labels, slopes, out, 2)
    return _start(state, tables, labels, slopes, out, n_labels)


@helper
def _unsend(
    state: Messages, tables: ScoreTables, p: int, d: int, slopes: Array, out: ScoreTables, n: int
) -> None:
    """Pass the derivative of the message in direction `d` on to what it was made from."""
    scratch, q = state.scratch, neighbour(state.width, p, d)
    at, to, e = np.uint64(p), np.uint64(q), np.uint64(edge_index(p, q, d))
    inverse = unscaled_message(state, tables, p, d, n)
    # The slopes sum to 0 but for rounding, which would grow with the number of paths.
    drift = 0.0
    for a in range(n):
        drift += slopes[to, d ^ 2, a]
    for a in range(n):
        h, potential = scratch[0, a], tables.edges[e, a]
        slope = slopes[to, d ^ 2, a] / scratch[1, a] - drift * inverse
        free = (potential < _CUT_POTENTIAL) & (potential * _CUT_POTENTIAL > 1.0)
        out.edges[e, a] += slope * potential * h if free else 0.0
        scratch[0, a], scratch[2, a] = slope, h
    through_edge(tables.edges, e, scratch, n)  # the map from h to the message is symmetric
    for a in range(n):
        slope = scratch[1, a] * scratch[2, a]
        out.nodes[at, a] += slope
        for other in range(1, 4):
            slopes[at, d ^ other, a] += slope


@helper
def _reverse(
    state: Messages, tables: ScoreTables, slopes: Array, out: ScoreTables, way: int, n: int
) -> None:
    size, d = len(state.links), 0 if way == FORWARD else 2
    for k in range(size):
        p = size - 1 - k if way == FORWARD else k
        if linked(state.links, p, d + 1):
            _unsend(state, tables, p, d + 1, slopes, out, n)
        if linked(state.links, p, d):
            _unsend(state, tables, p, d, slopes, out, n)
        if way == BACKWARD:  # the forward sweep saw uniform messages from below and the right
            for a in range(n):
                state.incoming[np.uint64(p), 0, a] = state.incoming[np.uint64(p), 1, a] = 1.0


@borrowing_kernel
def reverse_sweeps(state: Messages, tables: ScoreTables, slopes: Array, out: ScoreTables) -> None:
    """Add to `out` the derivatives that reach the scores through the messages."""
    n_labels = state.incoming.shape[2]
    if n_labels == 2:
        _reverse(state, tables, slopes, out, BACKWARD, 2)
        _reverse(state, tables, slopes, out, FORWARD, 2)
    else:
        for way in BACKWARD, FORWARD:
            _reverse(state, tables, slopes, out, way, n_labels)
