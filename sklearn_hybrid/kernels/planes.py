"""Planes ``c + g·v`` that lie under a convex loss, and their minima with an elastic-net penalty.

The least of ``g v + l1 |v| + l2 v² / 2`` is ``-excess(g)² / (2 l2)``.
"""

from .compiler import Array, borrowing_kernel, helper


@helper
def _excess(g: float, l1: float) -> float:
    return g - min(max(g, -l1), l1)


@borrowing_kernel
def best_mixture(new: Array, old: Array, rise: float, l1: float, l2: float) -> float:
    """Return the share of the `old` plane, whose ``c`` is `rise` more, with the highest minimum.

    That minimum is concave in the share, and without L1 a parabola: Newton's method finds its top.
    """
    share = 0.0
    for _ in range(3 if l1 else 1):
        slope, bend = rise * l2, 1e-300
        for j in range(len(new)):
            change = old[j] - new[j]
            excess = _excess(new[j] + share * change, l1)
            slope -= excess * change
            bend += change * change if excess != 0.0 else 0.0
        share = min(max(share + slope / bend, 0.0), 1.0)
    return share


@borrowing_kernel
def mix(new: Array, old: Array, share: float, l1: float) -> float:
    """``old = new + share · (old - new)``. Returns ``Σ excess(old)²``."""
    total = 0.0
    for j in range(len(new)):
        old[j] = new[j] + share * (old[j] - new[j])
        total += _excess(old[j], l1) ** 2
    return total
