"""Products of a block of consecutive rows of X with a vector."""

from typing import Any

import numpy as np

from .compiler import Array, generic, helper
from .lanes import LANES, total, zeros
from .partial import PREFETCH_ENTRIES, add_part, load_part, prefetch
from .rows import DenseColumns, DenseRows, SparseRows, centred_entry, centred_part, index, row_span

# A table, since the compiler turns a choice between two numbers back into a branch.
_STEP = np.array([0.0] * 5 + [1.0] * 3)


@generic
def multiply(X: Any, start: int, stop: int, w: Array, out: Array, lazy: bool) -> None:
    """``out += X[start:stop] @ w``. With `lazy`, a NaN under a zero of `w` may go unnoticed."""


@generic
def accumulate(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    """``out += X[start:stop].T @ r``."""


@helper
def _prefetch_entries(X: Any, position: int) -> None:
    prefetch(X.values, position)
    prefetch(X.indices, position)


@helper
def _term(X: Any, i: int, position: int, w: Array) -> float:
    j, x = centred_entry(X, i, position)
    return x * w[j]


@helper
def _add_term(X: Any, i: int, position: int, factor: float, out: Array) -> None:
    j, x = centred_entry(X, i, position)
    out[j] += x * factor


# Sparse loops take four entries at a time. A row's last four may repeat its last entry with a
# factor of zero: a loop over the rest would cost a second mispredicted branch.
@helper
def _last_four(k: int, end: int) -> Any:
    """Return the second and third positions from `k`, the last, and the factors of the three."""
    last, count = end - index(1), end - k
    positions = min(k + index(1), last), min(k + index(2), last), last
    return positions, (_STEP[count + index(3)], _STEP[count + index(2)], _STEP[count + index(1)])


@helper
def sparse_dot(X: Any, i: int, w: Array, ahead: int = PREFETCH_ENTRIES) -> float:
    """``X[i] @ w``. Four sums hide the latency of one; the compiler's vector gathers are slower.

    The entries that are stored `ahead` of the row's are asked for meanwhile.
    """
    k, end = row_span(X, i)
    if k == end:
        return 0.0
    p = q = s = t = 0.0
    while k + index(4) < end:
        _prefetch_entries(X, k + index(ahead))
        p, q = p + _term(X, i, k, w), q + _term(X, i, k + index(1), w)
        s, t = s + _term(X, i, k + index(2), w), t + _term(X, i, k + index(3), w)
        k += index(4)
    (a, b, c), factors = _last_four(k, end)
    p, q = p + _term(X, i, k, w), q + factors[0] * _term(X, i, a, w)
    return p + q + (s + factors[1] * _term(X, i, b, w)) + (t + factors[2] * _term(X, i, c, w))


@helper
def add_sparse_row(
    X: Any, i: int, factor: float, out: Array, ahead: int = PREFETCH_ENTRIES
) -> None:
    k, end = row_span(X, i)
    if k == end:
        return
    while k + index(4) < end:
        _prefetch_entries(X, k + index(ahead))
        for lane in range(4):
            _add_term(X, i, k + index(lane), factor, out)
        k += index(4)
    positions, factors = _last_four(k, end)
    _add_term(X, i, k, factor, out)
    _add_term(X, i, positions[0], factor * factors[0], out)
    _add_term(X, i, positions[1], factor * factors[1], out)
    _add_term(X, i, positions[2], factor * factors[2], out)


@multiply.register(SparseRows)
def _multiply_by_row(X: Any, start: int, stop: int, w: Array, out: Array, lazy: bool) -> None:
    for i in range(start, stop):
        out[i - start] += sparse_dot(X, i, w)


@accumulate.register(SparseRows)
def _accumulate_by_row(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    for i in range(start, stop):
        add_sparse_row(X, i, r[i - start], out)


@helper
def four_lines(first: int, stop: int) -> Any:
    # Dense loops take four lines at a time. Past the end the last line repeats, to no effect.
    last = stop - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@helper
def four_factors(v: Array, first: int, stride: int, count: int) -> Any:
    """Return four entries from `first` on, with zeros in place of all but `count`."""
    return (
        v[index(first)],
        v[index(first + stride)] if count > 1 else 0.0,
        v[index(first + 2 * stride)] if count > 2 else 0.0,
        v[index(first + 3 * stride)] if count > 3 else 0.0,
    )


@helper
def _add_four(out: Array, first: int, stride: int, count: int, totals: Any) -> None:
    for k in range(4):
        if k < count:
            out[index(first + k * stride)] += totals[k]


@helper
def add_totals(out: Array, first: int, stride: int, count: int, sums: Any) -> None:
    """Add up the lanes of four vectors, and add the first `count` results from `first` on."""
    totals = total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])
    _add_four(out, first, stride, count, totals)


@helper
def four_parts(zero: Any, X: Any, lines: Any, j: int, count: int) -> Any:
    return (
        centred_part(zero, X, lines[0], j, count),
        centred_part(zero, X, lines[1], j, count),
        centred_part(zero, X, lines[2], j, count),
        centred_part(zero, X, lines[3], j, count),
    )


@helper
def add_products(sums: Any, x: Any, v: Any) -> Any:
    return sums[0] + x[0] * v, sums[1] + x[1] * v, sums[2] + x[2] * v, sums[3] + x[3] * v


@helper
def combination(x: Any, r: Any) -> Any:
    return x[0] * r[0] + x[1] * r[1] + x[2] * r[2] + x[3] * r[3]


@helper
def part_ahead(X: Any, start: int, stop: int, i: int, half: int) -> int:
    """Return where the two lines' worth of entries begin that the rows from `i` on ask for.

    Each of the two products asks for a half of the next block, so that memory is never idle.
    """
    d = len(X.center)
    return min((2 * stop + half * (stop - start) + i - start) * d // 2, X.values.size - 2 * d)


@multiply.register(DenseRows)
def _multiply_rows(X: Any, start: int, stop: int, w: Array, out: Array, lazy: bool) -> None:
    zero, d = zeros(LANES), len(w)
    whole = d - d % LANES
    for i in range(start, stop, 4):
        lines, sums = four_lines(i, stop), (zero, zero, zero, zero)
        ahead = part_ahead(X, start, stop, i, 0)
        for j in range(0, whole, LANES):
            prefetch(X.values, ahead + 2 * j)
            x = four_parts(zero, X, lines, j, LANES)
            sums = add_products(sums, x, load_part(zero, w, j, LANES))
        if whole < d:
            prefetch(X.values, ahead + 2 * whole)
            x = four_parts(zero, X, lines, whole, d - whole)
            sums = add_products(sums, x, load_part(zero, w, whole, d - whole))
        add_totals(out, i - start, 1, stop - i, sums)


@accumulate.register(DenseRows)
def _accumulate_rows(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    zero, d = zeros(LANES), len(out)
    rest = zero
    whole = d - d % LANES
    for i in range(start, stop, 4):
        lines, factors = four_lines(i, stop), four_factors(r, i - start, 1, stop - i)
        ahead = part_ahead(X, start, stop, i, 1)
        for j in range(0, whole, LANES):
            prefetch(X.values, ahead + 2 * j)
            add_part(combination(four_parts(zero, X, lines, j, LANES), factors), out, j, LANES)
        if whole < d:
            prefetch(X.values, ahead + 2 * whole)
            rest = rest + combination(four_parts(zero, X, lines, whole, d - whole), factors)
    add_part(rest, out, whole, d - whole)


@multiply.register(DenseColumns)
def _multiply_columns(X: Any, start: int, stop: int, w: Array, out: Array, lazy: bool) -> None:
    A, center = X.values, X.center
    for j in range(0, len(center), 4):
        a, b, c, d = four_lines(j, len(center))
        p, q, s, t = four_factors(w, j, 1, len(center) - j)
        if lazy and p == q == s == t == 0.0:
            continue
        ma, mb, mc, md = center[a], center[b], center[c], center[d]
        for k in range(stop - start):
            i = index(start + k)
            out[k] += (
                p * (A[a, i] - ma) + q * (A[b, i] - mb) + s * (A[c, i] - mc) + t * (A[d, i] - md)
            )


@accumulate.register(DenseColumns)
def _accumulate_columns(X: Any, start: int, stop: int, r: Array, out: Array) -> None:
    A, center = X.values, X.center
    for j in range(0, len(center), 4):
        a, b, c, d = four_lines(j, len(center))
        ma, mb, mc, md = center[a], center[b], center[c], center[d]
        p = q = s = t = 0.0
        for k in range(stop - start):
            i = index(start + k)
            p += (A[a, i] - ma) * r[k]
            q += (A[b, i] - mb) * r[k]
            s += (A[c, i] - mc) * r[k]
            t += (A[d, i] - md) * r[k]
        _add_four(out, j, 1, len(center) - j, (p, q, s, t))
