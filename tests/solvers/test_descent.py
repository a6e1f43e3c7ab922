import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_hybrid import HybridLogisticRegression, minimize
from sklearn_hybrid.solvers import GD, LBFGS, SGD, Hybrid, Newton

TALK = Hybrid(initial_batch=1, growth=1.1, curvature="lbfgs")
SOLVERS = [
    GD(),
    GD(accelerated=True),
    Newton(),
    LBFGS(),
    LBFGS(memory=1),
    Hybrid(),
    Hybrid(initial_batch=10, growth=2.0, memory=3),
    Hybrid(initial_batch=100, growth=1.0),
    Hybrid(initial_batch=10**6),
    Hybrid(initial_batch=5, curvature="diagonal"),
    TALK,
]


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_the_planted_optimum_is_found_with_exact_zeros(planted, solver):
    result = planted.solve(solver)
    assert result.success, result.message
    assert abs(planted.gap(result)) <= 1e-10
    assert_allclose(result.x, planted.optimum, atol=1e-4)
    if planted.arguments:
        assert_array_equal(result.x == 0, planted.optimum == 0)


@pytest.mark.parametrize("solver", [GD(), Newton(), LBFGS(), Hybrid()], ids=repr)
@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_tol_bounds_the_true_gap(planted, solver, tol):
    assert planted.gap(planted.solve(solver, tol=tol)) <= tol


@pytest.mark.parametrize("solver", [GD(), Newton(), LBFGS()], ids=repr)
def test_the_objective_never_rises(planted, solver):
    values = planted.solve(solver).history["objective"]
    assert np.diff(values).max(initial=0) <= 1e-11 * abs(values[-1])


def test_the_talks_schedule_with_nested_batches(smooth):
    calls = []

    def fun(w, rows):
        calls.append((w, rows))
        return smooth.fun(w, rows)

    result = minimize(fun, np.zeros(6), jac=True, n_samples=120, solver=TALK)
    expected = [1]
    while len(expected) < result.nit:
        expected.append(min(-(-(11 * expected[-1] + 10) // 10), 120))
    assert_array_equal(result.history["batch_size"], expected)
    assert expected[-1] == 120

    held = set()
    for _, rows in calls:
        assert (np.diff(rows) > 0).all()
        # A call is either on the whole batch, or on nothing but the examples that it gains.
        assert set(rows) == held or not held & set(rows)
        held |= set(rows)


def ill_conditioned(condition):
    curvatures = np.geomspace(1, condition, 40)
    return lambda x: (1 + 0.5 * x @ (curvatures * x), curvatures * x)


def iterations(solver, condition):
    result = minimize(ill_conditioned(condition), np.ones(40), jac=True, solver=solver)
    assert result.success and result.fun - 1 < 1e-10
    return result.nit


def test_momentum_and_memory_pay():
    assert iterations(GD(accelerated=True), 3e3) < iterations(GD(), 3e3) / 3
    assert iterations(LBFGS(memory=40), 1e3) < iterations(LBFGS(memory=1), 1e3) / 1.5


def test_newton_converges_quadratically():
    errors = []
    minimize(
        lambda x: (np.exp(x) - x).sum(),
        [1.0, 0.5],
        jac=np.expm1,
        hess=lambda x: np.diag(np.exp(x)),
        solver="newton",
        callback=lambda x: errors.append(np.abs(x).max()),
    )
    assert errors[4] < 1e-11
    assert (np.array(errors[1:5]) < 0.51 * np.array(errors[:4]) ** 2).all()


@pytest.fixture(scope="module")
def classification():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 5)) * [1, 1, 3, 10, 0.2]
    return X, X[:, :3].sum(axis=1) > rng.logistic(size=500)


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_every_option_fits_an_estimator(classification, solver):
    X, y = classification
    model = HybridLogisticRegression(solver=solver, tol=1e-12).fit(X, y)
    residuals = model.predict_proba(X)[:, 1] - y
    assert_allclose(residuals @ X + model.coef_[0], 0, atol=2e-3)
    assert abs(residuals.sum()) < 1e-3


@pytest.mark.parametrize("solver", [GD(), Newton(), LBFGS(), TALK, SGD()], ids=repr)
def test_the_monitor_records_the_full_objective_for_free(smooth, solver):
    iterates = []
    plain = smooth.solve(solver)
    watched = smooth.solve(clone(solver).set_params(monitor=True), callback=iterates.append)
    assert "full_objective" not in plain.history
    for name in ("objective", "passes", "batch_size", "step"):
        assert_array_equal(watched.history[name], plain.history[name])
    expected = [smooth.fun(w, np.arange(120))[0] for w in iterates]
    assert_allclose(watched.history["full_objective"], expected, rtol=1e-13)
    assert {len(column) for column in watched.history.values()} == {len(iterates)}


def test_the_monitor_does_not_change_an_estimators_fit(classification):
    plain, watched = (
        HybridLogisticRegression(C=3.0, solver=Hybrid(initial_batch=20, monitor=monitor))
        for monitor in (False, True)
    )
    assert_array_equal(plain.fit(*classification).coef_, watched.fit(*classification).coef_)
    assert_array_equal(plain.history_["passes"], watched.history_["passes"])
    full, estimates = watched.history_["full_objective"], watched.history_["objective"]
    assert full[-1] == estimates[-1] == pytest.approx(full.min()) and full[0] != estimates[0]


@pytest.mark.parametrize("solver", [TALK, SGD()], ids=repr)
def test_the_seed_fixes_the_run(smooth, solver):
    first, again, other = (smooth.solve(solver, random_state=seed).x for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("solver", [GD(accelerated=True), Newton(), LBFGS(), TALK, SGD()], ids=repr)
def test_a_solver_keeps_no_state_and_pickles_by_its_public_name(smooth, solver):
    before = pickle.dumps(solver)
    smooth.solve(solver)
    assert pickle.dumps(solver) == before
    assert type(solver).__module__ == "sklearn_hybrid.solvers"
    assert pickle.loads(before).get_params() == solver.get_params()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (GD, "accelerated", "yes"),
        (Newton, "monitor", None),
        (LBFGS, "memory", 0),
        (Hybrid, "initial_batch", 0),
        (Hybrid, "growth", 0.5),
        (Hybrid, "growth", math.inf),
        (Hybrid, "curvature", "full"),
        (SGD, "method", "sag"),
        (SGD, "step_size", 0),
        (SGD, "batch_size", 0.5),
        (SGD, "power", 0.5),
    ],
)
def test_a_bad_option_is_named(smooth, kind, name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of {kind.__name__}"):
        smooth.solve(kind(**{name: value}))
