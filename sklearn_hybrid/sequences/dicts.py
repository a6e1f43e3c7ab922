"""Feature dicts to arrays, with the attribute names that python-crfsuite gives them."""

import functools
import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from ..kernels.tokens import (
    ENTRIES_PER_TOKEN,
    KINDS,
    MAX_DEPTH,
    NAME_BYTES,
    ODD_TOKEN,
    PAGE_FULL,
    Page,
    read_tokens,
)
from .encoded import EncodedSequences, known_entries
from .ragged import locate
from .vocabulary import Vocabulary

# Entries read in one call: fewer cost more calls, more leave the cache.
_PAGE_ENTRIES = 8192
# Tokens simplified after an odd one, since its neighbours tend to be odd too.
_TOKENS_PER_REPAIR = 64


def _text(item: Any) -> str:
    if not isinstance(item, str | bytes):
        raise TypeError(f"a feature name must be a string, not {type(item).__name__}")
    try:
        return bytes.decode(item if isinstance(item, bytes) else str.encode(item))
    except UnicodeError:
        raise ValueError(f"{item!r} is not valid Unicode text") from None


def _plain_value(name: str, value: Any, depth: int) -> Any:
    if isinstance(value, str | bytes):
        return _text(value)
    if isinstance(value, list | tuple) and value and not isinstance(value[0], str | bytes):
        return _vector(name, value)
    if isinstance(value, Mapping | Set | list | tuple):
        return _plain(value, f"{name}:", depth + 1)
    if getattr(value, "ndim", 0) or isinstance(value, np.ndarray):
        return _vector(name, value)
    try:
        # NumPy would drop an imaginary part; its Python counterpart is refused.
        plain: Any = complex(value) if isinstance(value, np.complexfloating) else value
        number = float(plain)
    except OverflowError:
        number = math.inf
    except TypeError, ValueError:
        raise TypeError(
            f"feature {name!r} is {type(value).__name__}; use a string, a number, a bool, "
            "a vector, a dict or a list of strings"
        ) from None
    if not math.isfinite(number):
        raise ValueError(f"feature {name!r} is {'NaN' if math.isnan(number) else 'infinite'}")
    return number


def _plain(features: Any, prefix: str = "", depth: int = 1) -> dict[str, Any] | list[str]:
    """Return `features` in the types that the kernel reads, or raise what is wrong with them."""
    if depth >= MAX_DEPTH:
        raise ValueError(f"features are nested {MAX_DEPTH} or more deep")
    if isinstance(features, Mapping):
        items = ((_text(key), value) for key, value in features.items())
        return {key: _plain_value(prefix + key, value, depth) for key, value in items}
    if isinstance(features, Set):
        return sorted(map(_text, features))
    if isinstance(features, list | tuple) or getattr(features, "ndim", 0) == 1:
        return list(map(_text, features))
    raise TypeError(
        f"a token must be a dict or a list of strings, not {type(features).__name__}; "
        "X is a list of sequences, and each sequence a list of tokens"
    )


def _vector(name: str, value: Any) -> Array:
    try:
        vector = np.asarray(value)
    except ValueError:
        vector = np.empty(0, object)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise TypeError(f"feature {name!r} must be a 1-D vector of numbers or a list of strings")
    if not np.isfinite(vector if vector.itemsize <= 8 else vector.astype(np.float64)).all():
        raise ValueError(f"feature {name!r} contains NaN or infinity")
    return vector


def _page(size: int) -> Page:
    return Page(np.empty(NAME_BYTES * size, np.uint8), np.empty(size + 1, np.int64), np.empty(size))


class _Reader:
    """Drives `read_tokens`, and numbers the names on each page that it fills."""

    def __init__(self, tokens: list[Any], starts: Array, vocabulary: Vocabulary | None) -> None:
        self.tokens, self.starts = tokens, starts
        self.add = vocabulary is None
        self.vocabulary = Vocabulary() if vocabulary is None else vocabulary
        self.entry_starts = np.zeros(len(tokens) + 1, np.int64)
        self.vectors: list[Array] = []
        # For each page with vectors: which entries they are, and the numbers of their names.
        self.vector_entries: list[Array] = []
        self.vector_owners: list[Array] = []

    @functools.cached_property
    def vector_names(self) -> Vocabulary:
        return Vocabulary()

    def sparse(self) -> dict[str, Any]:
        """Read all tokens, set their vectors aside, and return the other features."""
        tokens, starts = self.tokens, self.entry_starts
        page = _page(min(ENTRIES_PER_TOKEN * len(tokens), _PAGE_ENTRIES))
        stack = np.empty((MAX_DEPTH + 1, 4), np.intp)
        indices, valued_pages, t = [np.empty(0, np.int32)], [], 0
        while t < len(tokens):
            first, n_vectors = t, len(self.vectors)
            status, t, valued = read_tokens(
                id(tokens), t, KINDS, stack, page, starts, id(self.vectors)
            )
            offsets = page.offsets[: starts[t] - starts[first] + 1]
            values = page.values[: len(offsets) - 1]
            if len(self.vectors) == n_vectors:
                indices.append(self.vocabulary.look_up(page.text, offsets, add=self.add))
            else:
                indices.append(self._separate(page.text, offsets, values, starts[first]))
                del self.vectors[n_vectors + len(self.vector_entries[-1]) :]
            if valued:
                valued_pages.append((starts[first], values.copy()))
            if status == ODD_TOKEN:
                for k in range(t, min(t + _TOKENS_PER_REPAIR, len(tokens))):
                    tokens[k] = self._located(k, _plain, tokens[k])
            elif status == PAGE_FULL and t == first:
                page = _page(4 * len(page.values))
        values = np.ones(starts[-1] if valued_pages else 0)
        for start, part in valued_pages:
            values[start : start + len(part)] = part
        return known_entries(starts, np.concatenate(indices), values)

    def _separate(self, text: Array, offsets: Array, values: Array, first_entry: int) -> Array:
        """Return the attributes of a page's entries; -1 for its vectors, which are noted."""
        is_vector = np.isnan(values)
        found = np.full(len(values), -1, np.int32)
        found[~is_vector] = self.vocabulary.look_up(text, offsets, ~is_vector, self.add)
        self.vector_entries.append(first_entry + np.flatnonzero(is_vector))
        self.vector_owners.append(self.vector_names.look_up(text, offsets, is_vector, add=True))
        return found

    def _located(self, t: int, function: Any, *args: Any) -> Any:
        try:
            return function(*args)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In {locate(self.starts, t)}: {error}.") from None

    def _stack(self, name: str, members: Array, tokens: Array) -> Array:
        """Return the vectors of one name as a matrix, with zeros for the tokens that lack it."""
        vectors = [self.vectors[k] for k in members.tolist()]
        try:
            stacked = np.array(vectors)
            _vector(name, stacked.reshape(-1) if stacked.ndim == 2 else None)
        except TypeError, ValueError:
            for t, vector in zip(tokens, vectors, strict=True):
                if len(self._located(t, _vector, name, vector)) != len(vectors[0]):
                    raise ValueError(
                        f"In {locate(self.starts, t)}: feature {name!r} has {len(vector)} "
                        f"entries, but {len(vectors[0])} in {locate(self.starts, tokens[0])}."
                    ) from None
            raise
        if np.array_equal(tokens, np.arange(len(self.tokens))):
            return stacked
        block = np.zeros((len(self.tokens), stacked.shape[1]), np.result_type(stacked, np.float32))
        np.add.at(block, tokens, stacked)
        return block

    def _columns(self, name: str, size: int) -> Array:
        columns = self.vocabulary.find([f"{name}:{j}" for j in range(size)], self.add)
        if not self.add and size and columns[0] >= 0:
            longer = self.vocabulary.find([f"{name}:{size}"])[0] >= 0
            if longer or columns[-1] < 0:
                raise ValueError(
                    f"Feature {name!r} has {size} entries, but had "
                    f"{'more' if longer else 'fewer'} in training."
                )
        return columns

    def dense(self) -> tuple[Array, Array]:
        """Return the vectors side by side, and the attribute of each column."""
        if not self.vectors:
            return np.empty((len(self.tokens), 0)), np.empty(0, np.int32)
        tokens = self.entry_starts.searchsorted(np.concatenate(self.vector_entries), "right") - 1
        owners, blocks, columns = np.concatenate(self.vector_owners), [], []
        for k, name in enumerate(self.vector_names.names()):
            members = np.flatnonzero(owners == k)
            block = self._stack(name, members, tokens[members])
            found = self._columns(name, block.shape[1])
            blocks.append(block if np.all(found >= 0) else block[:, found >= 0])
            columns.append(found[found >= 0])
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks), np.concatenate(columns)


def encode_dicts(
    tokens: list[Any], starts: Array, vocabulary: Vocabulary | None
) -> EncodedSequences:
    """Encode `tokens`, a list that may be overwritten. Names outside `vocabulary` are dropped."""
    reader = _Reader(tokens, starts, vocabulary)
    entries = reader.sparse()
    dense, dense_attributes = reader.dense()
    return EncodedSequences(
        starts=starts,
        **entries,
        dense=np.ascontiguousarray(dense, np.float32 if dense.dtype == np.float32 else np.float64),
        dense_attributes=dense_attributes,
        n_attributes=len(reader.vocabulary),
        vocabulary=reader.vocabulary,
    )
