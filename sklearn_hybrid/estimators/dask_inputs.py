"""Dask arrays and data frames, cut at the same rows."""

import math
import operator
import uuid
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from ..objectives.dask_graph import DaskPartitions, graph_of
from .inputs import require_rows
from .large_inputs import is_dask


def by_rows(collection: Any) -> Any:
    """Return the collection with whole rows in each block."""
    if isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1:
        return collection.rechunk({1: -1})
    return collection


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    known = isinstance(collection, da.Array) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _count_rows(index: int, block: Any) -> dict[int, int]:
    return {index: block.shape[0]}


def _lengths(collection: Any, n_threads: int) -> tuple[int, ...]:
    partitions = DaskPartitions(*graph_of([collection], collection.npartitions), n_threads)
    return tuple(partitions.total(_count_rows).values())


def _cut(name: str, other: Any, lengths: tuple[int, ...]) -> Any:
    """Return `other` as a Dask array with blocks of `lengths` rows."""
    if not is_dask(other):
        other = np.asarray(other)
        require_rows(name, len(other), sum(lengths))
        # Persisted, it goes to the workers once and not with every round.
        return da.from_array(other, (lengths, *other.shape[1:]), name=False).persist()
    if not isinstance(other, da.Array):
        other = other.to_dask_array(lengths=True)
    elif _known_lengths(other) is None:
        other = other.copy().compute_chunk_sizes()
    require_rows(name, other.shape[0], sum(lengths))
    return other.rechunk({0: lengths})


def align_collections(X: Any, others: dict[str, Any], n_threads: int) -> DaskPartitions:
    """Blocks of unknown length are paired if they are as many; otherwise the rows are counted."""
    X = by_rows(X)
    lengths, collections = _known_lengths(X), [X]
    for name, given in others.items():
        other = by_rows(given)
        paired = other is None or np.isscalar(other)
        if is_dask(other):
            both = (_known_lengths(X), _known_lengths(other))
            paired = other.npartitions == X.npartitions if None in both else both[0] == both[1]
        if not paired:
            lengths = lengths or _lengths(X, n_threads)
            other = _cut(name, other, lengths)
        collections.append(other)
    return DaskPartitions(*graph_of(collections, X.npartitions), n_threads)


def map_rows(function: Any, X: Any, empty: Any) -> Any:
    """Return a lazy array of `function` on each block of rows. `empty` is its result on none."""
    X, name = by_rows(X), f"predict-{uuid.uuid4().hex}"
    graph, [keys] = graph_of([X], X.npartitions)
    graph[f"model-{name}"] = DataNode(f"model-{name}", function)
    for index, key in enumerate(keys):
        result = (name, index, 0)[: 1 + empty.ndim]
        graph[result] = Task(result, operator.call, TaskRef(f"model-{name}"), TaskRef(key))
    lengths = _known_lengths(X) or (math.nan,) * len(keys)
    return da.Array(graph, name, (lengths, *((size,) for size in empty.shape[1:])), meta=empty)
