"""Label images: energy minimisation on a pixel grid."""

from .energy import EnergyResult, minimize_energy

__all__ = ["EnergyResult", "minimize_energy"]
