"""Derivatives by finite differences that never leave the bounds."""

from collections.abc import Callable

import numpy as np

from ..kernels.compiler import Array
from .penalties import Penalty

# Relative steps that balance truncation against rounding: eps^(1/2) and eps^(1/3).
_FIRST_ORDER, _SECOND_ORDER = 1.5e-8, 6e-6


def difference_gradient(
    f: Callable[[Array], float], w: Array, value: float, penalty: Penalty, precise: bool
) -> Array:
    """Return the gradient of `f`, from one call a parameter, or two if `precise`.

    `value` is ``f(w)``. A parameter whose bounds are equal gets zero.
    """
    steps = (_SECOND_ORDER if precise else _FIRST_ORDER) * np.maximum(np.abs(w), 1.0)
    others = -steps
    if penalty.has_bounds:
        above, below = penalty.terms.upper - w, w - penalty.terms.lower
        inward = np.minimum(steps, 0.4 * np.maximum(above, below))
        inward = np.where(above >= below, inward, -inward)
        central = np.minimum(above, below) > steps
        steps, others = np.where(central, steps, inward), np.where(central, others, 2.0 * inward)

    def slopes(moves: Array) -> Array:
        out = np.zeros(len(w))
        for j, (start, end) in enumerate(zip(w.tolist(), (w + moves).tolist(), strict=True)):
            if end != start:
                moved = w.copy()
                moved[j] = end
                out[j] = (f(moved) - value) / (end - start)
        return out

    if not precise:
        return slopes(steps)
    # The slope over a step h is f' + h f''/2 + ..., so two of them extrapolate to h = 0.
    share = np.divide(others, others - steps, out=np.zeros(len(w)), where=steps != 0.0)
    return share * slopes(steps) + (1.0 - share) * slopes(others)


def difference_product(
    gradient: Callable[[Array], Array],
    w: Array,
    base: Array,
    v: Array,
    penalty: Penalty,
    length: float,
    sizes: Array | float = 1.0,
) -> Array:
    """Return the Hessian times `v`, over a step of relative `length`. `base` is ``gradient(w)``.

    `sizes` are the natural ones of the parameters.
    """
    moved = np.abs(v) / sizes
    if not moved.any():
        return np.zeros(len(w))
    step = length * (moved @ (1.0 + np.abs(w) / sizes)) / (moved @ moved)
    ahead = w + step * v
    if not penalty.has_bounds:
        return (gradient(ahead) - base) / step
    # Parameters that cannot go forwards go backwards.
    blocked = penalty.project(ahead) != ahead
    front = base if blocked[v != 0.0].all() else gradient(np.where(blocked, w, ahead))
    back = gradient(penalty.project(w - step * v * blocked)) if blocked.any() else base
    return (front - back) / step
