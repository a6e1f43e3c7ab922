"""Linear models and CRFs for scikit-learn, on one solver backend."""

from . import metrics, operators, scorers, solvers
from .estimators.chain_crf import ChainCRF
from .estimators.l1_map import L1MAPRegressor
from .estimators.l1_map_cv import L1MAPRegressorCV
from .estimators.lattice_crf import LatticeCRF
from .estimators.linear_regression import HybridLinearRegression
from .estimators.logistic import HybridLogisticRegression
from .estimators.logistic_cv import HybridLogisticRegressionCV
from .images import minimize_energy
from .inference import CoefficientTable, standard_errors
from .optimize import minimize
from .plots import ConvergenceDisplay, PathDisplay
from .sequences import WindowFeatures, encode_sequences, load_conll

# sklearn-crfsuite's name, for scripts that import its package as a whole.
CRF = ChainCRF

__all__ = [
    "CRF",
    "ChainCRF",
    "CoefficientTable",
    "ConvergenceDisplay",
    "HybridLinearRegression",
    "HybridLogisticRegression",
    "HybridLogisticRegressionCV",
    "L1MAPRegressor",
    "L1MAPRegressorCV",
    "LatticeCRF",
    "PathDisplay",
    "WindowFeatures",
    "encode_sequences",
    "load_conll",
    "metrics",
    "minimize",
    "minimize_energy",
    "operators",
    "scorers",
    "solvers",
    "standard_errors",
]

# Pickles name the public path, so they survive a change of the files behind it.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
