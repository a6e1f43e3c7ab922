"""Scores, marginals and the best labelling of one image.

Long loops run in blocks, so that Ctrl-C is noticed.
"""

import heapq
import itertools
import math
import threading
from collections.abc import Iterable, Iterator

import numpy as np

from ..kernels import belief_propagation as bp
from ..kernels.compiler import Array
from ..kernels.lanes import padded
from ..kernels.lattice_scores import PixelGrid, ScoreTables, add_gradient, write_scores
from ..kernels.memory import require_memory
from .energy import grid_costs, search

# Table entries in one compiled call, about a tenth of a second.
_ENTRIES_PER_CALL = 2**23
# Sweeps after which messages are given up on. Late ones are cheap: few pixels have news.
_MOST_SWEEPS = 2000
# The relative change under which a message of a prediction counts as settled.
_MARGINAL_TOL = 1e-6


class Workspace(threading.local):
    """Arrays that each thread reuses: the page faults of new ones cost more than the sweeps."""

    def empty(self, name: str, *shape: int) -> Array:
        """Return an array in the memory of the last one with that `name`."""
        size, held = math.prod(shape), vars(self)
        if len(held.get(name, ())) < size:
            held[name] = np.empty(size)
        return held[name][:size].reshape(shape)

    def full(self, name: str, value: float, *shape: int) -> Array:
        array = self.empty(name, *shape)
        array.fill(value)
        return array


def check_memory(sizes: Iterable[int], n_labels: int, n_threads: int, copies: int = 1) -> None:
    """Refuse images, of `sizes` pixels, if `copies` of their tables and messages cannot be held."""
    largest = heapq.nlargest(n_threads, sizes)
    needed = 8.0 * copies * (3 * padded(n_labels) + 5 * n_labels) * sum(largest)
    subject = f"Inference with {n_labels:,} labels on {max(largest, default=0):,} pixels"
    require_memory(needed, subject, "Use fewer labels or smaller images.")


def blocks(start: int, stop: int, entries_per_pixel: int) -> Iterator[tuple[int, int]]:
    """Cut a range of pixels into ranges for one call each."""
    return itertools.pairwise(
        [*range(start, stop, _ENTRIES_PER_CALL // entries_per_pixel + 1), stop]
    )


def pad_labels(weights: Array) -> Array:
    """Return weights of shape (2, n_features + 1, n_labels) in the form that kernels take."""
    table = np.zeros((*weights.shape[:2], padded(weights.shape[2])))
    table[..., : weights.shape[2]] = weights
    return table


def score_tables(
    grid: PixelGrid, centre: Array, weights: Array, start: int, stop: int, space: Workspace
) -> ScoreTables:
    """Return the scores of pixels `start` to `stop` and of their edges, given padded `weights`."""
    size, width = stop - start, weights.shape[2]
    tables = ScoreTables(
        space.empty("nodes", size, width), space.empty("edges", 2 * size, width), start
    )
    for block in blocks(start, stop, weights.size // 4):
        write_scores(grid, centre, weights, tables, *block)
    return tables


def add_feature_sums(
    grid: PixelGrid, centre: Array, tables: ScoreTables, squared: bool, out: Array
) -> None:
    """Add to `out` the transpose of `score_tables` applied to `tables`."""
    for block in blocks(tables.first, tables.first + len(tables.nodes), out.size // 4):
        add_gradient(grid, centre, tables, *block, squared, out)


def propagate(
    grid: PixelGrid,
    tables: ScoreTables,
    n_labels: int,
    max_sweeps: int,
    tol: float,
    space: Workspace,
) -> tuple[bp.Messages, bool]:
    """Turn the scores into potentials; return the messages, and whether they have settled."""
    size = len(grid.links)
    state = bp.Messages(
        space.full("messages", 1.0 / n_labels, size, 4, n_labels),
        np.full(size, bp.FORWARD | bp.BACKWARD, np.uint8),
        np.empty((3, n_labels)),
        grid.links,
        grid.width,
    )
    parts = list(blocks(0, size, n_labels))
    for start, stop in parts:
        bp.scores_to_potentials(
            tables.nodes[start:stop], tables.edges[2 * start : 2 * stop], n_labels
        )
    quiet = 0
    for number in range(max_sweeps):
        moved = sum(bp.sweep(state, tables, number, *part, tol) for part in parts)
        quiet = 0 if moved else quiet + 1
        if quiet == 2:
            break
    return state, quiet == 2


def _whole_image(grid: PixelGrid, weights: Array) -> ScoreTables:
    return score_tables(
        grid, np.zeros(grid.pixels.shape[1]), weights, 0, len(grid.links), Workspace()
    )


def marginals(
    grid: PixelGrid, weights: Array, n_labels: int, max_sweeps: int | None
) -> tuple[Array, bool]:
    """Return each pixel's beliefs, and whether the messages settled."""
    tables, limit = _whole_image(grid, weights), max_sweeps or _MOST_SWEEPS
    state, settled = propagate(grid, tables, n_labels, limit, _MARGINAL_TOL, Workspace())
    for block in blocks(0, len(grid.links), n_labels):
        bp.potentials_to_beliefs(state, tables.nodes, *block)
    return tables.nodes[:, :n_labels], settled


def decode(grid: PixelGrid, weights: Array, n_labels: int, method: str) -> Array:
    """Return a label image of high score, by that `method` of energy minimisation."""
    nodes, edges, _ = _whole_image(grid, weights)
    unary = -nodes[:, :n_labels].reshape(-1, grid.width, n_labels)
    costs = grid_costs(unary, -np.eye(n_labels), edges[:, :n_labels])
    return search(costs, unary.argmin(axis=2), method).labels
