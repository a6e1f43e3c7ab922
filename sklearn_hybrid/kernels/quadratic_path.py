"""The minima of one dense quadratic under a falling penalty."""

from typing import Any

import numpy as np

from .compiler import Array, kernel
from .quadratic import minimize, move
from .separable import Separable, duality_gap, is_smooth_at, l1_norm, smooth_piece


@kernel
def relative_gap(
    terms: Any, l2: Array, strength: float, size: int, w: Array, g: Array, loss: float
) -> float:
    """Return the duality gap over the objective, given the gradient `g` of the `loss` alone.

    The first `size` parameters have `strength` times the penalty.
    """
    l1, ridge, gradient = np.empty(len(w)), np.empty(len(w)), np.empty(len(w))
    value = loss
    for j in range(len(w)):
        l1[j], ridge[j] = strength * terms.l1[j], strength * l2[j]
        gradient[j] = g[j] + ridge[j] * w[j]
    for j in range(len(w)):  # apart, so that the order of the sum does not depend on addresses
        value += 0.5 * ridge[j] * w[j] * w[j]
    own = Separable(l1, terms.lower, terms.upper)
    return duality_gap(own, ridge[:size], w, gradient, loss, loss) / (value + l1_norm(l1, w))


@kernel
def follow(
    terms: Any, l2: Array, H: Array, strengths: Array, size: int, tol: float, path: Any
) -> int:
    """Minimise for each strength, while the gap is within `tol`; return for how many.

    `path` has tables of the parameters and of the loss's gradients, and the losses. Their first
    line is the start. `H` is the loss's Hessian; its diagonal is overwritten.
    """
    W, G, losses = path
    w, g, loss_g, diagonal = W[0].copy(), G[0].copy(), np.empty(len(H)), np.empty(len(H))
    own = Separable(np.empty(len(H)), terms.lower, terms.upper)
    for j in range(len(H)):
        diagonal[j] = H[j, j]
    for k, strength in enumerate(strengths):
        for j in range(len(H)):
            own.l1[j], H[j, j] = strength * terms.l1[j], diagonal[j] + strength * l2[j]
            g[j] = G[k, j] + strength * l2[j] * w[j]
        # While the free coordinates stay the same, the lasso's path is a line.
        if k >= 2 and strengths[k - 1] < strengths[k - 2]:
            ahead = min((strength - strengths[k - 1]) / (strengths[k - 1] - strengths[k - 2]), 1.0)
            for j in range(len(H)):
                if is_smooth_at(own, j, w[j]):
                    low, high = smooth_piece(own, j, w[j])
                    move(H, w, g, j, min(max(w[j] + ahead * (w[j] - W[k - 1, j]), low), high))
        for attempt in range(4):
            minimize(own, H, w, g, 1e-5 if attempt < 2 else 0.0)
            loss = losses[k]
            for j in range(len(H)):
                loss_g[j] = g[j] - strength * l2[j] * w[j]
            for j in range(len(H)):
                loss += 0.5 * (G[k, j] + loss_g[j]) * (w[j] - W[k, j])
            if relative_gap(terms, l2, strength, size, w, loss_g, max(loss, 0.0)) <= tol:
                break
        else:
            return k
        losses[k + 1] = loss
        for j in range(len(H)):
            W[k + 1, j], G[k + 1, j] = w[j], loss_g[j]
    return len(strengths)


@kernel
def may_move(
    l1: Array, squares: Array, w: Array, start: Array, end: Array, strengths: Array, shares: Array,
    lengths: Array,
) -> Array:  # fmt: skip
    """Mark the coordinates that are not zero, or whose slope may exceed the L1 term at some point.

    At point k it is within ``lengths[k] · √squares`` of ``start + shares[k] · (end - start)``.
    """
    out, roots = np.empty(len(w), np.bool_), np.empty(len(w))
    for j in range(len(w)):
        out[j], roots[j] = w[j] != 0.0, np.sqrt(squares[j])
    for k in range(len(strengths)):
        share, length, strength = shares[k], lengths[k], strengths[k]
        for j in range(len(w)):
            most = abs(start[j] + share * (end[j] - start[j])) + length * roots[j]
            out[j] |= not most <= strength * l1[j]
    return out
