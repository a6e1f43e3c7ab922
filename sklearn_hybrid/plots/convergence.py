"""The plot of runs of solvers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils.validation import check_is_fitted

from ..kernels.compiler import Array
from .axes import add_legend, axes_for

type History = Mapping[str, Array]

_CLOCKS = {"passes": "Passes over the data", "seconds": "Seconds", "iterations": "Iterations"}


def _full_objective(history: History) -> Array:
    """Return the objective on all the data; NaN where a run has only an estimate of it."""
    if "full_objective" in history:
        return np.asarray(history["full_objective"])
    # SGD keeps one batch size and records the whole; a growing batch is whole once it stops.
    sizes = np.asarray(history["batch_size"])
    return np.where(sizes == sizes.max(initial=0), history["objective"], np.nan)


class ConvergenceDisplay:
    """The gap to the optimum, or the batch size, along several runs on one objective.

    Iterations on a partial batch have a gap only if the solver had ``monitor=True``.

    Parameters
    ----------
    histories : dict
        Maps a name to a `history_`.
    optimum : float, default=None
        The least value of the objective. None takes the least that any run reached, so that the
        curve of that run ends one iteration early.

    Attributes
    ----------
    lines_ : list of matplotlib lines
    ax_ : matplotlib axes
    figure_ : matplotlib figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_hybrid import ConvergenceDisplay, HybridLogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> models = [HybridLogisticRegression(solver=s).fit(X, y) for s in ("lbfgs", "newton")]
    >>> len(ConvergenceDisplay.from_estimators(models).lines_)
    2
    """

    def __init__(self, histories: Mapping[Any, History], *, optimum: float | None = None) -> None:
        self.histories = histories
        self.optimum = optimum

    @classmethod
    def from_estimators(
        cls, estimators: Any, *, optimum: float | None = None, **plot_options: Any
    ) -> Self:
        """Plot fitted estimators, or results of `minimize`.

        Parameters
        ----------
        estimators : dict, list or one of them
            A dict gives each its name; otherwise an estimator is named after its solver.
        optimum : float, default=None
        **plot_options
            Passed to `plot`.

        Returns
        -------
        ConvergenceDisplay
        """
        if isinstance(estimators, OptimizeResult) or not isinstance(estimators, Mapping):
            runs = estimators if isinstance(estimators, list | tuple) else [estimators]
            names = [str(getattr(run, "solver", "minimize")) for run in runs]
            if len(set(names)) < len(names):
                names = [f"{k + 1}: {name}" for k, name in enumerate(names)]
            estimators = dict(zip(names, runs, strict=True))
        histories = {}
        for name, run in estimators.items():
            if not isinstance(run, OptimizeResult):
                check_is_fitted(run)
                if not hasattr(run, "history_"):
                    raise TypeError(f"{type(run).__name__} has no history_ to plot.")
            histories[name] = run["history"] if isinstance(run, OptimizeResult) else run.history_
        return cls(histories, optimum=optimum).plot(**plot_options)

    def _gaps(self) -> tuple[list[Array], str]:
        values = [_full_objective(history) for history in self.histories.values()]
        optimum = self.optimum
        if optimum is None:
            optimum = float(np.fmin.reduce(np.concatenate(values), initial=np.inf))
        unit = abs(optimum) if 0.0 < abs(optimum) < np.inf else 1.0
        gaps = [np.where(value > optimum, (value - optimum) / unit, np.nan) for value in values]
        return gaps, "Relative gap to the optimum" if optimum else "Gap to the optimum"

    def plot(self, ax: Any = None, *, x: str = "passes", y: str = "gap", **style: Any) -> Self:
        """Draw a line for each run, on a logarithmic scale.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            None makes a new figure.
        x : {"passes", "seconds", "iterations"}, default="passes"
        y : {"gap", "batch_size"}, default="gap"
        **style
            Passed to matplotlib's `plot`.

        Returns
        -------
        self
        """
        if x not in _CLOCKS or y not in ("gap", "batch_size"):
            raise ValueError(
                'x must be "passes", "seconds" or "iterations", and y "gap" or "batch_size"; '
                f"got {x!r} and {y!r}."
            )
        if not self.histories:
            raise ValueError("There is no run to plot.")
        if y == "gap":
            curves, label = self._gaps()
            style = {"marker": ".", "markersize": 3, **style}
        else:
            curves, label = [h["batch_size"] for h in self.histories.values()], "Batch size"
            style = {"drawstyle": "steps-pre", **style}
        self.ax_ = ax = axes_for(ax, "ConvergenceDisplay.plot")
        self.figure_, self.lines_ = ax.figure, []
        ax.set(xlabel=_CLOCKS[x], ylabel=label, yscale="log")
        for history, curve in zip(self.histories.values(), curves, strict=True):
            clock = np.arange(1, len(curve) + 1) if x == "iterations" else history[x]
            self.lines_ += ax.plot(clock, curve, **style)
        add_legend(ax, self.lines_, list(self.histories))
        return self
