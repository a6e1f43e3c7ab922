"""Plots of a fit, in the style of scikit-learn's displays. Drawing them needs matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.utils._optional_dependencies import check_matplotlib_support
from sklearn.utils.validation import check_is_fitted

from .kernels.compiler import Array

History = Mapping[str, Array]

_CLOCKS = {"passes": "Passes over the data", "seconds": "Seconds", "iterations": "Iterations"}
# Coefficients that get a colour and a name: matplotlib has ten colours.
_NAMED = 10


def _axes(ax: Any, caller: str) -> Any:
    check_matplotlib_support(caller)
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _legend(ax: Any, lines: Sequence[Any], names: Sequence[object]) -> None:
    # Given as labels, names could be dropped for a leading underscore, or parsed for dollar signs.
    legend = ax.legend(lines, [" "] * len(lines), fontsize="small")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)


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
        self.ax_ = ax = _axes(ax, "ConvergenceDisplay.plot")
        self.figure_, self.lines_ = ax.figure, []
        ax.set(xlabel=_CLOCKS[x], ylabel=label, yscale="log")
        for history, curve in zip(self.histories.values(), curves, strict=True):
            clock = np.arange(1, len(curve) + 1) if x == "iterations" else history[x]
            self.lines_ += ax.plot(clock, curve, **style)
        _legend(ax, self.lines_, list(self.histories))
        return self


class PathDisplay:
    """Held-out scores, or coefficients, along the regularisation path of a cross-validated fit.

    Parameters
    ----------
    grids : ndarray of shape (n_l1_ratios, n_points)
        The values of the parameter.
    scores : ndarray of shape (n_l1_ratios, n_points, n_folds)
    l1_ratios : ndarray of shape (n_l1_ratios,)
    chosen : float
        The value that was selected.
    parameter, score_name : str
        Labels of the axes.
    coefficients : ndarray of shape (n_points, n_coefficients), default=None
    names : list of str, default=None
        One for each coefficient.

    Attributes
    ----------
    lines_ : list of matplotlib lines
    ax_ : matplotlib axes
    figure_ : matplotlib figure
    """

    lines_: list[Any]

    def __init__(
        self,
        grids: Array,
        scores: Array,
        *,
        l1_ratios: Array,
        chosen: float,
        parameter: str,
        score_name: str,
        coefficients: Array | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.grids, self.scores, self.l1_ratios, self.chosen = grids, scores, l1_ratios, chosen
        self.parameter, self.score_name = parameter, score_name
        self.coefficients, self.names = coefficients, names

    @classmethod
    def from_estimator(cls, estimator: Any, **plot_options: Any) -> Self:
        """Plot a fitted `L1MAPRegressorCV` or `HybridLogisticRegressionCV`.

        Parameters
        ----------
        estimator : one of those
        **plot_options
            Passed to `plot`.

        Returns
        -------
        PathDisplay
        """
        check_is_fitted(estimator)
        if hasattr(estimator, "score_path_"):
            return cls(**_regression_path(estimator)).plot(**plot_options)
        if hasattr(estimator, "coefs_paths_") and hasattr(estimator, "history_"):
            return cls(**_classification_path(estimator)).plot(**plot_options)
        raise TypeError(
            "PathDisplay needs an L1MAPRegressorCV or a HybridLogisticRegressionCV; got "
            f"{type(estimator).__name__}."
        )

    def plot(self, ax: Any = None, *, y: str = "score", **style: Any) -> Self:
        """Draw the path, with a dashed line at the chosen value.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            None makes a new figure.
        y : {"score", "coefficients"}, default="score"
            The mean score over the folds, within a band of one standard error. Or a classifier's
            coefficients, averaged over the folds, of which the legend names the ten largest.
        **style
            Passed to matplotlib's `plot`.

        Returns
        -------
        self
        """
        if y not in ("score", "coefficients"):
            raise ValueError(f'y must be "score" or "coefficients"; got {y!r}.')
        if y == "coefficients" and self.coefficients is None:
            raise ValueError("Only HybridLogisticRegressionCV keeps the coefficients of its path.")
        self.ax_ = ax = _axes(ax, "PathDisplay.plot")
        self.figure_, self.lines_ = ax.figure, []
        ax.set(xlabel=self.parameter, xscale="log")
        ax.set_ylabel(self.score_name if y == "score" else "Coefficient", parse_math=False)
        if y == "score":
            self._draw_scores(style)
        else:
            self._draw_coefficients(style)
        ax.axvline(self.chosen, color="0.4", linestyle="--", linewidth=1)
        return self

    def _draw_scores(self, style: dict[str, Any]) -> None:
        for grid, scores in zip(self.grids, self.scores, strict=True):
            order = np.argsort(grid)
            grid, scores = grid[order], scores[order]
            mean = scores.mean(axis=1)
            error = scores.std(axis=1) / np.sqrt(max(scores.shape[1] - 1, 1))
            self.lines_ += self.ax_.plot(grid, mean, **style)
            color = self.lines_[-1].get_color()
            self.ax_.fill_between(grid, mean - error, mean + error, color=color, alpha=0.15)
        _legend(self.ax_, self.lines_, [f"l1_ratio={ratio:g}" for ratio in self.l1_ratios])

    def _draw_coefficients(self, style: dict[str, Any]) -> None:
        assert self.coefficients is not None
        order = np.argsort(self.grids[0])
        sizes = np.abs(self.coefficients).max(axis=0)
        ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        grid, named, rest = self.grids[0][order], ranked[:_NAMED], ranked[_NAMED:]
        # The others are one line with breaks, since there may be a great many.
        others = np.vstack([self.coefficients[order][:, rest], np.full(len(rest), np.nan)])
        self.ax_.plot(np.tile(np.append(grid, np.nan), len(rest)), others.T.ravel(), color="0.85")
        self.lines_ = self.ax_.plot(grid, self.coefficients[order][:, named], **style)
        _legend(self.ax_, self.lines_, [self.names[j] if self.names else j for j in named])


def _score_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "Held-out score"


def _regression_path(model: Any) -> dict[str, Any]:
    ratios, n_points = np.ravel(model.l1_ratio), np.shape(model.alphas_)[-1]
    scores = model.mse_path_ if model.scoring is None else model.score_path_
    return {
        "grids": np.broadcast_to(model.alphas_, (len(ratios), n_points)),
        "scores": np.reshape(scores, (len(ratios), n_points, -1)),
        "l1_ratios": ratios,
        "chosen": model.alpha_,
        "parameter": "alpha",
        "score_name": "Mean squared error" if model.scoring is None else _score_name(model.scoring),
    }


def _classification_path(model: Any) -> dict[str, Any]:
    n_features, ratios = model.n_features_in_, model.l1_ratios_
    paths = model.coefs_paths_[:, np.abs(ratios - model.l1_ratio_).argmin(), ..., :n_features]
    names = list(getattr(model, "feature_names_in_", (f"x{j}" for j in range(n_features))))
    if paths.shape[2] > 1:
        names = [f"{name} ({label})" for label in model.classes_ for name in names]
    return {
        "grids": np.tile(model.Cs_, (len(ratios), 1)),
        "scores": np.moveaxis(model.scores_, 0, -1),
        "l1_ratios": ratios,
        "chosen": model.C_,
        "parameter": "C",
        "score_name": _score_name(model.scoring),
        "coefficients": paths.mean(axis=0).reshape(len(model.Cs_), -1),
        "names": names,
    }
