"""A hash table of UTF-8 names."""

from typing import Any, NamedTuple

import numpy as np

from .addresses import compare_memory, copy_memory, word_at
from .compiler import Array, borrowing_kernel, helper
from .partial import prefetch

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)
# A look-up waits for memory three times. This many names do their waiting together.
_GROUP = 48


class NameTable(NamedTuple):
    """Name ``k < size[0]`` is ``text[offsets[k]:offsets[k + 1]]``.

    `slots`, a power of two long and at most half full, holds half of a name's hash above ``k + 1``.
    """

    text: Array
    offsets: Array
    slots: Array
    size: Array


@helper
def _mix(h: np.uint64, word: np.uint64) -> np.uint64:
    h = (h ^ word) * _MULTIPLIER
    return h ^ (h >> _HALF)


@helper
def _hash(text: Array, start: int, stop: int) -> np.uint64:
    h, last, address = np.uint64(stop - start), np.uint64(0), np.intp(text.ctypes.data)
    if stop - start < 8:
        for j in range(start, stop):
            last = last << np.uint64(8) | np.uint64(text[j])
    else:
        for j in range(start, stop - 8, 8):
            h = _mix(h, word_at(address + j))
        last = word_at(address + stop - 8)
    return _mix(_mix(h, np.uint64(0)), last) * _MULTIPLIER >> _HALF


@helper
def _find(table: NameTable, h: np.uint64, name: int, length: int, add: bool) -> int:
    """Return the number of the name at the address `name`, or -1."""
    mask, text = np.uint64(len(table.slots) - 1), np.intp(table.text.ctypes.data)
    slot = h & mask
    while table.slots[slot]:
        if table.slots[slot] >> _HALF == h:
            k: Any = np.intp(table.slots[slot] & _LOW_HALF) - 1
            start, stop = table.offsets[k], table.offsets[k + 1]
            if stop - start == length and not compare_memory(name, text + start, length):
                return k
        slot = (slot + np.uint64(1)) & mask
    if not add:
        return -1
    k = table.size[0]
    copy_memory(text + table.offsets[k], name, length)
    table.offsets[k + 1] = table.offsets[k] + length
    table.slots[slot] = h << _HALF | np.uint64(k + 1)
    table.size[0] += 1
    return k


@borrowing_kernel
def find_names(
    table: NameTable, text: Array, starts: Array, stops: Array, add: bool, found: Array
) -> bool:
    """Look up each ``text[start:stop]``; to `add` them, the table must have room for all.

    Returns whether they all lie within `text`.
    """
    mask, hashes = len(table.slots) - 1, found.view(np.uint32)
    for first in range(0, len(found), _GROUP):
        group = range(first, min(first + _GROUP, len(found)))
        for i in group:
            if not 0 <= starts[i] <= stops[i] <= len(text):
                return False
            hashes[i] = _hash(text, starts[i], stops[i])
            prefetch(table.slots, hashes[i] & mask)
        for i in group:
            after = np.intp(table.slots[hashes[i] & mask] & _LOW_HALF)
            prefetch(table.offsets, after - 1)
        for i in group:
            after = np.intp(table.slots[hashes[i] & mask] & _LOW_HALF)
            prefetch(table.text, table.offsets[after - (after > 0)])
        for i in group:
            name = np.intp(text.ctypes.data) + starts[i]
            found[i] = _find(table, np.uint64(hashes[i]), name, stops[i] - starts[i], add)
    return True
