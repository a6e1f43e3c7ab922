"""The training data of a linear model, when it is read a partition at a time.

A first round reads only y and the weights. It leaves a few weighted rows that have the same totals,
means and variances as the targets; the estimators take these for the targets themselves.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.validation import _check_sample_weight

from ..kernels.compiler import Array
from ..objectives.design import Design
from ..objectives.least_squares import LeastSquares
from ..objectives.logistic import LogisticObjective, score_count
from ..objectives.multinomial import MultinomialObjective
from ..objectives.partitioned_design import PartitionedDesign
from ..objectives.partitioned_models import (
    PartitionedLeastSquares,
    PartitionedLogistic,
)
from ..objectives.partitions import Partitions, Terms
from ..objectives.penalties import Penalty
from ..objectives.targets import Standardised
from .inputs import check_labels, check_targets, require_rows
from .large_inputs import partition, read_features
from .linear_model import shifts


def read_weights(index: int, y: Any, given: Any) -> Array:
    """Return the weights of a partition. They may all be zero."""
    if given is None or not len(y):
        return np.ones(len(y))
    if np.ndim(given):
        require_rows("sample_weight", len(given), len(y), index)
    return _check_sample_weight(
        given if np.ndim(given) else float(given),
        y,
        dtype=np.float64,
        ensure_non_negative=True,
        allow_all_zero_weights=True,
        copy=True,
    )


def _read(
    n_features: int, convert: Any, index: int, X: Any, y: Any, given: Any
) -> tuple[Any, Array, Array] | None:
    require_rows("y", len(y), X.shape[0], index)
    if not len(y):
        return None
    X = read_features(X, n_features, index)
    targets, weights = convert(X, y, read_weights(index, y, given))
    if weights.any():
        return X, targets, weights
    Design(X, 1).require_finite()
    return None


def _survey(partitions: Partitions, job: Any) -> tuple[dict[int, Any], Array]:
    """Return what `job` finds in each partition that has rows, and every partition's rows."""
    found = partitions.total(job)
    if not found:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    rows = np.zeros(partitions.count, np.int64)
    rows[list(found)] = [entry[0] for entry in found.values()]
    return {index: entry[1:] for index, entry in found.items()}, rows


def _distinct(y: Any) -> tuple[Array, Array | None]:
    """Return values and each row's place among them, which spares text a Python loop; or y."""
    if hasattr(y, "factorize") and y.dtype.kind not in "fiub":
        places, values = y.factorize()
        if places.min() < 0:
            raise ValueError("Input y contains NaN.")
        return np.asarray(values), places
    return y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, input_name="y"), None


def _count_classes(index: int, X: None, y: Any, given: Any) -> Terms:
    if not len(y):
        return {}
    values, places = _distinct(y)
    classes, labels = check_labels(BaseEstimator(), values, len(values), whole=False)
    labels = labels if places is None else labels[places]
    totals = np.bincount(labels, read_weights(index, y, given), len(classes))
    return {index: (len(y), classes, totals)}


class _Labels(NamedTuple):
    """Numbers the labels among the classes that have weight, and applies the class weights."""

    classes: Array
    numbers: Array
    factors: Array

    def __call__(self, X: Any, y: Any, weights: Array) -> tuple[Array, Array]:
        values, places = _distinct(y)
        if len(self.classes) == 2:
            labels = (values == self.classes[1]).astype(np.int64)
        else:
            labels = np.searchsorted(self.classes, values)
        labels = labels if places is None else labels[places]
        if (self.factors == 1.0).all():
            return labels, weights
        return self.numbers[labels], weights * self.factors[labels]


class LargeClassificationData:
    """Stands in for `ClassificationData`, with a row for each class. Sets `classes_`."""

    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any) -> None:
        partitions = partition(model, X, y, sample_weight)
        found, rows = _survey(partitions.without_first(), _count_classes)
        try:
            classes = np.unique(np.concatenate([own for own, _ in found.values()]))
        except TypeError as error:
            raise ValueError(f"The labels in y cannot be sorted: {error}.") from None
        model.classes_, self.labels = classes, np.arange(len(classes))
        table = np.zeros((partitions.count, len(classes)))
        for index, (own, totals) in found.items():
            table[index, np.searchsorted(classes, own)] = totals
        factors = np.ones(len(classes))
        if model.class_weight is not None and table.any():
            factors = model._class_weights(table.sum(axis=0))
        self.weights = self.totals = table.sum(axis=0) * factors
        model._require_two_classes(self.totals)

        model._require_room(score_count(len(classes)), 0, X.shape[1], X.shape[1])

        present = self.weights > 0.0
        self._table = (table * factors)[:, present]
        convert = _Labels(classes, np.maximum(np.cumsum(present) - 1, 0), factors * present)
        read = partial(_read, model.n_features_in_, convert)
        totals, intercept = self._table.sum(axis=1), bool(model.fit_intercept)
        self.design = PartitionedDesign(partitions, read, rows, totals, intercept, robust=True)

    def objective(self, design: Any, labels: Array, totals: Array, penalty: Penalty) -> Any:
        kind = LogisticObjective if len(totals) == 2 else MultinomialObjective
        return PartitionedLogistic(design, partial(kind, totals=totals), penalty, self._table)


def _targets(origin: Array | None, X: Any, y: Any, weights: Array) -> tuple[Array, Array]:
    """Return ``y - X @ origin.T``, with a column for each target, and the weights."""
    targets = check_targets(BaseEstimator(), y, len(weights)).reshape(len(weights), -1)
    return targets if origin is None else targets - shifts(Design(X, 1), origin), weights


def moments(targets: Array, weights: Array) -> tuple[float, Array, Array]:
    """Return the total weight, and each column's weighted mean and variance."""
    total = float(weights.sum())
    mean = targets[weights.argmax()]
    mean = mean + weights @ (targets - mean) / (total or 1.0)
    return total, mean, weights @ (targets - mean) ** 2 / (total or 1.0)


def _target_moments(origin: Array | None, index: int, X: Any, y: Any, given: Any) -> Terms:
    if not len(y):
        return {}
    if origin is not None:
        require_rows("y", len(y), X.shape[0], index)
        X = read_features(X, origin.shape[1], index)
    targets, weights = _targets(origin, X, y, read_weights(index, y, given))
    return {index: (len(y), np.ndim(y) == 1, *moments(targets, weights))}


def _least_squares(
    group: slice,
    center: Array,
    scale: Array,
    design: Design,
    y: Array,
    weights: Array,
    penalty: Penalty,
) -> LeastSquares:
    targets = (y[:, group] - center) / scale
    null_value = 0.5 * float(np.einsum("ik,ik->i", targets, targets) @ weights)
    return LeastSquares(design, targets, weights, penalty, null_value)


class LargeRegressionData:
    """Stands in for `RegressionData`, with two rows for each partition."""

    def __init__(
        self, partitions: Partitions, n_features: int, intercept: bool, origin: Array | None = None
    ) -> None:
        source = partitions.without_first() if origin is None else partitions
        found, rows = _survey(source, partial(_target_moments, origin))
        flat, weights, means, variances = map(np.array, zip(*found.values(), strict=True))
        if not weights.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        self.flat, deviations = bool(flat[0]), np.sqrt(variances)
        with np.errstate(all="ignore"):
            self.targets = np.vstack([means - deviations, means + deviations])
        self.weights = np.tile(0.5 * weights, 2)
        totals = np.zeros(partitions.count)
        totals[list(found)] = weights
        read = partial(_read, n_features, partial(_targets, origin))
        self.design = PartitionedDesign(partitions, read, rows, totals, intercept)

    def minus(self, origin: Array) -> LargeRegressionData:
        design = self.design
        return LargeRegressionData(design.partitions, design.n_features, design.intercept, origin)

    def objective(self, design: Any, group: slice, own: Standardised, penalty: Penalty) -> Any:
        make = partial(_least_squares, group, own.center, own.scale)
        return PartitionedLeastSquares(design, make, penalty, own.null_value)
