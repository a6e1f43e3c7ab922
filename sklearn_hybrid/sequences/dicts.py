"""Feature dicts to arrays, with the attribute names that python-crfsuite gives them."""

import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from ..kernels import names
from ..kernels.compiler import Array
from .encoded import EncodedSequences
from .ragged import locate
from .vocabulary import Vocabulary

# Tokens read in one call: fewer cost more calls, more keep Ctrl-C and other threads waiting.
_TOKENS_PER_CALL = 8192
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
        number = float(value if not isinstance(value, np.complexfloating) else complex(value))
    except OverflowError:
        number = math.inf
    except (TypeError, ValueError):
        raise TypeError(
            f"feature {name!r} is {type(value).__name__}; use a string, a number, a bool, "
            "a vector, a dict or a list of strings"
        ) from None
    if not math.isfinite(number):
        raise ValueError(f"feature {name!r} is {'NaN' if math.isnan(number) else 'infinite'}")
    return number


def _plain(features: Any, prefix: str = "", depth: int = 1) -> dict[str, Any] | list[str]:
    """Return `features` in the types that the kernel reads, or raise what is wrong with them."""
    if depth >= names.MAX_DEPTH:
        raise ValueError(f"features are nested {names.MAX_DEPTH} or more deep")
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
    if not np.isfinite(vector).all():
        raise ValueError(f"feature {name!r} contains NaN or infinity")
    return vector


def _longer(array: Array, size: int) -> Array:
    longer = np.empty((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class _Reader:
    """Drives `read_tokens`, and removes whatever stops it."""

    def __init__(self, tokens: list[Any], starts: Array, vocabulary: Vocabulary | None) -> None:
        self.tokens, self.starts = tokens, starts
        self.add = vocabulary is None
        self.vocabulary = Vocabulary() if vocabulary is None else vocabulary
        self.vector_names = Vocabulary()
        self.vectors: list[Array] = []
        self.buffer = np.zeros(32, np.uint64)
        self.stack = np.zeros((names.MAX_DEPTH + 1, 4), np.intp)
        self.entries = names.Entries(
            starts=np.zeros(len(tokens) + 1, np.int64),
            indices=np.empty(32 * len(tokens) + 1, np.int32),
            values=np.empty(0),
            vectors=np.empty((len(tokens) + 1, 2), np.int64),
        )

    def read(self) -> None:
        t = 0
        while t < len(self.tokens):
            status, t, n_vectors = names.read_tokens(
                id(self.tokens),
                t,
                min(t + _TOKENS_PER_CALL, len(self.tokens)),
                names.KINDS,
                self.stack,
                self.buffer,
                self.vocabulary.table,
                self.add,
                self.entries,
                self.vector_names.table,
                id(self.vectors),
                len(self.vectors),
            )
            del self.vectors[n_vectors:]
            if status == names.ODD_TOKEN:
                for k in range(t, min(t + _TOKENS_PER_REPAIR, len(self.tokens))):
                    self.tokens[k] = self._located(k, _plain, self.tokens[k])
            else:
                self._make_room(status, t)

    def _make_room(self, status: int, t: int) -> None:
        starts, indices, values, vectors = self.entries
        if status == names.BUFFER_FULL:
            self.buffer = np.zeros(4 * len(self.buffer), np.uint64)
        elif status in (names.NAMES_FULL, names.VECTOR_NAMES_FULL):
            full = self.vocabulary if status == names.NAMES_FULL else self.vector_names
            full.reserve(256, 4096 + 2 * self.buffer.nbytes)
        elif status == names.VECTORS_FULL:
            vectors = _longer(vectors, 2 * len(vectors))
        elif status == names.ENTRIES_FULL:
            indices = _longer(indices, 2 * len(indices))
            values = _longer(values, len(indices)) if len(values) else values
        elif status == names.NEEDS_VALUES:
            values = _longer(np.ones(starts[t]), len(indices))
        self.entries = names.Entries(starts, indices, values, vectors)

    def _located(self, t: int, function: Any, *args: Any) -> Any:
        try:
            return function(*args)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In {locate(self.starts, t)}: {error}.") from None

    def _stack(self, name: str, members: Array) -> Array:
        """Return the vectors of one name as a matrix, with zeros for the tokens that lack it."""
        vectors = [self.vectors[k] for k in members.tolist()]
        tokens = self.entries.vectors[members, 0]
        try:
            stacked = np.array(vectors)
            _vector(name, stacked.reshape(-1) if stacked.ndim == 2 else None)
        except (TypeError, ValueError):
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
        blocks, columns = [], [np.empty(0, np.int32)]
        owners = self.entries.vectors[: len(self.vectors), 1]
        for k, name in enumerate(self.vector_names.names() if self.vectors else []):
            block = self._stack(name, np.flatnonzero(owners == k))
            found = self._columns(name, block.shape[1])
            blocks.append(block if np.all(found >= 0) else block[:, found >= 0])
            columns.append(found[found >= 0])
        if not blocks:
            return np.empty((len(self.tokens), 0)), columns[0]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks), np.concatenate(columns)


def encode_dicts(
    tokens: list[Any], starts: Array, vocabulary: Vocabulary | None
) -> EncodedSequences:
    """Encode `tokens`, a list that may be overwritten. Names outside `vocabulary` are dropped."""
    reader = _Reader(tokens, starts, vocabulary)
    reader.read()
    dense, dense_attributes = reader.dense()
    entry_starts, indices, values, _ = reader.entries
    return EncodedSequences(
        starts=starts,
        entry_starts=entry_starts,
        indices=indices[: entry_starts[-1]],
        values=values[: entry_starts[-1]],
        dense=np.ascontiguousarray(dense, np.float32 if dense.dtype == np.float32 else np.float64),
        dense_attributes=dense_attributes,
        n_attributes=len(reader.vocabulary),
        vocabulary=reader.vocabulary,
    )
