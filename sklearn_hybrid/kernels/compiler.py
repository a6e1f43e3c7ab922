"""The one way in which this package compiles a function.

Every kernel is serial, releases the GIL and is cached on disk. One kernel serves several storages
or losses through `generic`: a function whose body is chosen by the `NamedTuple` class of its
first argument. Unlike jitclasses and function arguments, such tuples survive the disk cache.
"""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core.caching import IndexDataCacheFile
from numba.extending import overload
from numpy.typing import NDArray

type Array = NDArray[Any]
type Kernel = Callable[..., Any]

# Enough freedom to vectorise sums. Full fastmath would also remove tests for NaN and infinity.
FAST_MATH = ("reassoc", "contract")
_OPTIONS = {"nogil": True, "_nrt": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to their arguments would cost small functions more than their work.
_INLINED = {**_OPTIONS, "fastmath": set(FAST_MATH), "forceinline": True, "_nrt": False}

_FEATURES = llvmlite.binding.get_host_cpu_features()
REGISTER_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
# With AVX-512, floats are multiplied as fast unless the compiler finds a fused instruction.
FAST_INTEGERS = REGISTER_BYTES == 32 and bool(_FEATURES.get("avx2"))
HAS_PAUSE = bool(_FEATURES.get("sse2"))


def _source_digest() -> str:
    # numba's cache notices neither a callee that changed in another file nor the bounds-check flag.
    digest = hashlib.sha256(f"{numba.config.BOUNDSCHECK} {REGISTER_BYTES}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _source_digest()


class _SignatureFiles:
    """Stands in for a kernel's cache files, with an index for each signature.

    numba numbers the entries of one shared index. Two processes that store different signatures at
    the same moment take the same number, and one signature then loads the other's code.
    """

    def __init__(self, shared: IndexDataCacheFile) -> None:
        self._shared = shared

    def _files(self, key: Any) -> IndexDataCacheFile:
        shared, digest = self._shared, hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        name = f"{Path(shared._index_name).stem}.{digest}"
        return IndexDataCacheFile(shared._cache_path, name, shared._source_stamp)

    def load(self, key: Any) -> Any:
        return self._files(key).load(key)

    def save(self, key: Any, data: Any) -> None:
        # A full disk costs only the time to compile again.
        with contextlib.suppress(OSError):
            self._files(key).save(key, data)


def _compile(function: Kernel, **options: Any) -> Kernel:
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**(_OPTIONS | options))(function)
    # RuntimeError: no folder is writable, so the kernel is compiled in each process.
    with contextlib.suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        compiled._cache._cache_file = _SignatureFiles(compiled._cache._cache_file)
    return compiled


def kernel(function: Kernel) -> Kernel:
    """Compile a function that Python calls."""
    return _compile(function, fastmath=set(FAST_MATH))


def borrowing_kernel(function: Kernel) -> Kernel:
    """Compile a kernel that neither allocates nor returns arrays, without reference counts.

    numba cannot remove its atomic counting from branching loops that pass arrays to helpers.
    """
    return _compile(function, fastmath=set(FAST_MATH), _nrt=False)


def interpreter_kernel(function: Kernel) -> Kernel:
    """Compile a `borrowing_kernel` that reads Python objects, and so keeps the GIL."""
    return _compile(function, fastmath=False, nogil=False, _nrt=False)


def locked_kernel(function: Kernel) -> Kernel:
    """Compile a kernel that keeps the GIL, and so may call an `interpreter_kernel`."""
    return _compile(function, fastmath=False, nogil=False)


def exact_kernel(function: Kernel) -> Kernel:
    """Compile a function whose floating-point operations must keep their order."""
    return _compile(function, fastmath=False)


def helper(function: Kernel) -> Kernel:
    """Compile a small function that only kernels call, and inline it. It cannot make arrays."""
    return numba.njit(**_INLINED, no_cpython_wrapper=True)(function)


def generic(stub: Kernel) -> Any:
    """Make `stub` callable from kernels, with a body given by ``@stub.register(SomeTuple, ...)``.

    Each body repeats the stub's parameter names. Tuple classes need names unique in the package.
    """
    bodies: dict[type, Kernel] = {}

    def choose(*types: Any) -> Kernel | None:
        return bodies.get(types[0].instance_class)

    def register(*classes: type) -> Callable[[Kernel], Kernel]:
        def add(body: Kernel) -> Kernel:
            bodies.update(dict.fromkeys(classes, body))
            return body

        return add

    choose.__signature__ = inspect.signature(stub)  # type: ignore[attr-defined]
    overload(stub, jit_options=_INLINED, strict=False)(choose)
    stub.register = register  # type: ignore[attr-defined]
    return stub


def frozen(array: Array, dtype: Any = None) -> Array:
    """Return a read-only, C-ordered view: kernels compile anew for each layout and flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
