"""Partitions in a Dask graph. Only a fit or a prediction on Dask collections imports this.

A round is one task for each partition, and a tree of sums. The task holds all the steps that only
its partition needs, reading included, so rows never pass between tasks or workers. Tasks keep no
state: the scheduler may repeat any of them on another worker.
"""

import functools
import uuid
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.core import flatten, get_dependencies
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef

from .partitions import Job, Partitions, Terms, add, run_job

# Terms that one task adds: more make fewer tasks, and hold more memory.
_FAN_IN = 8
_SHARED = -1

type Graph = dict[Any, Any]


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "divisions")


def _futures(collection: Any) -> Graph:
    """Return the results that a cluster holds for as long as they are referred to.

    An optimised graph has only their keys.
    """
    graph = collection.__dask_graph__()
    layers = [layer for layer in getattr(graph, "layers", {}).values() if layer.is_materialized()]
    nodes = (node for layer in layers or [graph] for node in layer.values())
    return {node.key: node for node in nodes if isinstance(node, TaskRef)}


def graph_of(collections: Sequence[Any], count: int) -> tuple[Graph, list[list[Any]]]:
    """Return a graph, and each collection's keys in it. Other values repeat `count` times."""
    lazy = [k for k, c in enumerate(collections) if dask.is_dask_collection(c)]
    ready = dict(enumerate(collections))
    others = [k for k in lazy if not _is_frame(ready[k])]
    if others:
        ready.update(zip(others, dask.optimize(*(ready[k] for k in others)), strict=True))
    graph: Graph = {}
    keys = []
    for k, collection in ready.items():
        if k not in lazy:
            keys.append([None if collection is None else f"constant-{uuid.uuid4().hex}"] * count)
            if collection is not None:
                graph[keys[-1][0]] = DataNode(keys[-1][0], collection)
            continue
        if _is_frame(collection):
            # Full optimisation would merge the partitions of a narrow frame, and not those of X.
            collection = collection.simplify()
        else:
            graph.update(_futures(collections[k]))
        graph.update(collection.__dask_graph__())
        keys.append(list(flatten(collection.__dask_keys__())))
    return graph, keys


def _compute(
    index: int, steps: Graph, keys: Sequence[Any], needed: Sequence[Any], job: Job, *values: Any
) -> Terms:
    known = dict(zip(needed, values, strict=True))
    wanted = [key for key in keys if key in steps]
    known.update(zip(wanted, dask.core.get(steps, wanted, dict(known)), strict=True))
    return run_job(job, index, [known.get(key) for key in keys])


def _owners(needs: Mapping[Any, set[Any]], keys: Sequence[Sequence[Any]]) -> dict[Any, int]:
    """Return the one partition that needs each key, or `_SHARED`."""
    owners: dict[Any, int] = {}
    for index, own in enumerate(keys):
        pending = [(key, index) for key in own if key is not None]
        while pending:
            key, owner = pending.pop()
            if key in owners and owners[key] in (owner, _SHARED):
                continue
            # A result that the cluster holds is outside the graph, or refers to itself.
            held = key not in needs or key in needs[key]
            owners[key] = owner = _SHARED if held or key in owners else owner
            pending.extend((other, owner) for other in needs.get(key, ()))
    return owners


class DaskPartitions(Partitions):
    """`keys` has, for each collection, a key of `graph` or None for each partition."""

    def __init__(self, graph: Graph, keys: Sequence[Sequence[Any]], n_threads: int) -> None:
        self.graph, self.keys, self.count = graph, keys, len(keys[0])
        self._n_threads = self.n_slots = n_threads
        threads = functools.partial(dask.threaded.get, num_workers=n_threads)
        self._get = get_scheduler() or threads
        client: Any = getattr(self._get, "__self__", None)
        self._on_cluster = hasattr(client, "nthreads")
        if self._on_cluster:
            self.n_slots = max(sum(client.nthreads().values()), 1)

        self._needs = needs = {
            key: set(
                node.dependencies if isinstance(node, GraphNode) else get_dependencies(graph, key)
            )
            for key, node in graph.items()
        }
        by_partition = list(zip(*keys, strict=True))
        owners = _owners(needs, by_partition)
        steps: list[Graph] = [{} for _ in by_partition]
        for key, owner in owners.items():
            if owner != _SHARED:
                steps[owner][key] = graph[key]
        self._tasks = []
        for index, (own, wanted) in enumerate(zip(steps, by_partition, strict=True)):
            needed = list(set(wanted).union(*(needs[key] for key in own)) - own.keys() - {None})
            self._tasks.append((functools.partial(_compute, index, own, wanted, needed), needed))
        self.resident = all(_is_value(graph, key) for key in keys[0])

    def without_first(self) -> DaskPartitions:
        return DaskPartitions(self.graph, [[None] * self.count, *self.keys[1:]], self._n_threads)

    def _graph_for(self, job: Any, indices: Sequence[int], name: str) -> Graph:
        """Return a graph whose key ``(name, index)`` is the result of `job` on that partition."""
        job_key = f"job-{uuid.uuid4().hex}"
        graph: Graph = {job_key: DataNode(job_key, job)}
        pending: list[Hashable] = []
        for index in indices:
            function, needed = self._tasks[index]
            inputs = map(TaskRef, [job_key, *needed])
            graph[name, index] = Task((name, index), function, *inputs)
            pending += needed
        while pending:
            key = pending.pop()
            if key not in graph and key in self.graph:
                graph[key] = self.graph[key]
                pending += self._needs[key]
        return graph

    def held(self, job: Any) -> DaskPartitions:
        """Return the results of `job`, kept where they are computed. A cluster redoes lost ones."""
        name = f"held-{uuid.uuid4().hex}"
        graph = self._graph_for(job, range(self.count), name)
        keys = [(name, index) for index in range(self.count)]
        if self._on_cluster:
            nodes = self._get(graph, keys, sync=False)
        else:
            nodes = map(DataNode, keys, self._get(graph, keys), strict=True)
        return DaskPartitions(dict(zip(keys, nodes, strict=True)), [keys], self._n_threads)

    def total(self, job: Job, indices: Sequence[int] | None = None) -> Terms:
        indices = range(self.count) if indices is None else indices
        token = uuid.uuid4().hex
        graph = self._graph_for(job, indices, f"partition-{token}")
        level = [(f"partition-{token}", index) for index in indices]
        while len(level) > 1:
            groups = [level[k : k + _FAN_IN] for k in range(0, len(level), _FAN_IN)]
            level = [(f"sum-{token}", len(graph) + k) for k in range(len(groups))]
            for key, group in zip(level, groups, strict=True):
                graph[key] = Task(key, add, *map(TaskRef, group))
        return self._get(graph, level)[0]


def _is_value(graph: Graph, key: Any) -> bool:
    """Tell whether a key stands for data, in this process or on the cluster."""
    node = graph.get(key)
    if isinstance(node, Alias) and node.target != key:
        return _is_value(graph, node.target)
    return isinstance(node, TaskRef | DataNode) or hasattr(node, "shape")
