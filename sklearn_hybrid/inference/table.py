"""The result of `standard_errors`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.compiler import Array

_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "lower", "upper")


@dataclass(frozen=True, eq=False, repr=False)
class CoefficientTable:
    """Estimates with their uncertainty. Printing it shows a row for each.

    The six columns have shape (n_terms,), or (n_outputs, n_terms) where `outputs` is set.

    Attributes
    ----------
    names : ndarray of str, of shape (n_terms,)
        ``"intercept"``, if the model has one, and then the features.
    outputs : ndarray of shape (n_outputs,), or None
        For a two-dimensional y, the numbers of its columns. For three or more classes, those
        after the first: their coefficients are log-odds against the first.
    estimate, std_error : ndarray
    statistic : ndarray
        Their ratio.
    p_value : ndarray
        Two-sided, for a true value of zero.
    lower, upper : ndarray
        The ends of the interval.
    confidence : float
    degrees_of_freedom : float
        Of Student's t; infinite where the normal distribution is used.
    covariance : ndarray of shape (estimate.size, estimate.size)
        Of ``estimate.ravel()``.
    """

    names: Array
    outputs: Array | None
    estimate: Array
    std_error: Array
    statistic: Array
    p_value: Array
    lower: Array
    upper: Array
    confidence: float
    degrees_of_freedom: float
    covariance: Array

    def to_dict(self) -> dict[str, Array]:
        """Return flat columns, from which pandas or polars makes a frame."""
        labels: dict[str, Any] = {"term": self.names}
        if self.outputs is not None:
            labels = {
                "output": np.repeat(self.outputs, len(self.names)),
                "term": np.tile(self.names, len(self.outputs)),
            }
        return labels | {name: getattr(self, name).ravel() for name in _COLUMNS}

    def __repr__(self) -> str:
        columns = []
        for name, values in self.to_dict().items():
            numeric = name in _COLUMNS
            cells = [name, *(f"{v:.4g}" if numeric else str(v) for v in values)]
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
        return "\n".join(map("  ".join, zip(*columns, strict=True)))
