"""Logistic regression."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval

from ..objectives.logistic import score_count
from ..solvers.base import Solver
from .base import FRACTION, NON_NEGATIVE, fit_method
from .classifier import LinearClassifier
from .shared_docs import with_shared_docs
from .streaming import StreamingClassifier


@with_shared_docs
class HybridLogisticRegression(StreamingClassifier):
    """Minimise ``C·Σ s·logloss + r·‖w‖₁ + (1 - r)/2·‖w‖²``: swaps in for `LogisticRegression`.

    Three or more classes get the multinomial loss.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "l2" and "l1" overrule `l1_ratio`, and None overrules `C`.
    C : float, default=1.0
        Inverse strength of the penalty; ``np.inf`` for none.
    alpha : float, default=None
        The strength ``1 / C``, as scikit-learn spells it. Give it or `C`, not both.
    l1_ratio : float, default=0.0
        The L1 share r of the penalty.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights, class by class.
    {linear_parameters}
    {solver_parameters}
    {warm_start}
    dual, intercept_scaling
        {no_effect}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    {input_attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_hybrid import HybridLogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(HybridLogisticRegression().fit(X, y).score(X, y), 3)
    0.958
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearClassifier._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "alpha": [NON_NEGATIVE, None],
        "l1_ratio": [FRACTION, None],
    }
    C: float
    alpha: float | None = None

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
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
    ) -> None:
        self._store(locals())

    def _is_pure_l1(self) -> bool:
        return isinstance(self.l1_ratio, Real) and self.l1_ratio == 1

    def _inverse_strength(self) -> float:
        if self.alpha is not None and self.C != 1.0:
            raise ValueError("Give either C or alpha, which is 1 / C, not both.")
        if vars(self)["penalty"] is None or self.alpha == 0.0:
            return math.inf
        return self.C if self.alpha is None else 1.0 / self.alpha

    @fit_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        known = getattr(self, "classes_", None)
        data = self._check_data(X, y, sample_weight)
        earlier, n_classes = None, len(self.classes_)
        if self.warm_start and (known is None or np.array_equal(known, self.classes_)):
            earlier = self._earlier(score_count(n_classes), data.design.n_features)
        C = self._inverse_strength()
        result, complaint = self._fit_at(data, C, self._l1_ratio(self.l1_ratio), earlier)
        self.n_iter_ = np.array([result.n_iter], np.int32)
        self._report([result], complaint)
        return self
