"""The best labelling of one sequence of feature dicts, in one call.

On a sentence, the Python between the steps of `tokens`, `names` and `chain_decoding` would take
several times as long as they do. Whatever is not plain is left to that general route.
"""

import numpy as np

from . import addresses
from .chain import limit_tables, start_scores
from .chain_decoding import viterbi
from .chain_features import States, TokenRows, add_state_scores
from .compiler import Array, locked_kernel
from .names import NameTable, find_names
from .tokens import DONE, ENTRIES_PER_TOKEN, MAX_DEPTH, NAME_BYTES, Page, read_tokens


@locked_kernel
def tag_tokens(
    tokens: int, vectors: int, kinds: Array, text: Array, offsets: Array, slots: Array, size: Array,
    state_starts: Array, state_labels: Array, weights: Array, transitions: Array, allowed: Array,
    labels: Array,
) -> bool:  # fmt: skip
    """Fill `labels` and return true, or give up. `vectors` is the address of an empty list.

    The fields of the `NameTable` and of the `States` come one by one, which is faster to pass.
    """
    first, n = np.int64(0), len(labels)
    if addresses.list_size(tokens) != n or transitions.shape != (
        len(allowed) - 1,
        len(allowed) - 1,
    ):
        return False
    room = ENTRIES_PER_TOKEN * (n + 4)
    page = Page(np.empty(NAME_BYTES * room, np.uint8), np.empty(room + 1, np.int64), np.empty(room))
    stack, starts = np.empty((MAX_DEPTH + 1, 4), np.intp), np.empty(n + 1, np.int64)
    starts[0] = 0
    status = read_tokens(tokens, first, kinds, stack, page, starts, vectors)[0]
    if status != DONE or addresses.list_size(vectors):
        return False
    found, ends = np.empty(starts[n], np.int32), page.offsets
    table = NameTable(text, offsets, slots, size)
    find_names(table, page.text, ends[:-1], ends[1:], np.bool_(False), found)
    count = k = 0
    for t in range(1, n + 1):
        while k < starts[t]:
            found[count], page.values[count] = found[k], page.values[k]
            count, k = count + (found[k] >= 0), k + 1
        starts[t] = count

    links, limits = limit_tables(allowed, transitions)
    scores, span = np.empty((n, limits.shape[1])), np.empty(2, np.int64)
    span[0], span[1] = 0, n
    start_scores(limits, span, scores)
    rows, states = TokenRows(starts, found, page.values), States(state_starts, state_labels)
    add_state_scores(rows, first, n, states, weights, scores)
    return viterbi(links, span, scores, labels) < 0
