"""Where each weight of a chain CRF sits while it is trained."""

from typing import NamedTuple

import numpy as np

from ..kernels.chain import table_width
from ..kernels.chain_features import arrange, summarise
from ..kernels.compiler import Array, frozen
from ..kernels.lanes import LANES
from ..kernels.node_scores import SparseNodes
from ..sequences.encoded import EncodedSequences
from .chain_weights import Pattern, token_rows

# An attribute of this share of the tokens is quicker, and no larger, as a dense column.
_DENSE_SHARE = 0.5
# From this many labels on, adding a whole row beats visiting the cells one by one.
_ROW_LABELS = 4


class Layout(NamedTuple):
    """The features as `Chains` holds them, and the weight table that they point into.

    Attributes
    ----------
    slots : ndarray of shape (n_params,)
        Each parameter's place in the flattened table.
    units : ndarray of shape (n_params,)
        The mean square of each parameter's non-zero feature values.
    """

    dense: Array
    sparse: SparseNodes
    shape: tuple[int, int]
    slots: Array
    units: Array


def lay_out(X: EncodedSequences, pattern: Pattern) -> Layout:
    """Give each attribute a dense column, a row of the table, or cells, whichever is quickest."""
    n_tokens, n_given = X.dense.shape
    n_labels, states = len(pattern.transitions), pattern.states
    width, sizes = table_width(n_labels), np.diff(states.starts)
    counts, squares = np.zeros(X.n_attributes, np.int64), np.zeros(X.n_attributes)
    binary = np.ones(X.n_attributes, bool)
    summarise(token_rows(X), counts, squares, binary)

    common = (counts >= _DENSE_SHARE * n_tokens) & (sizes > 0)
    common[X.dense_attributes] = False
    columns = np.append(X.dense_attributes, np.flatnonzero(common))
    in_rows = (sizes >= min(_ROW_LABELS, width // LANES)) & (counts * sizes >= n_labels)
    in_cells = ~in_rows
    in_rows[columns] = in_cells[columns] = False
    # The commonest rows lie together, and so stay in the cache.
    owners = np.flatnonzero(in_rows)
    owners = np.append(columns, owners[np.argsort(-counts[owners], kind="stable")])
    rows = np.full(X.n_attributes, -1, np.int32)
    rows[owners] = np.arange(len(owners))

    slots = np.repeat(rows, sizes).astype(np.int64) * width + states.labels
    loose = np.flatnonzero(slots < 0)
    slots[loose] = len(owners) * width + np.arange(len(loose))
    first_link = len(owners) + -(-len(loose) // width)
    before, after = np.nonzero(pattern.transitions)
    slots = frozen(np.append(slots, (first_link + before) * width + after), np.uint32)

    n_rows, n_cells = counts[in_rows].sum(), counts[in_cells] @ sizes[in_cells]
    nodes = SparseNodes(
        row_starts=np.zeros(n_tokens + 1, np.uint64),
        rows=np.empty(n_rows, np.uint32),
        row_values=np.empty(0 if binary[in_rows].all() else n_rows),
        cell_starts=np.zeros(n_tokens + 1, np.uint64),
        cells=np.empty(n_cells, np.uint32),
        cell_scores=np.empty(n_cells, np.uint32),
        cell_values=np.empty(0 if binary[in_cells].all() else n_cells),
    )
    dense = X.dense
    target = np.empty((0, n_given))
    if counts[columns].any():
        exact = n_given and binary[columns].all()
        dense = target = np.zeros((n_tokens, len(columns)), dense.dtype if exact else np.float64)
        dense[:, :n_given] = X.dense
    arrange(token_rows(X), states, rows, slots, width, target, nodes)

    counts[X.dense_attributes] += np.count_nonzero(X.dense, axis=0)
    squares[X.dense_attributes] += np.einsum("tj,tj->j", X.dense, X.dense, dtype=np.float64)
    if not np.isfinite(squares).all():
        raise ValueError("Feature values are too large: the sum of their squares overflows.")
    units = np.where(squares > 0, squares / np.maximum(counts, 1), 1.0)
    units = np.append(np.repeat(units, sizes), np.ones(len(before)))
    return Layout(frozen(dense), nodes, (first_link + n_labels, width), slots, units)
