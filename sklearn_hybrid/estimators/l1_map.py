"""The lasso and the elastic net, as MAP estimates."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import UNUSED

from ..kernels.compiler import Array
from ..solvers.base import Solver
from .base import FRACTION, NON_NEGATIVE, fit_method
from .inputs import per_feature
from .regressor import LinearRegressor, RegressionData
from .shared_docs import with_shared_docs
from .streaming import StreamingRegressor

_POSITIVE = Interval(Real, 0, None, closed="neither")


class SparseRegressor(LinearRegressor):
    """What `L1MAPRegressor` and its cross-validated form share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearRegressor._parameter_constraints,
        "prior_mean": ["array-like", Real, None],
        "precompute": ["boolean", "array-like", StrOptions({"auto"})],
        "copy_X": ["boolean"],
        "selection": [StrOptions({"cyclic", "random"})],
    }
    prior_mean: Any
    l1_ratio: Any
    dual_gap_: Any
    n_iter_: Any

    @property
    def penalty(self) -> str:
        """``"l1"`` or ``"elasticnet"``. `SelectFromModel` chooses its threshold by this."""
        ratio = getattr(self, "l1_ratio_", self.l1_ratio)
        return "l1" if np.allclose(ratio, 1.0) else "elasticnet"

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR matrix of shape (n_targets, n_features)."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _origin(self, n_targets: int, n_features: int) -> Array | None:
        if self.prior_mean is None:
            return None
        lines = self.prior_mean if np.ndim(self.prior_mean) == 2 else [self.prior_mean] * n_targets
        origin = np.array([per_feature("prior_mean", line, n_features) for line in lines])
        if len(origin) != n_targets or np.isinf(origin).any():
            raise ValueError(
                f"prior_mean must be finite, with a row for each of {n_targets} targets."
            )
        return origin

    def _fit_at(self, data: RegressionData, alpha: float, l1_ratio: float) -> list[Any]:
        """Set the coefficients, `dual_gap_` and `n_iter_`; return the solver's results."""
        total, n_targets = float(data.weights.sum()), data.targets.shape[1]
        l2 = np.full(n_targets, total * alpha * (1.0 - l1_ratio))
        origin = self._origin(n_targets, data.design.n_features)
        solutions = self._solve(data, l2, total * alpha * l1_ratio, 1.0 / total, origin)
        results = [solution.result for solution in solutions]
        # All targets share one run, or each has its own.
        by_target = results * (n_targets // len(results))
        gaps = np.array([result.gap * result.value for result in by_target])
        counts = [result.n_iter for result in by_target]
        self.dual_gap_, self.n_iter_ = (gaps[0], counts[0]) if n_targets == 1 else (gaps, counts)
        if n_targets == 1:
            self.coef_ = self.coef_.ravel()
        return results


@with_shared_docs
class L1MAPRegressor(SparseRegressor, StreamingRegressor):
    """The MAP estimate under a Gaussian likelihood and a Laplace prior.

    Swaps in for `Lasso` and `ElasticNet`. With sample weights s that sum to S, ``r = l1_ratio`` and
    ``v = w - prior_mean``, it minimises
    ``Σ s·(y - Xw - b)² / (2S) + alpha·(r·‖v‖₁ + (1 - r)/2·‖v‖²)``.

    Parameters
    ----------
    alpha : float, default=1.0
        Strength of the penalty.
    l1_ratio : float, default=1.0
        The L1 share of the penalty. ``ElasticNet()`` is ``l1_ratio=0.5``.
    prior_scale : float, default=None
        The scale of the Laplace prior. If given, it takes the place of `alpha`, which becomes
        ``noise_variance / (S · prior_scale)``.
    noise_variance : float, default=None
        The variance of the noise, for use with `prior_scale`; 1 if not given.
    prior_mean : array-like of shape (n_features,) or (n_targets, n_features), default=None
        The centre of the prior, such as the `coef_` of an earlier model.
    {linear_parameters}
    {solver_parameters}
    {warm_start}
    precompute, copy_X, selection
        {no_effect}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        The duality gap at the end, in the objective's units; an estimate where there is none.
    n_iter_ : int or list of int
    {input_attributes}

    Examples
    --------
    >>> from sklearn_hybrid import L1MAPRegressor
    >>> L1MAPRegressor(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2]).coef_
    array([0.85, 0.  ])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SparseRegressor._parameter_constraints,
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [FRACTION],
        "prior_scale": [_POSITIVE, None],
        "noise_variance": [_POSITIVE, None],
    }
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        prior_scale: float | None = None,
        noise_variance: float | None = None,
        prior_mean: Any = None,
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
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())

    def _alpha(self, total_weight: float) -> float:
        if self.prior_scale is None:
            if self.noise_variance is not None:
                raise ValueError("noise_variance needs prior_scale; together they replace alpha.")
            return self.alpha
        if self.alpha != 1.0:
            raise ValueError("Give either alpha or prior_scale, not both.")
        return (self.noise_variance or 1.0) / (total_weight * self.prior_scale)

    def _stream_penalty(self, shape: tuple[int, int], weight: float) -> tuple[Any, ...]:
        total = weight * self._alpha(weight)
        l2 = np.full(shape[0], total * (1.0 - self.l1_ratio))
        return l2, total * self.l1_ratio, self.prior_scale is None, self._origin(*shape)

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
        check_input : bool, default=True
            Accepted so that scikit-learn scripts run. The input is always checked.

        Returns
        -------
        self
        """
        data = self._check_data(X, y, sample_weight)
        self._report(self._fit_at(data, self._alpha(float(data.weights.sum())), self.l1_ratio))
        return self
