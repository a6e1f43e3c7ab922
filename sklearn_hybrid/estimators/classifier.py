"""Penalised logistic regression, for every classifier."""

import math
from numbers import Real
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.utils._param_validation import Hidden, Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from ..kernels.compiler import Array
from ..kernels.probabilities import probabilities
from ..kernels.threads import part_count, run_slices, thread_count
from ..objectives.design import OVERHEAD_SECONDS, Design
from ..objectives.grams import row_gram_seconds
from ..objectives.logistic import LogisticObjective, score_count
from ..objectives.multinomial import MultinomialObjective
from ..objectives.penalties import Penalty
from ..solvers.base import Result
from .giant_fits import fit_around
from .inputs import check_features, check_labels, check_weights
from .large_data import LargeClassificationData
from .large_inputs import is_large
from .large_predictions import by_partition, large_score
from .linear_model import Coordinates, LinearModel
from .stream_state import after_rows

# Up to this many rows, and half the columns, their inner products cost less than they save: with
# two classes, and with the dearer and more numerous passes of many.
_ROW_SPACE_ROWS = (1000, 3000)
# If C times a row's squared length is under the first number, a fit is short anyway, and the inner
# products save it only about the second number of passes.
_EASY_LENGTH, _EASY_PASSES = 200.0, 12.0
# The intercept of a class without weight, whose true value is minus infinity.
ABSENT = -1e6

SEPARATED = (
    "The classes are perfectly separable by unpenalised features, so the likelihood has no "
    "maximum: the coefficients give a separating direction, but their size is arbitrary. Use a "
    "finite C, and no penalty_factor of 0, to resolve the separation."
)


class ClassificationData(NamedTuple):
    design: Design
    labels: Array
    weights: Array  # with the class weights
    totals: Array  # of the weights in each class

    def reweighted(self, factors: Array) -> ClassificationData:
        weights = self.weights * factors
        totals = np.bincount(self.labels, weights, len(self.totals))
        return self._replace(weights=weights, totals=totals)

    def objective(
        self, design: Design, labels: Array, totals: Array, penalty: Penalty
    ) -> LogisticObjective:
        """`labels` count, and `totals` weigh, only the classes that have weight."""
        kind = LogisticObjective if len(totals) == 2 else MultinomialObjective
        return kind(design, labels, self.weights, totals, penalty)


class Fit(NamedTuple):
    C: float
    l1_ratio: float
    coef: Array
    intercept: Array
    value: float  # of the summed loss, and the penalty over C
    result: Result
    separated: bool


class LogisticProblem:
    """The objective of one data set, for the classes that have weight in it."""

    def __init__(self, model: LinearClassifier, data: ClassificationData) -> None:
        self.model, self.data, self.weights = model, data, data.weights
        self.present = data.totals > 0.0
        self.totals, self.labels = data.totals[self.present], data.labels
        self.complete = len(self.totals) == len(self.present)
        if not self.complete:
            self.labels = np.maximum(np.cumsum(self.present) - 1, 0)[data.labels]
        self.width = score_count(len(self.totals))
        self.coordinates = Coordinates(data.design, model._is_isotropic())

    def row_space_pays(self, C: float = math.inf) -> bool:
        """For a smooth penalty. Give `C` if it is the only one to be fitted."""
        if not self.coordinates.is_wide:
            return False
        design = self.data.design
        length = float(self.weights.mean() * design.spread().dot(design.spread()))
        saved = _EASY_PASSES * (design.sweep_seconds(self.width) + OVERHEAD_SECONDS)
        if C * length < _EASY_LENGTH and row_gram_seconds(design, False) > saved:
            return False
        return design.n_rows <= min(_ROW_SPACE_ROWS[self.width > 1], design.n_features // 2)

    def objective(self, C: float, l1_ratio: float) -> LogisticObjective:
        design = self.coordinates.design
        penalty = self.model._penalty(design, self.width, (1.0 - l1_ratio) / C, l1_ratio / C)
        return self.data.objective(design, self.labels, self.totals, penalty)

    def start(self, objective: LogisticObjective, earlier: tuple[Array, Array] | None) -> Array:
        """Return the `earlier` coefficients as parameters, unless the null model is better."""
        if earlier is not None and self.complete:
            w = objective.centred(self.coordinates.to_parameters(*earlier))
            if objective.loss_gradient(w, None)[0] < objective.null_value:
                objective.first_batch = objective.n_examples
                return w
        return objective.start()

    def coefficients(self, w: Array) -> tuple[Array, Array]:
        """Return `coef_` and `intercept_`, for all classes."""
        coef, intercept = self.coordinates.to_coefficients(w)
        if self.width > 1:
            intercept = intercept - intercept.sum() / self.width
        if self.complete:
            return coef, intercept
        if self.width == 1:
            coef, intercept = (
                np.vstack([-0.5 * coef, 0.5 * coef]),
                np.array([-0.5, 0.5]) * intercept,
            )
        return self.with_absent(coef, intercept)

    def with_absent(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Spread a row for each present class over all classes."""
        all_coef = np.zeros((len(self.present), coef.shape[1]))
        all_intercept = np.full(len(self.present), ABSENT)
        all_coef[self.present], all_intercept[self.present] = coef, intercept
        if len(self.present) == 2:
            return np.diff(all_coef, axis=0), np.diff(all_intercept)
        return all_coef, all_intercept


class _PenaltyName:
    """Reads as "l1" for a pure L1 model, however spelled: `SelectFromModel` looks for it."""

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        given = vars(model)["penalty"]
        is_auto = isinstance(given, str) and given == "auto"
        return "l1" if is_auto and model._is_pure_l1() else given

    def __set__(self, model: Any, value: Any) -> None:
        vars(model)["penalty"] = value


class LinearClassifier(ClassifierMixin, SparseCoefMixin, LinearModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "penalty": [
            StrOptions({"auto", "l2", "l1", "elasticnet"}),
            None,
            Hidden(StrOptions({"deprecated"})),
        ],
        "class_weight": [None, dict, StrOptions({"balanced"})],
        "dual": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    }
    penalty = _PenaltyName()
    class_weight: Any
    classes_: Array

    def _is_pure_l1(self) -> bool:
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters as they were given."""
        return {**super().get_params(deep), "penalty": vars(self)["penalty"]}

    def _l1_ratio(self, given: float | None) -> float:
        """Return the L1 share, which the name of a penalty overrules."""
        name = vars(self)["penalty"]
        if name == "elasticnet" and given is None:
            raise ValueError('l1_ratio must be given when penalty is "elasticnet".')
        return {"l1": 1.0, "l2": 0.0, None: 0.0}.get(name, given or 0.0)

    def _check_data(self, X: Any, y: Any, sample_weight: Any) -> ClassificationData:
        if is_large(X):
            return cast(Any, LargeClassificationData(self, X, y, sample_weight))
        X = check_features(self, X, reset=True)
        self.classes_, labels = check_labels(self, y, X.shape[0])
        weights = check_weights(sample_weight, X)
        totals = np.bincount(labels, weights)
        if self.class_weight is not None:
            factors = self._class_weights(totals)
            weights *= factors[labels]
            totals *= factors
        self._require_two_classes(totals)
        design = self._design(X, weights, score_count(len(self.classes_)), robust=True)
        return ClassificationData(design, labels, weights, totals)

    def _require_two_classes(self, totals: Array) -> None:
        counted = totals.nonzero()[0]
        if len(counted) < 2:
            found = f"only one class: {self.classes_[counted[0]]!r}" if len(counted) else "none"
            raise ValueError(
                f"{type(self).__name__} needs samples of at least 2 classes with positive weight, "
                f"but the data has {found}."
            )

    def _class_weights(self, totals: Array) -> Array:
        if isinstance(self.class_weight, str):
            return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0.0, totals, 1.0)
        factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.isfinite(factors) & (factors >= 0.0)).all():
            raise ValueError("class_weight must be finite and not negative.")
        return factors

    def _solve(
        self, data: ClassificationData, C: float, l1_ratio: float, earlier: Any,
        has_giants: bool = False,
    ) -> Fit:  # fmt: skip
        problem = LogisticProblem(self, data)
        objective = problem.objective(C, l1_ratio)
        unit = C if math.isfinite(C) else 1.0

        def attributes(w: Array) -> dict[str, Any]:
            coef, intercept = problem.coefficients(objective.centred(w))
            return {"coef_": coef, "intercept_": intercept}

        result = None
        if not l1_ratio / C and problem.row_space_pays(C):
            if objective.is_penalised and not objective.tiny:
                start = problem.start(objective, earlier)
                result = self._shortcut(objective, start, unit, attributes)
            if result is None:
                problem.coordinates.take_row_space(data.weights)
                objective = problem.objective(C, l1_ratio)
        if result is None:
            objective.has_giants = has_giants
            result = self._minimize(objective, problem.start(objective, earlier), unit, attributes)
        w = objective.centred(result.w)
        if problem.width > 1:
            excess = 0.5 * (objective.penalty.l2 @ (result.w - w) ** 2)
            result.history["objective"][-1:] -= unit * excess
        value = result.value / unit
        separated = objective.is_separated(result.w, value)
        fit = Fit(C, l1_ratio, *problem.coefficients(w), value, result, separated)
        cut_short = result.status == "stopped" or result.n_iter == self.max_iter
        if result.certified or cut_short or has_giants:
            return fit
        rows, sizes = objective.giant_rows()
        return fit_around(self, data, rows, sizes, fit) if len(rows) else fit

    def _fit_at(
        self, data: ClassificationData, C: float, l1_ratio: float, earlier: Any
    ) -> tuple[Result, str | None]:
        """Set the coefficients. Return the solver's result, and what to warn of, if anything."""
        self._stream = after_rows(data.design.n_rows, data.totals.sum())
        fit = self._solve(data, C, l1_ratio, earlier)
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        return fit.result, SEPARATED if fit.separated else None

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """Return the scores: of ``classes_[1]`` for two classes, else of every class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row of X."""
        scores = self.decision_function(X)
        places = (scores > 0.0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_.take(places)

    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities, of shape (n_samples, n_classes), in the order of `classes_`."""
        scores = self._scores(X)
        out = np.empty((len(scores), 2)) if scores.shape[1] == 1 else scores
        n_parts = part_count(thread_count(self.n_jobs), 3e-9 * out.size)
        run_slices(lambda a, b: probabilities(scores[a:b], out[a:b]), len(scores), n_parts)
        return out

    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`, finite even where it rounds to zero."""
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return special.log_expit(scores * np.array([-1.0, 1.0]))
        return special.log_softmax(scores, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        if is_large(X):
            return large_score(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)
