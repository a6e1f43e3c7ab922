"""Lists of sequences: checking them, and laying them end to end."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.compiler import Array
from .encoded import boundaries


def as_list(items: Any, name: str, content: str) -> list[Any]:
    """Return `items` as a list; refuse what iterates in a way that nobody means."""
    if type(items) is list:
        return items
    if (
        isinstance(items, str | bytes | Mapping | Set)
        or not isinstance(items, Iterable)
        or sparse.issparse(items)
        or hasattr(items, "columns")
        or getattr(items, "ndim", 1) == 0
    ):
        raise TypeError(f"{name} must be a list of {content}, not {type(items).__name__}.")
    return items.tolist() if isinstance(items, np.ndarray) and items.ndim == 1 else list(items)


def flatten(sequences: Any, name: str, content: str) -> tuple[list[Any], Array]:
    """Return the items of all `sequences` in one new list, and the sequences' boundaries."""
    lists = [
        items if type(items) is list else as_list(items, f"Sequence {i} of {name}", content)
        for i, items in enumerate(as_list(sequences, name, "sequences"))
    ]
    return list(chain.from_iterable(lists)), boundaries(list(map(len, lists)))


def unflatten(items: list[Any], starts: Array) -> list[list[Any]]:
    """Cut `items` into sequences."""
    return [items[a:b] for a, b in pairwise(starts.tolist())]


def locate(starts: Array, t: int) -> str:
    """Say where item `t` of the flattened sequences is."""
    i = np.searchsorted(starts, t, side="right") - 1
    return f"sequence {i}, token {t - starts[i]}"


def check_same_lengths(first: Array, second: Array, names: tuple[str, str]) -> None:
    """Raise unless two sets of boundaries describe sequences of the same lengths."""
    if len(first) != len(second):
        raise ValueError(
            f"{names[0]} has {len(first) - 1} sequences but {names[1]} has {len(second) - 1}: "
            f"sequence {min(len(first), len(second)) - 1} has no partner."
        )
    for i in np.flatnonzero(first != second)[:1] - 1:
        raise ValueError(
            f"Sequence {i} has length {first[i + 1] - first[i]} in {names[0]} "
            f"but {second[i + 1] - second[i]} in {names[1]}."
        )
