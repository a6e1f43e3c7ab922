"""Penalised least squares, for every regressor."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ..kernels.compiler import Array
from ..objectives.design import Design
from ..objectives.giant_rows import giant_rows
from ..objectives.least_squares import LeastSquares
from ..objectives.penalties import Penalty
from ..objectives.targets import Standardised, standardise
from ..solvers.base import Result
from .easing import Easing
from .inputs import check_features, check_targets, check_weights
from .large_data import LargeRegressionData
from .large_inputs import is_large, partition
from .large_predictions import by_partition, large_score
from .linear_model import Coordinates, LinearModel, shifts
from .stream_state import after_rows


class RegressionData(NamedTuple):
    design: Design
    targets: Array  # (n_rows, n_targets)
    weights: Array
    flat: bool  # whether y was one-dimensional
    gram: Array | None = None  # of the design with these weights, if it is known

    def minus(self, origin: Array) -> RegressionData:
        """Return the data with ``X @ origin.T`` taken off the targets."""
        return self._replace(targets=self.targets - shifts(self.design, origin))

    def objective(
        self, design: Design, group: slice, own: Standardised, penalty: Penalty
    ) -> LeastSquares:
        """`own` has the targets in `group`."""
        objective = LeastSquares(design, own.targets, self.weights, penalty, own.null_value)
        if self.gram is not None and design is self.design:
            objective.set_gram(self.gram)
        return objective


class Solution(NamedTuple):
    coef: Array  # (n_targets, n_features)
    intercept: Array
    result: Result
    objective: LeastSquares


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    def _check_data(self, X: Any, y: Any, sample_weight: Any) -> RegressionData:
        if is_large(X):
            parts = partition(self, X, y, sample_weight)
            self._require_room(math.prod(getattr(y, "shape", ())[1:]), 0, X.shape[1], X.shape[1])
            return cast(Any, LargeRegressionData(parts, X.shape[1], bool(self.fit_intercept)))
        X = check_features(self, X, reset=True)
        y = check_targets(self, y, X.shape[0])
        weights = check_weights(sample_weight, X)
        targets = y.reshape(len(y), -1)
        design = self._design(X, weights, targets.shape[1])
        return RegressionData(design, targets, weights, y.ndim == 1)

    def _solve(
        self, data: RegressionData, l2: Array, l1: float, unit: float, origin: Array | None = None
    ) -> list[Solution]:
        """Minimise ``Σ s·res²/2 + l2·|v|²/2 + l1·|v|₁`` for ``v = coef - origin``, and set `coef_`.

        `l2` and `origin` have an entry for each target. See `_minimize` for `unit`.
        """
        data = data if origin is None else data.minus(origin)
        design, targets, weights = data.design, data.targets, data.weights
        n_targets, d = targets.shape[1], design.n_features
        earlier = self._earlier(n_targets, d)
        self._stream = after_rows(design.n_rows, weights.sum())
        if origin is not None:
            earlier = earlier and (earlier[0] - origin, earlier[1])
        limits = self._limits(d)
        smooth = not l1 and limits is None
        coordinates = Coordinates(design, self._is_isotropic())
        groups = [slice(k, k + 1) for k in range(n_targets)]
        if smooth and len(set(l2.tolist())) == 1:
            groups = [slice(0, n_targets)]

        solutions: list[Solution] = []

        def attributes(coef: Array, intercept: Array) -> dict[str, Any]:
            if origin is not None:
                coef = coef + origin if limits is None else np.clip(coef + origin, *limits)
            if data.flat:
                coef, intercept = coef[0], intercept[0]
            return {"coef_": coef, "intercept_": intercept if design.intercept else 0.0}

        def so_far(group: slice, center: Array, scale: Array, w: Array) -> dict[str, Any]:
            # Targets whose turn has not come are predicted by their mean.
            coef = np.zeros((n_targets, d))
            intercept = standardise(targets, weights, design.intercept).center
            for k, solution in enumerate(solutions):
                coef[k], intercept[k] = solution.coef[0], solution.intercept[0]
            table, bias = coordinates.to_coefficients(w)
            coef[group], intercept[group] = table * scale[:, None], bias * scale + center
            return attributes(coef, intercept)

        def posed_on(group: slice, own: Standardised, design: Design) -> LeastSquares:
            shift = 0.0 if origin is None else origin[group.start]
            penalty = self._penalty(design, len(own.scale), l2[group.start], l1, shift)
            return data.objective(design, group, own, penalty)

        def run(group: slice, own: Standardised) -> tuple[LeastSquares, Result]:
            seen, posed = (
                partial(so_far, group, own.center, own.scale),
                partial(posed_on, group, own),
            )
            if coordinates.is_wide and smooth:
                objective = posed(coordinates.design)
                w = np.zeros(objective.n_params)
                if len(groups) == 1 and (result := self._shortcut(objective, w, unit, seen)):
                    return objective, result
                coordinates.take_row_space(weights)
            objective = posed(coordinates.design)
            if solutions:
                objective.reuse(solutions[0].objective)
            w = np.zeros(objective.n_params)
            if earlier is not None:
                coef, intercept = earlier[0][group], earlier[1][group] - own.center
                w = coordinates.to_parameters(coef / own.scale[:, None], intercept / own.scale)
            result = self._minimize(objective, w, unit, seen)
            # A smooth fit needs no second start: it measures from X what a Gram matrix loses.
            if l1 and self._is_in_doubt(result) and (start := self._eased(data, posed)):
                again = self._minimize(objective, coordinates.to_parameters(*start), unit, seen)
                result = again if again.value <= (1.0 + self.tol) * result.value else result
            return objective, result

        for group in groups:
            own = standardise(targets[:, group], weights, design.intercept)
            center, scale, (objective, result) = own.center, own.scale, run(group, own)
            w = result.w
            if objective.unpenalised:
                w = objective.minimum_norm(w, result.passes)
            coef, intercept = coordinates.to_coefficients(w)
            if len(scale) > 1:
                coef *= scale[:, None]
            solutions.append(Solution(coef, intercept * scale + center, result, objective))

        coef, intercept = solutions[0][:2]
        if len(solutions) > 1:
            coef = np.concatenate([solution.coef for solution in solutions])
            intercept = np.concatenate([solution.intercept for solution in solutions])
        self.__dict__.update(attributes(coef, intercept))
        return solutions

    def _eased(
        self, data: RegressionData, posed: Callable[[Design], LeastSquares]
    ) -> tuple[Array, Array] | None:
        """Return coefficients to start from, if X is in memory and has giant rows."""
        if not isinstance(data.design, Design):
            return None
        design = data.design.on_matrix(data.design.X, data.weights, robust=True)
        rows, sizes = giant_rows(posed(design))
        if not len(rows):
            return None
        easing = Easing(design, data.weights, rows, sizes)
        objective = posed(design.on_matrix(easing.X, data.weights))
        w = self._minimize(objective, np.zeros(objective.n_params)).w
        return easing.undo(*Coordinates(objective.design, False).to_coefficients(w), np.asarray)

    @by_partition
    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        scores = self._scores(X)
        return scores[:, 0] if np.ndim(self.coef_) == 1 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, averaged over the targets."""
        if is_large(X):
            return large_score(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)
