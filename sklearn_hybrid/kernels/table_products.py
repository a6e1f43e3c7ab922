"""Products of a block of consecutive rows of X with a table that has `width` columns.

Tables are C-ordered. `R`, the `W` of a dense X and the gradient of a sparse one have the slack of
a `tiles.operand` behind them.
"""

from typing import Any, NamedTuple

from .compiler import Array, generic, helper
from .lanes import LANES, zeros
from .narrow_products import accumulate_narrow, multiply_narrow
from .partial import PREFETCH_ENTRIES, add_part, load_part, prefetch, prefetch_line, store_part
from .rows import (
    DenseColumns,
    DenseRows,
    SparseRows,
    centred_entry,
    centred_part,
    column_ahead,
    index,
    row_span,
)
from .tiles import add_product

# How many sparse entries before its use a line of a table is asked for.
_AHEAD = 12
_DOUBLE = 2 * LANES


class Scratch(NamedTuple):
    block: Array  # a centred float64 copy of the current dense block, in the order of the storage
    line: int  # the distance between its lines
    biases: Array  # repeated for each row of a block
    narrow: bool  # whether dense rows take `narrow_products`, which need no copy


@generic
def multiply_many(X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch) -> None:
    """``out += X[start:stop] @ W``, with `out` flat. Follows `copy_block` on the same block."""


@generic
def accumulate_many(X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch) -> None:
    """``out += X[start:stop].T @ R``, with `R` flat. Follows `copy_block` on the same block."""


@generic
def copy_block(X: Any, start: int, stop: int, scratch: Scratch) -> None:
    """Fill the block of `scratch`, if X is dense."""


@generic
def _strides(X: Any, scratch: Scratch) -> Any:
    """Return the strides of the block along the rows and along the features."""


@copy_block.register(SparseRows)
def _copy_nothing(X: Any, start: int, stop: int, scratch: Scratch) -> None:
    pass


@copy_block.register(DenseRows)
def _copy_rows(X: Any, start: int, stop: int, scratch: Scratch) -> None:
    d = len(X.center)
    for i in range(start, start if scratch.narrow else stop):
        for j in range(0, d, LANES):
            prefetch(X.values, i * d + j + PREFETCH_ENTRIES)
            part = centred_part(zeros(LANES), X, i, j, d - j)
            store_part(part, scratch.block, (i - start) * scratch.line + j, LANES)


@copy_block.register(DenseColumns)
def _copy_columns(X: Any, start: int, stop: int, scratch: Scratch) -> None:
    for j in range(len(X.center)):
        for k in range(start, stop if j + 4 < len(X.center) else start, 8):
            prefetch(X.values, (j + 4) * X.values.shape[1] + k)
        first, center = index(j * scratch.line), X.center[j]
        for i in range(index(stop - start)):
            scratch.block[first + i] = X.values[j, index(start) + i] - center


@_strides.register(DenseRows)
def _row_strides(X: Any, scratch: Scratch) -> Any:
    return scratch.line, 1


@_strides.register(DenseColumns)
def _column_strides(X: Any, scratch: Scratch) -> Any:
    return 1, scratch.line


@multiply_many.register(DenseColumns)
def _multiply_copy(X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch) -> None:
    (d, width), (by_row, by_feature) = W.shape, _strides(X, scratch)
    strides = (by_row, by_feature, width, width)
    add_product(scratch.block, W[0], out, strides, (stop - start, d, width), False)


@accumulate_many.register(DenseColumns)
def _accumulate_copy(X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch) -> None:
    (d, width), (by_row, by_feature) = out.shape, _strides(X, scratch)
    strides = (by_feature, by_row, width, width)
    add_product(scratch.block, R, out[0], strides, (d, stop - start, width), False)


_multiply_tiles, _accumulate_tiles = helper(_multiply_copy), helper(_accumulate_copy)


@multiply_many.register(DenseRows)
def _multiply_rows(X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch) -> None:
    if scratch.narrow:
        multiply_narrow(X, start, stop, W, out, scratch.block, scratch.line)
    else:
        _multiply_tiles(X, start, stop, W, out, scratch)


@accumulate_many.register(DenseRows)
def _accumulate_rows(X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch) -> None:
    if scratch.narrow:
        accumulate_narrow(X, start, stop, R, out, scratch.block, scratch.line)
    else:
        _accumulate_tiles(X, start, stop, R, out, scratch)


@helper
def _gather_columns(X: Any, i: int, W: Array, k: int, zero: Any, lanes: int) -> Any:
    sums = zero
    for position in range(*row_span(X, i)):
        prefetch_line(W, column_ahead(X, position, _AHEAD), k, lanes + 1)
        j, x = centred_entry(X, i, position)
        sums = sums + load_part(zero, W, j * index(W.shape[1]) + index(k), W.shape[1] - k) * x
    return sums


@helper
def _scatter_columns(X: Any, i: int, r: Any, out: Array, k: int, lanes: int) -> None:
    # Lanes past the end of a line add zeros to the next.
    for position in range(*row_span(X, i)):
        prefetch_line(out, column_ahead(X, position, _AHEAD), k, lanes + 1)
        j, x = centred_entry(X, i, position)
        add_part(r * x, out, j * index(out.shape[1]) + index(k), lanes)


@multiply_many.register(SparseRows)
def _multiply_sparse(X: Any, start: int, stop: int, W: Array, out: Array, scratch: Scratch) -> None:
    width = W.shape[1]
    for i in range(start, stop):
        for k in range(0, width, _DOUBLE):
            place, count = (i - start) * width + k, width - k
            if count > LANES:
                add_part(_gather_columns(X, i, W, k, zeros(_DOUBLE), _DOUBLE), out, place, count)
            else:
                add_part(_gather_columns(X, i, W, k, zeros(LANES), LANES), out, place, count)


@accumulate_many.register(SparseRows)
def _accumulate_sparse(
    X: Any, start: int, stop: int, R: Array, out: Array, scratch: Scratch
) -> None:
    width = out.shape[1]
    for i in range(start, stop):
        for k in range(0, width, _DOUBLE):
            place, count = (i - start) * width + k, width - k
            if count > LANES:
                _scatter_columns(X, i, load_part(zeros(_DOUBLE), R, place, count), out, k, _DOUBLE)
            else:
                _scatter_columns(X, i, load_part(zeros(LANES), R, place, count), out, k, LANES)
