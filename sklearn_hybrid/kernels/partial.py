"""`lanes` on rows that are not padded: the last vector of a row is read and written in part.

Arrays are C-ordered, and addressed by their flat position. Lanes from `count` on are not touched.
"""

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import REGISTER_BYTES, Array, helper

# How far ahead of its use an entry is asked for: about the latency of memory times its bandwidth.
PREFETCH_ENTRIES = 512
# Without AVX-512, a masked access can take longer than the branches that avoid it.
_CHEAP_MASKS = REGISTER_BYTES == 64
INT32 = ir.IntType(32)


def spread(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _masked(builder: Any, action: str, vector: Any, address: Any, count: Any) -> Any:
    """Emit a "store" of the first `count` lanes of `vector`, or a "load" into them."""
    kind = vector.type
    places = ir.VectorType(count.type, kind.count)(list(range(kind.count)))
    mask = builder.icmp_signed("<", places, spread(builder, count, kind.count))
    name = f"llvm.masked.{action}.v{kind.count}{kind.element.intrinsic_name}.p0"
    pointer = builder.bitcast(address, kind.as_pointer())
    if action == "load":
        return _call(builder, name, kind, pointer, INT32(4), mask, vector)
    return _call(builder, name, ir.VoidType(), vector, pointer, INT32(4), mask)


def _if_whole(builder: Any, count: Any, kind: Any) -> Any:
    return builder.if_else(builder.icmp_signed(">=", count, count.type(kind.count)))


def _load_lanes(builder: Any, rest: Any, address: Any, count: Any) -> Any:
    """Emit a load into the first `count` lanes of `rest`."""
    if _CHEAP_MASKS:
        return _masked(builder, "load", rest, address, count)
    out = cgutils.alloca_once(builder, rest.type)
    with _if_whole(builder, count, rest.type) as (whole, part):
        with whole:
            builder.store(builder.load(builder.bitcast(address, out.type), align=4), out)
        with part:
            builder.store(_masked(builder, "load", rest, address, count), out)
    return builder.load(out)


def _store_some(builder: Any, vector: Any, address: Any, count: Any) -> None:
    """Emit a store of the first `count` lanes of `vector`, which are not all of them."""
    if _CHEAP_MASKS:
        _masked(builder, "store", vector, address, count)
        return
    with contextlib.ExitStack() as nested:
        for lane in map(count.type, range(vector.type.count - 1)):
            nested.enter_context(builder.if_then(builder.icmp_signed("<", lane, count)))
            builder.store(builder.extract_element(vector, lane), builder.gep(address, [lane]))


def _store_lanes(builder: Any, vector: Any, address: Any, count: Any) -> None:
    """Emit a store of the first `count` lanes of `vector`."""
    if _CHEAP_MASKS:
        _masked(builder, "store", vector, address, count)
        return
    with _if_whole(builder, count, vector.type) as (whole, part):
        with whole:
            builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)
        with part:
            _store_some(builder, vector, address, count)


def add_lanes(builder: Any, vector: Any, address: Any, count: Any) -> None:
    """Emit ``address[:count] += vector[:count]``."""
    pointer = builder.bitcast(address, vector.type.as_pointer())
    with _if_whole(builder, count, vector.type) as (whole, part):
        with whole:
            builder.store(builder.fadd(builder.load(pointer, align=8), vector), pointer, align=8)
        with part:
            old = _masked(builder, "load", vector.type(None), address, count)
            _store_some(builder, builder.fadd(old, vector), address, count)


def widened(builder: Any, vector: Any) -> Any:
    """Emit `vector` in float64."""
    kind = ir.VectorType(ir.DoubleType(), vector.type.count)
    if isinstance(vector.type.element, ir.IntType):
        return builder.sitofp(vector, kind)
    return vector if vector.type == kind else builder.fpext(vector, kind)


def _narrowed(context: Any, builder: Any, register: Any, array: Any) -> Any:
    kind = ir.VectorType(context.get_value_type(array.dtype), register.type.count)
    return register if register.type == kind else builder.fptrunc(register, kind)


def _pieces(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Yield each register of the first argument, with its address and its count."""
    data = context.make_array(signature.args[1])(context, builder, args[1]).data
    first, count = (context.cast(builder, args[k], signature.args[k], types.intp) for k in (2, 3))
    for k, register in enumerate(cgutils.unpack_tuple(builder, args[0], args[0].type.count)):
        skip = first.type(k * register.type.count)
        yield register, builder.gep(data, [builder.add(first, skip)]), builder.sub(count, skip)


@intrinsic
def load_part(context: Any, rest: Any, array: Any, first: Any, count: Any) -> Any:
    """Return the vector at `first`, in float64. Its other lanes are those of `rest`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = []
        for other, *place in _pieces(context, builder, signature, args):
            other = _narrowed(context, builder, other, array)
            loaded.append(widened(builder, _load_lanes(builder, other, *place)))
        return cgutils.pack_array(builder, loaded)

    return rest(rest, array, first, count), generate


@intrinsic
def store_part(context: Any, vector: Any, array: Any, first: Any, count: Any) -> Any:
    """Write `vector` at `first`, in the precision of the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for register, *place in _pieces(context, builder, signature, args):
            _store_lanes(builder, _narrowed(context, builder, register, array), *place)

    return types.void(vector, array, first, count), generate


@helper
def add_part(vector: Any, array: Array, first: int, count: int) -> None:
    """Add `vector` at `first` of a float64 array."""
    store_part(load_part(vector, array, first, count) + vector, array, first, count)


def ask_for(builder: Any, address: Any) -> None:
    """Emit a request for the cache line of `address`."""
    address = builder.bitcast(address, cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(INT32, (0, 2, 1)))


@intrinsic
def prefetch(context: Any, array: Any, position: Any) -> Any:
    """Ask for the cache line of a position.

    It may lie outside the array, but should seldom: where no page is mapped, a request takes as
    long as a hundred others.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        ask_for(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.intp), generate


@helper
def prefetch_line(table: Array, line: int, first: int, count: int) -> None:
    """Ask for ``table[line, first : first + count]`` of a float64 table."""
    for lane in range(0, count, 8):
        prefetch(table, np.intp(line) * table.shape[1] + first + lane)
