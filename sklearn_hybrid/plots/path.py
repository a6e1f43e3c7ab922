"""The plot of a cross-validated path."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..kernels.compiler import Array
from .axes import add_legend, axes_for

# Coefficients that get a colour and a name: matplotlib has ten colours.
_NAMED = 10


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
        self.ax_ = ax = axes_for(ax, "PathDisplay.plot")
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
        add_legend(self.ax_, self.lines_, [f"l1_ratio={ratio:g}" for ratio in self.l1_ratios])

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
        add_legend(self.ax_, self.lines_, [self.names[j] if self.names else j for j in named])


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
