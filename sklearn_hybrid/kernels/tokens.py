"""The walk over feature dicts that writes out their attributes' names and values.

It reads the Python objects in place: the interpreter would spend several times longer on each
entry, and make a string for each name. It holds the GIL and calls nothing that runs Python code, so
no object changes or dies meanwhile. A token with a type outside `KINDS` is left to the caller.
"""

from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

import numpy as np

from . import addresses
from .compiler import Array, helper, interpreter_kernel

MAX_DEPTH = 32
# The room on a first page, for each token and for each name.
ENTRIES_PER_TOKEN, NAME_BYTES = 64, 24
# Why `read_tokens` stopped.
DONE, ODD_TOKEN, PAGE_FULL = range(3)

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


class Page(NamedTuple):
    """Entry `k` has the name ``text[offsets[k]:offsets[k + 1]]``. A vector's value is NaN."""

    text: Array
    offsets: Array
    values: Array


@helper
def _kind(kinds: Array, item: int) -> int:
    cls = addresses.type_of(item)
    k = 0
    while k < len(kinds) and kinds[k, 0] != cls:
        k += 1
    return kinds[k, 1] if k < len(kinds) else _ODD


@helper
def _append(text: Array, position: int, string: int, size: Array) -> int:
    """Write `string` and a colon at `position`. Return where they end, or minus a status."""
    source = addresses.as_utf8(string, np.intp(size.ctypes.data))
    end = position + size[0] + 1
    if source == 0:
        addresses.clear_error()
        end = -ODD_TOKEN
    elif end > len(text):
        end = -PAGE_FULL
    else:
        addresses.copy_memory(np.intp(text.ctypes.data) + position, source, size[0])
        text[end - 1] = _COLON
    return end


@interpreter_kernel
def read_tokens(
    tokens: int, start: int, kinds: Array, stack: Array, page: Page, starts: Array, vectors: int
) -> tuple[int, int, bool]:
    """Fill `page` from ``tokens[start:]``, and continue the entries' `starts`.

    `tokens` and `vectors` are addresses of lists; the arrays among the features are appended to the
    second. Returns why it stopped, at which token, and whether it saw any value but 1.
    """
    # A row of the stack: a container, its kind, the position in it, the length of its prefix.
    # The last row receives the results of calls.
    pair, size = stack[MAX_DEPTH, :2], stack[MAX_DEPTH, 2:]
    stack_address, pair_address = np.intp(stack.ctypes.data), np.intp(pair.ctypes.data)
    text_address = np.intp(page.text.ctypes.data)
    n = page.offsets[0] = 0
    valued = False
    for t in range(start, len(starts) - 1):
        item = addresses.list_item(tokens, t)
        kind = _kind(kinds, item)
        status = DONE if kind in (_DICT, _LIST) else ODD_TOKEN
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = item, kind, 0, 0
        depth = 0
        while depth >= 0 and status == DONE:
            container, in_dict, prefix = stack[depth, 0], stack[depth, 1] == _DICT, stack[depth, 3]
            if in_dict:
                position = stack_address + (4 * depth + 2) * stack.itemsize
                more = addresses.dict_next(
                    container, position, pair_address, pair_address + pair.itemsize
                )
            else:
                more = stack[depth, 2] < addresses.list_size(container)
                if more:
                    pair[0] = addresses.list_item(container, stack[depth, 2])
                    stack[depth, 2] += 1
            if not more:
                depth -= 1
                continue

            key, item, value = pair[0], pair[1], 1.0
            kind = _kind(kinds, item) if in_dict else _TEXT
            begin, end = page.offsets[n], -ODD_TOKEN
            if _kind(kinds, key) == _TEXT:
                end = _append(page.text, begin + prefix, key, size)
            # A failed call may have run the garbage collector, so no object is read after one.
            if in_dict and kind == _TEXT and end > 0:
                end = _append(page.text, end, item, size)
            elif kind == _NUMBER and end > 0:
                value = addresses.as_double(item)
                if value == -1.0 and addresses.error_occurred():
                    addresses.clear_error()
                    kind = _ODD

            if end < 0:
                status = -end
            elif kind == _ODD or not np.isfinite(value) or depth + 1 == MAX_DEPTH:
                status = ODD_TOKEN
            elif kind in (_DICT, _LIST):
                depth += 1
                stack[depth, 0], stack[depth, 1] = item, kind
                stack[depth, 2], stack[depth, 3] = 0, end - begin
            elif n == len(page.values) or end + prefix > len(page.text):
                status = PAGE_FULL
            elif kind == _VECTOR and addresses.list_append(vectors, item):
                raise MemoryError
            else:
                page.values[n] = np.nan if kind == _VECTOR else value
                valued |= page.values[n] != 1.0
                n += 1
                page.offsets[n] = end - 1
                if prefix:
                    addresses.copy_memory(text_address + end - 1, text_address + begin, prefix)
        if status != DONE:
            return status, t, valued
        starts[t + 1] = starts[start] + n
    return DONE, len(starts) - 1, valued
