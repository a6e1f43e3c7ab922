"""A lasso's working sets in one call, for problems that Python would outweigh.

Arguments are those of `sweeps.sweep` and `gram.dense_gram`, for one target.
"""

from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .gram import dense_gram, mirror
from .quadratic import add_diagonal, minimize
from .separable import Separable, duality_gap, l1_norm, priorities
from .sweeps import sweep

# Candidates always admitted to a working set.
ROOM = 64


@helper
def _threshold(priority: Array, wanted: int) -> float:
    """Return a level that at most `wanted` entries exceed, or the infinite ones alone."""
    high = 0.0
    for value in priority:
        high = max(high, value) if value < np.inf else high
    low = -high
    for _ in range(24):
        level, count = 0.5 * (low + high), 0
        for value in priority:
            count += value > level
        if 0.9 * wanted <= count <= wanted:
            return level
        low, high = (level, high) if count > wanted else (low, level)
    return high


@kernel
def lasso_steps(
    X: Any, loss: Any, block_rows: int, rows: Array, no_targets: Array, block: Array, line: int,
    l2: Array, terms: Any, scaling: Array, noise: float, tol: float,
    gradient: Array, points: Array, values: Array,
) -> int:  # fmt: skip
    """Step from ``points[0]`` until the relative duality gap is within `tol`. Return how often.

    Fills the next lines of `points`, their `values` and the last `gradient`. The steps also end if
    those run out, or if a working set does not fit in the lines of `block`. `rows` is empty, and
    `noise` is as in `add_diagonal`.
    """
    n, d, size, first = len(loss.weights), len(X.center), len(l2), np.int64(0)
    w, g, priority = np.zeros(d + 1), np.empty(d + 1), np.empty(d)
    for count in range(len(points)):
        for j in range(d + 1):
            w[j], g[j] = w[j] if count or j == size else points[0, j], 0.0
        value = fit = sweep(
            X, loss, w[:d], w[d:], rows, first, n, block_rows, None, np.empty(0), g[:d], g[d:]
        )
        for j in range(size):
            points[count, j], gradient[j] = w[j], g[j] + l2[j] * w[j]
        for j in range(size):
            value += 0.5 * l2[j] * w[j] * w[j]
        value = values[count] = value + l1_norm(terms.l1, w[:size])
        gap = duality_gap(terms, l2[:d], w, gradient, fit, fit)
        if count + 1 == len(points) or (not gap > tol * value and (count or not gap < np.inf)):
            return count

        n_free, n_violators = priorities(terms, w[:d], gradient, scaling, priority)
        wanted = n_free + min(n_violators + ROOM // 2, n_free + ROOM)
        level, chosen, m = _threshold(priority, min(wanted, line - 1)), np.empty(d + 1, np.int64), 0
        for j in range(d):
            chosen[m] = j
            m += priority[j] > level
        if m >= line or (m == n_free and n_violators) or (wanted >= line and n_violators > ROOM):
            return count
        G, ones = np.zeros((m + 1, m + 1)), np.ones(m + 1)
        dense_gram(
            X, loss.weights, 0.0, rows, first, n, chosen[:m], no_targets, ones, block, line,
            G.reshape(-1),
        )  # fmt: skip
        mirror(G, np.bool_(False), ones)
        chosen[m], m = d, m + size - d
        H, x, slope, ridge = np.empty((m, m)), np.empty(m), np.empty(m), np.empty(m)
        own = Separable(np.empty(m), np.empty(m), np.empty(m))
        for a in range(m):
            j = chosen[a]
            for b in range(m):
                H[a, b] = G[a, b]
            x[a], slope[a], ridge[a], own.l1[a] = w[j], gradient[j], l2[j], terms.l1[j]
            own.lower[a], own.upper[a] = terms.lower[j], terms.upper[j]
        add_diagonal(H, ridge, noise)
        minimize(own, H, x, slope, 0.01 if n_violators > ROOM // 2 else 0.0)
        for a in range(m):
            w[chosen[a]] = x[a]
    return len(points) - 1
