"""Penalised logistic regression, for every classifier."""

import math
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.utils._param_validation import Hidden, Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from ..kernels.compiler import Array
from ..kernels.probabilities import probabilities
from ..kernels.threads import part_count, run_slices, thread_count
from ..objectives.logistic import score_count
from ..solvers.base import Result
from .giant_fits import fit_around
from .inputs import check_features, check_labels, check_weights
from .large_data import LargeClassificationData
from .large_inputs import is_large
from .large_predictions import by_partition, large_score
from .linear_model import LinearModel
from .logistic_problem import ClassificationData, Fit, LogisticProblem
from .stream_state import after_rows

SEPARATED = (
    "The classes are perfectly separable by unpenalised features, so the likelihood has no "
    "maximum: the coefficients give a separating direction, but their size is arbitrary. Use a "
    "finite C, and no penalty_factor of 0, to resolve the separation."
)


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
        has_giants: bool = False, final: bool = True,
    ) -> Fit:  # fmt: skip
        """Callbacks see the runs that are `final`."""
        problem = LogisticProblem(self, data)
        objective = problem.objective(C, l1_ratio)
        unit = C if math.isfinite(C) else 1.0

        def attributes(w: Array) -> dict[str, Any]:
            coef, intercept = problem.coefficients(objective.centred(w))
            return {"coef_": coef, "intercept_": intercept}

        result, shown = None, attributes if final else None
        if not l1_ratio / C and problem.row_space_pays(C):
            if objective.is_penalised and not objective.tiny:
                start = problem.start(objective, earlier)
                result = self._shortcut(objective, start, unit, shown)
            if result is None:
                problem.coordinates.take_row_space(data.weights)
                objective = problem.objective(C, l1_ratio)
        if result is None:
            objective.has_giants = has_giants
            result = self._minimize(objective, problem.start(objective, earlier), unit, shown)
        w = objective.centred(result.w)
        if problem.width > 1:
            excess = 0.5 * (objective.penalty.l2 @ (result.w - w) ** 2)
            result.history["objective"][-1:] -= unit * excess
        separated = objective.is_separated(result.w, result.value / unit)
        fit = Fit(*problem.coefficients(w), result, SEPARATED if separated else None)
        if has_giants or not self._is_in_doubt(result):
            return fit

        def solve(posed: ClassificationData, earlier: Any, has_giants: bool) -> Fit:
            return self._solve(posed, C, l1_ratio, earlier, has_giants, final)

        rows, sizes = objective.giant_rows()
        return fit_around(solve, data, rows, sizes, fit, unit, self.tol) if len(rows) else fit

    def _fit_at(
        self, data: ClassificationData, C: float, l1_ratio: float, earlier: Any
    ) -> tuple[Result, str | None]:
        """Set the coefficients. Return the solver's result, and what to warn of, if anything."""
        self._stream = after_rows(data.design.n_rows, data.totals.sum())
        fit = self._solve(data, C, l1_ratio, earlier)
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        return fit.result, fit.complaint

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
