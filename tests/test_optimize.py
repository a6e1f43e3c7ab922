import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_info

from sklearn_hybrid import minimize
from sklearn_hybrid.operators import Simplex

DESCENT = ["hybrid", "lbfgs", "newton", "gd"]
SOLVERS = [*DESCENT, "sgd"]
CENTER = np.array([1.0, -2.0, 3.0])


def bowl(x):
    return np.cosh(x - CENTER).sum(), np.sinh(x - CENTER)


DERIVATIVES = {
    "none": {},
    "named differences": {"jac": "3-point"},
    "gradient": {"jac": rosen_der},
    "hessian": {"jac": rosen_der, "hess": rosen_hess},
    "sparse hessian": {"jac": rosen_der, "hess": lambda x: sparse.csr_array(rosen_hess(x))},
    "linear operator": {"jac": rosen_der, "hess": lambda x: aslinearoperator(rosen_hess(x))},
    "products": {"jac": rosen_der, "hessp": rosen_hess_prod},
}


@pytest.mark.parametrize("solver", ["hybrid", "lbfgs", "newton"])
@pytest.mark.parametrize("given", DERIVATIVES)
@pytest.mark.parametrize("x0", [[-1.2, 1.0], np.zeros(8)], ids=["2", "8"])
def test_rosenbrock(solver, given, x0):
    result = minimize(rosen, x0, solver=solver, **DERIVATIVES[given])
    assert isinstance(result, optimize.OptimizeResult)
    assert (result.success, result.status) == (True, 0), result.message
    assert_allclose(result.x, 1.0, atol=1e-6)
    assert result.fun == rosen(result.x)
    assert_allclose(result.jac, rosen_der(result.x), atol=1e-4)
    assert result.nit < 150


@pytest.mark.parametrize("solver", ["hybrid", "newton"])
def test_many_parameters_with_products_only(solver):
    result = minimize(rosen, np.full(250, 1.2), jac=rosen_der, hessp=rosen_hess_prod, solver=solver)
    assert result.success
    assert_allclose(result.x, 1.0, atol=1e-6)


def test_the_default_finds_the_curvature_of_badly_scaled_parameters():
    rng = np.random.default_rng(0)
    A, b = rng.standard_normal((60, 20)) * np.logspace(0, 5, 20), rng.standard_normal(60)
    result = minimize(lambda x: (np.sum((A @ x - b) ** 2), 2 * (A @ x - b) @ A), [0] * 20, jac=True)
    assert result.success
    assert result.fun == pytest.approx(np.linalg.lstsq(A, b)[1][0], rel=1e-9)
    assert result.nfev < 200


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize(("unit", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e6), (1, -3), (1, -1e6)])
def test_units_and_constant_terms_do_not_matter(solver, unit, offset):
    def fun(x):
        value, gradient = bowl(x)
        return unit * value + offset, unit * gradient

    result = minimize(fun, np.zeros(3), jac=True, solver=solver)
    assert result.success
    assert_allclose(result.x, CENTER, atol=1e-4)


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize("x0", [CENTER, CENTER + 1e-9, CENTER + 60.0], ids=["at", "near", "far"])
def test_any_start(solver, x0):
    result = minimize(bowl, x0, jac=True, solver=solver)
    assert result.success
    assert_allclose(result.x, CENTER, atol=1e-4)


@pytest.mark.parametrize("solver", DESCENT)
def test_a_domain_marked_by_nan(solver):
    result = minimize(lambda x: (x - np.log(x)).sum(), [30.0, 1e-3], solver=solver)
    assert result.success
    assert_allclose(result.x, 1.0, atol=1e-4)


@pytest.mark.parametrize("solver", DESCENT)
def test_a_start_near_a_maximum(solver):
    result = minimize(
        lambda x: np.cos(x).sum(), [1e-3, 0.1], jac=lambda x: -np.sin(x), solver=solver
    )
    assert result.success
    assert result.fun == pytest.approx(-2.0)


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize("x0", [0.5, 2.0, 3.0])
def test_a_round_start_does_not_land_on_the_maximum_at_zero(solver, x0):
    result = minimize(
        lambda x: (x**2 - 1) ** 2, x0, jac=lambda x: 4 * x * (x**2 - 1), solver=solver
    )
    assert_allclose(np.abs(result.x), 1.0, atol=1e-5)


def boundary_value(x):
    h, padded = 1 / (len(x) + 1), np.concatenate([[0], x, [0]])
    return 2 * x - padded[:-2] - padded[2:] + h**2 * (x + h * np.arange(1, len(x) + 1) + 1) ** 3 / 2


# Residuals from the test set of Moré, Garbow and Hillstrom (1981). Each has a zero.
HARD = {
    "Powell, badly scaled": (lambda x: [1e4 * x.prod() - 1, np.exp(-x).sum() - 1.0001], [0, 1]),
    "Brown, badly scaled": (lambda x: [x[0] - 1e6, x[1] - 2e-6, x.prod() - 2], [1, 1]),
    "Beale": (lambda x: [1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** np.arange(1, 4)), [1, 1]),
    "boundary value": (boundary_value, np.zeros(20)),
}


@pytest.mark.parametrize("with_gradient", [True, False])
@pytest.mark.parametrize("name", HARD)
def test_hard_sums_of_squares(name, with_gradient):
    residuals, x0 = HARD[name]

    def fun(x):
        return np.square(residuals(x)).sum()

    def jac(x):
        return [1e30 * fun(x + 1e-30j * unit).imag for unit in np.eye(len(x))]

    result = minimize(fun, x0, jac=jac if with_gradient else None, max_iter=2000)
    assert result.success and result.fun < 1e-11


def test_the_lectures_newton_iterates():
    iterates = []
    minimize(
        lambda x: x[0] ** 2 + math.exp(x[0]),
        1.0,
        jac=lambda x: 2 * x + np.exp(x),
        hess=lambda x: 2 + np.exp(x),
        solver="newton",
        callback=lambda x: iterates.append(f"{x[0]:.7f}"),
    )
    assert [float(x) for x in iterates[:4]] == [0.0, -0.3333333, -0.3516893, -0.3517337]


def test_counts_args_and_inputs():
    calls = {"fun": 0, "jac": 0, "hess": 0}

    def counted(name, function):
        def call(x, factor):
            calls[name] += 1
            result = factor * function(x)
            x[:] = np.nan
            return result

        return call

    x0 = np.array([-1.2, 1.0])
    fun, jac, hess = map(counted, calls, (rosen, rosen_der, rosen_hess), strict=True)
    result = minimize(fun, x0, 2.0, jac=jac, hess=hess)
    assert_allclose(result.x, 1.0)
    assert_array_equal(x0, [-1.2, 1.0])
    assert [result.nfev, result.njev, result.nhev] == list(calls.values())


def test_a_gradient_returned_in_one_buffer():
    buffer = np.empty(2)

    def jac(x):
        buffer[:] = rosen_der(x)
        return buffer

    assert_array_equal(minimize(rosen, [0, 0], jac=jac).x, minimize(rosen, [0, 0], jac=rosen_der).x)


def test_the_function_keeps_its_blas_threads():
    def threads():
        return [library["num_threads"] for library in threadpool_info()]

    seen = []
    minimize(lambda x: (seen.append(threads()) or x @ x, 2 * x), [1.0], jac=True, max_iter=1)
    assert seen[-1] == threads()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("with_gradient", [True, False])
def test_bounds_are_never_left(solver, with_gradient):
    bounds = [(None, 0.5), (-1.0, None), (2.0, 2.0)]

    def fun(x):
        assert x[0] <= 0.5 and x[1] >= -1.0 and x[2] == 2.0
        return bowl(x) if with_gradient else bowl(x)[0]

    result = minimize(fun, [-4.0, 3.0, 9.0], jac=with_gradient, bounds=bounds, solver=solver)
    assert result.success
    assert_array_equal(result.x, [0.5, -1.0, 2.0])


@pytest.mark.parametrize("solver", ["hybrid", "lbfgs", "newton"])
@pytest.mark.parametrize("given", ["none", "gradient", "hessian", "products"])
def test_bounds_on_a_non_convex_function(solver, given):
    bounds, x0 = optimize.Bounds(-1.0, 0.8), np.zeros(6)
    expected = optimize.minimize(rosen, x0, jac=rosen_der, bounds=bounds, tol=1e-15)
    result = minimize(rosen, x0, bounds=bounds, solver=solver, **DERIVATIVES[given])
    assert result.success
    assert result.fun == pytest.approx(expected.fun, rel=1e-9)


@pytest.mark.parametrize("solver", DESCENT)
def test_a_linear_function_reaches_a_distant_bound(solver):
    result = minimize(np.sum, [0, 0], jac=np.ones_like, bounds=[(-1e9, 1), (-3, 1)], solver=solver)
    assert result.success
    assert_array_equal(result.x, [-1e9, -3])


@pytest.mark.parametrize("solver", SOLVERS)
def test_l1_gives_exact_zeros(solver):
    l1 = np.array([2.0, 1.0, 0.0])
    result = minimize(bowl, np.ones(3), jac=True, l1=l1, solver=solver)
    assert result.success
    assert result.x[0] == 0.0
    assert_allclose(result.x[1:], [-2.0 + np.arcsinh(1.0), 3.0], atol=1e-4)
    assert result.fun == pytest.approx(bowl(result.x)[0] + l1 @ np.abs(result.x))


def test_a_plain_function_serves_as_a_projection():
    result = minimize(
        lambda x: (np.sum((x - CENTER) ** 2), 2 * (x - CENTER)),
        np.zeros(3),
        jac=True,
        operator=lambda v: v / max(np.linalg.norm(v), 1.0),
    )
    assert result.success
    assert_allclose(result.x, CENTER / np.linalg.norm(CENTER))


@pytest.fixture(scope="module")
def finite_sum():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((4000, 4))
    A *= np.sign(A.sum(axis=1) + rng.logistic(size=len(A)))[:, None]

    def fun(w, rows, factor=1.0):
        margins = A[rows] @ w
        return -factor * special.log_expit(margins).sum(), -factor * special.expit(-margins) @ A[
            rows
        ]

    def hess(w, rows, factor=1.0):
        p = special.expit(A[rows] @ w)
        return factor * (A[rows].T * p * (1 - p)) @ A[rows]

    best = optimize.minimize(fun, np.zeros(4), np.arange(4000), "trust-exact", True, hess, tol=1e-9)
    return fun, hess, best


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("curvature", [None, "hess", "hessp"])
def test_a_finite_sum(finite_sum, solver, curvature):
    fun, hess, best = finite_sum
    given = {"hess": hess, "hessp": lambda w, p, *rest: hess(w, *rest) @ p}
    options = {curvature: given[curvature]} if curvature else {}
    result = minimize(fun, np.zeros(4), (2.0,), jac=True, n_samples=4000, solver=solver, **options)
    assert result.success
    assert result.fun == pytest.approx(2.0 * best.fun, rel=1e-9)
    assert (result.history["batch_size"][0] < 4000) == (solver in ("hybrid", "sgd"))


@pytest.mark.parametrize("solver", SOLVERS)
def test_passes_count_what_the_function_read(finite_sum, solver):
    read, seen = [], []
    result = minimize(
        lambda w, rows: read.append(len(rows)) or finite_sum[0](w, rows),
        np.zeros(4),
        jac=True,
        n_samples=4000,
        solver=solver,
        callback=lambda x: seen.append(sum(read) / 4000),
    )
    assert_allclose(result.history["passes"], seen)


def test_a_stop_on_a_partial_batch_reports_the_whole_sum(finite_sum):
    def stop(x):
        raise StopIteration

    result = minimize(finite_sum[0], np.zeros(4), jac=True, n_samples=4000, callback=stop)
    value, gradient = finite_sum[0](result.x, np.arange(4000))
    assert result.fun == value
    assert_array_equal(result.jac, gradient)


def test_a_callback_sees_results_and_may_stop():
    seen = []

    def callback(intermediate_result):
        seen.append(intermediate_result)
        if len(seen) == 3:
            raise StopIteration

    result = minimize(rosen, [-1.2, 1.0], jac=rosen_der, callback=callback, restarts=5)
    assert (result.success, result.status, result.nit) == (False, 99, 3)
    assert [step.fun for step in seen] == [rosen(step.x) for step in seen]
    assert_array_equal(result.x, seen[-1].x)


def test_the_progress_bar(capsys):
    minimize(bowl, np.zeros(3), jac=True, verbose=1)
    assert "objective=3," in capsys.readouterr().err


def two_wells(x):
    return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0]


@pytest.mark.parametrize("bounds", [None, [(-2, 2)]])
def test_restarts_find_the_lower_well_and_are_seeded(bounds):
    assert minimize(two_wells, [1.0], bounds=bounds).x[0] > 0
    first, again, other = (
        minimize(two_wells, [1.0], bounds=bounds, restarts=12, restart_scale=2, random_state=seed)
        for seed in (0, 0, 1)
    )
    assert first.success and first.x[0] < 0
    assert len(first.run_values) == 13 and first.fun == first.run_values.min()
    assert_array_equal(first.run_values, again.run_values)
    assert not np.array_equal(first.run_values, other.run_values)


def test_restarts_outside_the_domain_are_skipped():
    result = minimize(lambda x: (x - np.log(x)).sum(), [0.1], restarts=10)
    assert result.success and np.isinf(result.run_values).any()
    assert result.fun == pytest.approx(1.0)


UNBOUNDED = {
    "linear": (np.sum, np.ones_like),
    "concave": (lambda x: -x @ x, lambda x: -2 * x),
    "saddle": (lambda x: x[0] ** 2 - x[1] ** 2, lambda x: 2 * x * [1, -1]),
    "exponential": (lambda x: -math.exp(x.sum()), lambda x: np.full(2, -math.exp(x.sum()))),
    "logarithm": (lambda x: -np.log(x).sum(), lambda x: -1 / x),
    "valley": (lambda x: x[0] ** 2 - x[1], lambda x: np.array([2 * x[0], -1.0])),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", UNBOUNDED)
def test_an_unbounded_function_never_succeeds(solver, name):
    fun, jac = UNBOUNDED[name]
    result = minimize(fun, [1.0, 2.0], jac=jac, solver=solver, max_iter=400)
    assert not result.success
    # Along a valley a run may only crawl, and then it ends at max_iter.
    if solver == "hybrid" and name != "valley":
        assert result.status == 4 and "unbounded" in result.message


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_wall_of_nan_is_named(solver):
    result = minimize(
        lambda x: (np.nan if x[0] > 1 else (x[0] - 2) ** 2, 2 * (x - 2)),
        [0],
        jac=True,
        solver=solver,
    )
    assert (result.success, result.status) == (False, 3)
    assert result.x[0] == pytest.approx(1.0)


@pytest.mark.parametrize("solver", DESCENT)
def test_a_wrong_gradient_is_named(solver):
    result = minimize(rosen, [-1.2, 1.0], jac=lambda x: -rosen_der(x), solver=solver)
    assert (result.success, result.status) == (False, 2)
    assert "jac" in result.message and result.nfev < 500


@pytest.mark.parametrize("max_iter", [0, 3])
def test_max_iter(max_iter):
    result = minimize(rosen, [-1.2, 1.0], jac=rosen_der, max_iter=max_iter)
    assert (result.success, result.status, result.nit) == (False, 1, max_iter)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fun": lambda x: np.nan}, "not finite at the starting point"),
        ({"jac": lambda x: x * np.nan}, "not finite at the starting point"),
        ({"fun": lambda x: x}, r"one real number; got shape \(2,\)"),
        ({"fun": lambda x: None}, "one real number; got None"),
        ({"fun": lambda x: (1.0, x)}, "pass jac=True"),
        ({"fun": 3}, "'fun' parameter"),
        ({"jac": True}, "must return a pair"),
        ({"jac": lambda x: x[:1]}, r"gradient must have the shape of x0, \(2,\); got shape \(1,\)"),
        ({"jac": lambda x: x[:, None]}, r"got shape \(2, 1\)"),
        ({"jac": "cs"}, "'jac' parameter"),
        ({"hess": lambda x: x}, r"hess must return shape \(2, 2\)"),
        ({"hess": lambda x: np.full((2, 2), np.nan)}, "Hessian is not finite"),
        ({"hessp": lambda x, p: 1.0, "solver": "newton"}, "result of hessp"),
        ({"x0": [[1.0, 2.0]]}, "x0 must be a vector"),
        ({"x0": []}, "x0 must be a vector"),
        ({"x0": [1j, 0]}, "real numbers"),
        ({"x0": [np.nan, 0]}, "x0 contains NaN"),
        ({"bounds": (0, 1)}, "a pair"),
        ({"bounds": [(0, 1)] * 3}, "3 bounds for 2"),
        ({"bounds": [(0, 1), (2, 1)]}, "parameter 1 leave no value"),
        ({"bounds": [(0, 1), (np.nan, 1)]}, "parameter 1 leave no value"),
        ({"l1": -1.0}, "l1 must be"),
        ({"l1": [1, 1, 1]}, "l1 must be"),
        ({"operator": Simplex(), "l1": 1.0}, "cannot be combined"),
        ({"operator": Simplex}, "must be an instance"),
        ({"operator": lambda v: v[:1]}, "result of the operator"),
        ({"solver": "BFGS"}, "'solver' parameter"),
        ({"n_samples": 0}, "'n_samples' parameter"),
        ({"tol": -1}, "'tol' parameter"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(**{"fun": rosen, "x0": [-1.2, 1.0], **changes})
