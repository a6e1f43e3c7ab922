"""Memory and Python objects at integer addresses, for kernels.

Objects are read through CPython's stable interface, and from an `interpreter_kernel` only.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# The last field of every object's header is its type.
_TYPE_OFFSET = object.__basicsize__ - types.intp.bitwidth // 8
_POINTER = types.voidptr


def _external(name: str, result: Any, *parameters: Any) -> Any:
    def seen_as(kind: Any) -> Any:
        return types.intp if kind is _POINTER else kind

    @intrinsic
    def call(context: Any, *args: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kinds = [context.get_value_type(kind) for kind in (result, *parameters)]
            function = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(kinds[0], kinds[1:]), name
            )
            values = [
                builder.inttoptr(value, cgutils.voidptr_t) if kind is _POINTER else value
                for value, kind in zip(
                    cgutils.unpack_tuple(builder, args[0]), parameters, strict=True
                )
            ]
            value = builder.call(function, values)
            return builder.ptrtoint(value, cgutils.intp_t) if result is _POINTER else value

        packed = types.StarArgTuple.from_types([seen_as(kind) for kind in parameters])
        return seen_as(result)(packed), generate

    return call


dict_next = _external("PyDict_Next", types.intc, _POINTER, _POINTER, _POINTER, _POINTER)
list_size = _external("PyList_Size", types.intp, _POINTER)
list_item = _external("PyList_GetItem", _POINTER, _POINTER, types.intp)
list_append = _external("PyList_Append", types.intc, _POINTER, _POINTER)
as_utf8 = _external("PyUnicode_AsUTF8AndSize", _POINTER, _POINTER, _POINTER)
as_double = _external("PyFloat_AsDouble", types.float64, _POINTER)
error_occurred = _external("PyErr_Occurred", _POINTER)
copy_memory = _external("memcpy", _POINTER, _POINTER, _POINTER, types.intp)
compare_memory = _external("memcmp", types.intc, _POINTER, _POINTER, types.intp)


@intrinsic
def word_at(context: Any, address: Any) -> Any:
    """The eight bytes at `address`, which need not be aligned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return types.uint64(types.intp), generate


@intrinsic
def clear_error(context: Any) -> Any:
    """Forget the exception that a failed call has set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.get_python_api(builder).err_clear()

    return types.void(), generate


@intrinsic
def type_of(context: Any, address: Any) -> Any:
    """The address of an object's type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        field = builder.add(args[0], cgutils.intp_t(_TYPE_OFFSET))
        return builder.load(builder.inttoptr(field, cgutils.intp_t.as_pointer()))

    return types.intp(types.intp), generate
