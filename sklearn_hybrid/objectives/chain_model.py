"""Inference with the weights of a chain CRF."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..kernels import chain, chain_decoding
from ..kernels.chain_features import States, add_state_scores
from ..kernels.compiler import Array, frozen
from ..kernels.lanes import aligned_zeros
from ..kernels.memory import physical_memory
from ..kernels.node_scores import add_dense_scores
from ..kernels.threads import part_count, run_slices
from ..sequences.encoded import EncodedSequences, boundaries, take_runs
from .chain_weights import Pattern, token_rows

# Scores in a block of chains: more spare calls, fewer stay in the cache.
_BLOCK_SCORES = 2**15
# About the time of one score, in seconds.
_PER_SCORE = 1e-8


def limit_tables(allowed: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """See `chain.limit_tables`. The transitions' `weights` are zeros unless given."""
    n = len(allowed) - 1
    if weights is not None and weights.shape != (n, n):
        raise ValueError(f"transition_weights_ must have shape {(n, n)}; got {weights.shape}.")
    given = np.zeros((n, n)) if weights is None else weights
    return chain.limit_tables(frozen(allowed), frozen(given, np.float64))


def _no_labelling(i: int) -> ValueError:
    return ValueError(
        f"Sequence {i} has no labelling with a finite score: forbidden_transitions rules them all "
        "out, or its feature values are too large."
    )


def check_feasible(labels: Array, lengths: Array, allowed: Array) -> None:
    """Raise unless each sequence has an allowed labelling that agrees with its known labels."""
    (transitions, limits), starts = limit_tables(allowed), frozen(boundaries(lengths))
    for i in np.flatnonzero(np.diff(boundaries(labels < 0)[starts])):
        scores = np.empty((lengths[i], limits.shape[1]))
        chain.start_scores(limits, starts[i : i + 2], scores)
        chain.keep_labels(frozen(labels[starts[i] : starts[i + 1]]), scores)
        best = np.empty(lengths[i], np.int32)
        if chain_decoding.viterbi(transitions, starts[i : i + 2], scores, best) >= 0:
            raise ValueError(
                f"forbidden_transitions leaves no way to fill in the None labels of sequence {i}."
            )


class ChainModel(NamedTuple):
    """`weights` go with `states`; ``transitions[i, j]`` is the weight of label `j` after `i`."""

    states: States
    weights: Array
    transitions: Array
    allowed: Array

    @classmethod
    def from_parameters(cls, pattern: Pattern, w: Array, allowed: Array) -> ChainModel:
        n_states = len(pattern.states.labels)
        transitions = np.zeros(pattern.transitions.shape)
        transitions[pattern.transitions] = w[n_states:]
        return cls(pattern.states, w[:n_states], transitions, allowed)

    def parameters(self, pattern: Pattern, attributes: Array, labels: Array) -> Array:
        """Return the weights for `pattern`, whose attributes and labels have these numbers here.

        What has a negative number, or no weight here, gets zero.
        """
        n = len(self.transitions)
        own = self.state_attributes() * n + self.states.labels
        rows = np.repeat(attributes.astype(np.int64), np.diff(pattern.states.starts))
        columns = labels[pattern.states.labels]
        wanted = np.where((rows >= 0) & (columns >= 0), rows * n + columns, -1)
        places = np.searchsorted(own, wanted)
        found = np.append(own, -2)[places] == wanted
        chosen = np.where(labels >= 0, labels, n)
        transitions = np.pad(self.transitions, (0, 1))[np.ix_(chosen, chosen)]
        states = np.append(self.weights, 0.0)[places] * found
        return np.append(states, transitions[pattern.transitions])

    def state_attributes(self) -> Array:
        """Return the attribute of each of `weights`."""
        return np.repeat(np.arange(len(self.states.starts) - 1), np.diff(self.states.starts))


class Inference:
    """A model applied to sequences whose attributes are numbered as its own."""

    def __init__(self, model: ChainModel, X: EncodedSequences, n_threads: int) -> None:
        self.n_labels, self.n_threads = len(model.transitions), n_threads
        self.starts, self.rows, self.dense = frozen(X.starts), token_rows(X), frozen(X.dense)
        self.states, self.weights = States(*map(frozen, model.states)), frozen(model.weights)
        self.transitions, self.limits = limit_tables(model.allowed, model.transitions)
        self.width = self.limits.shape[1]
        if X.dense.shape[1]:
            starts, chosen = take_runs(model.states.starts, X.dense_attributes)
            columns = np.repeat(np.arange(X.dense.shape[1]), np.diff(starts))
            self.dense_weights = aligned_zeros(X.dense.shape[1], self.width)
            self.dense_weights[columns, model.states.labels[chosen]] = model.weights[chosen]

    def _score(self, starts: Array, scores: Array) -> Array:
        chain.start_scores(self.limits, starts, scores)
        add_state_scores(self.rows, starts[0], starts[-1], self.states, self.weights, scores)
        if self.dense.shape[1]:
            add_dense_scores(self.dense, starts[0], starts[-1], self.dense_weights, scores)
        return scores

    def _for_blocks(self, task: Callable[[int, Array], None]) -> None:
        """Call ``task(first sequence, starts)`` on runs of sequences that cover them all."""
        n_scores = int(self.starts[-1]) * self.width
        if n_scores <= _BLOCK_SCORES:
            return task(0, self.starts)
        marks = np.arange(0, self.starts[-1], 1 + _BLOCK_SCORES // self.width)
        cuts = np.unique([*np.searchsorted(self.starts, marks), len(self.starts) - 1])

        def run(low: int, high: int) -> None:
            for first, last in pairwise(cuts[low : high + 1].tolist()):
                task(first, self.starts[first : last + 1])

        run_slices(run, len(cuts) - 1, part_count(self.n_threads, _PER_SCORE * n_scores))
        return None

    def best(self) -> Array:
        """Return the labels of the most probable labellings."""
        labels = np.empty(self.starts[-1], np.int32)

        def task(first: int, starts: Array) -> None:
            span = slice(starts[0], starts[-1])
            scores = self._score(starts, np.empty((starts[-1] - starts[0], self.width)))
            failed = chain_decoding.viterbi(self.transitions, starts, scores, labels[span])
            if failed >= 0:
                raise _no_labelling(first + failed)

        self._for_blocks(task)
        return labels

    def _forward_backward(self, given: Array | None, marginals: Array | None) -> Array:
        with np.errstate(under="ignore"):
            links = chain.make_links(self.transitions, self.limits)
        log_z = np.empty(len(self.starts) - 1)

        def task(first: int, starts: Array) -> None:
            span, n_tokens = slice(starts[0], starts[-1]), starts[-1] - starts[0]
            work = chain.make_workspace(n_tokens, self.width)
            self._score(starts, work.scores)
            if given is not None:
                chain.keep_labels(frozen(given[span]), work.scores)
            weights, pairs = frozen(np.zeros(len(starts))), np.zeros(self.transitions.shape)
            chain.forward_backward(links, work, starts, weights, 0.0, pairs, log_z[first:])
            if marginals is not None:
                marginals[span] = work.marginals[:n_tokens, : self.n_labels]

        self._for_blocks(task)
        if given is None and not np.isfinite(log_z).all():
            raise _no_labelling(int(np.argmin(np.isfinite(log_z))))
        return log_z

    def marginals(self) -> Array:
        """Return the probability of each label at each token."""
        marginals = np.empty((self.starts[-1], self.n_labels))
        self._forward_backward(None, marginals)
        return marginals

    def log_probability(self, given: Array) -> Array:
        """Return each sequence's log-probability of the `given` labels; -1 is any label."""
        log_p = self._forward_backward(given, None) - self._forward_backward(None, None)
        return np.where(np.isnan(log_p), -np.inf, np.minimum(log_p, 0.0))

    def n_best(self, n: int) -> list[tuple[Array, Array]]:
        """Return each sequence's best labellings, at most `n`, and their log-probabilities."""
        results = []
        for i, log_z in enumerate(self._forward_backward(None, None)):
            starts = self.starts[i : i + 2]
            length = int(starts[1] - starts[0])
            count = min(n, self.n_labels ** min(length, 64))
            needed = 4 * (length + 5) * (self.n_labels + 4) * count
            if needed > physical_memory() or count * self.n_labels >= 2**31:
                raise MemoryError(
                    f"The {n:,} best labellings of sequence {i} need {needed / 1e9:,.1f} GB."
                )
            labels, scores = np.empty((1, 0), np.int32), np.zeros(1)
            if length:
                table = self._score(starts, np.empty((length, self.width)))
                labels, scores = chain_decoding.n_best(self.transitions, table, count)
            possible = scores > -np.inf
            results.append((labels[possible], np.minimum(scores[possible] - log_z, 0.0)))
        return results
