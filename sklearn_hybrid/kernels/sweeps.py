"""Passes over the rows of X: one read gives the scores, the loss and its gradient.

`rows` lists the rows of a batch in order, or is empty for all rows. A call covers its positions
`first` to `last`. `coef` is (n_features,) for one score a row, else (n_features, width):
see `table_products`.
"""

from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .lanes import LANES, zeros
from .losses import differentiate
from .partial import add_part, load_part
from .products import accumulate, multiply
from .rows import index, row_at
from .table_products import accumulate_many, copy_block, multiply_many
from .tiles import SLACK


@helper
def next_block(rows: Array, position: int, last: int, block_rows: int) -> Any:
    """Return the range of consecutive rows that starts at `position`."""
    start, size = row_at(rows, position), min(block_rows, last - position)
    while row_at(rows, position + size - 1) != start + size - 1:
        size //= 2
    return start, start + size


@helper
def _is_blank(coef: Array) -> bool:
    k = 0
    while k < coef.size and coef.flat[k] == 0.0:
        k += 1
    return k == coef.size


@helper
def _score(
    X: Any, start: int, stop: int, coef: Array, bias: Array, z: Array, scratch: Any, lazy: bool,
    blank: bool,
) -> None:  # fmt: skip
    """See `multiply` for `lazy`. `blank` says that all of `coef` is zero."""
    if coef.ndim == 1:
        for i in range(stop - start):
            z[i] = bias[0]
        if not blank:
            multiply(X, start, stop, coef, z, lazy)
    else:
        for i in range((stop - start) * len(bias)):
            z[index(i)] = scratch.biases[index(i)]
        copy_block(X, start, stop, scratch)
        if not blank:
            multiply_many(X, start, stop, coef, z, scratch)


@kernel
def predict(
    X: Any,
    coef: Array,
    bias: Array,
    first: int,
    last: int,
    block_rows: int,
    scratch: Any,
    out: Array,
) -> None:
    """Write the scores into `out`, flat."""
    for start in range(first, last, block_rows):
        stop = min(start + block_rows, last)
        _score(X, start, stop, coef, bias, out[start * len(bias) :], scratch, False, False)


@kernel
def sweep(
    X: Any,
    loss: Any,
    coef: Array,
    bias: Array,
    rows: Array,
    first: int,
    last: int,
    block_rows: int,
    scratch: Any,
    residuals: Array,
    coef_gradient: Array,
    bias_gradient: Array,
) -> float:
    """Return the loss and add its gradient. Fills `residuals`, unless empty, with the rows' own."""
    width = len(bias)
    scores, r = np.empty(block_rows * width), np.empty(block_rows * width + SLACK)
    for i in range(len(r)):
        r[i] = 0.0
    total, blank = 0.0, _is_blank(coef)
    while first < last:
        start, stop = next_block(rows, first, last, block_rows)
        first += stop - start
        z = residuals[start * width :] if len(residuals) else scores
        _score(X, start, stop, coef, bias, z, scratch, True, blank)
        total += differentiate(loss, start, stop, width, z, r)
        if coef.ndim == 1:
            accumulate(X, start, stop, r, coef_gradient)
            subtotal = 0.0
            for i in range(stop - start):
                subtotal += r[i]
            bias_gradient[0] += subtotal
        else:
            accumulate_many(X, start, stop, r, coef_gradient, scratch)
            for k in range(0, width, LANES):
                sums = zeros(LANES)
                for i in range(stop - start):
                    sums = sums + load_part(zeros(LANES), r, i * width + k, LANES)
                add_part(sums, bias_gradient, k, width - k)
    return total
