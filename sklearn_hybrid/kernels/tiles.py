"""Matrix products of blocks that are already in the cache, a tile of registers at a time.

BLAS first copies its operands into a layout of its own, which for a thin block costs several
times the product. Here operands are read where they lie.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from .compiler import FAST_MATH, REGISTER_BYTES, Array, borrowing_kernel
from .lanes import aligned_zeros
from .partial import add_lanes, spread, widened
from .short_products import pair_sums

# A tile has up to three registers a line, and takes three quarters of all the registers.
TILE_LINES = 8 if REGISTER_BYTES == 64 else 4
_MOST_REGISTERS = 3
# Products of integers need a register of their own, so their tiles have two registers a line.
_PAIRED_LINES = 6
TILE_COLUMNS = _MOST_REGISTERS * REGISTER_BYTES // 8  # in float64
# Entries past its end that a right-hand operand must have, since whole registers are read.
SLACK = REGISTER_BYTES // 4
# On one core, in float64.
SECONDS_PER_FLOP = 1 / (1.2e9 * REGISTER_BYTES)
_CACHE_LINE = 64
# A band's size, and what its lines are a multiple of, so that few tiles are cut short.
_BAND_BYTES, _BAND_LINES = 400_000, 48


def _multiply_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    if isinstance(a.type.element, ir.IntType):
        shorts = ir.VectorType(ir.IntType(16), 2 * a.type.count)
        return builder.add(total, pair_sums(builder, *(builder.bitcast(v, shorts) for v in (a, b))))
    return builder.fadd(total, builder.fmul(a, b, flags=FAST_MATH), flags=FAST_MATH)


def _in_units(builder: Any, vector: Any, units: Any, line: Any, first: Any) -> Any:
    """Emit `vector` times the unit of its `line`, and those of its columns from `first` on."""
    left = spread(builder, builder.load(builder.gep(units, [line])), vector.type.count)
    right = builder.bitcast(builder.gep(units, [first]), vector.type.as_pointer())
    return builder.fmul(builder.fmul(vector, left), builder.load(right, align=8))


@intrinsic(prefer_literal=True)
def _add_tile(
    context: Any, count: Any, arrays: Any, starts: Any, strides: Any, shape: Any, units: Any
) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    paired = isinstance(units, types.Array)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, firsts, (a_line, a_step, b_step, out_line), (m, k, n) = (
            cgutils.unpack_tuple(builder, arg) for arg in args[1:5]
        )
        a, b, out = (
            builder.gep(context.make_array(kind)(context, builder, value).data, [first])
            for kind, value, first in zip(arrays, values, firsts, strict=True)
        )
        intp, lanes = m.type, 8 * REGISTER_BYTES // arrays[0].dtype.bitwidth
        register = ir.VectorType(context.get_value_type(arrays[0].dtype), lanes)
        offsets = [intp(lanes * r) for r in range(count.literal_value)]
        exists = [
            builder.icmp_signed("<", intp(i), m)
            for i in range(_PAIRED_LINES if paired else TILE_LINES)
        ]
        # Lines past the last repeat the first, and are not stored.
        lines = [
            builder.gep(a, [builder.select(real, builder.mul(intp(i), a_line), intp(0))])
            for i, real in enumerate(exists)
        ]
        sums = [
            [cgutils.alloca_once_value(builder, register(None)) for _ in offsets] for _ in lines
        ]
        with cgutils.for_range(builder, k) as loop:
            row = builder.gep(b, [builder.mul(loop.index, b_step)])
            addresses = [builder.gep(row, [offset]) for offset in offsets]
            right = [
                builder.load(builder.bitcast(at, register.as_pointer()), align=4)
                for at in addresses
            ]
            for line, totals in zip(lines, sums, strict=True):
                entry = builder.load(builder.gep(line, [builder.mul(loop.index, a_step)]))
                left = spread(builder, entry, lanes)
                for vector, total in zip(right, totals, strict=True):
                    builder.store(_multiply_add(builder, left, vector, builder.load(total)), total)
        for i, totals in enumerate(sums):
            with builder.if_then(exists[i]):
                line = builder.gep(out, [builder.mul(intp(i), out_line)])
                for offset, total in zip(offsets, totals, strict=True):
                    vector = widened(builder, builder.load(total))
                    if paired:
                        places = builder.add(firsts[0], intp(i)), builder.add(firsts[1], offset)
                        data = context.make_array(units)(context, builder, args[5]).data
                        vector = _in_units(builder, vector, data, *places)
                    add_lanes(builder, vector, builder.gep(line, [offset]), builder.sub(n, offset))

    return types.void(count, arrays, starts, strides, shape, units), generate


@borrowing_kernel
def add_product(
    a: Array,
    b: Array,
    out: Array,
    strides: Any,
    shape: Any,
    lower: bool,
    units: Array | None = None,
) -> None:
    """``out (m, n) += a (m, k) @ b (k, n)``, or with `lower` at least its lower triangle.

    Each is given as a vector that starts where it does. `a` and `b` share a precision, in which the
    sum over k is taken; `out` is float64. `strides` are those of `a` along m and k, of `b` along k
    and of `out` along m. `shape` is (m, k, n).

    With `units`, `a` and `b` are one block of `paired_rows`, and k counts its pairs.
    """
    m, k, n = shape
    lines, registers = (TILE_LINES, _MOST_REGISTERS) if units is None else (_PAIRED_LINES, 2)
    lanes = REGISTER_BYTES // a.itemsize
    # The lines of `a` are taken in bands that stay in the second-level cache.
    band = max(_BAND_BYTES // (max(k, 1) * a.itemsize * _BAND_LINES), 1) * _BAND_LINES
    for top in range(0, m, band):
        bottom = min(top + band, m)
        for j in range(0, min(n, bottom) if lower else n, registers * lanes):
            for i in range(max(j, top) if lower else top, bottom, lines):
                width = (min(n, i + lines) if lower else n) - j
                starts, left = (i * strides[0], j, i * strides[3] + j), (bottom - i, k, width)
                if units is None and width > 2 * lanes:
                    _add_tile(3, (a, b, out), starts, strides, left, units)
                elif width > lanes:
                    _add_tile(2, (a, b, out), starts, strides, left, units)
                else:
                    _add_tile(1, (a, b, out), starts, strides, left, units)


@register_jitable
def line_length(size: int, itemsize: int = 8) -> int:
    """Return the stride for lines of `size` entries. Odd numbers of cache lines never collide."""
    per_line = _CACHE_LINE // itemsize
    return (-(-size // per_line) | 1) * per_line


def operand(size: int, dtype: Any = np.float64) -> Array:
    """Return zeros for an operand of `size` entries, with its slack."""
    return aligned_zeros(size * np.dtype(dtype).itemsize // 8 + SLACK).view(dtype)
