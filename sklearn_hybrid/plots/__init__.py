"""Plots of a fit, in the style of scikit-learn's displays."""

from .convergence import ConvergenceDisplay
from .path import PathDisplay

__all__ = ["ConvergenceDisplay", "PathDisplay"]
