"""A conditional random field on a pixel grid."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ..images.inference import check_memory, decode, marginals, pad_labels
from ..images.moves import SEARCHES
from ..images.training_images import LabelledImage, best_sweep_count, strips
from ..kernels.compiler import Array, frozen
from ..kernels.lattice_scores import PixelGrid
from ..kernels.threads import part_count, run_rounds, thread_count
from ..objectives.lattice_losses import BeliefLoss, PseudoLikelihood
from ..solvers.base import Solver
from .base import NON_NEGATIVE, SolverEstimator, fit_method
from .image_inputs import check_images, check_label_images, image_shape
from .inputs import check_labels, check_weights
from .shared_docs import with_shared_docs

_OBJECTIVES = {"pseudo_likelihood": PseudoLikelihood, "belief_propagation": BeliefLoss}
# The rough price of inference, for a pixel and a label.
_SECONDS_PER_ENTRY = 2e-7


@with_shared_docs
class LatticeCRF(SolverEstimator):
    """Label each pixel of an image, from its features and the labels of its four neighbours.

    ``P(y | x)`` is proportional to the exponential of the sum of these scores::

        pixel p with label a                    coef_[a] · x_p + intercept_[a]
        neighbours p, q that both have label a  edge_coef_[a] · |x_p - x_q| + edge_intercept_[a]

    `fit` minimises ``Σ s·loss + c1·‖w‖₁ + c2·‖w‖²``, in which `intercept_` is not penalised.

    Parameters
    ----------
    c1, c2 : float, default=0.0 and 1.0
        Strengths of the L1 and L2 penalties.
    edge_c1, edge_c2 : float, default=None
        The same for `edge_coef_` and `edge_intercept_`. None means `c1` and `c2`.
    objective : {"belief_propagation", "pseudo_likelihood"}, default="belief_propagation"
        The loss is ``-log`` of the probability of each pixel's label: its belief after a forward
        and a backward sweep of loopy belief propagation, or its probability given its neighbours'
        labels. The second is convex and faster, but oversmooths noisy images.
    decoder : {"marginals", "expansion_shrink", "expansion", "swap", "icm"}, default="marginals"
        How `predict` labels: by each pixel's largest marginal, or by that method of
        `minimize_energy`.
    max_sweeps : int, "auto" or None, default="auto"
        The sweeps of belief propagation in a prediction, forwards and backwards in turn. "auto" is
        `n_sweeps_`. None runs until the messages settle, which may let one label flood an image.
    solver : {"hybrid", "gd", "newton", "lbfgs", "sgd"} or solver instance, default="hybrid"
        An instance of a class in `sklearn_hybrid.solvers` carries that solver's options.
    tol : float, default=1e-4
        The largest relative gap between the objective and its optimum, which is a local one under
        belief propagation.
    {run_parameters}
    {warm_start}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_, edge_coef_ : ndarray of shape (n_classes, n_features)
    intercept_, edge_intercept_ : ndarray of shape (n_classes,)
    n_sweeps_ : int
        Of 2, 4, 8 and 16 sweeps, the number that labels the training images best.
    n_features_in_ : int
    n_iter_ : int
    history_ : dict of ndarray
        "objective", "passes", "seconds", "batch_size" and "step" at each iteration.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_hybrid import LatticeCRF
    >>> y = np.tile(np.eye(2, dtype=int).repeat(16, 0).repeat(16, 1), (10, 1, 1))
    >>> X = np.random.default_rng(0).normal(y, 0.5)
    >>> LatticeCRF().fit(X[:5], y[:5]).score(X[5:], y[5:]) > 0.97
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SolverEstimator._parameter_constraints,
        "c1": [NON_NEGATIVE],
        "c2": [NON_NEGATIVE],
        "edge_c1": [NON_NEGATIVE, None],
        "edge_c2": [NON_NEGATIVE, None],
        "objective": [StrOptions(set(_OBJECTIVES))],
        "decoder": [StrOptions({"marginals", *SEARCHES})],
        "max_sweeps": [Interval(Integral, 2, None, closed="left"), StrOptions({"auto"}), None],
    }
    c1: float
    c2: float
    edge_c1: float | None
    edge_c2: float | None
    objective: str
    decoder: str
    max_sweeps: Any
    coef_: Array
    intercept_: Array
    edge_coef_: Array
    edge_intercept_: Array
    n_sweeps_: int

    def __init__(
        self,
        c1: float = 0.0,
        c2: float = 1.0,
        *,
        edge_c1: float | None = None,
        edge_c2: float | None = None,
        objective: str = "belief_propagation",
        decoder: str = "marginals",
        max_sweeps: int | str | None = "auto",
        solver: str | Solver = "hybrid",
        tol: float = 1e-4,
        max_iter: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = True
        return tags

    def _weights(self) -> Array:
        nodes = np.column_stack([self.coef_, self.intercept_])
        return np.stack([nodes.T, np.column_stack([self.edge_coef_, self.edge_intercept_]).T])

    def _training_images(self, X: Any, y: Any, sample_weight: Any) -> list[LabelledImage]:
        grids = check_images(X)
        targets = check_label_images(y, grids)
        weights = check_weights(sample_weight, np.empty((len(grids), 0)))
        kept = np.flatnonzero(weights)
        flat = np.concatenate([targets[i] for i in kept])
        self.classes_, codes = check_labels(self, flat, len(flat))
        if len(self.classes_) < 2:
            raise ValueError(
                f"LatticeCRF needs at least two labels, but y holds only {self.classes_[0]}."
            )
        self.n_features_in_ = grids[0].pixels.shape[1]
        labels = np.split(frozen(codes, np.int32), np.cumsum([len(targets[i]) for i in kept[:-1]]))
        return [LabelledImage(grids[i], a, weights[i]) for i, a in zip(kept, labels, strict=True)]

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : list or array of images of shape (height, width, n_features) or (height, width)
            Their sizes may differ.
        y : list or array of label images of shape (height, width)
        sample_weight : array-like of shape (n_images,), default=None

        Returns
        -------
        self
        """
        known = getattr(self, "classes_", np.empty(0)), getattr(self, "n_features_in_", 0)
        images = self._training_images(X, y, sample_weight)
        c1 = self.c1, self.c1 if self.edge_c1 is None else self.edge_c1
        c2 = self.c2, self.c2 if self.edge_c2 is None else self.edge_c2
        sizes = (len(strip.labels) for image in images for strip in strips(image))
        check_memory(sizes, len(self.classes_), 1)
        objective = _OBJECTIVES[self.objective](
            images, len(self.classes_), c1, c2, thread_count(self.n_jobs)
        )
        start = np.zeros(objective.n_params)
        same = np.array_equal(known[0], self.classes_) and known[1] == self.n_features_in_
        if self.warm_start and same:
            start = objective.from_weights(self._weights())

        def attributes(w: Array) -> dict[str, Any]:
            nodes, edges = weights = objective.final_weights(w)
            return {
                "coef_": nodes[:-1].T.copy(),
                "intercept_": nodes[-1].copy(),
                "edge_coef_": edges[:-1].T.copy(),
                "edge_intercept_": edges[-1].copy(),
                "n_sweeps_": best_sweep_count(images, pad_labels(weights), len(self.classes_)),
            }

        result = self._minimize(objective, start, attributes=attributes)
        self.__dict__.update(attributes(result.w))
        self.n_iter_ = result.n_iter
        self._report([result])
        return self

    def _images(self, X: Any) -> list[PixelGrid]:
        check_is_fitted(self)
        self._validate_params()
        return check_images(X, self.n_features_in_)

    def _each(self, grids: list[PixelGrid], infer: Callable[[PixelGrid, Array], Any]) -> list[Any]:
        """Return ``infer(grid, weights)`` for each image, computed side by side."""
        if not grids:
            return []
        sizes, n_labels = [len(grid.links) for grid in grids], len(self.classes_)
        seconds = _SECONDS_PER_ENTRY * n_labels * sum(sizes)
        n_parts = min(part_count(thread_count(self.n_jobs), seconds), len(grids))
        check_memory(sizes, n_labels, n_parts)
        weights, results = pad_labels(self._weights()), [None] * len(grids)

        def run(part: int, start: int, stop: int) -> None:
            results[start:stop] = [infer(grid, weights) for grid in grids[start:stop]]

        run_rounds(run, len(grids), n_parts, seconds)
        return results

    def _from_marginals(
        self, grids: list[PixelGrid], reduce: Callable[[Array], Array]
    ) -> list[Array]:
        limit = self.n_sweeps_ if self.max_sweeps == "auto" else self.max_sweeps

        def infer(grid: PixelGrid, weights: Array) -> tuple[Array, bool]:
            beliefs, settled = marginals(grid, weights, len(self.classes_), limit)
            return reduce(beliefs.reshape(*image_shape(grid), -1)), settled

        results = self._each(grids, infer)
        unsettled = [i for i, (_, settled) in enumerate(results) if not settled]
        if unsettled and limit is None:
            warnings.warn(
                f"Belief propagation has not settled on {len(unsettled)} of the images, first on "
                f"X[{unsettled[0]}]. Their marginals are its last state; a larger edge_c2 makes "
                "it settle sooner.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return [result for result, _ in results]

    def predict_marginals(self, X: Any) -> list[Array]:
        """Return each pixel's probability of each of `classes_`, by loopy belief propagation.

        Parameters
        ----------
        X : list or array of images

        Returns
        -------
        list of ndarray of shape (height, width, n_classes)
        """
        return self._from_marginals(self._images(X), np.ascontiguousarray)

    def _labels(self, grids: list[PixelGrid]) -> list[Array]:
        if self.decoder == "marginals":
            return self._from_marginals(grids, lambda table: self.classes_[table.argmax(axis=2)])

        def infer(grid: PixelGrid, weights: Array) -> Array:
            return self.classes_[decode(grid, weights, len(self.classes_), self.decoder)]

        return self._each(grids, infer)

    def predict(self, X: Any) -> list[Array]:
        """Return a label image for each image, by the method that `decoder` names.

        Parameters
        ----------
        X : list or array of images

        Returns
        -------
        list of ndarray of shape (height, width)
        """
        return self._labels(self._images(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of all pixels that `predict` labels correctly.

        Parameters
        ----------
        X : list or array of images
        y : list or array of label images
        sample_weight : array-like of shape (n_images,), default=None

        Returns
        -------
        float
        """
        grids = self._images(X)
        targets = check_label_images(y, grids)
        weights = check_weights(sample_weight, np.empty((len(grids), 0)))
        pairs = zip(self._labels(grids), targets, strict=True)
        right = [np.count_nonzero(found.ravel() == target) for found, target in pairs]
        return float(weights @ right / (weights @ [len(target) for target in targets]))
