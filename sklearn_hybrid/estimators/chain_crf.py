"""The linear-chain conditional random field."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from ..kernels.compiler import Array
from ..kernels.threads import thread_count
from ..objectives.chain_model import ChainModel, Inference
from ..objectives.chain_weights import Pattern
from ..sequences.encoded import EncodedSequences
from ..sequences.labels import (
    number_labels,
    read_labels,
)
from ..solvers.base import Progress, Solver
from .base import NON_NEGATIVE, SolverEstimator, fit_method, resolve_solver
from .chain_data import chain_problem
from .chain_tagger import (
    ChainTagger,
    encode_like,
    fitted_attributes,
    token_accuracy,
)
from .large_inputs import is_dask


class ChainCRF(ChainTagger):
    """A linear-chain CRF that takes the place of ``sklearn_crfsuite.CRF``.

    Minimises ``Σ s·nll + c1·‖w‖₁ + c2·‖w‖²``, where ``nll`` is the negative log-probability of a
    sequence's labels and ``s`` its weight.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd"}, optional
        CRFsuite's two trainers of this objective. It has no effect: `solver` decides.
    min_freq : float, default=0
        Drop the (attribute, label) pairs and transitions that occur fewer times.
    all_possible_states : bool, default=False
        Give each attribute a weight for every label, not only for those that it occurs with.
    all_possible_transitions : bool, default=False
        Give every pair of labels a weight, not only those that occur.
    c1 : float, default=0
        The L1 coefficient.
    c2 : float, default=1
        The L2 coefficient.
    max_iterations : int, optional
        Another name for `max_iter`.
    forbidden_transitions : {"BIO", "BIOES"} or list of (label, label), optional
        Transitions with probability zero, in training and in prediction. In a pair, None stands for
        the start or the end of the sequence.
    solver : {"hybrid", "gd", "newton", "lbfgs", "sgd"} or solver instance, default="hybrid"
        The method of minimisation.
    tol : float, default=1e-4
        The relative gap to the optimal objective at which to stop.
    max_iter : int, optional
        The most full-batch iterations, or epochs of "sgd".
    warm_start : bool, default=False
        Start from the last fit's weights, matched by the names of attributes and labels.
    random_state : int, RandomState or None, default=0
        Orders the batches.
    n_jobs : int, optional
        Threads; by default, the cores that the process may use.
    verbose : int, default=False
        Show a progress bar.
    num_memories, epsilon, period, delta, linesearch, max_linesearch, calibration_eta, \\
calibration_rate, calibration_samples, calibration_candidates, calibration_max_trials, pa_type, \\
c, error_sensitive, averaging, variance, gamma, keep_tempfiles
        Options of CRFsuite's own optimisers and files. They have no effect.
    model_filename, trainer_cls : None
        Anything else is an error: there is no CRFsuite model or trainer.

    Attributes
    ----------
    classes_ : list
        The labels, in the order of their first appearance.
    state_features_, transition_features_ : dict
        The non-zero weights, by (attribute, label) and by (label, next label).
    attributes_ : list of str
        The attributes that have a non-zero weight.
    state_starts_, state_labels_, state_weights_ : ndarray
        The state weights in CSR form, with a row for each name in `vocabulary_`.
    transition_weights_ : ndarray of shape (n_classes, n_classes)
        The weight of the column's label after the row's.
    allowed_transitions_ : ndarray of shape (n_classes + 1, n_classes + 1)
        Which are possible; the last row and column stand for the start and the end.
    vocabulary_ : Vocabulary or None
        The attributes' names; None after a fit on matrices, which sets `n_features_in_`.
    n_weights_ : int
        The number of weights that were trained, zeros included.
    objective_ : float
        The objective that the fit reached.
    n_iter_ : int
        Full-batch iterations.
    history_ : dict of ndarray
        One entry for each iteration; with `X_dev`, also ``"dev_accuracy"``.

    Examples
    --------
    >>> from sklearn_hybrid import ChainCRF
    >>> X = [[{"word": "the"}, {"word": "cat"}], [{"word": "cat"}]]
    >>> ChainCRF().fit(X, [["DET", "NOUN"], ["NOUN"]]).predict_single(X[0])
    ['DET', 'NOUN']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SolverEstimator._parameter_constraints,
        "algorithm": [str, None],
        "min_freq": [NON_NEGATIVE, None],
        "all_possible_states": ["boolean", Integral, None],
        "all_possible_transitions": ["boolean", Integral, None],
        "c1": [NON_NEGATIVE, None],
        "c2": [NON_NEGATIVE, None],
        "max_iterations": [Interval(Integral, 1, None, closed="left"), None],
        "forbidden_transitions": [StrOptions({"BIO", "BIOES"}), list, tuple, set, frozenset, None],
    }
    algorithm: str | None
    min_freq: float | None
    all_possible_states: bool | None
    all_possible_transitions: bool | None
    c1: float | None
    c2: float | None
    max_iterations: int | None
    forbidden_transitions: Any
    model_filename: None
    trainer_cls: None

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = 0,
        all_possible_states: bool | None = False,
        all_possible_transitions: bool | None = False,
        c1: float | None = 0.0,
        c2: float | None = 1.0,
        max_iterations: int | None = None,
        *,
        forbidden_transitions: Any = None,
        solver: str | Solver = "hybrid",
        tol: float = 1e-4,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = False,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        keep_tempfiles: bool = False,
        model_filename: None = None,
        trainer_cls: None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.dict = True
        return tags

    def _check_crfsuite_options(self) -> None:
        if self.algorithm not in (None, "lbfgs", "l2sgd"):
            raise ValueError(
                f"algorithm={self.algorithm!r} is not available: ChainCRF maximises the penalised "
                "likelihood. Leave `algorithm` out; for a quick, rough fit use tol=0.1."
            )
        if self.model_filename is not None:
            raise ValueError("ChainCRF has no CRFsuite file for model_filename. Save it by pickle.")
        if self.trainer_cls is not None:
            raise ValueError("ChainCRF has no use for trainer_cls. See `verbose` and `history_`.")
        if self.max_iterations is not None and self.max_iter not in (None, self.max_iterations):
            raise ValueError("max_iterations is another name for max_iter. Set only one of them.")

    def _start(self, X: EncodedSequences, classes: list[Any], pattern: Pattern) -> Array | None:
        """Return the last fit's weights, if `warm_start` asks for them and they apply."""
        if not (self.warm_start and hasattr(self, "state_weights_")):
            return None
        attributes = np.arange(X.n_attributes)
        if X.vocabulary is not None and self.vocabulary_ is not None:
            attributes = self.vocabulary_.translate(X.vocabulary, attributes)
        elif X.vocabulary is not None or getattr(self, "n_features_in_", -1) != X.n_attributes:
            return None
        labels = number_labels(classes, list(self._labels))
        return self._model().parameters(pattern, attributes, labels)

    @fit_method
    def fit(
        self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None, *, sample_weight: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : list of sequences, EncodedSequences or Dask bag
            A sequence is a list of feature dicts or of lists of strings, or a 2-D array or sparse
            matrix with one row a token. With a bag, `y` and `sample_weight` are bags too.
        y : list of lists
            A hashable label for each token, or None where it is unknown.
        X_dev, y_dev : optional
            Held-out data, whose accuracy is recorded at each iteration. It does not affect the fit.
        sample_weight : array-like of shape (n_sequences,), optional
            How many times each sequence counts.

        Returns
        -------
        self
        """
        self._check_crfsuite_options()
        if (X_dev is None) != (y_dev is None):
            raise ValueError("Pass both X_dev and y_dev, or neither.")
        n_threads, build = thread_count(self.n_jobs), chain_problem
        if is_dask(X):
            from .chain_bags import bag_problem

            build = bag_problem
        c1, c2 = self.c1 or 0.0, 1.0 if self.c2 is None else self.c2
        X, classes, allowed, pattern, objective = build(self, X, y, sample_weight, c1, c2)
        w = self._start(X, classes, pattern)
        if w is None:
            w = np.zeros(objective.n_params)
        else:
            objective.first_batch = objective.n_examples

        def model(w: Array) -> ChainModel:
            return ChainModel.from_parameters(pattern, w, allowed)

        settings = self._settings(attributes=lambda w: fitted_attributes(model(w), X, classes))
        settings.max_iter = self.max_iterations or self.max_iter
        accuracies: list[float] = []
        if X_dev is not None:
            held_out = encode_like(X_dev, X.vocabulary, X.n_attributes)
            truth = number_labels(read_labels(y_dev, held_out.starts, ("X_dev", "y_dev")), classes)
            report = settings.observer

            def observe(progress: Progress) -> bool | None:
                best = Inference(model(progress.w), held_out, n_threads).best()
                accuracies.append(token_accuracy(best, truth))
                return report(progress) if report else None

            settings.observer = observe
        result = resolve_solver(self.solver).minimize(objective, w, settings)
        self._show_final_gap(result.gap)
        del objective
        if X_dev is not None:
            result.history["dev_accuracy"] = np.array(accuracies)

        self.__dict__.pop("n_features_in_", None)
        self.__dict__.update(fitted_attributes(model(result.w), X, classes))
        self.n_weights_, self.objective_, self.n_iter_ = len(w), float(result.value), result.n_iter
        self._report([result])
        return self
