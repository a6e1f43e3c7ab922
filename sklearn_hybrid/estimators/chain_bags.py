"""Training a chain CRF on Dask bags.

Reading features costs many passes, so each partition is encoded once, with attribute numbers of its
own, and the workers keep the arrays. Names and counts of attributes travel only at the start.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.bag
import numpy as np
from scipy import sparse

from ..kernels.compiler import Array
from ..kernels.threads import thread_count
from ..objectives.chain_weights import Pattern, count_states, count_transitions, pattern_from
from ..objectives.dask_graph import DaskPartitions, graph_of
from ..objectives.partitioned_chain import ChainPart, PartitionedChain, chain_part
from ..objectives.partitions import Terms
from ..sequences.encoded import EncodedSequences
from ..sequences.encoding import encode_sequences
from ..sequences.labels import find_classes
from ..sequences.vocabulary import Vocabulary
from .chain_data import ChainProblem, Labelled, Numbered, check_classes, number, read_labelled


@contextlib.contextmanager
def _in_partition(index: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"Partition {index} of the bag: {error}") from error


def _encode(index: int, X: Any, y: Any, weights: Any) -> Labelled:
    with _in_partition(index):
        return read_labelled(
            X, y, weights if weights is None or np.isscalar(weights) else [*weights]
        )


@dataclass(frozen=True)
class _Names:
    """The classes, and the attributes or the number of columns. A sum is their union, in order."""

    classes: list[Any]
    vocabulary: Vocabulary | None
    n_attributes: int

    def __add__(self, other: _Names) -> _Names:
        classes = find_classes(self.classes + other.classes)
        if self.vocabulary is not None and other.vocabulary is not None:
            union = self.vocabulary.subset(np.arange(self.n_attributes))
            union.find(other.vocabulary.names(), add=True)
            return _Names(classes, union, len(union))
        if self.vocabulary is not other.vocabulary or self.n_attributes != other.n_attributes:
            raise ValueError(
                "The partitions of X must all hold named features, or all hold matrices with the "
                "same number of columns."
            )
        return replace(self, classes=classes)

    def numbers(self, X: EncodedSequences) -> Array:
        """Return the number here of each attribute of X."""
        own = np.arange(X.n_attributes)
        if self.vocabulary is None or X.vocabulary is None:
            return own
        return self.vocabulary.translate(X.vocabulary, own)


def _names(index: int, data: Labelled) -> Terms:
    names = _Names(find_classes(data.labels), data.X.vocabulary, data.X.n_attributes)
    return {"names": names} if data.labels else {}


def _numbered(names: _Names, allowed: Array, index: int, data: Labelled) -> Numbered | None:
    with _in_partition(index):
        numbered = number(data, names.classes, allowed) if data.labels else None
    return numbered if numbered and len(numbered.labels) else None


def _counts(names: _Names, allowed: Array, index: int, data: Labelled) -> Terms:
    if (numbered := _numbered(names, allowed, index, data)) is None:
        return {}
    X, n_labels, numbers = numbered.X, len(names.classes), names.numbers(numbered.X)
    states = count_states(*numbered, n_labels).tocoo()
    used, dense = np.zeros((2, names.n_attributes), bool)
    used[numbers[X.used_attributes()]] = dense[numbers[X.dense_attributes]] = True
    entries = states.data, (numbers[states.row], states.col)
    return {
        "states": sparse.csr_array(entries, (names.n_attributes, n_labels)),
        "transitions": count_transitions(*numbered, n_labels),
        "used": used,
        "dense": dense,
    }


def _part(
    names: _Names, allowed: Array, pattern: Pattern, index: int, data: Labelled
) -> ChainPart | None:
    numbered = _numbered(names, allowed, index, data)
    return numbered and chain_part(*numbered, names.numbers(numbered.X), pattern, allowed)


def bag_problem(model: Any, X: Any, y: Any, weights: Any, c1: float, c2: float) -> ChainProblem:
    """Return the problem of a `ChainCRF`. Its `X` has the attributes, and no sequences."""
    bags = [X, y] if weights is None or np.isscalar(weights) else [X, y, weights]
    if not all(isinstance(bag, dask.bag.Bag) and bag.npartitions == X.npartitions for bag in bags):
        raise ValueError(
            "On Dask, ChainCRF needs X, y and any sample_weight as bags with the same partitions, "
            "such as pairs.pluck(0) and pairs.pluck(1)."
        )
    graph, keys = graph_of([X, y, weights], X.npartitions)
    encoded = DaskPartitions(graph, keys, thread_count(model.n_jobs)).held(_encode)
    names = encoded.total(_names).get("names", _Names([], None, 0))
    allowed = check_classes(names.classes, model.forbidden_transitions)
    counts = encoded.total(partial(_counts, names, allowed))
    all_states = model.all_possible_states and not model.min_freq
    pattern = pattern_from(
        np.flatnonzero(counts["used"]) if all_states else counts["states"],
        names.n_attributes,
        counts["transitions"],
        allowed,
        model.min_freq or 0,
        bool(model.all_possible_transitions),
    )
    parts = encoded.held(partial(_part, names, allowed, pattern))
    header = replace(
        encode_sequences([]),
        dense_attributes=np.flatnonzero(counts["dense"]),
        n_attributes=names.n_attributes,
        vocabulary=names.vocabulary,
    )
    return ChainProblem(header, names.classes, allowed, pattern, PartitionedChain(parts, c1, c2))
