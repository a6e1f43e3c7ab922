"""A hash table of UTF-8 names, and the walk over feature dicts that fills it.

The walk reads the Python objects in place: the interpreter would spend several times longer on
each entry, and make a string for each name.
"""

from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

import numpy as np

from . import cpython
from .compiler import Array, borrowing_kernel, helper, interpreter_kernel

MAX_DEPTH = 32
# Why `read_tokens` stopped.
DONE, ODD_TOKEN, NEEDS_VALUES = range(3)
BUFFER_FULL, ENTRIES_FULL, NAMES_FULL, VECTORS_FULL, VECTOR_NAMES_FULL = range(3, 8)

_TEXT, _NUMBER, _DICT, _LIST, _VECTOR, _ODD = range(6)
# Exact types whose reading runs no Python code, the commonest first.
_KIND_OF_TYPE: dict[type, int] = {
    str: _TEXT,
    **dict.fromkeys([float, bool, int], _NUMBER),
    dict: _DICT,
    list: _LIST,
    np.ndarray: _VECTOR,
    np.str_: _TEXT,
    **dict.fromkeys([np.float64, np.float32, np.int64, np.int32, np.bool_], _NUMBER),
    **dict.fromkeys([defaultdict, OrderedDict, Counter], _DICT),
}
KINDS = np.array([(id(cls), kind) for cls, kind in _KIND_OF_TYPE.items()], np.intp)

_COLON = ord(":")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)


class NameTable(NamedTuple):
    """Name ``k < count[0]`` is ``text[offsets[k]:offsets[k + 1]]``.

    `slots`, a power of two long and at most half full, holds half of a name's hash above ``k + 1``.
    """

    text: Array
    offsets: Array
    slots: Array
    count: Array


class Entries(NamedTuple):
    """Tokens in CSR form; empty `values` stand for ones.

    An array among the features is only noted: `vectors` gets its token and its name's number.
    """

    starts: Array
    indices: Array
    values: Array
    vectors: Array


@helper
def _hash(buffer: Array, length: int) -> np.uint64:
    """Hash the first `length` bytes of an array of 64-bit words."""
    h = np.uint64(length)
    for k in range(length >> 3):
        h = (h ^ buffer[k]) * _MULTIPLIER
        h ^= h >> _HALF
    # Little-endian: the bytes past the end are the last word's high ones.
    tail = buffer[length >> 3] & ((np.uint64(1) << np.uint64(8 * (length & 7))) - np.uint64(1))
    h = (h ^ tail) * _MULTIPLIER
    return (h ^ (h >> _HALF)) * _MULTIPLIER >> _HALF


@helper
def _find(table: NameTable, buffer: Array, length: int, add: bool) -> int:
    """Return the number of the name in `buffer`; -1 if it is absent; -2 if it does not fit."""
    h = _hash(buffer, length)
    mask = np.uint64(len(table.slots) - 1)
    slot = h & mask
    name, text = np.intp(buffer.ctypes.data), np.intp(table.text.ctypes.data)
    found = -1
    while table.slots[slot] and found < 0:
        if table.slots[slot] >> _HALF == h:
            k = np.intp(table.slots[slot] & _LOW_HALF) - 1
            start = table.offsets[k]
            if table.offsets[k + 1] - start == length:
                found = -1 if cpython.compare_memory(name, text + start, length) else k
        slot = (slot + np.uint64(1)) & mask
    if found < 0 and add:
        found = table.count[0]
        start = table.offsets[found]
        if found + 1 == len(table.offsets) or start + length > len(table.text):
            found = -2
        else:
            cpython.copy_memory(text + start, name, length)
            table.offsets[found + 1] = start + length
            table.slots[slot] = h << _HALF | np.uint64(found + 1)
            table.count[0] += 1
    return found


@borrowing_kernel
def find_names(
    table: NameTable,
    text: Array,
    offsets: Array,
    chosen: Array,
    add: bool,
    buffer: Array,
    found: Array,
) -> None:
    """Look up the `chosen` names of another table. `buffer` is longer than any of them."""
    for i, k in enumerate(chosen):
        length = offsets[k + 1] - offsets[k]
        source = np.intp(text.ctypes.data) + offsets[k]
        cpython.copy_memory(np.intp(buffer.ctypes.data), source, length)
        found[i] = _find(table, buffer, length, add)


@helper
def _kind(kinds: Array, item: int) -> int:
    cls = cpython.type_of(item)
    k = 0
    while k < len(kinds) and kinds[k, 0] != cls:
        k += 1
    return kinds[k, 1] if k < len(kinds) else _ODD


@helper
def _append(buffer: Array, length: int, string: int, size: Array) -> int:
    """Write `string` and a colon after `length` bytes. Return the new length, or minus a status."""
    source = cpython.as_utf8(string, np.intp(size.ctypes.data))
    end = length + size[0] + 1
    if source == 0:
        cpython.clear_error()
        end = -ODD_TOKEN
    elif end >= 8 * len(buffer):
        end = -BUFFER_FULL
    else:
        cpython.copy_memory(np.intp(buffer.ctypes.data) + length, source, size[0])
        buffer.view(np.uint8)[end - 1] = _COLON
    return end


@interpreter_kernel
def read_tokens(
    tokens: int,
    start: int,
    stop: int,
    kinds: Array,
    stack: Array,
    buffer: Array,
    table: NameTable,
    add: bool,
    out: Entries,
    vector_table: NameTable,
    vectors: int,
    n_vectors: int,
) -> tuple[int, int, int]:
    """Append ``tokens[start:stop]`` to `out`. `tokens` and `vectors` are addresses of lists.

    Returns why it stopped, at which token, and the number of vectors before that token. The caller
    removes the obstacle and resumes there.
    """
    # A row of the stack: a container, its kind, the position in it, the length of its prefix.
    # The last row receives the results of calls.
    pair, size = stack[MAX_DEPTH, :2], stack[MAX_DEPTH, 2:]
    stack_address, pair_address = np.intp(stack.ctypes.data), np.intp(pair.ctypes.data)
    for t in range(start, stop):
        n, m = out.starts[t], n_vectors
        item = cpython.list_item(tokens, t)
        kind = _kind(kinds, item)
        status = DONE if kind in (_DICT, _LIST) else ODD_TOKEN
        stack[0, 0], stack[0, 1], stack[0, 2] = item, kind, 0
        depth = 0
        while depth >= 0 and status == DONE:
            container, in_dict = stack[depth, 0], stack[depth, 1] == _DICT
            if in_dict:
                position = stack_address + (4 * depth + 2) * stack.itemsize
                more = cpython.dict_next(
                    container, position, pair_address, pair_address + pair.itemsize
                )
            else:
                more = stack[depth, 2] < cpython.list_size(container)
                if more:
                    pair[0] = cpython.list_item(container, stack[depth, 2])
                    stack[depth, 2] += 1
            if not more:
                depth -= 1
                continue

            key, item, value = pair[0], pair[1], 1.0
            kind = _kind(kinds, item) if in_dict else _TEXT
            length = -ODD_TOKEN
            if _kind(kinds, key) == _TEXT:
                length = _append(buffer, stack[depth, 3], key, size)
            # A failed call may have run the garbage collector, so no object is read after one.
            if in_dict and kind == _TEXT and length > 0:
                length = _append(buffer, length, item, size)
            elif kind == _NUMBER and length > 0:
                value = cpython.as_double(item)
                if value == -1.0 and cpython.error_occurred():
                    cpython.clear_error()
                    kind = _ODD

            if length < 0:
                status = -length
            elif kind == _ODD or not np.isfinite(value) or depth + 1 == MAX_DEPTH:
                status = ODD_TOKEN
            elif kind in (_DICT, _LIST):
                depth += 1
                stack[depth, 0], stack[depth, 1] = item, kind
                stack[depth, 2], stack[depth, 3] = 0, length
            elif n == len(out.indices):
                status = ENTRIES_FULL
            elif m == len(out.vectors):
                status = VECTORS_FULL
            elif value != 1.0 and len(out.values) == 0:
                status = NEEDS_VALUES
            elif kind == _VECTOR:
                name = _find(vector_table, buffer, length - 1, True)
                if name == -2 or cpython.list_append(vectors, item):
                    status = VECTOR_NAMES_FULL
                out.vectors[m, 0], out.vectors[m, 1] = t, name
                m += 1
            else:
                name = _find(table, buffer, length - 1, add)
                if name == -2:
                    status = NAMES_FULL
                out.indices[n] = name
                if len(out.values):
                    out.values[n] = value
                n += name >= 0
        if status != DONE:
            return status, t, n_vectors
        out.starts[t + 1], n_vectors = n, m
    return DONE, stop, n_vectors
