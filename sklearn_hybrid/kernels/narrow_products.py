"""Products of dense rows with a table of a few columns, four rows by four columns at a time.

Vectors run along the features, so X needs no copy and no lane goes unused. `block` is work space
for four lines of length `line`, which take the table's columns. See `table_products` for the rest.
"""

from typing import Any

from .compiler import REGISTER_BYTES, Array, helper
from .lanes import LANES, zeros
from .partial import add_part, load_part, prefetch
from .products import (
    add_products,
    add_totals,
    combination,
    four_factors,
    four_lines,
    four_parts,
    part_ahead,
)
from .rows import index

_WIDE = max(REGISTER_BYTES // 8, LANES)


@helper
def _add_tile(sums: Any, x: Any, block: Array, line: int, j: int, count: int) -> Any:
    zero = zeros(_WIDE)
    return (
        add_products(sums[0], x, load_part(zero, block, j, count)),
        add_products(sums[1], x, load_part(zero, block, j + line, count)),
        add_products(sums[2], x, load_part(zero, block, j + 2 * line, count)),
        add_products(sums[3], x, load_part(zero, block, j + 3 * line, count)),
    )


@helper
def multiply_narrow(
    X: Any, start: int, stop: int, W: Array, out: Array, block: Array, line: int
) -> None:
    (d, width), zero = W.shape, zeros(_WIDE)
    whole, none = d - d % _WIDE, (zero, zero, zero, zero)
    for first in range(0, width, 4):
        for k in range(4):
            column = index(min(first + k, width - 1))
            for j in range(index(d)):
                block[index(k * line) + j] = W[j, column]
        for i in range(start, stop, 4):
            rows, sums = four_lines(i, stop), (none, none, none, none)
            ahead = part_ahead(X, start, stop, i, 0)
            for j in range(0, whole, _WIDE):
                prefetch(X.values, ahead + 2 * j)
                prefetch(X.values, ahead + 2 * j + _WIDE)
                sums = _add_tile(sums, four_parts(zero, X, rows, j, _WIDE), block, line, j, _WIDE)
            x = four_parts(zero, X, rows, whole, d - whole)
            a, b, c, e = _add_tile(sums, x, block, line, whole, d - whole)
            place, count = (i - start) * width + first, stop - i
            add_totals(out, place, width, count, a)
            add_totals(out, place + 1, width, count if first + 1 < width else 0, b)
            add_totals(out, place + 2, width, count if first + 2 < width else 0, c)
            add_totals(out, place + 3, width, count if first + 3 < width else 0, e)


@helper
def _add_rows(x: Any, factors: Any, block: Array, line: int, j: int) -> None:
    add_part(combination(x, factors[0]), block, j, _WIDE)
    add_part(combination(x, factors[1]), block, j + line, _WIDE)
    add_part(combination(x, factors[2]), block, j + 2 * line, _WIDE)
    add_part(combination(x, factors[3]), block, j + 3 * line, _WIDE)


@helper
def accumulate_narrow(
    X: Any, start: int, stop: int, R: Array, out: Array, block: Array, line: int
) -> None:
    (d, width), zero, n_rows = out.shape, zeros(_WIDE), stop - start
    whole = d - d % _WIDE
    for first in range(0, width, 4):
        columns = four_lines(first, width)
        for j in range(4 * line):
            block[j] = 0.0
        for i in range(n_rows // 4 + (n_rows % 4 > 0)):
            rows = four_lines(start + 4 * i, stop)
            ahead = part_ahead(X, start, stop, start + 4 * i, 1)
            place, count = 4 * i * width, n_rows - 4 * i
            factors = (
                four_factors(R, place + columns[0], width, count),
                four_factors(R, place + columns[1], width, count),
                four_factors(R, place + columns[2], width, count),
                four_factors(R, place + columns[3], width, count),
            )
            for j in range(0, whole, _WIDE):
                prefetch(X.values, ahead + 2 * j)
                prefetch(X.values, ahead + 2 * j + _WIDE)
                _add_rows(four_parts(zero, X, rows, j, _WIDE), factors, block, line, j)
            if whole < d:
                _add_rows(four_parts(zero, X, rows, whole, d - whole), factors, block, line, whole)
        for k in range(min(4, width - first)):
            for j in range(index(d)):
                out[j, index(first + k)] += block[index(k * line) + j]
