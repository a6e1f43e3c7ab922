"""The lasso and the elastic net, tuned along their paths."""

from functools import reduce
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, column_or_1d
from sklearn.utils._param_validation import Interval

from ..kernels.compiler import Array
from ..objectives.grams import gram
from ..objectives.least_squares import LeastSquares
from ..objectives.targets import standardise
from ..solvers.base import Solver
from .base import FRACTION, fit_method
from .cross_validation import Fold, PathModel, Runs, as_grid, for_each_fold, held_out_scores
from .l1_map import SparseRegressor
from .regressor import RegressionData
from .shared_docs import with_shared_docs

# The most entries that the Gram matrices of all folds may have together: 0.4 GB.
_GRAM_ENTRIES = 5e7


def _test_grams(data: RegressionData, folds: list[Fold]) -> list[Array] | None:
    """Return each test set's Gram matrix, if those sum to the training sets' and are worth it."""
    design, owner = data.design, np.full(data.design.n_rows, -1)
    size = design.n_lines
    if design.is_sparse or size > design.n_rows or len(folds) * size**2 > _GRAM_ENTRIES:
        return None
    for k, fold in enumerate(folds):
        owner[fold.test] = k
    if owner.min() < 0 or any((f.counts != (owner != k)).any() for k, f in enumerate(folds)):
        return None
    batches = (np.flatnonzero(owner == k) for k in range(len(folds)))
    return [gram(design, data.weights[rows], rows, None, False) for rows in batches]


@with_shared_docs
class L1MAPRegressorCV(SparseRegressor, PathModel):
    """`L1MAPRegressor` with `alpha` and `l1_ratio` chosen by cross-validation.

    Swaps in for `LassoCV` and `ElasticNetCV`. It takes one target.

    Parameters
    ----------
    l1_ratio : float or list of float, default=1.0
        The L1 shares to try. ``ElasticNetCV()`` is ``l1_ratio=0.5``.
    eps : float, default=1e-3
        The least alpha of an automatic grid, as a share of the largest.
    alphas : int or array-like, default=100
        The strengths to try, or how many. An automatic grid falls geometrically from the least
        alpha at which the model is empty.
    {cv}
    scoring : str or callable, default=None
        What to maximise. None minimises the mean squared error.
    prior_mean : array-like of shape (n_features,), default=None
        The centre of the prior.
    {linear_parameters}
    {solver_parameters}
    warm_start : bool, default=False
        Start the final fit from the previous one. Paths always use warm starts.
    precompute, copy_X, selection
        {no_effect}

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The chosen penalty.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The grid, in falling order. An automatic grid has a row for each of several `l1_ratio`.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        Held-out mean squared errors.
    score_path_ : ndarray of the same shape
        Held-out values of `scoring`; minus `mse_path_` without one.
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    dual_gap_ : float
    n_iter_ : int
        Of the final fit, like `history_`.
    {input_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_hybrid import L1MAPRegressorCV
    >>> round(L1MAPRegressorCV().fit(*load_diabetes(return_X_y=True)).alpha_, 4)
    0.0038
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SparseRegressor._parameter_constraints,
        **PathModel._parameter_constraints,
        "l1_ratio": [FRACTION, "array-like"],
        "eps": [Interval(Real, 0, None, closed="neither")],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like"],
    }
    eps: float
    alphas: Any

    def __init__(
        self,
        *,
        l1_ratio: Any = 1.0,
        eps: float = 1e-3,
        alphas: Any = 100,
        cv: Any = None,
        scoring: Any = None,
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
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
    ) -> None:
        self._store(locals())

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every penalty on every fold, then fit all the data with the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in training and in scoring.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter.

        Returns
        -------
        self
        """
        self._require_loaded(X)
        given = self._check_data(X, y, sample_weight)
        y = given.targets[:, 0] if given.flat else column_or_1d(given.targets, warn=True)
        given = given._replace(flat=True)
        origin = self._origin(1, given.design.n_features)
        data = given if origin is None else given.minus(origin)
        shift = 0.0 if origin is None else origin[0]
        ratios = as_grid("l1_ratio", self.l1_ratio, 0.0, 1.0)
        grids = self._grids(data, ratios, shift)
        folds = self._folds(data.design, y, data.weights, groups)
        grams = _test_grams(data, folds)

        errors, scores = np.empty((2, *grids.shape, len(folds)))

        def fit_fold(k: int, runs: Runs) -> None:
            fold = folds[k]
            summed = None if grams is None else reduce(np.add, grams[:k] + grams[k + 1 :])
            scorer = None
            if self.scoring is not None:
                rows = X if hasattr(self, "feature_names_in_") else data.design.X
                weights = None if sample_weight is None else data.weights
                scorer = self._scorer(rows, y, weights, fold.test)
            for r, ratio in enumerate(ratios):
                path = self._fold_path(
                    data._replace(gram=summed), fold, ratio, grids[r], shift, runs
                )
                for places, coef, intercept in path:
                    errors[r, places, k] = _squared_errors(data, fold.test, coef, intercept)
                    scores[r, places, k] = (
                        -errors[r, places, k]
                        if scorer is None
                        else list(map(scorer, coef + shift, intercept, strict=True))
                    )

        # A user's scorer is called from one thread only.
        n_parts = self._folds_at_once(data.design, 1) if self.scoring is None else 1
        short = for_each_fold(fit_fold, len(folds), n_parts)
        r, best = divmod(int(np.nanargmax(scores.mean(axis=2))), grids.shape[1])
        self.alpha_, self.l1_ratio_ = float(grids[r, best]), float(ratios[r])
        self.alphas_ = grids if len(ratios) > 1 and isinstance(self.alphas, Integral) else grids[0]
        self.mse_path_, self.score_path_ = errors.squeeze(), scores.squeeze()
        given = given._replace(gram=None if grams is None else reduce(np.add, grams))
        self._report([*short, *self._fit_at(given, self.alpha_, self.l1_ratio_)])
        return self

    def _grids(self, data: RegressionData, ratios: Array, shift: Array | float) -> Array:
        """Return a row of falling alphas for each ratio."""
        if not isinstance(self.alphas, Integral):
            alphas = as_grid("alphas", self.alphas, 0.0, np.finfo(float).max)
            return np.tile(-np.sort(-alphas), (len(ratios), 1))
        if not ratios.all():
            raise ValueError("l1_ratio=0 has no automatic grid: give alphas as a list.")
        design, weights = data.design, data.weights
        targets = standardise(data.targets, weights, design.intercept).targets
        terms = self._penalty(design, 1, 0.0, 1.0, shift).terms
        l1, lower, upper = (array[: design.n_features] for array in terms)
        pull = design.transposed(targets, weights)[: design.n_features, 0] / weights.sum()
        if not np.isfinite(pull).all():
            design.require_finite()
        allowed = (l1 > 0.0) & np.where(pull > 0.0, upper > 0.0, lower < 0.0)
        tops = (np.abs(pull[allowed]) / l1[allowed]).max(initial=0.0) / ratios
        if not tops.all():
            return np.full((len(ratios), int(self.alphas)), np.finfo(float).resolution)
        return np.outer(tops, -np.sort(-np.geomspace(1.0, self.eps, int(self.alphas))))

    def _fold_path(
        self,
        data: RegressionData,
        fold: Fold,
        ratio: float,
        alphas: Array,
        shift: Array | float,
        runs: Runs,
    ) -> Any:
        """Yield places in `alphas`, with their coefficients less `shift` and their intercepts."""
        design, d = data.design, data.design.n_features
        data = data._replace(weights=data.weights * fold.counts)
        total = float(data.weights.sum())
        standardised = standardise(data.targets, data.weights, design.intercept)
        penalty = self._penalty(design, 1, total * (1.0 - ratio), total * ratio, shift)
        objective: LeastSquares = data.objective(design, slice(0, 1), standardised, penalty)
        for places, W, _ in self._path(objective, alphas, np.zeros(objective.n_params), runs):
            intercept = W[:, d:].sum(axis=1) + standardised.center - W[:, :d] @ design.center
            yield places, W[:, :d], intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _squared_errors(data: RegressionData, test: Array, coef: Array, intercept: Array) -> Array:
    targets, weights, total = data.targets[test], data.weights[test], np.zeros(len(coef))
    for rows, scores in held_out_scores(data.design, test, coef, intercept):
        scores -= targets[rows]
        total += weights[rows] @ np.square(scores, out=scores)
    return total / weights.sum()
