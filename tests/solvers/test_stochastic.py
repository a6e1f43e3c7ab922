import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from sklearn_hybrid import L1MAPRegressor, minimize
from sklearn_hybrid.solvers import SGD

LINEAR_RATE = [
    SGD(batch_size=10),
    SGD(method="saga", batch_size=10),
    SGD(batch_size=10, average=True),
    SGD(batch_size=10, step_size=0.3),
    SGD(method="saga", batch_size=7, step_size=0.3),
    SGD(batch_size=10**6),
]
NOISY = [
    SGD(method=method, batch_size=10, average=average)
    for method in ("constant", "robbins-monro", "adagrad", "adadelta", "adam")
    for average in (False, True)
]


@pytest.mark.parametrize("solver", LINEAR_RATE, ids=repr)
def test_variance_reduction_finds_the_planted_optimum(planted, solver):
    result = planted.solve(solver, max_iter=100)
    assert result.success, result.message
    assert abs(planted.gap(result)) <= 1e-10
    if planted.arguments and not solver.average:
        assert_array_equal(result.x == 0, planted.optimum == 0)


@pytest.mark.parametrize("solver", NOISY, ids=repr)
def test_the_other_methods_approach_it(planted, solver):
    result = planted.solve(solver, tol=1e-3, max_iter=150)
    # An average of noisy iterates stays off a kink or a bound, by about the step size.
    unreached = solver.average and planted.arguments and not result.success
    assert -1e-12 <= planted.gap(result) <= (1e-2 if unreached else 1e-3)


def one_epoch(gradients, solver, max_iter=1):
    """Return where `solver` goes from zero on terms ``gradients[i] · x``."""

    def fun(x, rows):
        slope = gradients[rows].sum()
        return 1e3 + slope * x[0], [slope]

    return minimize(fun, [0], jac=True, n_samples=len(gradients), solver=solver, max_iter=max_iter)


def test_a_forced_step_is_taken_on_the_mean_loss():
    gradients = np.arange(8.0)
    for size in (1, 2, 8):
        result = one_epoch(gradients, SGD(method="constant", step_size=0.1, batch_size=size))
        assert result.x[0] == pytest.approx(-0.1 * gradients.sum() / size)
        assert result.history["batch_size"][0] == size


@pytest.mark.parametrize("power", [0.6, 1.0])
def test_the_robbins_monro_schedule(power):
    solver = SGD(method="robbins-monro", step_size=0.1, batch_size=1, power=power)
    expected = -0.1 * ((1 + np.arange(12) / 4) ** -power).sum()
    assert one_epoch(np.ones(4), solver, 3).x[0] == pytest.approx(expected)


def test_averaging_reports_the_mean_iterate():
    solver = SGD(method="constant", step_size=1.0, batch_size=1, average=True)
    assert one_epoch(np.ones(4), solver).x[0] == pytest.approx(-2.5)


def test_a_constant_step_leaves_a_gap_that_averaging_or_a_smaller_step_cuts(smooth):
    def gap(step, average):
        solver = SGD(method="constant", step_size=step, batch_size=4, average=average)
        result = smooth.solve(solver, max_iter=40)
        assert result.status == 1
        return np.median(result.history["objective"][20:]) - smooth.least

    assert max(gap(0.03, False), gap(0.3, True)) < gap(0.3, False) / 10


def test_a_forced_step_that_diverges_raises(smooth):
    with pytest.raises(ValueError, match="diverged with step_size=100"):
        smooth.solve(SGD(method="constant", step_size=100))


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 12)) * (rng.random((600, 12)) < 0.3) * np.geomspace(1, 30, 12)
    y = X[:, :3].sum(axis=1) + rng.standard_normal(600) + 100
    return X, y, ElasticNet(0.05, tol=1e-14).fit(X, y)


def objective(model, X, y):
    w = model.coef_
    return 0.5 * np.mean((model.predict(X) - y) ** 2) + 0.025 * (np.abs(w).sum() + 0.5 * w @ w)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["svrg", "saga"])
def test_compiled_epochs_reach_the_optimum(regression, storage, method):
    X, y, expected = regression
    model = L1MAPRegressor(0.05, l1_ratio=0.5, solver=SGD(method=method), tol=1e-10)
    assert_allclose(model.fit(storage(X), y).coef_, expected.coef_, atol=1e-5)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", NOISY, ids=repr)
def test_compiled_epochs_without_variance_reduction_come_close_and_say_so(
    regression, storage, solver
):
    X, y, expected = regression
    model = L1MAPRegressor(0.05, l1_ratio=0.5, solver=solver, max_iter=60, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="max_iter=60"):
        model.fit(storage(X), y)
    assert objective(model, X, y) < 1.01 * objective(expected, X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["svrg", "saga", "adam"])
def test_a_packed_state_takes_the_same_steps(regression, method, monkeypatch):
    X, y = sparse.csr_array(regression[0]), regression[1]
    solver = SGD(method=method, average=method == "adam")
    model = L1MAPRegressor(0.05, l1_ratio=0.5, positive=True, solver=solver, max_iter=3)
    expected = model.set_params(random_state=0).fit(X, y).coef_
    monkeypatch.setattr("sklearn_hybrid.solvers.stochastic._CACHED_PARAMETERS", 0)
    assert expected.any()
    assert_allclose(model.fit(X, y).coef_, expected, rtol=1e-9)
