"""Labels as numbers, and which may follow which."""

from typing import Any

import numpy as np

from ..kernels.compiler import Array
from .ragged import check_same_lengths, flatten, locate
from .tags import scheme_transitions

# The numbers of a token without a label, and of a label outside the classes.
UNLABELLED, UNSEEN = -1, -2


def _equals_itself(label: Any) -> bool:
    same = label == label
    return isinstance(same, bool | np.bool_) and bool(same)


def read_labels(y: Any, starts: Array, names: tuple[str, str] = ("X", "y")) -> list[Any]:
    """Return all labels in one new list, after checking them against the tokens' `starts`."""
    labels, label_starts = flatten(y, names[1], "labels")
    check_same_lengths(starts, label_starts, names)
    try:
        sound = all(map(_equals_itself, set(labels)))
    except TypeError:
        sound = False
    for t, label in enumerate([] if sound else labels):
        try:
            hash(label)
        except TypeError:
            raise TypeError(
                f"In {locate(starts, t)}: a label must be hashable, not {type(label).__name__}."
            ) from None
        if not _equals_itself(label):
            raise ValueError(
                f"In {locate(starts, t)}: the label is {label!r}. Use None for an unknown label."
            )
    return labels


def find_classes(labels: list[Any]) -> list[Any]:
    """Return the distinct labels, in the order of their first appearance."""
    distinct = (label for label in dict.fromkeys(labels) if label is not None)
    return [label.item() if isinstance(label, np.generic) else label for label in distinct]


def number_labels(labels: list[Any], classes: list[Any]) -> Array:
    """Return the position of each label in `classes`, `UNLABELLED` or `UNSEEN`."""
    numbers = dict.fromkeys(labels, UNSEEN) | {label: k for k, label in enumerate(classes)}
    numbers[None] = UNLABELLED
    return np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))


def allowed_transitions(classes: list[Any], forbidden: Any) -> Array:
    """Return which label may follow which. The last row and column stand for start and end."""
    if isinstance(forbidden, str):
        return scheme_transitions(classes, forbidden)
    numbers = {label: k for k, label in enumerate([*classes, None])}
    allowed = np.ones((len(numbers), len(numbers)), bool)
    for pair in forbidden or ():
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"forbidden_transitions must hold (label, label) pairs, not {pair!r}.")
        if pair[0] in numbers and pair[1] in numbers:
            allowed[numbers[pair[0]], numbers[pair[1]]] = False
    return allowed


def check_transitions(labels: Array, starts: Array, classes: list[Any], allowed: Array) -> None:
    """Raise if two neighbouring labels, or a first or last label, break the rules."""
    edge, cuts = len(classes), np.unique(starts)
    framed = np.insert(labels, cuts, edge)
    before, after = framed[:-1], framed[1:]
    for k in np.flatnonzero((before >= 0) & (after >= 0) & ~allowed[before, after])[:1]:
        names = [*map(repr, classes), "the edge of the sequence"]
        t = int(np.count_nonzero(framed[: k + 2] != edge)) - 1
        raise ValueError(
            f"In {locate(starts, t)}: y goes from {names[before[k]]} to {names[after[k]]}, "
            "which forbidden_transitions rules out."
        )
