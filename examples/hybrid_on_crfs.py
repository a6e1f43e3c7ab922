"""The main experiment of Friedlander and Schmidt's talk, on a chain CRF and on a lattice CRF.

    python examples/hybrid_on_crfs.py [picture.png]

It compares L-BFGS, SGD at its three best constant steps, the talk's hybrid and the default solver.
The chain finds the noun phrases of CoNLL-2000, which takes a minute or two, if SKLEARN_HYBRID_DATA
names the data folder; otherwise it labels a small generated corpus.
"""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import ChainCRF, ConvergenceDisplay, LatticeCRF, WindowFeatures, load_conll
from sklearn_hybrid.solvers import SGD, Hybrid

PASSES, CHECKPOINTS = 50, (2, 5, 10, 25, 50)


def noun_phrases(folder: str) -> tuple[Any, Any]:
    tokens, chunks = load_conll(Path(folder, "conll2000", "train.txt.gz"))
    labels = [[tag if tag.endswith("-NP") else "O" for tag in tags] for tags in chunks or []]
    return WindowFeatures(min_count=3).fit_transform(tokens), labels


def generated_sentences() -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    states = (rng.random((200, 15)) < 0.4).cumsum(axis=1) % 3
    words = 3 * states + rng.geometric(0.15, states.shape)
    return [[[f"word {w}"] for w in row] for row in words], states.tolist()


def noisy_images(size: int) -> tuple[Any, Any]:
    down, across = np.abs(np.indices((size, size)) / (size - 1) - 0.5)
    y = np.tile((np.abs(down - across) < 0.1) & (down < 0.35), (50, 1, 1)).astype(int)
    return np.random.default_rng(0).normal(2 * y - 1), y


def compare(model: Any, X: Any, y: Any, sgd_batch: int, powers: range) -> ConvergenceDisplay:
    def run(solver: Any, max_iter: int = PASSES) -> dict[str, Any]:
        fitted = clone(model).set_params(solver=solver, tol=1e-9, max_iter=max_iter)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return fitted.fit(X, y).history_

    histories = {
        "L-BFGS": run(Hybrid(initial_batch=len(y), curvature="lbfgs")),
        "Talk's hybrid": run(Hybrid(initial_batch=1, growth=1.1, curvature="lbfgs", monitor=True)),
        "Default": run(Hybrid(monitor=True), 4 * PASSES),
    }
    stochastic = {}
    for step in (10.0**power for power in powers):
        history = run(SGD(method="constant", step_size=step, batch_size=sgd_batch))
        # The look at the whole objective after each epoch is no part of the talk's SGD.
        epochs = np.arange(1, len(history["passes"]) + 1)
        stochastic[f"SGD, step {step:g}"] = {**history, "passes": epochs}
    best = sorted(stochastic, key=lambda name: stochastic[name]["objective"].min())[:3]
    histories |= {name: history for name, history in stochastic.items() if name in best}
    return ConvergenceDisplay(histories, optimum=histories["Default"]["objective"][-1])


def report(title: str, display: ConvergenceDisplay) -> None:
    """Print the least gap that each run has reached after so many passes."""
    print(f"{title:24}", *(f"{passes:8}" for passes in CHECKPOINTS))
    for name, line in zip(display.histories, display.lines_, strict=True):
        passes, gaps = line.get_data()
        least = (np.fmin.reduce(gaps[passes <= p], initial=np.inf) for p in CHECKPOINTS)
        print(f"  {name:22}", *(f"{gap:8.0e}" for gap in least))


def main(path: str = "hybrid_on_crfs.png") -> None:
    folder = os.environ.get("SKLEARN_HYBRID_DATA")
    sentences = noun_phrases(folder) if folder else generated_sentences()
    displays = {
        "CoNLL-2000 noun phrases" if folder else "Generated sentences": compare(
            ChainCRF(), *sentences, sgd_batch=25, powers=range(-2, 2)
        ),
        "Image denoising": compare(
            LatticeCRF(objective="pseudo_likelihood"),
            *noisy_images(64 if folder else 16),
            sgd_batch=1,
            powers=range(-6, 0),
        ),
    }
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    columns = figure.subplots(2, 2, sharex=True, height_ratios=[3, 1]).T
    for (top, bottom), (title, display) in zip(columns, displays.items(), strict=True):
        display.plot(bottom, y="batch_size").ax_.get_legend().remove()
        report(title, display.plot(top, marker=""))
        top.set(title=title, xlabel="", xlim=(0, PASSES), ylim=(1e-7, 100))
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
