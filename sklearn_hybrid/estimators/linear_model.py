"""What the linear estimators share: penalties by feature, coordinates, and prediction."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..kernels.compiler import Array
from ..kernels.memory import require_memory
from ..kernels.threads import serial_blas, thread_count
from ..objectives.design import Design
from ..objectives.linear import MAX_DENSE_SIZE
from ..objectives.penalties import Penalty
from ..objectives.row_space import RowSpace
from ..solvers.base import Result
from .base import SolverEstimator
from .inputs import check_features, per_feature

# Under this many features the row space saves less than it costs to set up.
_WIDE = 128
# With this many empty columns for each stored entry, dropping them pays for new indices.
_EMPTY_PER_ENTRY = 0.02
# What a fit holds for each coefficient and each score, and what a solver adds for each parameter.
_BYTES_PER_VALUE, _SOLVER_BYTES = 32, 160


class Coordinates:
    """The map between an estimator's coefficients and a solver's parameters.

    Parameters belong to centred columns. If the penalty is `isotropic`, a mostly empty sparse X
    keeps only its used columns, and a wide dense X may be given in a basis of its rows.

    Attributes
    ----------
    design : Design
        The matrix that the parameters multiply.
    is_wide : bool
        Whether `take_row_space` would save work.
    """

    def __init__(self, design: Design, isotropic: bool) -> None:
        self.original = self.design = design
        self._space: RowSpace | None = None
        self._used, self.is_wide = None, False
        n, d = design.n_rows, design.n_features
        if not (isotropic and isinstance(design, Design)):
            return
        if design.is_sparse:
            least_empty = max(_EMPTY_PER_ENTRY * design.X.nnz, d // 4, _WIDE)
            if d > least_empty and design.X.nnz:
                used = np.flatnonzero(design.stored_columns())
                if d - len(used) > least_empty:
                    self._used, self.design = used, design.on_columns(used)
        else:
            self.is_wide = n <= MAX_DENSE_SIZE and d > max(n, _WIDE)

    def take_row_space(self, weights: Array) -> None:
        """Change to a basis of the rows, if they resolve one. A penalty must then be smooth."""
        space, self.is_wide = RowSpace(self.design), False
        if space.coordinates is not None:
            reduced = Design(space.coordinates, self.design.n_threads)
            # The coordinates are those of centred rows.
            self.design = reduced.for_training(weights, self.design.intercept, reduced.center)
            self._space = space

    def to_parameters(self, coef: Array, intercept: Array) -> Array:
        """`coef` has shape (width, n_features)."""
        table, bias = np.ascontiguousarray(coef.T), intercept + coef @ self.original.center
        if self._space is not None:
            table = self._space.reduce(table)
        elif self._used is not None:
            table = table[self._used]
        return np.append(table, bias) if self.design.intercept else table.flatten()

    def to_coefficients(self, w: Array) -> tuple[Array, Array]:
        """Return `coef` of shape (width, n_features), and the intercepts."""
        table = w.reshape(self.design.n_lines, -1)
        bias = table[-1] if self.design.intercept else np.zeros(table.shape[1])
        table = table[: self.design.n_features]
        if self._space is not None:
            table = self._space.expand(table)
        elif self._used is not None:
            coef = np.zeros((table.shape[1], self.original.n_features))
            coef[:, self._used] = table.T
            return coef, bias - self.design.center @ table
        return table.T.copy(), bias - self.original.center.dot(table)


def shifts(design: Design, origin: Array) -> Array:
    """Return ``X @ origin.T``."""
    plain = Design(design.X, design.n_threads)
    scores = [plain.scores(line.copy(), np.zeros(1)) for line in origin]
    design.require_finite()
    return np.hstack(scores)


class LinearModel(SolverEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SolverEstimator._parameter_constraints,
        "fit_intercept": ["boolean"],
        "positive": ["boolean"],
        "bounds": [tuple, list, None],
        "penalty_factor": ["array-like", float, int, None],
    }
    fit_intercept: bool
    positive: bool
    bounds: Any
    penalty_factor: Any
    coef_: Any
    intercept_: Any

    def _require_room(self, width: int, n_rows: int, n_features: int, n_solved: int) -> None:
        """`width` is the number of targets or classes; `n_rows` counts those in memory."""
        needed = width * (_BYTES_PER_VALUE * (n_rows + n_features) + _SOLVER_BYTES * n_solved)
        subject = f"A model of {width:,} x {n_features:,} coefficients"
        require_memory(needed, subject, "Use fewer features, classes or targets.")

    def _design(self, X: Any, weights: Array, width: int, robust: bool = False) -> Design:
        # Wide, dense data is fitted in the space of its rows where the penalty allows it.
        n, d = X.shape
        self._require_room(width, n, d, d if sparse.issparse(X) else min(n, d))
        design = Design(X, thread_count(self.n_jobs))
        return design.for_training(weights, bool(self.fit_intercept), robust=robust)

    def _is_in_doubt(self, result: Result) -> bool:
        """Tell whether a run that the user did not cut short has ended without a certificate."""
        return not (
            result.certified or result.status == "stopped" or result.n_iter == self.max_iter
        )

    def _is_isotropic(self) -> bool:
        """Tell whether all features are treated alike, and are unbounded."""
        return self.penalty_factor is None and self.bounds is None and not self.positive

    def _factors(self, n_features: int) -> Array | float:
        if self.penalty_factor is None:
            return 1.0
        factors = per_feature("penalty_factor", self.penalty_factor, n_features)
        if (factors < 0.0).any() or np.isinf(factors).any():
            raise ValueError("penalty_factor must be finite and not negative.")
        return factors

    def _limits(self, n_features: int) -> tuple[Array, Array] | None:
        if self.bounds is None and not self.positive:
            return None
        bounds = (None, None) if self.bounds is None else self.bounds
        if len(bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper); got {len(bounds)} entries.")
        lower, upper = (
            per_feature(f"The {side} of bounds", default if given is None else given, n_features)
            for side, given, default in zip(
                ("lower limit", "upper limit"), bounds, (-math.inf, math.inf), strict=True
            )
        )
        if self.positive:
            lower = np.maximum(lower, 0.0)
        crossed = np.flatnonzero((lower > upper) | (lower == math.inf) | (upper == -math.inf))
        if len(crossed):
            j = crossed[0]
            raise ValueError(
                f"The bounds of feature {j} leave no value: lower {lower[j]:g}, upper {upper[j]:g}"
                + (", with positive=True." if self.positive else ".")
            )
        return lower, upper

    def _penalty(
        self, design: Design, width: int, l2: float, l1: float, origin: Array | float = 0.0
    ) -> Penalty:
        """Return the penalty on the parameters, which are the coefficients minus `origin`."""
        d = design.n_features

        def spread(values: Array | float, at_intercept: float) -> Array:
            table = np.empty((design.n_lines, width))
            table[:d].T[:], table[d:] = values, at_intercept
            return table.ravel()

        factors, limits = self._factors(d), self._limits(d)
        return Penalty(
            spread(l2 * factors, 0.0),
            spread(l1 * factors, 0.0) if l1 else None,
            None if limits is None else spread(limits[0] - origin, -math.inf),
            None if limits is None else spread(limits[1] - origin, math.inf),
        )

    def _coefficients(self) -> tuple[Array, Array]:
        """Return `coef_` as (width, n_features) and `intercept_` as (width,), however stored."""
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        coef = np.atleast_2d(np.asarray(coef, np.float64))
        return coef, np.zeros(len(coef)) + self.intercept_

    def _earlier(self, width: int, n_features: int) -> tuple[Array, Array] | None:
        """Return the coefficients to start from, if `warm_start` is on and they fit."""
        if self.warm_start and hasattr(self, "coef_"):
            self.__dict__.setdefault("intercept_", 0.0)  # a script may set the coefficients alone
            coef, intercept = self._coefficients()
            if coef.shape == (width, n_features):
                return coef, intercept
        return None

    def _scores(self, X: Any) -> Array:
        """Return ``X @ coef_.T + intercept_``, of shape (n_rows, width)."""
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        coef, intercept = self._coefficients()
        design = Design(check_features(self, X, reset=False), thread_count(self.n_jobs))
        if coef.shape[1] != design.n_features:
            raise ValueError(f"coef_ has {coef.shape[1]} features, but X has {design.n_features}.")
        if len(coef) == 1:
            scores = design.scores(np.require(coef[0], requirements=["C", "W"]), intercept)
        else:
            with serial_blas:
                scores = design.scores(coef.T.copy(), intercept)
        if not np.isfinite(scores).all():
            design.require_finite()
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
