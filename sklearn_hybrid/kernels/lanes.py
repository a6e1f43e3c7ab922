"""Short float64 vectors that stay in registers, for loops over labels.

A row of labels is too short for the compiler's own vectoriser, which spends it all in its scalar
remainder loop. Here tables are padded to a multiple of `LANES` columns, and `zeros(n)` makes a
value of `n` lanes that supports ``+``, ``-`` and ``*``, with a like value or a number on the right.
"""

import ctypes
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from .compiler import FAST_MATH, Array
from .partial import INT32, spread

LANES = 4
_CACHE_LINE = 64


@register_jitable
def padded(n_columns: int) -> int:
    """Return the width of a table that holds `n_columns`."""
    return -(-n_columns // LANES) * LANES


def aligned_zeros(*shape: int) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE // 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % _CACHE_LINE // 8
    return buffer[skip : skip + size].reshape(shape)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        # A processor without registers of 8 lanes takes each as two of 4.
        self.register = ir.VectorType(ir.DoubleType(), LANES if count % 8 else 8)
        self.n_registers = count // self.register.count
        super().__init__(f"Lanes({count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    # An array of registers: LLVM breaks one long vector into scalars unless it has 2^k lanes.
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.register, lanes.n_registers))


def _registers(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> list[Any]:
    if isinstance(kind, _Lanes):
        return cgutils.unpack_tuple(builder, value, lanes.n_registers)
    number = context.cast(builder, value, kind, types.float64)
    return [spread(builder, number, lanes.register.count)] * lanes.n_registers


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    lanes, kind = signature.args[:2]
    table = context.make_array(kind)(context, builder, args[1])
    i, j = (context.cast(builder, args[k], signature.args[k], types.intp) for k in (2, 3))
    if context.enable_boundscheck:
        last = builder.add(j, j.type(lanes.count - 1))
        cgutils.get_item_pointer(context, builder, kind, table, [i, last], boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, table, [i, j])
    first = builder.bitcast(pointer, lanes.register.as_pointer())
    return [builder.gep(first, [INT32(k)]) for k in range(lanes.n_registers)]


def _is_table(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float64, 2, "C")


@intrinsic(prefer_literal=True)
def zeros(context: Any, count: Any) -> Any:
    """A vector of `count` zeros; `count` is a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = _Lanes(count.literal_value)
    return lanes(count), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(context: Any, like: Any, table: Any, i: Any, j: Any) -> Any:
    """``table[i, j : j + len(like)]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(at, align=8) for at in addresses])

    return (like(like, table, i, j), generate) if _is_table(table) else None


@intrinsic
def store(context: Any, vector: Any, table: Any, i: Any, j: Any) -> Any:
    """``table[i, j : j + len(vector)] = vector``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for k, at in enumerate(_addresses(context, builder, signature, args)):
            builder.store(builder.extract_value(args[0], k), at, align=8)

    return (types.void(vector, table, i, j), generate) if _is_table(table) else None


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _sum(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=FAST_MATH)


def _define(symbol: Any, combine: Any) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) else None

    @lower_builtin(symbol, _Lanes, _Lanes)
    @lower_builtin(symbol, _Lanes, types.Number)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, other = signature.args
        left = _registers(context, builder, args[0], lanes, lanes)
        pairs = zip(left, _registers(context, builder, args[1], other, lanes), strict=True)
        return cgutils.pack_array(builder, [combine(builder, a, b) for a, b in pairs])


def _reduction(combine: Any) -> Any:
    @intrinsic
    def apply(context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            registers = _registers(context, builder, args[0], vector, vector)
            places = [INT32(k) for k in range(vector.register.count)]
            items = [builder.extract_element(r, k) for r in registers for k in places]
            while len(items) > 1:
                items = [*items[2:], combine(builder, items[0], items[1])]
            return items[0]

        return types.float64(vector), generate

    return apply


def maximum(a: Any, b: Any) -> Any:
    """The larger of `a` and `b` in each lane. For compiled code only."""


_define(operator.add, _sum)
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=FAST_MATH))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=FAST_MATH))
_define(maximum, _larger)
total = _reduction(_sum)
largest = _reduction(_larger)
