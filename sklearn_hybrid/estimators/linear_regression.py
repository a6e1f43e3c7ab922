"""Least squares and ridge regression."""

import functools
import math
from typing import Any, ClassVar, Self

import numpy as np

from ..kernels.compiler import Array
from ..objectives.least_squares import LeastSquares, singular_values
from ..solvers.base import Solver
from .base import NON_NEGATIVE, fit_method
from .regressor import LinearRegressor
from .shared_docs import with_shared_docs
from .streaming import StreamingRegressor


@with_shared_docs
class HybridLinearRegression(StreamingRegressor):
    """Minimise ``Σ s·(y - Xw - b)² + alpha·‖w‖²``: swaps in for `LinearRegression` and `Ridge`.

    Where several coefficient vectors fit equally well, the shortest is returned.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=0.0
        Strength of the ridge penalty. ``Ridge()`` is ``alpha=1.0``.
    {linear_parameters}
    {solver_parameters}
    {warm_start}
    copy_X : bool, default=True
        {no_effect}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        Rank of the centred X. Set for dense X without a penalty or bounds.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        Its singular values; there with `rank_`, and computed when first read.
    n_iter_ : int
    {input_attributes}

    Examples
    --------
    >>> from sklearn_hybrid import HybridLinearRegression
    >>> HybridLinearRegression().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).coef_
    array([2.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearRegressor._parameter_constraints,
        "alpha": [NON_NEGATIVE, "array-like"],
        "copy_X": ["boolean"],
    }

    def __init__(
        self,
        alpha: Any = 0.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        bounds: Any = None,
        penalty_factor: Any = None,
        solver: str | Solver = "hybrid",
        tol: float = 1e-6,
        max_iter: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        copy_X: bool = True,
    ) -> None:
        self._store(locals())

    def _alphas(self, n_targets: int) -> Array:
        alpha = np.asarray(self.alpha, np.float64).ravel()
        if len(alpha) not in (1, n_targets):
            raise ValueError(
                f"The number of targets and of penalties differ: alpha has {len(alpha)} entries "
                f"for {n_targets} targets."
            )
        if not all(0.0 <= value < math.inf for value in alpha.tolist()):
            raise ValueError("alpha must be finite and not negative.")
        return alpha + np.zeros(n_targets)

    def _stream_penalty(self, shape: tuple[int, int], weight: float) -> tuple[Any, ...]:
        return self._alphas(shape[0]), 0.0, False, None

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        data = self._check_data(X, y, sample_weight)
        solutions = self._solve(data, self._alphas(data.targets.shape[1]), 0.0, unit=2.0)
        self.n_iter_ = max(solution.result.n_iter for solution in solutions)
        self._set_rank(solutions[0].objective, min(data.design.n_rows, data.design.n_features))
        self._report([solution.result for solution in solutions])
        return self

    def _set_rank(self, objective: LeastSquares, size: int) -> None:
        for name in ("rank_", "singular_", "_spectrum"):
            self.__dict__.pop(name, None)
        if (root := objective.spectral_root()) is not None:
            self._spectrum = root, objective.design.intercept, size
            self.rank_ = min(len(root) - objective.design.intercept, size)

    @functools.cached_property
    def singular_(self) -> Array:
        """The singular values of the centred X. They can cost several times the fit."""
        if (spectrum := vars(self).get("_spectrum")) is None:
            raise AttributeError("singular_ needs a fit of dense X without a penalty or bounds.")
        root, intercept, size = spectrum
        values = singular_values(root, intercept)[:size]
        self.__dict__.pop("_spectrum", None)
        return np.append(values, np.zeros(size - len(values)))

    def __getstate__(self) -> dict[str, Any]:
        # A pickle has the singular values, and not the square matrix that they come from.
        getattr(self, "singular_", None)
        return super().__getstate__()
