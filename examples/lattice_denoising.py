"""Denoise a binary image with a lattice CRF, and draw its marginals after 2 and 5 passes.

    python examples/lattice_denoising.py [picture.png]

The three methods are those of Friedlander and Schmidt's talk. The image is the X of Mark Schmidt's
UGM toolbox if SKLEARN_HYBRID_DATA names the data folder, and otherwise a drawn one.
"""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import LatticeCRF
from sklearn_hybrid.solvers import SGD, Hybrid

type Array = NDArray[Any]
N_IMAGES, PASSES = 50, (2, 5)


def clean_image() -> Array:
    if folder := os.environ.get("SKLEARN_HYBRID_DATA"):
        return np.load(Path(folder, "ugm_x", "X.npz"))["X"].astype(int)
    down, across = np.abs(np.indices((32, 32)) - 15.5)
    return ((np.abs(down - across) > 3) | (down > 11)).astype(int)


class StopAfter(FitCallback):
    """A scikit-learn callback that ends a fit after a number of iterations."""

    def __init__(self, iterations: int) -> None:
        self.left = iterations

    def on_fit_task_end(self, estimator: LatticeCRF, context: Any) -> bool:
        self.left -= 1
        return self.left <= 0


def quasi_newton(X: Array, y: Array, first_batch: int, passes: int) -> LatticeCRF:
    """Return the last model that L-BFGS on a growing batch reaches within `passes`."""
    solver = Hybrid(initial_batch=first_batch, growth=1.1, curvature="lbfgs")
    crf = LatticeCRF(objective="pseudo_likelihood", solver=solver).fit(X, y)
    iterations = int(np.sum(crf.history_["passes"] <= passes))
    return crf.set_callbacks(StopAfter(iterations)).fit(X, y)


def stochastic(X: Array, y: Array, passes: int) -> LatticeCRF:
    """Return the model after `passes` epochs, with the power of ten that is the best step."""
    solvers = (SGD(method="constant", step_size=10.0**-k, batch_size=1) for k in range(1, 6))
    models = [LatticeCRF(objective="pseudo_likelihood", solver=s, max_iter=passes) for s in solvers]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return min(models, key=lambda crf: crf.fit(X, y).history_["objective"][-1])


def main(path: str = "lattice_denoising.png") -> None:
    y = np.tile(clean_image(), (2 * N_IMAGES, 1, 1))
    X = np.random.default_rng(0).normal(2 * y - 1)
    train, (X_test, y_test) = (X[:N_IMAGES], y[:N_IMAGES]), (X[N_IMAGES:], y[N_IMAGES:])

    models = {"default fit": LatticeCRF().fit(*train)}
    for passes in PASSES:
        models[f"deterministic, {passes} passes"] = quasi_newton(*train, N_IMAGES, passes)
        models[f"stochastic, {passes} passes"] = stochastic(*train, passes)
        models[f"hybrid, {passes} passes"] = quasi_newton(*train, 1, passes)

    panels = {"original": y_test[0], "noisy": (X_test[0] + 3) / 6}
    for name, crf in models.items():
        accuracy = crf.score(X_test, y_test)
        print(f"{name:24} {accuracy:.1%} of held-out pixels right")
        panels[f"{name}\n{accuracy:.1%} right"] = crf.predict_marginals(X_test[:1])[0][..., 1]

    figure = Figure(figsize=(6, 7), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(3, 3).flat, panels.items(), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=10)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
