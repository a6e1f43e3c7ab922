import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_hybrid as sh

rng = np.random.default_rng(0)
X = rng.standard_normal((200, 6)) + rng.standard_normal((200, 1))
Y = X @ rng.standard_normal((6, 2)) + rng.standard_normal((200, 2)) + 5.0
LABELS = np.digitize(Y[:, 0], [4.0, 6.0])

CASES = {
    "ridge": (sh.HybridLinearRegression(alpha=1.0), X, Y[:, 0]),
    "ridge, two targets": (sh.HybridLinearRegression(alpha=1.0), X, Y),
    "lasso, two targets": (sh.L1MAPRegressor(alpha=0.01, prior_mean=0.5), X, Y),
    "binary": (sh.HybridLogisticRegression(C=0.5), X, LABELS > 0),
    "multinomial": (sh.HybridLogisticRegression(), X, LABELS),
}


@pytest.fixture(params=CASES)
def case(request):
    model, X, y = CASES[request.param]
    return clone(model), X, y


class Recorder(FitCallback):
    """Keeps the model of every iteration, and asks to stop after `limit` of them."""

    def __init__(self, limit=np.inf):
        self.limit, self.events, self.models = limit, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin " + context.task_name)

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end " + context.task_name)
        if context.task_name == "iteration":
            self.models.append(fitted_estimator)
        return len(self.models) >= self.limit


def test_watching_changes_nothing_and_leaves_nothing(case):
    model, X, y = case
    plain = clone(model).fit(X, y)
    recorder = Recorder()
    model.set_params(verbose=1).set_callbacks(recorder).fit(X, y)
    np.testing.assert_array_equal(model.history_["objective"], plain.history_["objective"])
    assert vars(model.set_callbacks()).keys() == vars(plain).keys()
    steps = ["begin iteration", "end iteration"] * len(recorder.models)
    assert steps and recorder.events == ["setup", "begin fit", *steps, "end fit", "teardown"]


def test_scoring_monitor_sees_usable_models(case):
    model, X, y = case
    monitor = ScoringMonitor(scoring_train={"score": lambda model, X, y: model.score(X, y)})
    model.set_params(solver="lbfgs").set_callbacks(monitor).fit(X, y)
    fit, *iterations = (row["score"] for row in monitor.get_logs().train_scores)
    assert len(iterations) >= len(model.history_["objective"]) > 1
    assert fit == model.score(X, y) == pytest.approx(iterations[-1])


def test_stopping_early_keeps_that_iteration_without_a_warning(case):
    model, X, y = case
    recorder = Recorder(limit=2)
    model.set_params(solver="lbfgs").set_callbacks(recorder).fit(X, y)
    assert len(model.history_["objective"]) <= 2
    assert model.score(X, y) == pytest.approx(recorder.models[-1].score(X, y), rel=1e-12)


@pytest.mark.parametrize("solver", ["hybrid", "gd", "newton", "lbfgs", "sgd"])
def test_each_iteration_has_its_own_model(solver):
    recorder, y = Recorder(), LABELS > 0
    model = sh.HybridLogisticRegression(C=0.5, solver=solver).set_callbacks(recorder).fit(X, y)
    values = [
        0.5 * np.logaddexp(0, -(2 * y - 1) * seen.decision_function(X)).sum()
        + 0.5 * (seen.coef_**2).sum()
        for seen in recorder.models
    ]
    np.testing.assert_allclose(values, model.history_["objective"])


def test_sample_weight_reaches_the_scorer():
    monitor, weights = ScoringMonitor(scoring_train="r2"), np.arange(200.0)
    model = sh.L1MAPRegressor(alpha=0.1).set_callbacks(monitor).fit(X, Y[:, 0], weights)
    assert monitor.get_logs().train_scores[0]["r2"] == pytest.approx(
        model.score(X, Y[:, 0], weights)
    )


def test_requested_metadata_reaches_a_callback():
    class Validating(FitCallback):
        def on_fit_task_end(self, estimator, context, *, X_val=None):
            seen.append(X_val)

    seen, weights = [], np.arange(200.0)
    with config_context(enable_metadata_routing=True):
        callback = Validating().set_on_fit_task_end_request(X_val=True)
        model = sh.L1MAPRegressor(alpha=0.1).set_callbacks(callback)
        model.fit(X, Y[:, 0], sample_weight=weights, X_val=Y)
        with pytest.raises(TypeError, match="X_other"):
            model.fit(X, Y[:, 0], X_other=Y)
    assert len(seen) > 1 and all(given is Y for given in seen)
    np.testing.assert_array_equal(
        model.coef_, sh.L1MAPRegressor(0.1).fit(X, Y[:, 0], weights).coef_
    )


def test_verbose_shows_the_documented_objective(case, capsys):
    model, X, y = case
    model.fit(X, y)
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X, y)
    line = capsys.readouterr().err.split("\r")[-1]
    shown = re.search(r"objective=(\S+), batch=(\d+), gap=(\S+)]", line)
    assert line.startswith(type(model).__name__)
    assert float(shown[1]) == pytest.approx(model.history_["objective"][-1], rel=1e-6)
    assert int(shown[2]) == len(X) and float(shown[3]) <= model.tol


def test_progress_bar(case, capsys):
    model, X, y = case
    model.set_callbacks(ProgressBar()).fit(X, y)
    assert re.search(type(model).__name__ + " - fit.*100%", capsys.readouterr().out)


def test_callbacks_inside_a_search(capsys):
    monitor = ScoringMonitor(scoring_train="accuracy")
    steps = make_pipeline(StandardScaler(), sh.HybridLogisticRegression().set_callbacks(monitor))
    search = GridSearchCV(steps, {"hybridlogisticregression__C": [0.1, 1.0]}, cv=2)
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, LABELS)
    rows = monitor.get_logs().train_scores
    assert len({row["parent_task_id_path"] for row in rows if row["task_name"] == "iteration"}) == 5
    assert "100%" in capsys.readouterr().out


def test_a_failing_callback_leaves_the_earlier_fit():
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            raise RuntimeError("no more")

    model, failing = sh.HybridLogisticRegression(verbose=1).fit(X, LABELS), Failing()
    before = model.predict(X)
    with pytest.raises(RuntimeError, match="no more"):
        model.set_callbacks(failing).fit(X[:, :2], LABELS > 0)
    assert failing.events[-1] == "teardown"
    np.testing.assert_array_equal(model.predict(X), before)


def test_the_model_of_an_iteration_can_be_saved():
    recorder = Recorder(limit=1)
    sh.HybridLogisticRegression(verbose=1).set_callbacks(recorder).fit(X, LABELS)
    saved = pickle.loads(pickle.dumps(recorder.models[0]))
    np.testing.assert_array_equal(saved.predict(X), recorder.models[0].predict(X))


def test_importing_the_package_does_not_import_matplotlib():
    code = "import sys, sklearn_hybrid; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
