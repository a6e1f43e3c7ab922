"""Products of four consecutive lines of 16-bit integers, without a conversion of each entry.

Processors multiply such integers and add neighbouring products in one instruction. Lines are a
multiple of 32 entries long. Each of the two products asks for half of the next four lines.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import FAST_MATH, Array, helper
from .partial import INT32, ask_for, spread

_SHORTS = ir.VectorType(ir.IntType(16), 16)
_FLOATS = ir.VectorType(ir.FloatType(), 8)
# Two vectors are interleaved fastest within each half, so that sums come out in this order.
_QUARTERS = ((0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15))


def _pick(builder: Any, a: Any, b: Any, places: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(places))(list(places)))


def _interleave(builder: Any, pair: Any, places: Any) -> Any:
    return _pick(builder, pair[0], pair[1], [place + side for place in places for side in (0, 16)])


def pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """Emit ``a[::2] * b[::2] + a[1::2] * b[1::2]`` in 32 bits."""
    count = a.type.count
    products = builder.mul(*(builder.sext(v, ir.VectorType(INT32, count)) for v in (a, b)))
    return builder.add(*(_pick(builder, products, products, range(k, count, 2)) for k in (0, 1)))


def _place(builder: Any, data: Any, position: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [position]), kind.as_pointer())


def _add_to(builder: Any, address: Any, vector: Any) -> None:
    total = builder.fadd(builder.load(address, align=4), vector, flags=FAST_MATH)
    builder.store(total, address, align=4)


@contextlib.contextmanager
def _along_lines(builder: Any, Q: Any, first: Any, ahead: int) -> Iterator[tuple[Any, list[Any]]]:
    """Emit a loop that yields a position, and the vectors of the four lines there."""
    intp, line = first.type, builder.extract_value(Q.shape, 1)
    *lines, wanted = (
        builder.gep(Q.data, [builder.mul(builder.add(first, intp(k)), line)])
        for k in (0, 1, 2, 3, ahead)
    )
    with cgutils.for_range_slice(builder, intp(0), line, intp(16)) as (j, _):
        ask_for(builder, builder.gep(wanted, [builder.add(j, j)]))
        yield j, [builder.load(_place(builder, data, j, _SHORTS), align=2) for data in lines]


@intrinsic
def four_dots(context: Any, Q: Any, first: Any, v: Any) -> Any:
    """Return ``Q[first : first + 4] @ v`` in float32. No entry of `v` is -32768."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix = context.make_array(Q)(context, builder, args[0])
        data = context.make_array(v)(context, builder, args[2]).data
        sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(4)]
        with _along_lines(builder, matrix, args[1], 4) as (j, vectors):
            right = builder.load(_place(builder, data, j, _SHORTS), align=2)
            for vector, total in zip(vectors, sums, strict=True):
                _add_to(builder, total, builder.sitofp(pair_sums(builder, vector, right), _FLOATS))
        totals = []
        for vector in map(builder.load, sums):
            for n in (4, 2, 1):
                halves = (_pick(builder, vector, vector, range(k, k + n)) for k in (0, n))
                vector = builder.fadd(*halves)
            totals.append(builder.extract_element(vector, INT32(0)))
        return cgutils.pack_array(builder, totals)

    return types.UniTuple(types.float32, 4)(Q, types.intp, v), generate


@intrinsic
def add_four(context: Any, Q: Any, first: Any, factors: Any, unit: Any, out: Any) -> Any:
    """``out += unit · factors @ Q[first : first + 4]``, in the order that `reorder` undoes.

    The sizes of the 16-bit `factors` add up to at most 65,536.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix = context.make_array(Q)(context, builder, args[0])
        data = context.make_array(out)(context, builder, args[4]).data
        each = [spread(builder, factor, 16) for factor in cgutils.unpack_tuple(builder, args[2])]
        pairs = {k: _interleave(builder, each[k : k + 2], range(8)) for k in (0, 2)}
        units = spread(builder, args[3], 8)
        with _along_lines(builder, matrix, args[1], 6) as (j, vectors):
            for half, places in enumerate(_QUARTERS):
                sums = (
                    pair_sums(builder, _interleave(builder, vectors[k : k + 2], places), pair)
                    for k, pair in pairs.items()
                )
                total = builder.sitofp(builder.add(*sums), _FLOATS)
                address = _place(builder, data, builder.add(j, j.type(8 * half)), _FLOATS)
                _add_to(builder, address, builder.fmul(total, units, flags=FAST_MATH))

    return types.void(Q, types.intp, factors, types.float32, out), generate


@helper
def reorder(out: Array) -> None:
    """Put the sums of `add_four` in the order of the lines' entries."""
    for first in range(4, len(out), 16):
        for j in range(first, first + 4):
            out[j], out[j + 4] = out[j + 4], out[j]
