"""The least-squares gradient in twice the working precision, for ill-conditioned problems.

A number is a pair (high, low) whose sum is its value.
"""

from typing import Any

import numpy as np

from .compiler import Array, exact_kernel
from .elementary import fma
from .rows import entry, row_span


@exact_kernel
def _add_product(high: float, low: float, a: float, b: float) -> Any:
    product = a * b
    total = high + product
    part = total - high
    return total, low + (((high - (total - part)) + (product - part)) + fma(a, b, -product))


@exact_kernel
def compensated_sweep(
    X: Any, center: Array, loss: Any, target: int, w: Array, bias: Array, out: Array
) -> float:
    """Return one target's loss. `out` starts at zero and gets the gradient of `w`, then `bias`."""
    d, width = len(w), len(bias)
    low = np.empty(d + 1)
    shift, shift_low = bias[target], 0.0
    for j in range(d):
        shift, shift_low = _add_product(shift, shift_low, -center[j], w[j])
        low[j] = 0.0
    low[d] = total = 0.0
    for i in range(len(loss.weights)):
        residual, residual_low = _add_product(
            shift, shift_low, loss.targets[i * width + target], -1.0
        )
        for position in range(*row_span(X, i)):
            column, x = entry(X, i, position)
            residual, residual_low = _add_product(residual, residual_low, x, w[column])
        residual += residual_low
        r = loss.weights[i] * residual
        total += r * residual
        for position in range(*row_span(X, i)):
            column, x = entry(X, i, position)
            out[column], low[column] = _add_product(out[column], low[column], x, r)
        out[d], low[d] = _add_product(out[d], low[d], 1.0, r)
    for j in range(d):
        out[j], low[j] = _add_product(out[j], low[j], -center[j], out[d])
        out[j] += low[j] - center[j] * low[d]
    out[d] += low[d]
    return 0.5 * total
