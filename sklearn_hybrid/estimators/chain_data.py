"""From the input of `ChainCRF.fit` to an objective."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.compiler import Array
from ..kernels.threads import thread_count
from ..objectives.base import Objective
from ..objectives.chain import ChainObjective
from ..objectives.chain_model import check_feasible
from ..objectives.chain_weights import Pattern, check_size, choose_weights
from ..sequences.encoded import EncodedSequences
from ..sequences.encoding import encode_sequences
from ..sequences.labels import (
    allowed_transitions,
    check_transitions,
    find_classes,
    number_labels,
    read_labels,
)
from .chain_tagger import sequence_weights


class Labelled(NamedTuple):
    X: EncodedSequences
    labels: list[Any]  # one a token; None in sequences that weigh nothing
    weights: Array


class Numbered(NamedTuple):
    X: EncodedSequences
    labels: Array
    weights: Array


class ChainProblem(NamedTuple):
    X: EncodedSequences  # the attributes only: the objective has the features in its own layout
    classes: list[Any]
    allowed: Array
    pattern: Pattern
    objective: Objective


def read_labelled(X: Any, y: Any, sample_weight: Any) -> Labelled:
    X = encode_sequences(X)
    labels, weights = read_labels(y, X.starts), sequence_weights(sample_weight, len(X))
    for i in np.flatnonzero(weights == 0):
        labels[X.starts[i] : X.starts[i + 1]] = [None] * (X.starts[i + 1] - X.starts[i])
    return Labelled(X, labels, weights)


def check_classes(classes: list[Any], forbidden: Any) -> Array:
    """Return the allowed transitions, unless there are no classes or too many."""
    if not classes:
        raise ValueError("There is no labelled token with a positive weight to learn from.")
    check_size(0, len(classes))
    return allowed_transitions(classes, forbidden)


def number(data: Labelled, classes: list[Any], allowed: Array) -> Numbered:
    """Check the transitions, and drop the sequences that are empty or weigh nothing."""
    X, labels, weights = data.X, number_labels(data.labels, classes), data.weights
    lengths = np.diff(X.starts)
    kept = (weights > 0) & (lengths > 0)
    if not allowed.all():
        check_transitions(labels, X.starts, classes, allowed)
        check_feasible(labels[np.repeat(kept, lengths)], lengths * kept, allowed)
    if not kept.all():
        X, labels, weights = X[kept], labels[np.repeat(kept, lengths)], weights[kept]
    return Numbered(X, labels, weights)


def chain_problem(model: Any, X: Any, y: Any, weights: Any, c1: float, c2: float) -> ChainProblem:
    """Return the problem of a `ChainCRF`."""
    labelled = read_labelled(X, y, weights)
    classes = find_classes(labelled.labels)
    allowed = check_classes(classes, model.forbidden_transitions)
    data = number(labelled, classes, allowed)
    del labelled
    every = bool(model.all_possible_states), bool(model.all_possible_transitions)
    pattern = choose_weights(*data, allowed, model.min_freq or 0, *every)
    objective = ChainObjective(*data, pattern, allowed, c1, c2, thread_count(model.n_jobs))
    return ChainProblem(data.X[:0], classes, allowed, pattern, objective)
