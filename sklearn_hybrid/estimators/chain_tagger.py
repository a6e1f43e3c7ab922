"""What a fitted chain CRF can do."""

import itertools
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..kernels.chain_features import States
from ..kernels.compiler import Array
from ..kernels.tagging import tag_tokens
from ..kernels.threads import thread_count
from ..kernels.tokens import KINDS
from ..objectives.chain_model import ChainModel, Inference
from ..sequences.encoded import EncodedSequences, attribute_names, boundaries
from ..sequences.encoding import encode_sequences
from ..sequences.labels import UNLABELLED, UNSEEN, number_labels, read_labels
from ..sequences.ragged import unflatten
from ..sequences.vocabulary import Vocabulary
from .base import SolverEstimator
from .large_predictions import by_bag

# Beyond this many tokens, one compiled call saves nothing.
_SENTENCE = 500


def encode_like(X: Any, vocabulary: Vocabulary | None, n_attributes: int) -> EncodedSequences:
    """Encode `X` with the attributes of the training data."""
    encoded = encode_sequences(X, vocabulary)
    if encoded.starts[-1] == 0:
        return encode_sequences([[]] * len(encoded))
    if (encoded.vocabulary is None) != (vocabulary is None):
        forms = ["named features", "matrices"]
        raise ValueError(
            f"X holds {forms[encoded.vocabulary is None]}, but the model is fitted on "
            f"{forms[vocabulary is None]}."
        )
    if encoded.n_attributes != n_attributes:
        raise ValueError(
            f"X has {encoded.n_attributes} features, but the model is fitted on {n_attributes}."
        )
    return encoded


def token_accuracy(predicted: Array, labels: Array, weights: Array | None = None) -> float:
    """Return the share of the labelled tokens that `predicted` gets right."""
    counted = (labels != UNLABELLED) * (1.0 if weights is None else weights)
    if not counted.any():
        raise ValueError("There is no labelled token to score.")
    return float(counted[predicted == labels].sum() / counted.sum())


def sequence_weights(sample_weight: Any, n_sequences: int) -> Array:
    """Return one checked weight for each sequence."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (n_sequences,)):
        raise ValueError(
            f"sample_weight needs one number for each of the {n_sequences} sequences; "
            f"it has shape {weights.shape}."
        )
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise ValueError("sample_weight must be finite and not negative.")
    return np.full(n_sequences, weights)


def _objects(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def fitted_attributes(model: ChainModel, X: EncodedSequences, classes: list[Any]) -> dict[str, Any]:
    """Return what a tagger keeps: the non-zero weights, and the names that they or vectors need."""
    nonzero = model.weights != 0.0
    starts = boundaries(nonzero)[model.states.starts]
    inputs: dict[str, Any] = {"vocabulary_": None, "n_features_in_": X.n_attributes}
    if X.vocabulary is not None:
        needed = starts[1:] > starts[:-1]
        needed[X.dense_attributes] = True
        inputs = {"vocabulary_": X.vocabulary.subset(np.flatnonzero(needed))}
        starts = starts[np.append(needed, True)]
    return inputs | {
        "state_starts_": starts,
        "state_labels_": model.states.labels[nonzero],
        "state_weights_": model.weights[nonzero],
        "transition_weights_": model.transitions,
        "allowed_transitions_": model.allowed,
        "_labels": tuple(classes),
        "_views": {},
    }


class ChainTagger(SolverEstimator):
    """The fitted state of a `ChainCRF`, and the methods that read it."""

    vocabulary_: Vocabulary | None
    state_starts_: Array
    state_labels_: Array
    state_weights_: Array
    transition_weights_: Array
    allowed_transitions_: Array
    _labels: tuple[Any, ...]
    _views: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_views": {}} if "_views" in state else state

    def _model(self) -> ChainModel:
        if not hasattr(self, "state_weights_"):
            check_is_fitted(self, "state_weights_")
        states = States(self.state_starts_, self.state_labels_)
        return ChainModel(
            states, self.state_weights_, self.transition_weights_, self.allowed_transitions_
        )

    def _inference(self, X: Any) -> Inference:
        model = self._model()
        encoded = encode_like(X, self.vocabulary_, len(self.state_starts_) - 1)
        return Inference(model, encoded, thread_count(self.n_jobs))

    def _named(self, numbers: Array) -> list[Any]:
        return _objects(list(self._labels))[numbers].tolist()

    def _numbered(self, y: Any, starts: Array) -> Array:
        return number_labels(read_labels(y, starts), list(self._labels))

    @by_bag
    def predict(self, X: Any) -> Array:
        """Return the most probable labelling of each sequence.

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            A list of labels for each sequence.
        """
        inference = self._inference(X)
        return _objects(unflatten(self._named(inference.best()), inference.starts))

    def predict_single(self, xseq: Any) -> list[Any]:
        """Return the most probable labelling of one sequence."""
        vocabulary = vars(self).get("vocabulary_")
        if vocabulary is not None and type(xseq) is list and len(xseq) <= _SENTENCE:
            vectors: list[Array] = []
            labels = np.empty(len(xseq), np.int32)
            if tag_tokens(
                id(xseq), id(vectors), KINDS, *vocabulary.table,
                self.state_starts_, self.state_labels_, self.state_weights_,
                self.transition_weights_, self.allowed_transitions_, labels,
            ):  # fmt: skip
                names = self._labels
                return [names[label] for label in labels.tolist()]
        return self._named(self._inference([xseq]).best())

    @by_bag
    def predict_marginals(self, X: Any) -> Array:
        """Return the probability of each label at each token.

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            For each sequence, a list with a ``{label: probability}`` dict for each token.
        """
        inference, labels = self._inference(X), self._labels
        rows = map(np.ndarray.tolist, inference.marginals())
        tokens = list(map(dict, map(zip, itertools.repeat(labels), rows)))
        return _objects(unflatten(tokens, inference.starts))

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        """Return a ``{label: probability}`` dict for each token of one sequence."""
        return self.predict_marginals([xseq])[0]

    def predict_nbest(self, X: Any, n: int = 5) -> Array:
        """Return the `n` most probable labellings of each sequence, or all if it has fewer.

        Returns
        -------
        ndarray of shape (n_sequences,) and dtype object
            For each sequence, a list of ``(labels, log_probability)`` pairs, the best first.
        """
        check_scalar(n, "n", Integral, min_val=1)
        results = self._inference(X).n_best(int(n))
        return _objects(
            [list(zip(self._named(rows), log_p.tolist(), strict=True)) for rows, log_p in results]
        )

    def predict_nbest_single(self, xseq: Any, n: int = 5) -> list[tuple[list[Any], float]]:
        """Return `predict_nbest` for one sequence."""
        return self.predict_nbest([xseq], n)[0]

    def log_probability(self, X: Any, y: Any) -> Array:
        """Return ``log p(y[i] | X[i])`` for each sequence.

        A label of None is summed out. An unseen label or a forbidden transition gives ``-inf``.

        Returns
        -------
        ndarray of shape (n_sequences,)
        """
        inference = self._inference(X)
        labels = self._numbered(y, inference.starts)
        unseen = np.diff(boundaries(labels == UNSEEN)[inference.starts]) > 0
        return np.where(unseen, -np.inf, inference.log_probability(labels))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of labelled tokens that `predict` gets right.

        `sample_weight` has one weight for each sequence.
        """
        inference = self._inference(X)
        lengths = np.diff(inference.starts)
        weights = np.repeat(sequence_weights(sample_weight, len(lengths)), lengths)
        return token_accuracy(inference.best(), self._numbered(y, inference.starts), weights)

    def _view(self, name: str, build: Callable[[ChainModel], Any]) -> Any:
        model = self._model()
        if name not in self._views:
            self._views[name] = build(model)
        return self._views[name]

    @property
    def classes_(self) -> list[Any]:
        """The labels in the order of their first appearance, as a new list."""
        self._model()
        return list(self._labels)

    @property
    def attributes_(self) -> list[str]:
        """The names of the attributes that have a non-zero weight."""
        used = np.flatnonzero(np.diff(self._model().states.starts))
        return attribute_names(self.vocabulary_, used)

    @property
    def num_attributes_(self) -> int:
        """The length of `attributes_`."""
        return int(np.count_nonzero(np.diff(self._model().states.starts)))

    @property
    def state_features_(self) -> dict[tuple[str, Any], float]:
        """``{(attribute, label): weight}`` for the non-zero weights."""

        def build(model: ChainModel) -> dict[tuple[str, Any], float]:
            sizes = np.diff(model.states.starts)
            names = np.repeat(_objects(self.attributes_), sizes[sizes > 0]).tolist()
            keys = zip(names, self._named(model.states.labels), strict=True)
            return dict(zip(keys, model.weights.tolist(), strict=True))

        return self._view("states", build)

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """``{(label, next label): weight}`` for the non-zero weights."""

        def build(model: ChainModel) -> dict[tuple[Any, Any], float]:
            pairs = np.nonzero(model.transitions)
            keys = zip(*map(self._named, pairs), strict=True)
            return dict(zip(keys, model.transitions[pairs].tolist(), strict=True))

        return self._view("transitions", build)

    @property
    def size_(self) -> int:
        """The bytes that the weights and the attributes' names take."""
        model = self._model()
        arrays = [*model.states, model.weights, model.transitions]
        arrays += [] if self.vocabulary_ is None else self.vocabulary_.arrays()
        return sum(array.nbytes for array in arrays)
