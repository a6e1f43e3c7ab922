"""The negative log-likelihood of labelled chains, with its gradient or diagonal curvature."""

from typing import NamedTuple

from .chain import Links, Workspace, forward_backward, keep_labels, start_scores
from .compiler import Array, borrowing_kernel, helper
from .lanes import LANES, load, store, zeros
from .node_scores import (
    SparseNodes,
    add_dense_gradient,
    add_dense_scores,
    add_sparse_gradient,
    add_sparse_scores,
)

# Short chains are handled together up to this many tokens: enough to fill the matrix products,
# few enough for the tables to stay in the cache.
BLOCK_TOKENS = 64


class Chains(NamedTuple):
    """Training data. A label of -1 is unknown.

    The weight table has a row for each column of `dense`, then the rows and cells of `sparse`, and
    ends with the transitions.
    """

    starts: Array
    labels: Array
    weights: Array
    dense: Array
    sparse: SparseNodes


@helper
def _scale_rows(table: Array, starts: Array, weights: Array, variances: bool) -> None:
    zero = zeros(4)
    for k, weight in enumerate(weights):
        if variances or weight != 1.0:
            for t in range(starts[k] - starts[0], starts[k + 1] - starts[0]):
                for j in range(0, table.shape[1], LANES):
                    p = load(zero, table, t, j)
                    store((p - p * p if variances else p) * weight, table, t, j)


@helper
def _subtract_known(
    links: Links, work: Workspace, starts: Array, weights: Array, labels: Array, pairs: Array
) -> float:
    """Take the observed counts off the expected ones. Returns the labellings' weighted score."""
    score = 0.0
    for k, weight in enumerate(weights):
        start = starts[k] - starts[0]
        for t in range(start, starts[k + 1] - starts[0]):
            score += weight * work.scores[t, labels[t]]
            work.marginals[t, labels[t]] -= 1.0
            if t > start:
                score += weight * links.scores[labels[t - 1], labels[t]]
                pairs[labels[t - 1], labels[t]] -= weight
    return score


@helper
def _combine(source: Array, sign: float, target: Array, n_rows: int) -> None:
    """``target = source + sign * target``, or a copy if `sign` is zero."""
    zero = zeros(4)
    for t in range(n_rows):
        for j in range(0, source.shape[1], LANES):
            old = load(zero, target, t, j) * sign if sign else zero
            store(load(zero, source, t, j) + old, target, t, j)


@borrowing_kernel
def add_chain_losses(
    data: Chains,
    chosen: Array,
    table: Array,
    links: Links,
    work: Workspace,
    curvature: bool,
    out: Array,
) -> float:
    """Return the loss of the `chosen` chains, and add its gradient to the table `out`.

    With `curvature`, add ``x² p (1 - p)`` for states and the expected counts for transitions.
    """
    pairs = out[len(out) - len(links.scores) :]
    loss, position = 0.0, 0
    while position < len(chosen):
        first = chosen[position]
        last = first + 1
        position += 1
        while (
            position < len(chosen)
            and chosen[position] == last
            and max(data.starts[last + 1] - data.starts[first], last + 1 - first) <= BLOCK_TOKENS
        ):
            last += 1
            position += 1
        starts, weights = data.starts[first : last + 1], data.weights[first:last]
        start, stop = starts[0], starts[-1]
        labels = data.labels[start:stop]

        start_scores(links.limits, starts, work.scores)
        add_sparse_scores(data.sparse, start, stop, table, work.scores)
        if data.dense.shape[1]:
            add_dense_scores(data.dense, start, stop, table, work.scores)
        unknown = False
        for label in labels:
            unknown |= label < 0 and not curvature
        # With unknown labels, the loss is log Z less the log Z of the labellings that fit the rest.
        for constrained in range(1 + unknown):
            if constrained:
                _combine(work.marginals, 0.0, work.spare, len(labels))
                keep_labels(labels, work.scores)
            sign = 1.0 - 2.0 * constrained
            forward_backward(links, work, starts, weights, sign, pairs, work.log_z)
            for k, weight in enumerate(weights):
                loss += sign * weight * work.log_z[k]
        if unknown:
            _combine(work.spare, -1.0, work.marginals, len(labels))
        elif not curvature:
            loss -= _subtract_known(links, work, starts, weights, labels, pairs)
        _scale_rows(work.marginals, starts, weights, curvature)
        add_sparse_gradient(data.sparse, start, stop, work.marginals, curvature, out)
        if data.dense.shape[1]:
            add_dense_gradient(data.dense, start, stop, work.marginals, curvature, out)
    return loss


@borrowing_kernel
def place_weights(w: Array, slots: Array, table: Array) -> None:
    """``table[slots] = w``."""
    for k in range(len(w)):
        table[slots[k]] = w[k]


@borrowing_kernel
def collect_gradient(tables: Array, slots: Array, out: Array) -> None:
    """``out = tables[:, slots].sum(axis=0)``."""
    for k in range(len(out)):
        out[k] = tables[0, slots[k]]
    for part in range(1, len(tables)):
        for k in range(len(out)):
            out[k] += tables[part, slots[k]]
