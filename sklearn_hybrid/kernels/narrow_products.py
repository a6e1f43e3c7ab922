"""Products of dense rows with a table of a few columns, four rows by four columns at a time.

Vectors run along the features, so X needs no copy and no lane goes unused. `block` is work space
for four lines of length `line`, which take the table's columns. See `table_products` for the rest.
"""

from typing import Any

from .compiler import REGISTER_BYTES, Array, helper
from .lanes import LANES, total, zeros
from .partial import add_part, load_part, prefetch
from .products import add_products, combination, four_lines, four_parts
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
def _add_totals(sums: Any, out: Array, i: int, n_rows: int, k: int, width: int) -> None:
    totals = total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])
    for t in range(4):
        if i + t < n_rows and k < width:
            out[index((i + t) * width + k)] += totals[t]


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
            ahead = (2 * stop + i - start) * d // 2
            for j in range(0, whole, _WIDE):
                prefetch(X.values, ahead + 2 * j)
                prefetch(X.values, ahead + 2 * j + _WIDE)
                sums = _add_tile(sums, four_parts(zero, X, rows, j, _WIDE), block, line, j, _WIDE)
            x = four_parts(zero, X, rows, whole, d - whole)
            a, b, c, e = _add_tile(sums, x, block, line, whole, d - whole)
            _add_totals(a, out, i - start, stop - start, first, width)
            _add_totals(b, out, i - start, stop - start, first + 1, width)
            _add_totals(c, out, i - start, stop - start, first + 2, width)
            _add_totals(e, out, i - start, stop - start, first + 3, width)


@helper
def _factors(R: Array, i: int, n_rows: int, k: int, width: int) -> Any:
    place = i * width + min(k, width - 1)
    return (
        R[index(place)],
        R[index(place + width)] if i + 1 < n_rows else 0.0,
        R[index(place + 2 * width)] if i + 2 < n_rows else 0.0,
        R[index(place + 3 * width)] if i + 3 < n_rows else 0.0,
    )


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
        for j in range(4 * line):
            block[j] = 0.0
        for i in range(n_rows // 4 + (n_rows % 4 > 0)):
            rows, ahead = four_lines(start + 4 * i, stop), (3 * stop + 4 * i - start) * d // 2
            factors = (
                _factors(R, 4 * i, n_rows, first, width),
                _factors(R, 4 * i, n_rows, first + 1, width),
                _factors(R, 4 * i, n_rows, first + 2, width),
                _factors(R, 4 * i, n_rows, first + 3, width),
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
