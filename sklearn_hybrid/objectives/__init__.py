"""Data and a loss, turned into values, gradients and curvature on a batch."""
