"""Class probabilities from scores."""

from .compiler import Array, kernel
from .elementary import exp


@kernel
def probabilities(scores: Array, out: Array) -> None:
    """One score a row gives two probabilities. With more scores, `out` is `scores` itself."""
    n, width = scores.shape
    if width == 1:
        for i in range(n):
            z = scores[i, 0]
            e = exp(-abs(z))
            likely = 1.0 / (1.0 + e)
            out[i, 0] = e * likely if z > 0.0 else likely
            out[i, 1] = likely if z > 0.0 else e * likely
        return
    for i in range(n):
        top = out[i, 0]
        for k in range(width):
            top = max(top, out[i, k])
        for k in range(width):
            out[i, k] -= top
    flat = out.ravel()
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
    for i in range(n):
        total = 0.0
        for k in range(width):
            total += out[i, k]
        for k in range(width):
            out[i, k] /= total
