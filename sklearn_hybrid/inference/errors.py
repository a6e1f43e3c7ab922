"""`standard_errors`: what it accepts, and the table that it makes."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import assert_all_finite
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from ..estimators.inputs import check_features, check_labels, check_targets, check_weights
from ..estimators.linear_regression import HybridLinearRegression
from ..estimators.logistic import HybridLogisticRegression
from ..kernels.compiler import Array
from ..kernels.memory import require_memory
from . import covariance
from .basis import Basis
from .table import CoefficientTable

_CONSTRAINTS = {
    "kind": [StrOptions({"classical", "sandwich"})],
    "confidence": [Interval(Real, 0, 1, closed="neither")],
    "frequency_weights": ["boolean"],
}
# Matrices of the covariance's size that are alive at once, an eigensolver's work space included.
_MATRICES = 8


def standard_errors(
    model: HybridLinearRegression | HybridLogisticRegression,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    kind: str = "classical",
    confidence: float = 0.95,
    frequency_weights: bool = True,
) -> CoefficientTable:
    """Return standard errors, intervals and p-values of an unpenalised fit.

    They come from the exact Hessian at the optimum. The estimates are the model's own, taken the
    rest of the way there by Newton steps; the model is not changed.

    Parameters
    ----------
    model : HybridLinearRegression or HybridLogisticRegression
        Fitted with ``alpha=0`` or ``C=np.inf``, and without bounds.
    X, y, sample_weight
        The data that it was fitted on.
    kind : {"classical", "sandwich"}, default="classical"
        "classical" trusts the model: constant noise, or the logistic likelihood. "sandwich" is the
        Huber-White estimate (HC0), which needs only independent rows.
    confidence : float, default=0.95
        The level of the intervals.
    frequency_weights : bool, default=True
        Whether a weight counts repeated rows. If False, each row is one observation, and its
        weight is an inverse variance or, with the sandwich, a sampling weight.

    Returns
    -------
    CoefficientTable
        Classical least squares uses Student's t, and everything else the normal distribution.

    Raises
    ------
    ValueError
        If the fit is penalised or bounded, X is rank-deficient, the classes are separable, or the
        model is not at the optimum for this data.

    Examples
    --------
    >>> from sklearn_hybrid import HybridLinearRegression, standard_errors
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 4.0, 8.0]
    >>> standard_errors(HybridLinearRegression().fit(X, y), X, y).std_error.round(3)
    array([0.794, 0.424])
    """
    validate_parameter_constraints(_CONSTRAINTS, locals(), "standard_errors")
    _require_unpenalised(model)
    X = check_features(model, X, reset=False)
    assert_all_finite(X, input_name="X")
    weights = check_weights(sample_weight, X)
    count = float(weights.sum() if frequency_weights else np.count_nonzero(weights))
    names, terms = _terms(model)
    _require_room(terms, int(np.count_nonzero(weights)), count)
    repeats = weights if frequency_weights else np.ones(len(weights))

    if isinstance(model, HybridLogisticRegression):
        targets = _labels(model, y, weights)
        if kind == "classical" and (model.class_weight is not None or not frequency_weights):
            raise ValueError(
                "With class_weight or frequency_weights=False the objective is not a likelihood, "
                'so classical errors do not hold. Use kind="sandwich".'
            )
        if model.class_weight is not None:
            weights = weights * model._class_weights(np.bincount(targets, weights))[targets]
        solve, freedom = covariance.logistic, math.inf
        outputs = model.classes_[1:] if len(model.classes_) > 2 else None
    else:
        targets = check_targets(model, y, X.shape[0]).reshape(X.shape[0], -1)
        if targets.shape[1] != terms.shape[1]:
            raise ValueError(f"y has {targets.shape[1]} targets; the model has {terms.shape[1]}.")
        solve = covariance.least_squares
        freedom = count - len(names) if kind == "classical" else math.inf
        outputs = np.arange(terms.shape[1]) if model.coef_.ndim == 2 else None

    # A row that stands for r observations of weight s / r adds r (s / r)² squared scores.
    score_weights = weights**2 / np.where(repeats > 0.0, repeats, 1.0)
    rows = covariance.Rows(weights, score_weights if kind == "sandwich" else None, count)
    with np.errstate(all="ignore"):
        basis = Basis(X, weights, bool(model.fit_intercept), names)
        terms, matrix = solve(basis, terms, targets, rows, model.tol)
        estimate = terms[:, 0] if outputs is None else terms.T
        error = np.sqrt(np.maximum(matrix.diagonal(), 0.0)).reshape(estimate.shape)
        statistic = estimate / error
    margin = -special.stdtrit(freedom, 0.5 * (1.0 - confidence)) * error
    return CoefficientTable(
        names=names,
        outputs=outputs,
        estimate=estimate,
        std_error=error,
        statistic=statistic,
        p_value=2.0 * special.stdtr(freedom, -np.abs(statistic)),
        lower=estimate - margin,
        upper=estimate + margin,
        confidence=confidence,
        degrees_of_freedom=freedom,
        covariance=matrix,
    )


def _require_unpenalised(model: Any) -> None:
    if isinstance(model, HybridLinearRegression):
        penalised, remedy = bool(np.any(model.alpha)), "alpha=0"
    elif isinstance(model, HybridLogisticRegression):
        penalised, remedy = math.isfinite(model._inverse_strength()), "C=np.inf"
    else:
        raise TypeError(
            "standard_errors needs an unpenalised HybridLinearRegression or "
            f"HybridLogisticRegression; got {type(model).__name__}. For a pipeline, pass its last "
            "step and the transformed X."
        )
    check_is_fitted(model, "coef_")
    if penalised and np.any(model._factors(model.n_features_in_)):
        raise ValueError(
            "The fit is penalised, which biases the coefficients, so intervals around them would "
            f"not hold their level. Fit with {remedy}."
        )
    limits = model._limits(model.n_features_in_)
    if limits is not None and np.isfinite(limits).any():
        raise ValueError(
            "The fit has bounds or positive=True, so its coefficients are not normally "
            "distributed. Fit without them."
        )


def _terms(model: Any) -> tuple[Array, Array]:
    """Return the names of the terms, and their values with a column for each output."""
    coef, intercept = model._coefficients()
    names = list(getattr(model, "feature_names_in_", (f"x{j}" for j in range(coef.shape[1]))))
    terms = coef.T.copy()
    if model.fit_intercept:
        names, terms = ["intercept", *names], np.vstack([intercept, terms])
    if isinstance(model, HybridLogisticRegression) and len(coef) > 1:
        terms = terms[:, 1:] - terms[:, :1]
    return np.array(names, object), terms


def _require_room(terms: Array, n_rows: int, count: float) -> None:
    if n_rows < len(terms):
        raise ValueError(f"X is rank-deficient: {n_rows} rows cannot identify {len(terms)} terms.")
    if count <= len(terms):
        raise ValueError(
            f"{count:g} observations leave no degrees of freedom for {len(terms)} terms. If the "
            "weights are not counts of rows, pass frequency_weights=False."
        )
    subject = f"The covariance of {terms.size:,} coefficients"
    require_memory(_MATRICES * 8.0 * terms.size**2, subject, "Use fewer features.")


def _labels(model: HybridLogisticRegression, y: Any, weights: Array) -> Array:
    classes, labels = check_labels(model, y, len(weights))
    if not np.array_equal(classes, model.classes_) or not np.bincount(labels, weights).all():
        raise ValueError(
            f"y must have rows of positive weight in each of the model's classes, "
            f"{model.classes_.tolist()}, and in no other."
        )
    return labels
