"""Which weights a chain CRF has."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..kernels.chain_features import States, TokenRows, count_pairs
from ..kernels.compiler import Array, frozen
from ..kernels.memory import physical_memory
from ..sequences.encoded import EncodedSequences, boundaries

# What a fit holds for each weight: the solver's history of steps, its work vectors, the tables.
_BYTES_PER_WEIGHT = 320
# Kernels number the weights, padded at most fourfold, with 32 bits.
_MOST_WEIGHTS = 2**30


class Pattern(NamedTuple):
    """The parameters are the weights of `states`, then those of the true `transitions`."""

    states: States
    transitions: Array


def token_rows(X: EncodedSequences) -> TokenRows:
    """Return the sparse features in the form that kernels take."""
    return TokenRows(frozen(X.entry_starts), frozen(X.indices), frozen(X.values))


def check_size(n_states: int, n_labels: int) -> None:
    """Refuse a model that cannot be trained in this machine's memory."""
    n_weights = n_states + n_labels**2
    needed = n_weights * _BYTES_PER_WEIGHT
    if needed > physical_memory() or n_weights > _MOST_WEIGHTS:
        raise MemoryError(
            f"A model with {n_labels:,} labels and {n_weights:,} weights needs about "
            f"{needed / 1e9:,.1f} GB to train, which is too much. Use fewer labels, a higher "
            "min_freq, or all_possible_states=False."
        )


def count_states(X: EncodedSequences, labels: Array, sample_weight: Array, n_labels: int) -> Any:
    """Return how often each attribute occurs with each label, as a CSR array."""
    weights = np.repeat(sample_weight, np.diff(X.starts))
    rows = token_rows(X)
    counts, found = np.zeros(X.n_attributes), np.empty(X.n_attributes + 1, np.int32)
    order = np.argsort(labels, kind="stable")
    edges = np.searchsorted(labels[order], np.arange(n_labels + 1))
    attributes, totals = [], []
    for label in range(n_labels):
        tokens = order[edges[label] : edges[label + 1]]
        seen = found[: count_pairs(rows, tokens, weights, counts, found)]
        if X.dense.shape[1]:
            in_dense = np.einsum("t,tj->j", weights[tokens], X.dense[tokens] != 0)
            new = (in_dense > 0) & (counts[X.dense_attributes] == 0)
            seen = np.append(seen, X.dense_attributes[new])
            counts[X.dense_attributes] += in_dense
        attributes.append(seen.copy())
        totals.append(counts[seen])
        counts[seen] = 0.0
    indices, starts = np.concatenate(attributes), boundaries(list(map(len, attributes)))
    entries = np.concatenate(totals), indices, starts
    return sparse.csc_array(entries, (len(counts), n_labels)).tocsr()


def neighbours(starts: Array, labels: Array) -> Array:
    """Return the tokens that have a label, and follow a token with a label."""
    follows = np.append(labels >= 0, False)
    follows[1:] &= labels >= 0
    follows[starts] = False
    return np.flatnonzero(follows)


def choose_weights(
    X: EncodedSequences,
    labels: Array,
    sample_weight: Array,
    allowed: Array,
    min_freq: float,
    all_states: bool,
    all_transitions: bool,
) -> Pattern:
    """Give a weight to each pair that occurs, or to all; then drop those under `min_freq`."""
    n_labels = len(allowed) - 1
    data = X, labels, sample_weight, n_labels
    pairs = X.used_attributes() if all_states and min_freq <= 0 else count_states(*data)
    return pattern_from(
        pairs, X.n_attributes, count_transitions(*data), allowed, min_freq, all_transitions
    )


def count_transitions(
    X: EncodedSequences, labels: Array, sample_weight: Array, n_labels: int
) -> Array:
    """Return how often the column's label follows the row's."""
    weights, second = np.repeat(sample_weight, np.diff(X.starts)), neighbours(X.starts, labels)
    counts = np.zeros((n_labels, n_labels))
    np.add.at(counts, (labels[second - 1], labels[second]), weights[second])
    return counts


def pattern_from(
    pairs: Any,
    n_attributes: int,
    transitions: Array,
    allowed: Array,
    min_freq: float,
    all_transitions: bool,
) -> Pattern:
    """`pairs` are the counts of `count_states`, or the attributes that get every label."""
    n_labels = len(transitions)
    if sparse.issparse(pairs):
        kept = pairs.data >= min_freq
        starts, labels = boundaries(kept)[pairs.indptr], pairs.indices[kept]
        check_size(len(labels), n_labels)
    else:
        check_size(len(pairs) * n_labels, n_labels)
        sizes = np.zeros(n_attributes, np.int64)
        sizes[pairs] = n_labels
        starts, labels = boundaries(sizes), np.tile(np.arange(n_labels, dtype=np.int32), len(pairs))
    links = ((transitions > 0) | all_transitions) & (transitions >= min_freq) & allowed[:-1, :-1]
    return Pattern(States(frozen(starts), frozen(labels, np.int32)), links)
