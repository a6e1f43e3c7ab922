"""Labels such as B-NP, which mark the chunks of a sequence."""

from typing import Any

import numpy as np

from ..kernels.compiler import Array

# BILOU is BIOES by other letters.
_ROLES = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S"}


def split_tag(label: Any) -> tuple[str, str]:
    """Return the role (B, I, E, S or O) and the chunk type of a label."""
    if isinstance(label, str):
        prefix, _, kind = label.partition("-")
        if label == "O" or prefix in _ROLES:
            return _ROLES.get(prefix, "O"), kind
    raise ValueError(
        f"Label {label!r} is not a chunk tag: expected O, or B, I, E or S with an optional -TYPE."
    )


def scheme_transitions(labels: list[Any], scheme: str) -> Array:
    """Return which label may follow which under "BIO" or "BIOES".

    The last row and column stand for the start and the end of a sequence.
    """
    roles, kinds = map(np.array, zip(*map(split_tag, [*labels, "O"]), strict=True))
    for label, role in zip(labels, roles, strict=False):
        if role not in scheme:
            raise ValueError(f"Label {label!r} is not part of the {scheme} scheme.")
    is_open = np.isin(roles, ["B", "I"])[:, None]
    continues = np.isin(roles, ["I", "E"])
    may_start = ~is_open if scheme == "BIOES" else True
    return np.where(continues, is_open & (kinds[:, None] == kinds), may_start)


def find_chunks(labels: list[Any], starts: Array) -> set[tuple[int, int, str]]:
    """Return the first token, last token and type of every chunk in the flattened sequences.

    As in conlleval, an I or E that continues nothing opens a chunk.
    """
    parts = {label: split_tag(label) for label in set(labels)}
    first_tokens = set(starts.tolist())
    chunks = set()
    first, open_kind = 0, None
    for t, label in enumerate([*labels, "O"]):
        role, kind = parts.get(label, ("O", ""))
        if role not in "IE" or kind != open_kind or t in first_tokens:
            if open_kind is not None:
                chunks.add((first, t - 1, open_kind))
            first = t
        if role in "ES":
            chunks.add((first, t, kind))
        open_kind = kind if role in "BI" else None
    return chunks
