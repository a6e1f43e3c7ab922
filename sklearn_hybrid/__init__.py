"""Linear models and CRFs for scikit-learn, on one solver backend."""

from .images import minimize_energy

__all__ = ["minimize_energy"]
