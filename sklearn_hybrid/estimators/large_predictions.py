"""Predictions and scores on input that is read a partition at a time."""

import copy
import functools
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from ..kernels.compiler import Array
from ..kernels.threads import thread_count
from ..objectives.partitions import Terms
from .inputs import check_targets, require_rows
from .large_data import moments, read_weights
from .large_inputs import (
    align,
    as_matrix,
    check_columns,
    is_dask,
    is_large,
    slice_edges,
)


class _Predictor:
    """Applies a method to a block, with the model as it is now."""

    def __init__(self, model: Any, X: Any, method: str) -> None:
        check_is_fitted(model, "coef_")
        check_columns(model, X, reset=False)
        self.model, self.method = copy.copy(model), method
        # The names have been checked, and blocks are worked on side by side.
        for name in ("feature_names_in_", "history_", "_skl_callbacks", "_stream"):
            vars(self.model).pop(name, None)
        self.model = copy.deepcopy(self.model)
        self.model.n_jobs = 1
        self.empty = self(np.zeros((1, X.shape[1])))[:0]

    def __call__(self, block: Any) -> Array:
        if not block.shape[0]:
            return self.empty
        if hasattr(block, "columns"):
            block = block.to_numpy(np.float64, na_value=math.nan)
        block = np.asarray(block) if isinstance(block, np.memmap) else as_matrix(block)
        return getattr(self.model, self.method)(block)


def by_partition[F: Callable[..., Any]](method: F) -> F:
    """Decorate a prediction method: on a Dask collection it returns a lazy Dask array."""

    @functools.wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if not is_large(X):
            return method(self, X)
        predictor = _Predictor(self, X, method.__name__)
        if is_dask(X):
            from .dask_inputs import map_rows

            return map_rows(predictor, X, predictor.empty)
        return np.concatenate([predictor(X[a:b]) for a, b in pairwise(slice_edges(X))])

    return cast(F, predict)


def _tag(sequences: Any, model: Any, method: str) -> list[Any]:
    return list(getattr(model, method)(list(sequences)))


def by_bag[F: Callable[..., Any]](method: F) -> F:
    """Decorate a method with a result for each sequence: on a Dask bag it returns a lazy bag."""

    @functools.wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if not (is_dask(X) and hasattr(X, "pluck")):
            return method(self, X)
        from dask import delayed

        check_is_fitted(self, "state_weights_")
        model = copy.copy(self).set_params(n_jobs=1)
        return X.map_partitions(_tag, delayed(model, traverse=False), method.__name__)

    return cast(F, predict)


def _compare(predictor: _Predictor, index: int, X: Any, y: Any, given: Any) -> Terms:
    require_rows("y", len(y), X.shape[0], index)
    if not len(y):
        return {}
    predicted, weights = predictor(X), read_weights(index, y, given)
    if is_classifier(predictor.model):
        right = weights.any() and accuracy_score(
            y, predicted, normalize=False, sample_weight=weights
        )
        return {index: (weights.sum(), float(right))}
    y = check_targets(predictor.model, y, len(y)).reshape(len(y), -1)
    errors = weights @ (y - predicted.reshape(y.shape)) ** 2
    return {index: (*moments(y, weights), errors)}


def large_score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy or the mean R², from sums over the partitions."""
    job = functools.partial(_compare, _Predictor(model, X, "predict"))
    others = {"y": y, "sample_weight": sample_weight}
    found = align(X, others, thread_count(model.n_jobs)).total(job).values()
    if not any(entry[0] for entry in found):
        raise ValueError("There is no sample with a positive weight to score.")
    totals, *rest = map(np.array, zip(*found, strict=True))
    if is_classifier(model):
        return float(rest[0].sum() / totals.sum())
    means, variances, errors = rest
    total, _, between = moments(means, totals)
    squares, errors = totals @ variances + total * between, errors.sum(axis=0)
    # A constant target scores one if it is met, and otherwise zero.
    unexplained = np.divide(errors, squares, out=np.sign(errors), where=squares > 0.0)
    return float(1.0 - unexplained.mean())
