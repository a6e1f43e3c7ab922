"""The linear part of a lattice CRF: pixels to scores, and residuals back to a gradient.

A pixel has the features ``[x_p - centre, 1]`` and an edge ``[|x_p - x_q|, 1]``. They are formed a
few at a time, in the cache, and handed to the kernels that the chain uses. Weights and gradients
have shape (2, n_features + 1, padded labels): nodes, then edges. Row 0 of the node and edge tables
belongs to pixel `first`.
"""

from typing import NamedTuple

import numpy as np

from .compiler import Array, helper, kernel
from .grid import linked, neighbour
from .node_scores import add_dense_gradient, add_dense_scores

# Pixels whose features are held at a time: many spare calls, few stay in the cache.
_CHUNK = 128


class PixelGrid(NamedTuple):
    """An image."""

    pixels: Array  # (n_pixels, n_features)
    links: Array
    width: int


class ScoreTables(NamedTuple):
    """One column a label. An edge's score counts when both of its pixels have that label."""

    nodes: Array
    edges: Array
    first: int


@helper
def _fill(grid: PixelGrid, centre: Array, start: int, stop: int, X: Array, G: Array) -> None:
    n_features = len(centre)
    for i in range(stop - start):
        p = start + i
        down, right = linked(grid.links, p, 0), linked(grid.links, p, 1)
        at, row = np.uint64(p), np.uint64(i)
        below, beside = np.uint64(p + grid.width * down), np.uint64(p + right)
        vertical, horizontal = np.uint64(2 * i), np.uint64(2 * i + 1)
        for j in range(n_features):
            x = np.float64(grid.pixels[at, j])
            X[row, j] = x - centre[j]
            G[vertical, j] = abs(x - grid.pixels[below, j])
            G[horizontal, j] = abs(x - grid.pixels[beside, j])
        X[row, n_features] = 1.0
        G[vertical, n_features], G[horizontal, n_features] = down, right


@kernel
def write_scores(
    grid: PixelGrid, centre: Array, weights: Array, tables: ScoreTables, start: int, stop: int
) -> None:
    """Fill the rows of `tables` for pixels `start` to `stop`."""
    X, G = np.empty((_CHUNK, len(centre) + 1)), np.empty((2 * _CHUNK, len(centre) + 1))
    for p in range(start, stop, _CHUNK):
        size, row = min(_CHUNK, stop - p), p - tables.first
        _fill(grid, centre, p, p + size, X, G)
        nodes, edges = tables.nodes[row : row + size], tables.edges[2 * row : 2 * (row + size)]
        nodes.reshape(-1)[:] = 0.0
        edges.reshape(-1)[:] = 0.0
        add_dense_scores(X, 0, size, weights[0], nodes)
        add_dense_scores(G, 0, 2 * size, weights[1], edges)


@kernel
def add_gradient(
    grid: PixelGrid,
    centre: Array,
    tables: ScoreTables,
    start: int,
    stop: int,
    squared: bool,
    gradient: Array,
) -> None:
    """Add the features of pixels `start` to `stop`, or their squares, times `tables`."""
    X, G = np.empty((_CHUNK, len(centre) + 1)), np.empty((2 * _CHUNK, len(centre) + 1))
    for p in range(start, stop, _CHUNK):
        size, row = min(_CHUNK, stop - p), p - tables.first
        _fill(grid, centre, p, p + size, X, G)
        add_dense_gradient(X, 0, size, tables.nodes[row:], squared, gradient[0])
        add_dense_gradient(G, 0, 2 * size, tables.edges[2 * row :], squared, gradient[1])


@kernel
def conditional_features(
    grid: PixelGrid, centre: Array, labels: Array, chosen: Array, n_labels: int
) -> Array:
    """Return the derivatives of the `chosen` pixels' scores, given their neighbours' labels.

    The shape is (n_labels, 2, n_features + 1, len(chosen)).
    """
    n_features = len(centre)
    features = np.zeros((n_labels, 2, n_features + 1, len(chosen)))
    for i, p in enumerate(chosen):
        for label in range(n_labels):
            for j in range(n_features):
                features[label, 0, j, i] = grid.pixels[p, j] - centre[j]
            features[label, 0, n_features, i] = 1.0
        for d in range(4):
            if linked(grid.links, p, d):
                q = neighbour(grid.width, p, d)
                for j in range(n_features):
                    difference = np.float64(grid.pixels[p, j]) - grid.pixels[q, j]
                    features[labels[q], 1, j, i] += abs(difference)
                features[labels[q], 1, n_features, i] += 1.0
    return features


@kernel
def add_moments(grid: PixelGrid, centre: Array, start: int, stop: int, moments: Array) -> None:
    """Add the node features, their squares and the edge features' squares to three rows."""
    X, G = np.empty((_CHUNK, len(centre) + 1)), np.empty((2 * _CHUNK, len(centre) + 1))
    for p in range(start, stop, _CHUNK):
        size = min(_CHUNK, stop - p)
        _fill(grid, centre, p, p + size, X, G)
        for j in range(len(centre)):
            first = second = edges = 0.0
            for i in range(size):
                first += X[i, j]
                second += X[i, j] ** 2
                edges += G[2 * i, j] ** 2 + G[2 * i + 1, j] ** 2
            moments[0, j] += first
            moments[1, j] += second
            moments[2, j] += edges
