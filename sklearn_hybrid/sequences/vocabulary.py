"""Attribute names, numbered."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..kernels.compiler import Array, frozen
from ..kernels.names import NameTable, find_names


def _empty_table(n_names: int, n_bytes: int) -> NameTable:
    return NameTable(
        text=np.empty(n_bytes, np.uint8),
        offsets=np.zeros(n_names + 1, np.int64),
        slots=np.zeros(2 << n_names.bit_length(), np.uint64),
        size=np.zeros(1, np.int64),
    )


def _pack(names: list[str]) -> tuple[Array, Array]:
    encoded = [name.encode() for name in names]
    return np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])


class Vocabulary:
    """Distinct names, numbered from 0 and held as one array of UTF-8 text.

    Parameters
    ----------
    text : ndarray of uint8, optional
        The names, end to end. Empty by default.
    offsets : ndarray of shape (n_names + 1,), optional
        Where each name starts in `text`, and where the last one ends.
    """

    def __init__(self, text: Array | None = None, offsets: Array | None = None) -> None:
        self.table = _empty_table(0, 0)
        if text is not None and offsets is not None:
            self.look_up(text, offsets, add=True)

    def __len__(self) -> int:
        return int(self.table.size[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arrays()

    def arrays(self) -> tuple[Array, Array]:
        """Return `text` and `offsets`."""
        offsets = self.table.offsets[: len(self) + 1]
        return self.table.text[: offsets[-1]], offsets

    def look_up(
        self, text: Array, offsets: Array, chosen: Array | None = None, add: bool = False
    ) -> Array:
        """Return `find` for names laid end to end, or for the `chosen` ones among them."""
        offsets = frozen(offsets, np.int64)
        starts, stops = offsets[:-1], offsets[1:]
        if chosen is not None:
            starts, stops = frozen(starts[chosen]), frozen(stops[chosen])
        if add:
            self._reserve(len(starts), int(np.clip(stops - starts, 0, len(text)).sum()))
        found = np.empty(len(starts), np.int32)
        if not find_names(self.table, frozen(text, np.uint8), starts, stops, add, found):
            raise ValueError("A vocabulary's offsets must ascend, and lie within its text.")
        return found

    def _reserve(self, n_names: int, n_bytes: int) -> None:
        text, offsets = self.arrays()
        n_names, n_bytes = len(self) + n_names, len(text) + n_bytes
        if n_names >= len(self.table.offsets) or n_bytes > len(self.table.text):
            self.table = _empty_table(n_names + len(self), n_bytes + len(text))
            self.look_up(text, offsets, add=True)

    def find(self, names: list[str], add: bool = False) -> Array:
        """Return the numbers of `names`. An unknown name gets -1, or a new number if `add`."""
        return self.look_up(*_pack(names), add=add)

    def translate(self, other: Vocabulary, chosen: Array) -> Array:
        """Return the numbers here of the `chosen` names of `other`; -1 for an unknown name."""
        return self.look_up(*other.arrays(), chosen)

    def subset(self, chosen: Array) -> Self:
        """Return the vocabulary of the `chosen` names, in that order."""
        subset = type(self)()
        subset.look_up(*self.arrays(), chosen, add=True)
        return subset

    def names(self, chosen: Array | None = None) -> list[str]:
        """Return the names with the `chosen` numbers, or all of them."""
        text, offsets = self.arrays()
        view = text.data
        if chosen is None:
            return [str(view[a:b], "utf-8") for a, b in pairwise(offsets.tolist())]
        spans = zip(offsets[chosen].tolist(), offsets[chosen + 1].tolist(), strict=True)
        return [str(view[a:b], "utf-8") for a, b in spans]
