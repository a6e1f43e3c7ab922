"""`partial_fit` of the linear estimators."""

import functools
import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import unique_labels

from ..kernels.compiler import Array
from ..kernels.losses import LogisticLoss, SoftmaxLoss, SquaredLoss
from ..kernels.stream import StreamPenalty
from ..objectives.design import Design
from ..objectives.logistic import score_count
from ..objectives.targets import standardise
from .base import fit_method, resolve_solver
from .classifier import LinearClassifier
from .inputs import check_features, check_labels, check_targets, check_weights
from .linear_model import LinearModel
from .regressor import LinearRegressor
from .stream_state import Chunk, after_rows, learn_chunk, table_order

# Longer steps reach the optimum sooner along correlated columns, and leave more noise. A
# classifier's curvature is mostly well under its bound.
_BOOST_SQUARED, _BOOST_LOGISTIC = 0.5, 1.0
# These describe a run of `fit`, and not the model that a stream has made of it.
_OF_A_FIT = ("history_", "dual_gap_", "rank_", "singular_", "_spectrum")
# Broadcasting takes longer than the step on a row.
_constant = functools.lru_cache(maxsize=64)(np.broadcast_to)


def _spread(value: Array | float, shape: Any) -> Array:
    return _constant(value, shape) if isinstance(value, float) else np.broadcast_to(value, shape)


class _Streaming(LinearModel):
    def _check_chunk(self, X: Any, sample_weight: Any) -> tuple[Design, Array]:
        X = check_features(self, X, reset="coef_" not in vars(self))
        X = X if sparse.issparse(X) else np.ascontiguousarray(X)
        design = Design(X, 1)
        values = X.data if design.is_sparse else X.ravel()
        with np.errstate(all="ignore"):
            if not math.isfinite(values.dot(values)):
                design.require_squares(np.einsum("i,i", values, values, dtype=np.float64))
        return design, check_weights(sample_weight, X)

    def _weight_so_far(self) -> float:
        return vars(self).get("_stream", {}).get("weight", 0.0)

    def _learn(
        self, chunk: Chunk, l2: Array, l1: float, grows: bool, origin: Any, start: Array
    ) -> tuple[Array, Array]:
        """Return the new coefficients and intercepts. `start` has the intercepts of a new model."""
        shape = (len(l2), chunk.design.n_features)
        limits = self._limits(shape[1])
        lower, upper = (_spread(side, shape[1]) for side in limits or (-math.inf, math.inf))
        factors, origin = _spread(self._factors(shape[1]), shape[1]), _spread(origin, shape)
        if "coef_" in vars(self):
            coef, intercept = self._coefficients()
            if coef.shape != shape:
                raise ValueError(f"y has {shape[0]} targets, but the model has {len(coef)}.")
        else:
            coef, intercept = origin, start
        state = vars(self).get("_stream") or after_rows(0, 0.0)
        order = table_order(chunk.design)
        if limits is not None:
            coef = np.clip(coef, lower, upper, order=order)
        elif chunk.design.is_sparse and "columns" in state:
            # A sparse chunk may have far fewer entries than a copy would.
            coef = np.require(coef, None, [order, "A", "W"])
        else:
            coef = coef.copy(order)
        if chunk.loss.weights.any():
            penalty = StreamPenalty(l2, float(l1), factors, lower, upper, origin, grows)
            kinks, solver = bool(l1) or limits is not None, resolve_solver(self.solver)
            state = learn_chunk(
                solver, self._settings(), state, chunk, penalty, kinks, coef, intercept
            )
        self._stream = state
        for name in _OF_A_FIT:
            self.__dict__.pop(name, None)
        return coef, intercept


class StreamingRegressor(_Streaming, LinearRegressor):
    n_iter_: Any

    def _stream_penalty(self, shape: tuple[int, int], weight: float) -> tuple[Any, ...]:
        """Return the L2 terms, the L1 term, whether they grow with `weight`, and their origin."""
        raise NotImplementedError

    @fit_method
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take a stochastic gradient step for each row of a chunk, in random order.

        The model approaches the one that `fit` gives on all rows so far, those of an earlier `fit`
        included. Steps come from the data, unless `solver` is an `SGD` with a `step_size`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        design, weights = self._check_chunk(X, sample_weight)
        y = check_targets(self, y, design.n_rows)
        targets, fit_intercept = y.reshape(len(y), -1), bool(self.fit_intercept)
        shape, weight = (targets.shape[1], design.n_features), self._weight_so_far() + weights.sum()
        l2, l1, grows, origin = self._stream_penalty(shape, weight)
        start = np.zeros(shape[0])
        with np.errstate(over="ignore"):
            if "coef_" not in vars(self) or not math.isfinite(np.vdot(y, y)):
                start = standardise(targets, weights, fit_intercept).center
                if fit_intercept and origin is not None:
                    start = start - origin @ (weights @ design.X) / weights.sum()
        loss = SquaredLoss(targets.flatten(), weights)
        chunk = Chunk(design, loss, fit_intercept, 1.0, _BOOST_SQUARED)
        coef, intercept = self._learn(
            chunk, l2, l1, grows, 0.0 if origin is None else origin, start
        )
        if y.ndim == 1:
            coef, intercept = coef[0], intercept[0]
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept if fit_intercept else 0.0, 1
        return self


class StreamingClassifier(_Streaming, LinearClassifier):
    l1_ratio: float | None

    def _inverse_strength(self) -> float:
        """Return C, however it was spelled."""
        raise NotImplementedError

    def _number_labels(self, y: Any, classes: Any, n_rows: int) -> Array:
        """Set or check `classes_`, and return each label's place in it."""
        if "coef_" not in vars(self):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self.classes_ = unique_labels(classes)
            if len(self.classes_) < 2:
                raise ValueError(f"classes must hold at least 2 classes; got {classes!r}.")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on the last call to partial_fit, was: "
                f"{self.classes_!r}"
            )
        found, labels = check_labels(self, y, n_rows, whole=False)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in found.tolist() if label not in places]:
            raise ValueError(f"y has labels that are not in classes: {unknown[:5]!r}.")
        return np.array([places[label] for label in found.tolist()])[labels]

    @fit_method
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take a stochastic gradient step for each row of a chunk, in random order.

        The model approaches the one that `fit` gives on all rows so far, those of an earlier `fit`
        included. Steps come from the data, unless `solver` is an `SGD` with a `step_size`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            All labels of the stream. The first call needs them.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        if isinstance(self.class_weight, str):
            raise ValueError(
                'class_weight="balanced" needs all of y, so partial_fit cannot use it. Pass a '
                "dict, such as one from sklearn.utils.class_weight.compute_class_weight."
            )
        design, weights = self._check_chunk(X, sample_weight)
        labels = self._number_labels(y, classes, design.n_rows)
        if self.class_weight is not None:
            weights *= self._class_weights(np.bincount(labels, weights))[labels]
        width = score_count(len(self.classes_))
        loss: Any = SoftmaxLoss(labels, weights)
        if width == 1:
            loss = LogisticLoss(2.0 * labels - 1.0, weights)
        curvature = 0.25 if width == 1 else 0.5
        chunk = Chunk(design, loss, bool(self.fit_intercept), curvature, _BOOST_LOGISTIC)
        C, ratio = self._inverse_strength(), self._l1_ratio(self.l1_ratio)
        self.coef_, self.intercept_ = self._learn(
            chunk, np.full(width, (1.0 - ratio) / C), ratio / C, False, 0.0, np.zeros(width)
        )
        self.n_iter_ = np.ones(1, np.int32)
        return self
