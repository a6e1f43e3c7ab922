"""Linear models and CRFs for scikit-learn, on one solver backend."""

from . import solvers
from .estimators.l1_map import L1MAPRegressor
from .estimators.linear_regression import HybridLinearRegression
from .estimators.logistic import HybridLogisticRegression
from .images import minimize_energy

__all__ = [
    "HybridLinearRegression",
    "HybridLogisticRegression",
    "L1MAPRegressor",
    "minimize_energy",
    "solvers",
]

# Pickles name the public path, so they survive a change of the files behind it.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
