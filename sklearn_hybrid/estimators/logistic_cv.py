"""Logistic regression, tuned along its paths."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, Options, StrOptions

from ..kernels.compiler import Array
from ..kernels.memory import require_memory
from ..objectives.logistic import score_count
from ..solvers.base import Result, Solver
from .base import fit_method
from .classifier import LinearClassifier
from .cross_validation import Fold, PathModel, Runs, as_grid, for_each_fold, held_out_scores
from .logistic_problem import ABSENT, ClassificationData, LogisticProblem
from .shared_docs import with_shared_docs


@with_shared_docs
class HybridLogisticRegressionCV(LinearClassifier, PathModel):
    """`HybridLogisticRegression` with `C` and `l1_ratio` chosen by cross-validation.

    Swaps in for ``LogisticRegressionCV(use_legacy_attributes=False)``.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The inverse strengths to try, or how many, spaced geometrically from 1e-4 to 1e4.
    alphas : int or array-like, default=None
        The strengths ``1 / Cs``, as scikit-learn spells them. Give them or `Cs`.
    l1_ratios : array-like, default=(0.0,)
        The L1 shares to try.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "l2" and "l1" overrule `l1_ratios`.
    {cv}
    scoring : str or callable, default=None
        What to maximise. None is accuracy.
    refit : bool, default=True
        Fit all the data with the penalty of the best mean score. Otherwise, average the best model
        of each fold.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights, class by class, in training and in scoring.
    {linear_parameters}
    {solver_parameters}
    warm_start : bool, default=False
        Start the final fit from the previous one, not from the mean of the folds' models.
    dual, intercept_scaling, use_legacy_attributes
        {no_effect} The last must be False.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The chosen penalty.
    Cs_, alphas_ : ndarray of shape (n_cs,)
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, n_rows_of_coef, n_dof)
        Each model's coefficients, followed by its intercept if there is one.
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    {input_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_hybrid import HybridLogisticRegressionCV
    >>> HybridLogisticRegressionCV(Cs=[0.01, 10.0]).fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearClassifier._parameter_constraints,
        **PathModel._parameter_constraints,
        "penalty": [StrOptions({"auto", "l2", "l1", "elasticnet", "deprecated"})],
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like", None],
        "l1_ratios": ["array-like", None],
        "refit": ["boolean"],
        "use_legacy_attributes": [Options(bool, {False})],
    }
    Cs: Any
    alphas: Any = None
    l1_ratios: Any
    refit: bool

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        l1_ratios: Any = (0.0,),
        penalty: str = "auto",
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        class_weight: Any = None,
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
        dual: bool = False,
        intercept_scaling: float = 1,
        use_legacy_attributes: bool = False,
    ) -> None:
        self._store(locals())

    @property
    def alpha_(self) -> float:
        """The chosen strength, ``1 / C_``."""
        return 1.0 / self.C_

    @property
    def alphas_(self) -> Array:
        """The strengths that were tried, ``1 / Cs_``."""
        return 1.0 / self.Cs_

    def _is_pure_l1(self) -> bool:
        return getattr(self, "l1_ratio_", None) == 1.0

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every penalty on every fold, and keep a model with the best.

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
        data = self._check_data(X, y, sample_weight)
        design, labels = data.design, data.labels
        weighted = sample_weight is not None or self.class_weight is not None
        self._set_grids()
        folds = self._folds(design, self.classes_[labels], data.weights, groups)
        width = score_count(len(self.classes_))
        shape = (len(folds), len(self.l1_ratios_), len(self.Cs_))
        needed = 8 * math.prod([*shape, width, design.n_lines])
        require_memory(needed, "coefs_paths_", "Use fewer folds, Cs or l1_ratios.")
        paths = np.zeros((*shape, width, design.n_features + 1))
        self.scores_, n_iter = np.empty(shape), np.zeros(shape, np.int32)

        def fit_fold(k: int, runs: Runs) -> None:
            for r, ratio in enumerate(self.l1_ratios_):
                self._fold_path(data, folds[k], ratio, paths[k, r], n_iter[k, r], runs)

        short = for_each_fold(fit_fold, len(folds), self._folds_at_once(design, width))
        for k, fold in enumerate(folds):
            models = paths[k].reshape(-1, width, design.n_features + 1)
            if self.scoring is None:
                scores = _accuracies(data, fold.test, models)
            else:
                scorer = self._scorer(
                    X if hasattr(self, "feature_names_in_") else design.X,
                    self.classes_[labels],
                    data.weights if weighted else None,
                    fold.test,
                )
                scores = np.array([scorer(model[:, :-1], model[:, -1]) for model in models])
            self.scores_[k] = scores.reshape(shape[1:])
        self.coefs_paths_, self.n_iter_ = paths[..., : design.n_lines], n_iter
        self._keep_best(data, paths, short)
        return self

    def _set_grids(self) -> None:
        if self.alphas is not None and not (isinstance(self.Cs, Integral) and self.Cs == 10):
            raise ValueError("Give either Cs or alphas, which are 1 / Cs, not both.")
        given = self.Cs if self.alphas is None else self.alphas
        if isinstance(given, Integral):
            self.Cs_ = np.logspace(-4, 4, int(given))
        elif self.alphas is None:
            self.Cs_ = as_grid("Cs", given, np.finfo(float).tiny, np.inf)
        else:
            with np.errstate(divide="ignore"):
                self.Cs_ = 1.0 / as_grid("alphas", given, 0.0, np.finfo(float).max)
        ratios = [None] if self.l1_ratios is None else as_grid("l1_ratios", self.l1_ratios, 0, 1)
        named = vars(self)["penalty"] in ("l1", "l2")
        self.l1_ratios_ = np.array([self._l1_ratio(r) for r in ratios[: 1 if named else None]])

    def _fold_path(
        self,
        data: ClassificationData,
        fold: Fold,
        ratio: float,
        out: Array,
        n_iter: Array,
        runs: Runs,
    ) -> None:
        """Fill `out` with the coefficients and the intercepts for each C, and `n_iter`."""
        data = data.reweighted(fold.counts)
        problem = LogisticProblem(self, data)
        if not ratio and problem.row_space_pays():
            problem.coordinates.take_row_space(data.weights)
        if len(problem.totals) == 1:
            only = np.zeros((1, data.design.n_features)), np.zeros(1)
            out[:] = np.column_stack(problem.with_absent(*only))
            return
        objective = problem.objective(1.0, ratio)
        if len(objective.giant_rows()[0]):
            self._fold_fits(data, ratio, out, n_iter, runs)
            return
        objective.on_path = True
        for places, W, counts in self._path(objective, self.alphas_, objective.start(), runs):
            n_iter[places] = counts
            for place, w in zip(places, W, strict=True):
                out[place] = np.column_stack(problem.coefficients(objective.centred(w)))

    def _fold_fits(
        self, data: ClassificationData, ratio: float, out: Array, n_iter: Array, runs: Runs
    ) -> None:
        """The same by separate fits, since a path cannot work around giant rows."""
        for place, C in enumerate(self.Cs_.tolist()):
            if runs.abandoned.is_set():
                return
            fit = self._solve(data, C, ratio, None, final=False)
            out[place], n_iter[place] = np.column_stack(fit[:2]), fit.result.n_iter
            if fit.result.status != "converged":
                runs.short.append(fit.result)

    def _keep_best(self, data: ClassificationData, paths: Array, runs: list[Result]) -> None:
        # Ties go to the first C, then to the first ratio.
        scores = self.scores_.transpose(0, 2, 1).reshape(len(paths), -1)
        if self.refit:
            scores = np.broadcast_to(np.nanmean(scores, axis=0), scores.shape)
        cs, ratios = np.divmod(np.nanargmax(scores, axis=1), len(self.l1_ratios_))
        count = 1 if self.refit else None
        self.C_ = float(self.Cs_[cs[:count]].mean())
        if self.alphas is not None and not self.refit:
            alpha = float(self.alphas_[cs].mean())
            self.C_ = 1.0 / alpha if alpha else math.inf
        self.l1_ratio_ = float(self.l1_ratios_[ratios[:count]].mean())
        models = paths[np.arange(len(paths)), ratios, cs]
        mean = models[..., :-1].mean(axis=0), _mean_intercepts(models[..., -1])
        if self.refit:
            earlier = self._earlier(*mean[0].shape) or mean
            result, complaint = self._fit_at(data, self.C_, self.l1_ratio_, earlier)
            self._report([*runs, result], complaint)
        else:
            self.coef_, self.intercept_ = mean
            self._report(runs)


def _mean_intercepts(intercepts: Array) -> Array:
    """Average over the folds that have the class; the others' stand for an infinite value."""
    real = np.ma.masked_where(np.abs(intercepts) == -ABSENT, intercepts)
    return real.mean(axis=0).filled(intercepts.mean(axis=0))


def _accuracies(data: ClassificationData, test: Array, models: Array) -> Array:
    labels, weights, total = data.labels[test, None], data.weights[test], np.zeros(len(models))
    lines = models.reshape(-1, models.shape[-1])
    for rows, scores in held_out_scores(data.design, test, lines[:, :-1], lines[:, -1].copy()):
        scores = scores.reshape(len(scores), len(models), -1)
        predicted = scores[..., 0] > 0.0 if scores.shape[2] == 1 else scores.argmax(axis=2)
        total += weights[rows] @ (predicted == labels[rows])
    return total / weights.sum()
