"""Data that is read a partition at a time, and sums over it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..kernels.threads import run_parts, serial_blas

# Named terms of a sum. A name that only one partition uses arrives as it is.
type Terms = dict[Any, Any]
# Takes a partition's number and its blocks, one from each of the collections.
type Job = Callable[..., Terms]


def add(*summands: Terms) -> Terms:
    """Add name by name, in the order given."""
    total: Terms = {}
    for terms in summands:
        for name, term in terms.items():
            total[name] = total[name] + term if name in total else term
    return total


def run_job(job: Job, index: int, blocks: Sequence[Any]) -> Terms:
    # Trial steps may overflow; the line search rejects them.
    with serial_blas, np.errstate(all="ignore"):
        return job(index, *blocks)


class Partitions(ABC):
    """Collections, such as X, y and the weights, that are cut at the same rows.

    Attributes
    ----------
    count : int
        Number of partitions.
    n_slots : int
        How many are worked on at a time.
    resident : bool
        Whether they are held in memory, so that reading one costs nothing.
    """

    count: int
    n_slots: int
    resident = False

    @abstractmethod
    def total(self, job: Job, indices: Sequence[int] | None = None) -> Terms:
        """Return the sum of `job` over some partitions, or all. The order of the sum is fixed."""

    @abstractmethod
    def without_first(self) -> Partitions:
        """Return the same with None for the blocks of the first collection, which is not read."""


class Slices(Partitions):
    """Runs of rows of arrays that may be mapped from files. None stands for a missing array."""

    def __init__(self, arrays: Sequence[Any], edges: Sequence[int], n_threads: int) -> None:
        self.arrays, self.edges = arrays, edges
        self.count, self.n_slots = len(edges) - 1, n_threads

    def total(self, job: Job, indices: Sequence[int] | None = None) -> Terms:
        def work(group: Sequence[int], place: int) -> Terms:
            rows = slice(self.edges[group[place]], self.edges[group[place] + 1])
            blocks = [array[rows] if np.ndim(array) else array for array in self.arrays]
            return run_job(job, group[place], blocks)

        indices = range(self.count) if indices is None else indices
        total: Terms = {}
        for first in range(0, len(indices), self.n_slots):
            group = indices[first : first + self.n_slots]
            total = add(total, *run_parts(functools.partial(work, group), len(group)))
        return total

    def without_first(self) -> Slices:
        return Slices([None, *self.arrays[1:]], self.edges, self.n_slots)
