"""The best labellings of chains, from tables of scores as in `chain`."""

from typing import Any

import numpy as np

from .compiler import Array, helper, kernel
from .lanes import LANES, load, maximum, store, zeros


@helper
def _extend(zero: Any, transitions: Array, scores: Array, t: int, j: int) -> None:
    best = zero - np.inf
    for i in range(len(transitions)):
        best = maximum(best, load(zero, transitions, i, j) + scores[np.uintp(t - 1), i])
    store(load(zero, scores, t, j) + best, scores, t, j)


@kernel
def viterbi(transitions: Array, starts: Array, scores: Array, labels: Array) -> int:
    """Write each chain's best labelling to `labels`, and overwrite `scores`.

    ``d_t(j) = s_t(j) + max_i (d_{t-1}(i) + T_ij)``; the maximisers are found again on the way back.
    Returns the first chain whose best score is not finite, or -1.
    """
    width = scores.shape[1]
    for k in range(len(starts) - 1):
        start, stop = starts[k] - starts[0], starts[k + 1] - starts[0]
        for t in range(start + 1, stop):
            for j in range(0, width - 23, 24):
                _extend(zeros(24), transitions, scores, t, j)
            for j in range(width - width % 24, width - 7, 8):
                _extend(zeros(8), transitions, scores, t, j)
            if width % 8:
                _extend(zeros(4), transitions, scores, t, width - LANES)
        for t in range(stop - 1, start - 1, -1):
            best = -np.inf
            for i in range(len(transitions)):
                score = scores[t, i] + (transitions[i, labels[t + 1]] if t + 1 < stop else 0.0)
                if score > best:
                    best, labels[t] = score, i
            if not np.isfinite(best):
                return k
    return -1


@helper
def _merge(lists: Array, extra: Array, heads: Array, out: Array, sources: Array) -> None:
    """Fill `out` with the largest ``lists[i, r] + extra[i]``, and `sources` with ``i * n + r``.

    Each list is in descending order, and as long as `out`.
    """
    heads[:] = 0
    for rank in range(len(out)):
        best, winner = -np.inf, 0
        for i in range(len(lists)):
            if lists[i, heads[i]] + extra[i] > best:
                best, winner = lists[i, heads[i]] + extra[i], i
        out[rank], sources[rank] = best, winner * len(out) + heads[winner]
        heads[winner] += 1


@kernel
def n_best(transitions: Array, scores: Array, n: int) -> tuple[Array, Array]:
    """Return the `n` best labellings of one chain, and their scores: minus infinity for none.

    Each label at each token keeps its `n` best prefixes.
    """
    length, n_labels = len(scores), len(transitions)
    sources = np.zeros((length + 1, n_labels, n), np.int32)
    heads = np.zeros(n_labels, np.intp)
    before, after = np.full((n_labels, n), -np.inf), np.empty((n_labels, n))
    for j in range(n_labels):
        before[j, 0] = scores[0, j]
    for t in range(1, length):
        for j in range(n_labels):
            _merge(before, transitions[:, j], heads, after[j], sources[t, j])
            for rank in range(n):
                after[j, rank] += scores[t, j]
        before, after = after, before
    _merge(before, np.zeros(n_labels), heads, after[0], sources[length, 0])
    labels = np.empty((n, length), np.int32)
    for rank in range(n):
        source = rank
        for t in range(length, 0, -1):
            source = sources[t, source // n, source % n]
            labels[rank, t - 1] = source // n
    return labels, after[0]
