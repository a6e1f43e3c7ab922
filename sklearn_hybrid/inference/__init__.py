"""Standard errors, intervals and p-values of unpenalised linear and logistic fits."""

from .errors import standard_errors
from .table import CoefficientTable

__all__ = ["CoefficientTable", "standard_errors"]
