"""Penalties that act on each coordinate alone: an L1 weight and an interval."""

from typing import Any, NamedTuple

import numpy as np

from .compiler import Array, borrowing_kernel, helper, kernel


class Separable(NamedTuple):
    """``Σ l1_j |w_j|`` for ``lower <= w <= upper``."""

    l1: Array
    lower: Array
    upper: Array


@helper
def shrink(terms: Any, j: int, v: float, step: float) -> float:
    """Return the minimiser of ``(w - v)² / (2 step)`` plus coordinate `j`'s penalty."""
    threshold = step * terms.l1[j]
    v -= min(max(v, -threshold), threshold)
    return min(max(v, terms.lower[j]), terms.upper[j])


@helper
def steepest_slope(terms: Any, j: int, w: float, g: float) -> float:
    """Return the subgradient of least size; zero where coordinate `j` is optimal."""
    # No branches here and below: they would be unpredictable, and keep loops from vectorising.
    l1, lower, upper = terms.l1[j], terms.lower[j], terms.upper[j]
    up, down = g + (l1 if w >= 0.0 else -l1), g + (l1 if w > 0.0 else -l1)
    falling = down if (down > 0.0) & (w > lower) else 0.0
    return up if (up < 0.0) & (w < upper) else falling


@helper
def _rests(terms: Any, j: int, w: float, g: float) -> bool:
    """Tell whether coordinate `j` is optimal at zero, as most are: a test that predicts well."""
    return (w == 0.0) & (abs(g) <= terms.l1[j])


@helper
def is_smooth_at(terms: Any, j: int, w: float) -> bool:
    return ((w != 0.0) | (terms.l1[j] == 0.0)) & (terms.lower[j] < w) & (w < terms.upper[j])


@helper
def smooth_piece(terms: Any, j: int, side: float) -> Any:
    """Return the interval on which the penalty is linear, on the side of zero that `side` has."""
    kink, low, high = terms.l1[j] != 0.0, terms.lower[j], terms.upper[j]
    return (
        0.0 if kink & (side > 0.0) & (low < 0.0) else low,
        0.0 if kink & (side <= 0.0) & (high > 0.0) else high,
    )


@helper
def _stop_at_kink(terms: Any, j: int, w: float, slope: float, target: float) -> float:
    low, high = smooth_piece(terms, j, w if w != 0.0 else -slope)
    return min(max(target, low), high)


@kernel
def prox(terms: Any, v: Array, steps: Array) -> Array:
    out = np.empty(len(v))
    for j in range(len(v)):
        out[j] = shrink(terms, j, v[j], steps[j])
    return out


@kernel
def l1_change(l1: Array, w: Array, new: Array) -> float:
    total = 0.0
    for j in range(len(w)):
        total += l1[j] * (abs(new[j]) - abs(w[j]))
    return total


@kernel
def l1_norm(l1: Array, w: Array) -> float:
    total = 0.0
    for j in range(len(w)):
        total += l1[j] * abs(w[j])
    return total


@kernel
def priorities(terms: Any, w: Array, g: Array, scaling: Array, out: Array) -> Any:
    """Rank coordinates for a working set: infinite if free, positive if they want to move.

    Returns how many are free, and how many others want to move.
    """
    n_free = n_violators = 0
    for j in range(len(w)):
        if is_smooth_at(terms, j, w[j]):
            out[j] = np.inf
            n_free += 1
            continue
        up = -g[j] - (terms.l1[j] if w[j] >= 0.0 else -terms.l1[j])
        down = g[j] + (terms.l1[j] if w[j] > 0.0 else -terms.l1[j])
        push = max(
            up if w[j] < terms.upper[j] else -np.inf, down if w[j] > terms.lower[j] else -np.inf
        )
        out[j] = push / np.sqrt(scaling[j])
        n_violators += push > 0.0
    return n_free, n_violators


@kernel
def split_slopes(terms: Any, w: Array, g: Array, scaling: Array, chosen: Array) -> Any:
    """Return ``Σ steepest_slope² / scaling`` over the sorted `chosen`, and over the others."""
    inside = outside = 0.0
    place = 0
    for j in range(len(w)):
        if not _rests(terms, j, w[j], g[j]):
            while place < len(chosen) and chosen[place] < j:
                place += 1
            is_chosen = place < len(chosen) and chosen[place] == j
            slope = steepest_slope(terms, j, w[j], g[j])
            inside += slope * slope / scaling[j] if is_chosen else 0.0
            outside += 0.0 if is_chosen else slope * slope / scaling[j]
    return inside, outside


@borrowing_kernel
def split_orthant(
    terms: Any, w: Array, g: Array, gamma: float, steps: Array, slope: Array, free_slope: Array,
    free: Array,
) -> float:  # fmt: skip
    """Fill `slope` with the steepest slopes; `free_slope` and `free` with those and with `steps`
    where a Newton step may be taken, and else with zeros.

    A coordinate is not free if a gradient step, of ``gamma · steps``, ends on a kink or a bound.
    """
    for j in range(len(w)):
        here = w[j]
        steepest = steepest_slope(terms, j, here, g[j])
        low, high = smooth_piece(terms, j, here if here != 0.0 else -steepest)
        target = here - gamma * steps[j] * steepest
        leaving = (steepest != 0.0) & (not is_smooth_at(terms, j, here))
        is_free = ((low < target) & (target < high)) | leaving
        slope[j], free_slope[j], free[j] = steepest, steepest * is_free, steps[j] * is_free
    return 0.0


@borrowing_kernel
def join_orthant(
    terms: Any, w: Array, slope: Array, gamma: float, steps: Array, free: Array, direction: Array
) -> float:
    """Complete `direction` with gradient steps where it is not free; return its decrement."""
    total = 0.0
    for j in range(len(w)):
        here, steepest, newton, is_free = w[j], slope[j], direction[j], free[j] != 0.0
        blocked = (newton * steepest > 0.0) & (not is_smooth_at(terms, j, here))
        newton, plain = 0.0 if blocked else newton, -gamma * steps[j] * steepest
        stopped = _stop_at_kink(terms, j, here, steepest, here + plain) - here
        direction[j] = newton if is_free else plain
        total += steepest * (newton if is_free else stopped)
    return -0.5 * total


@borrowing_kernel
def move_in_orthant(
    terms: Any, w: Array, slope: Array, direction: Array, step: float, out: Array
) -> float:
    """``out = w + step · direction``, with each coordinate stopped at its first kink or bound."""
    for j in range(len(w)):
        out[j] = _stop_at_kink(terms, j, w[j], slope[j], w[j] + step * direction[j])
    return 0.0


@kernel
def ridge_gap(l2: Array, gradient: Array) -> float:
    """Return ``Σ gradient² / (2 l2)``, which bounds the gap of a strongly convex function."""
    total = 0.0
    for j in range(len(l2)):
        total += gradient[j] * gradient[j] / l2[j] if gradient[j] != 0.0 else 0.0
    return 0.5 * total


@helper
def _dual_scale(terms: Any, l2: Array, w: Array, gradient: Array, curved: bool) -> float:
    """Return the largest ``s <= 1`` for which ``s`` times the loss gradient is dual feasible.

    With `curved`, coordinates that have an L2 term are left out: any value is feasible there.
    """
    scale = 1.0
    for j in range(len(l2)):
        g = gradient[j] - l2[j] * w[j]
        if scale * abs(g) > terms.l1[j] and not (curved and l2[j] > 0.0):
            unbounded = terms.lower[j] == -np.inf if g > 0.0 else terms.upper[j] == np.inf
            scale = terms.l1[j] / abs(g) if unbounded else scale
    return scale


@helper
def _fenchel_gap(terms: Any, l2: Array, w: Array, gradient: Array, scale: float) -> float:
    """Return ``Σ q(w_j) - min q`` for ``q(v) = scale · g_j v + penalty_j(v)``; g is the loss's."""
    total = 0.0
    for j in range(len(l2)):
        g = scale * (gradient[j] - l2[j] * w[j])
        if _rests(terms, j, w[j], g):
            continue
        if l2[j] > 0.0:
            v = shrink(terms, j, -g / l2[j], 1.0 / l2[j])
        else:
            v = terms.lower[j] if g > 0.0 else terms.upper[j]
            if abs(g) <= terms.l1[j] or abs(v) == np.inf:
                v = shrink(terms, j, 0.0, 0.0)
        total += (g + 0.5 * l2[j] * (w[j] + v)) * (w[j] - v) + terms.l1[j] * (abs(w[j]) - abs(v))
    return total


@kernel
def duality_gap(
    terms: Any, l2: Array, w: Array, gradient: Array, loss: float, odds: float
) -> float:
    """Bound the gap of a convex, non-negative `loss`, over as many parameters as `l2` has.

    For any s in [0, 1] the loss is at least s times its tangent plane, and that plus the penalty
    can be minimised coordinate by coordinate. That gives away ``1 - s`` of the loss, or
    ``(1 - s)² · odds`` if less: see `Objective.odds`.
    """
    best, tried = np.inf, -1.0
    for curved in range(2):
        s = _dual_scale(terms, l2, w, gradient, curved == 1)
        if s != tried:
            lost = (1.0 - s) * min(loss, (1.0 - s) * odds) if s < 1.0 else 0.0
            best, tried = min(best, lost + _fenchel_gap(terms, l2, w, gradient, s)), s
    return best
