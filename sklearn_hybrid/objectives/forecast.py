"""Whether conjugate gradients on a rounded copy will solve a ridge sooner than a Gram matrix.

They do if the spectrum is flat but for a few large eigenvalues, which cost a product each. The
inner products of a few rows of X, or columns if it is wide, show both before any copy is made.
"""

import math

import numpy as np

from ..kernels.compiler import Array
from ..kernels.conjugate import Allowance
from .design import Design
from .rounded import product_seconds, rounding_seconds

# The nats by which the residual must fall, and the passes beyond those of a Gram matrix's steps.
_NATS, _PASSES = 30.0, 3.0
# The fewest and the most lines of the sample. Half of its eigenvalues may count as large.
_FEWEST_LINES, _MOST_LINES = 40, 128
# Under this share of the diagonal, `tol` times an L2 term is too near the rounding of a residual.
_LEAST_PENALTY = 2e-12


def penalty_vouches(l2: float, diagonal: float, tol: float) -> bool:
    """Tell whether, beside a Gram matrix's `diagonal`, rounding lets `l2` bound a ridge's error."""
    return l2 * min(tol, 1e-6) > _LEAST_PENALTY * diagonal


def allowance(design: Design, scale: Array, share: float, seconds: float) -> Allowance | None:
    """Return what the iterations may spend to take less than `seconds`; None if they will not.

    The matrix is that of the shorter side of X times `scale`. The data makes up a `share` of its
    diagonal, and the penalty the rest.
    """
    spare = seconds - rounding_seconds(design) - _PASSES * design.sweep_seconds(1)
    products = spare / product_seconds(design)
    aspect = len(scale) / max(design.n_rows, design.n_features)
    if not _products(aspect * share**2, 0.0) < products < math.inf:
        return None
    G = _sample_gram(design, scale, int(min(max(products / 2.5, _FEWEST_LINES), _MOST_LINES)))
    squares = G.diagonal()
    if not np.isfinite(squares).all():
        return None
    # Uneven lines count as fewer. They also widen the sample's spectrum, unless they are evened
    # out; but where strong factors make them uneven, evening them out widens it instead.
    aspect *= float(np.mean(squares**2))
    for lengths in (np.ones(len(G)), np.sqrt(squares + 1e-30)):
        values = np.linalg.eigvalsh(G / lengths / lengths[:, None])
        needed = _needed(values, len(scale), aspect, share)
        if needed.min() < products:
            return Allowance(int(needed.argmin()), _NATS / products, int(products))
    return None


def _sample_gram(design: Design, scale: Array, size: int) -> Array:
    """Return the inner products of about `size` evenly spaced lines, with a mean diagonal of 1."""
    step = max(max(design.X.shape) // size, 1)
    if design.n_lines <= design.n_rows:
        lines = design.X[::step] - design.center
    else:
        lines = (design.X[:, ::step] - design.center[::step]).T
    lines *= scale
    G = lines @ lines.T
    return G / G.diagonal().mean()


def _needed(values: Array, side: int, aspect: float, share: float) -> Array:
    """Return the products needed if 0, 1, ... of a sample's ascending eigenvalues are large."""
    counts = np.arange(len(values) // 2 + 1)
    sizes = len(values) - counts
    means, squares = (np.cumsum(v)[::-1][counts] / sizes for v in (values, values**2))
    # Sampling alone gives the others a relative variance of ``sizes / side``.
    variances = np.maximum((squares / means**2 - 1.0) * side / sizes - 1.0, 0.0)
    parts = (means * share / (means * share + 1.0 - share)) ** 2
    return counts + _products(aspect * parts, variances * parts)


def _products(aspect: Array | float, variance: Array | float) -> Array:
    """On independent columns of this `aspect`, a product shrinks the residual by its root.

    A relative `variance` among the true eigenvalues slows that down.
    """
    return 2.0 * _NATS / -np.log(np.clip(1.0 - (1.0 - aspect) / (1.0 + variance), 1e-9, 1 - 1e-9))
