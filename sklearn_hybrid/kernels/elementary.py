"""Branch-free functions of one number. The C library's `exp` and `log1p` do not vectorise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .compiler import helper

_GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0
_LN2 = math.log(2.0)
_LOG2E = 1.0 / _LN2
# ln 2 in two parts; the first has trailing zero bits, so its product with an exponent is exact.
_LN2_HIGH = float(np.float32(_LN2))
_LN2_LOW = -1.904654299957768e-09
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(13))
_ATANH_SERIES = tuple(2.0 / (2 * k + 1) for k in range(11))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Adding this leaves a number's nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52


def _bit_cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def _to_bits(context: Any, x: Any) -> Any:
    return _bit_cast(types.float64, types.int64)


@intrinsic
def _from_bits(context: Any, bits: Any) -> Any:
    return _bit_cast(types.int64, types.float64)


@intrinsic
def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` with one rounding."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return types.float64(types.float64, types.float64, types.float64), generate


@helper
def exp(x: float) -> float:
    """``exp(x)`` to a few ulps, for ``x <= 709``. Under -700 it is constant, never subnormal."""
    x = -700.0 if x < -700.0 else x
    rounded = x * _LOG2E + _ROUNDER
    bits = _to_bits(rounded)
    k = np.float64(np.int32(bits))
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    c = _EXP_SERIES
    r2 = r * r
    r4 = r2 * r2
    low = c[0] + c[1] * r + (c[2] + c[3] * r) * r2
    middle = c[4] + c[5] * r + (c[6] + c[7] * r) * r2
    high = c[8] + c[9] * r + (c[10] + c[11] * r) * r2
    return (low + (middle + (high + c[12] * r4) * r4) * r4) * _from_bits((bits + 1023) << 52)


@helper
def log1p(x: float) -> float:
    """``log(1 + x)`` for finite ``x >= 0``."""
    # 1 + x = 2^k m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
    bits = _to_bits(1.0 + x)
    k = np.int64(np.uint64(bits - _SQRT_HALF_BITS) >> np.uint64(52))
    f = x if k == 0 else _from_bits(bits - (k << 52)) - 1.0
    t = f / (2.0 + f)
    s = t * t
    s2 = s * s
    s4 = s2 * s2
    c = _ATANH_SERIES
    low = c[0] + c[1] * s + (c[2] + c[3] * s) * s2
    middle = c[4] + c[5] * s + (c[6] + c[7] * s) * s2
    high = c[8] + c[9] * s + c[10] * s2
    return np.float64(np.int32(k)) * _LN2 + t * (low + (middle + high * s4) * s4)


@helper
def short(x: float) -> Any:
    """Round to 16 bits, in a way that vectorises."""
    return np.int16(np.int32(np.rint(x)))


@helper
def scattered(k: int) -> float:
    """Return a number from 0 to 1, such that those of any few consecutive `k` are far apart."""
    return k * _GOLDEN % 1.0
