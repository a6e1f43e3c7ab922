import io
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import ElasticNetCV, LogisticRegression

from sklearn_hybrid import (
    ConvergenceDisplay,
    HybridLogisticRegression,
    HybridLogisticRegressionCV,
    L1MAPRegressorCV,
    PathDisplay,
    minimize,
)
from sklearn_hybrid.solvers import Hybrid

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 4))
y = X.sum(axis=1) > rng.logistic(size=300)


@pytest.fixture
def ax():
    return Figure().subplots()


def fitted(solver):
    return HybridLogisticRegression(solver=solver).fit(X, y)


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.parametrize("x", ["passes", "seconds"])
def test_gaps_are_relative_to_the_least_value(ax, x):
    models = [fitted(solver) for solver in ("gd", "newton", "sgd")]
    display = ConvergenceDisplay.from_estimators(models, ax=ax, x=x)
    least = min(model.history_["objective"].min() for model in models)
    for line, model in zip(display.lines_, models, strict=True):
        assert_array_equal(line.get_xdata(), model.history_[x])
        gaps = model.history_["objective"] / least - 1
        assert_allclose(np.nan_to_num(line.get_ydata()), gaps, atol=1e-15)
    assert legend(display) == ["gd", "newton", "sgd"]
    assert (display.ax_, display.figure_, ax.get_yscale()) == (ax, ax.figure, "log")


def test_estimates_on_a_partial_batch_are_not_shown_as_gaps(ax):
    plain, watched = (fitted(Hybrid(initial_batch=10, monitor=m)) for m in (False, True))
    display = ConvergenceDisplay.from_estimators([plain, watched], optimum=100.0, ax=ax)
    without, full = (line.get_ydata() for line in display.lines_)
    assert_array_equal(np.isnan(without), plain.history_["batch_size"] < 300)
    assert_allclose(full, watched.history_["full_objective"] / 100 - 1)
    schedule = display.plot(ax, x="iterations", y="batch_size").lines_[0]
    assert_array_equal(schedule.get_xydata()[:3], [[1, 10], [2, 31], [3, 94]])


def test_results_of_minimize_on_a_new_figure():
    pyplot.switch_backend("agg")
    result = minimize(lambda x: np.cosh(x).sum() - 5, [1.0, 2.0])
    display = ConvergenceDisplay.from_estimators(result, optimum=-3.0)
    pyplot.close(display.figure_)
    assert display.lines_[0].get_ydata()[0] == (result.history["objective"][0] + 3) / 3


def test_names_stay_text(ax):
    names = ["_private", r"$\unknown{$", "<b>", 3]
    display = ConvergenceDisplay.from_estimators(dict.fromkeys(names, fitted("gd")), ax=ax)
    display.figure_.savefig(io.BytesIO())
    assert legend(display) == list(map(str, names))
    twins = ConvergenceDisplay.from_estimators([fitted("gd")] * 2, ax=ax)
    assert legend(twins) == ["1: gd", "2: gd"]


def test_bad_input_is_named(ax, monkeypatch):
    with pytest.raises(NotFittedError):
        ConvergenceDisplay.from_estimators([HybridLogisticRegression()], ax=ax)
    with pytest.raises(TypeError, match="LogisticRegression has no history_"):
        ConvergenceDisplay.from_estimators(LogisticRegression().fit(X, y), ax=ax)
    with pytest.raises(ValueError, match="no run"):
        ConvergenceDisplay.from_estimators([], ax=ax)
    with pytest.raises(ValueError, match="got 'epochs'"):
        ConvergenceDisplay.from_estimators(fitted("gd"), ax=ax, x="epochs")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="requires matplotlib"):
        ConvergenceDisplay.from_estimators(fitted("gd"))


@pytest.mark.parametrize("l1_ratio", [1.0, [0.5, 1.0]])
@pytest.mark.parametrize("alphas", [7, [0.1, 0.001, 0.01], [0.1]])
def test_a_regression_path_shows_the_mean_error_of_each_ratio(ax, l1_ratio, alphas):
    target = X[:, 0] + y
    model = L1MAPRegressorCV(alphas=alphas, l1_ratio=l1_ratio, cv=3).fit(X, target)
    display = PathDisplay.from_estimator(model, ax=ax)
    for line, ratio in zip(display.lines_, np.ravel(l1_ratio), strict=True):
        grid, errors = line.get_data()
        peer = ElasticNetCV(alphas=grid, l1_ratio=ratio, cv=3, tol=1e-10).fit(X, target)
        assert_allclose(errors, peer.mse_path_.reshape(-1, 3).mean(axis=1)[::-1], rtol=1e-3)
    assert ax.lines[-1].get_xdata()[0] == model.alpha_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("alpha", "Mean squared error")
    with pytest.raises(ValueError, match="Only HybridLogisticRegressionCV"):
        display.plot(ax, y="coefficients")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classification_path_shows_scores_and_named_coefficients(ax, n_classes):
    frame = pd.DataFrame(X * [0.1, 1, 1, 1], columns=[r"_$\a{$", "b", "c", "d"])
    labels = y.astype(int) + (n_classes == 3) * (y & (X[:, 1] > 0))
    model = HybridLogisticRegressionCV(Cs=5, cv=3, scoring="neg_log_loss").fit(frame, labels)
    display = PathDisplay.from_estimator(model, ax=ax)
    assert_allclose(display.lines_[0].get_data(), [model.Cs_, model.scores_[:, 0].mean(axis=0)])
    assert ax.get_ylabel() == "neg_log_loss"
    display.plot(Figure().subplots(), y="coefficients").figure_.savefig(io.BytesIO())
    assert len(display.lines_) == {2: 4, 3: 10}[n_classes]
    assert legend(display)[0] == r"_$\a{$" + " (0)" * (n_classes == 3)
    assert_allclose(display.lines_[0].get_ydata(), model.coefs_paths_[:, 0, :, 0, 0].mean(axis=0))


def test_a_path_needs_a_cross_validated_fit(ax):
    with pytest.raises(TypeError, match="got HybridLogisticRegression"):
        PathDisplay.from_estimator(fitted("gd"), ax=ax)
    with pytest.raises(NotFittedError):
        PathDisplay.from_estimator(L1MAPRegressorCV(), ax=ax)
