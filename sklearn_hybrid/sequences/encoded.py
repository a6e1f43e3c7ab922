"""Sequences of tokens as flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..kernels.compiler import Array
from .vocabulary import Vocabulary


def boundaries(lengths: Any) -> Array:
    """Return where each of consecutive runs starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return starts.cumsum()


def take_runs(starts: Array, chosen: Array) -> tuple[Array, Array]:
    """Return the boundaries of the `chosen` runs laid end to end, and their items' positions."""
    first = starts[chosen]
    lengths = starts[chosen + 1] - first
    new_starts = boundaries(lengths)
    positions = np.repeat(first - new_starts[:-1], lengths)
    positions += np.arange(len(positions))
    return new_starts, positions


def known_entries(starts: Array, indices: Array, values: Array) -> dict[str, Any]:
    """Return the sparse fields of `EncodedSequences`, without the entries of attribute -1."""
    kept = indices >= 0
    if not kept.all():
        starts = starts - np.flatnonzero(~kept).searchsorted(starts)
        indices, values = indices[kept], values[kept] if len(values) else values
    return {"entry_starts": starts, "indices": indices, "values": values}


def attribute_names(vocabulary: Vocabulary | None, chosen: Array) -> list[str]:
    """Return the names of the `chosen` attributes; columns of matrices are x0, x1, ..."""
    return [f"x{j}" for j in chosen.tolist()] if vocabulary is None else vocabulary.names(chosen)


@dataclass(frozen=True, eq=False, repr=False)
class EncodedSequences:
    """Sequences whose features have been read once, made by `encode_sequences`.

    It stands in for a list of sequences, in cross-validation too. An integer index gives one
    sequence as a list of dicts; a slice, a mask or an array of indices gives `EncodedSequences`.

    Attributes
    ----------
    starts : ndarray of shape (n_sequences + 1,)
        The first token of each sequence.
    entry_starts, indices, values : ndarray
        The sparse features in CSR form, a row a token. Empty `values` stand for ones.
    dense : ndarray of shape (n_tokens, n_dense)
        The features that came as vectors or as rows of arrays.
    dense_attributes : ndarray of shape (n_dense,)
        The attribute in each column of `dense`.
    n_attributes : int
        Attributes are numbered from 0 up to this.
    vocabulary : Vocabulary or None
        The attributes' names; None if they are columns of matrices.
    """

    starts: Array
    entry_starts: Array
    indices: Array
    values: Array
    dense: Array
    dense_attributes: Array
    n_attributes: int
    vocabulary: Vocabulary | None

    @property
    def shape(self) -> tuple[int]:
        """``(n_sequences,)``."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __repr__(self) -> str:
        return (
            f"<EncodedSequences: {len(self):,} sequences, {len(self.dense):,} tokens, "
            f"{self.n_attributes:,} attributes>"
        )

    def __iter__(self) -> Iterator[list[dict[str, float]]]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            i = range(len(self))[key]
            return [self._token(t) for t in range(self.starts[i], self.starts[i + 1])]
        starts, tokens = take_runs(self.starts, np.arange(len(self))[key])
        entry_starts, entries = take_runs(self.entry_starts, tokens)
        return replace(
            self,
            starts=starts,
            entry_starts=entry_starts,
            indices=self.indices[entries],
            values=self.values[entries] if len(self.values) else self.values,
            dense=self.dense[tokens],
        )

    def _token(self, t: int) -> dict[str, float]:
        span = slice(self.entry_starts[t], self.entry_starts[t + 1])
        indices = self.indices[span]
        values = self.values[span] if len(self.values) else np.ones(len(indices))
        names = attribute_names(self.vocabulary, np.append(indices, self.dense_attributes))
        token = dict.fromkeys(names, 0.0)
        for name, value in zip(names, np.append(values, self.dense[t]).tolist(), strict=True):
            token[name] += value
        return token

    def used_attributes(self) -> Array:
        """Return the numbers of the attributes that occur, in order."""
        used = np.zeros(self.n_attributes, bool)
        used[self.indices] = used[self.dense_attributes] = True
        return np.flatnonzero(used)

    def renumber(self, numbers: Array, vocabulary: Vocabulary) -> Self:
        """Return the sequences with attribute ``a`` as ``numbers[a]``, or dropped if that is -1."""
        columns = numbers[self.dense_attributes]
        return replace(
            self,
            **known_entries(self.entry_starts, numbers[self.indices], self.values),
            dense=self.dense if np.all(columns >= 0) else self.dense.compress(columns >= 0, 1),
            dense_attributes=columns[columns >= 0],
            n_attributes=len(vocabulary),
            vocabulary=vocabulary,
        )
