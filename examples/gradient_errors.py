"""Gradient descent converges as fast as its gradient's errors shrink, up to its own rate.

    python examples/gradient_errors.py [picture.png]

This is the result of Friedlander and Schmidt on which the growing batch rests. The function is
strongly convex, with curvatures from MU to L, and the step is 1/L.
"""

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sklearn_hybrid import minimize
from sklearn_hybrid.solvers import SGD

type Array = NDArray[Any]

MU, L, N_STEPS = 0.1, 1.0, 200
CURVATURES = np.linspace(MU, L, 1000)
STEPS = np.arange(1, N_STEPS + 1)


def gaps(squared_errors: Array) -> Array:
    """Return the gap after each step, when step k's gradient is off by ``√squared_errors[k]``."""
    errors = np.random.default_rng(0).standard_normal((N_STEPS + 1, len(CURVATURES)))
    errors[:-1] *= (np.sqrt(squared_errors) / np.linalg.norm(errors[:-1], axis=1))[:, None]
    iterates: list[Array] = []

    def fun(x: Array) -> tuple[float, Array]:
        return 0.5 * x @ (CURVATURES * x), CURVATURES * x + errors[len(iterates)]

    result = minimize(
        fun,
        np.full(len(CURVATURES), 0.3),
        jac=True,
        solver=SGD(method="constant", step_size=1 / L),
        tol=0.0,
        max_iter=N_STEPS,
        callback=iterates.append,
    )
    return result.history["objective"]


def late_slope(x: Array, gap: Array) -> float:
    """Return the slope of the gap's logarithm against `x`, over the second half of a run."""
    return np.polyfit(x[N_STEPS // 2 :], np.log(gap[N_STEPS // 2 :]), 1)[0]


def main(path: str = "gradient_errors.png") -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for ratio in (0.97, 0.9, 0.5):
        gap = gaps(ratio**STEPS)
        print(f"|e|² = {ratio}^k: the gap falls as {np.exp(late_slope(STEPS, gap)):.3f}^k")
        (line,) = left.semilogy(STEPS, gap, label=f"|e|² = ${ratio}^k$")
        left.semilogy(STEPS, ratio**STEPS, ":", color=line.get_color())
    exact = gaps(np.zeros(N_STEPS))
    print(f"no errors: the gap falls as {np.exp(late_slope(STEPS, exact)):.3f}^k")
    left.semilogy(STEPS, exact, "k--", label="No errors")
    for power in (1.0, 2.0, 3.0):
        gap = gaps(STEPS**-power)
        print(f"|e|² = 1/k^{power:g}: the gap falls as 1/k^{-late_slope(np.log(STEPS), gap):.2f}")
        (line,) = right.loglog(STEPS, gap, label=f"|e|² = $k^{{-{power:g}}}$")
        right.loglog(STEPS, STEPS**-power, ":", color=line.get_color())
    left.set(title="Geometric errors", ylabel="Gap (solid) and |e|² (dotted)", ylim=(1e-21, 100))
    right.set(title="Polynomial errors")
    for axes in (left, right):
        axes.set(xlabel="Iteration k")
        axes.legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
