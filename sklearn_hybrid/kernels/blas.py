"""SciPy's BLAS, called from kernels on C-ordered storage. Every product is added to its output."""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from .compiler import Array, helper

_N, _T, _U = b"NTU"


def _link(name: str, n_arguments: int) -> Any:
    # A named symbol, unlike an address, can be cached on disk.
    symbol = f"sklearn_hybrid_{name}"
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    llvmlite.binding.add_symbol(symbol, address)
    return types.ExternalFunction(symbol, types.void(*[types.uintp] * n_arguments))


_dgemm = _link("dgemm", 13)
_dsyrk = _link("dsyrk", 10)
_ssyrk = _link("ssyrk", 10)
_FLAGS = np.array([_N, _T, _U], np.uint8)
_ONE = np.ones(1)
_ONE_SINGLE = np.ones(1, np.float32)


@helper
def _address(array: Array, index: int) -> Any:
    return np.uintp(array.ctypes.data) + np.uintp(index * array.itemsize)


@helper
def add_product(
    a: Array, flip: bool, b: Array, out: Array, m: int, k: int, n: int, sizes: Array
) -> None:
    """``out (m, n) += a (m, k) @ b (k, n)``; with `flip`, `a` is stored as (k, m).

    `sizes` is int32 scratch space for four numbers, since Fortran takes them by address.
    """
    sizes[0], sizes[1], sizes[2], sizes[3] = n, m, k, m if flip else k
    one, at_n = _address(_ONE, 0), _address(sizes, 0)
    _dgemm(
        _address(_FLAGS, 0), _address(_FLAGS, int(flip)),
        at_n, _address(sizes, 1), _address(sizes, 2),
        one, _address(b, 0), at_n, _address(a, 0), _address(sizes, 3),
        one, _address(out, 0), at_n,
    )  # fmt: skip


@helper
def add_gram(a: Array, flip: bool, out: Array, m: int, n: int, sizes: Array) -> None:
    """Lower triangle of ``out (n, n) += a.T @ a`` for `a` (m, n); with `flip`, stored as (n, m)."""
    sizes[0], sizes[1], sizes[2] = n, m, m if flip else n
    single = a.itemsize == 4
    one = _address(_ONE_SINGLE, 0) if single else _address(_ONE, 0)
    at_n = _address(sizes, 0)
    arguments = (
        _address(_FLAGS, 2), _address(_FLAGS, int(flip)), at_n, _address(sizes, 1),
        one, _address(a, 0), _address(sizes, 2), one, _address(out, 0), at_n,
    )  # fmt: skip
    if single:
        _ssyrk(*arguments)
    else:
        _dsyrk(*arguments)
