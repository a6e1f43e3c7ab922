"""Newton's iterates for x² + exp(x) beside gradient descent's, and the three rates of convergence.

python examples/newton_and_rates.py [picture.png]
"""

import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import lambertw

from sklearn_hybrid import ConvergenceDisplay, minimize
from sklearn_hybrid.solvers import SGD

# 2x + exp(x) = 0 at x = -W(1/2).
ROOT = -lambertw(0.5).real


def value(x: Any) -> Any:
    return x**2 + np.exp(x)


def slope(x: Any) -> Any:
    return 2 * x + np.exp(x)


def curvature(x: Any) -> Any:
    return 2 + np.exp(x)


def main(path: str = "newton_and_rates.png") -> None:
    # On a function that is not a sum, SGD with a constant step is plain gradient descent.
    fixed_step = SGD(method="constant", step_size=0.1)
    by_newton, by_descent = [np.ones(1)], [np.ones(1)]
    newton = minimize(
        value, 1.0, jac=slope, hess=curvature, solver="newton", callback=by_newton.append
    )
    descent = minimize(value, 1.0, jac=slope, solver=fixed_step, callback=by_descent.append)
    print("k      Newton         f'(x)    step 0.1      f'(x)")
    for k, ((x,), (z,)) in enumerate(zip(by_newton[:5], by_descent[:5], strict=True)):
        print(f"{k} {x:z11.7f} {slope(x):13.10f} {z:11.7f} {slope(z):10.7f}")

    # x⁴ has no curvature at its minimum, so it is not strongly convex.
    flat = minimize(lambda x: x**4, 1.0, jac=lambda x: 4 * x**3, solver=fixed_step, max_iter=40)
    for run in (newton, descent):
        run.history["objective"] -= value(ROOT)
    runs = {
        "Sublinear: gradient descent on x⁴": flat,
        "Linear: gradient descent on x² + exp(x)": descent,
        "Superlinear: Newton on x² + exp(x)": newton,
    }

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    grid = np.linspace(-1.0, 1.1)
    left.plot(grid, value(grid), color="0.7")
    for name, iterates, style in [("Step 0.1", by_descent, "C1.:"), ("Newton", by_newton, "C2o--")]:
        left.plot(iterates, value(np.array(iterates)), style, label=name)
    left.set(xlabel="x", ylabel="x² + exp(x)")
    left.legend()
    ConvergenceDisplay.from_estimators(runs, optimum=0.0, x="iterations", ax=right)
    right.set(xlim=(0, 40), ylim=(1e-12, 10))
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
