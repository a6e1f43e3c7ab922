"""Dense least squares and ridge replace exact solvers, so their coefficients must be accurate."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

from sklearn_hybrid import HybridLinearRegression
from tests.estimators.problems import draw, each_solver, each_storage

pytestmark = pytest.mark.usefixtures("each_route")

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
SHAPES = [(30, 5), (3000, 40), (20_000, 150), (20, 60), (40, 400)]


def assert_digits(found, expected, tolerance=1e-8):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_coefficients(name, data_folder):
    certified = json.loads((data_folder / "nist_strd/certified.json").read_text())[name]
    table = np.loadtxt(data_folder / f"nist_strd/{name}.dat", skiprows=60)
    y, X = table[:, 0], table[:, 1:]
    if certified["powers"]:
        X = X ** np.array([power for power in certified["powers"] if power])
    model = HybridLinearRegression(fit_intercept=certified["intercept"]).fit(X, y)
    found = np.append(model.intercept_, model.coef_) if certified["intercept"] else model.coef_
    assert_allclose(found, certified["coef"], rtol=1e-7)


def test_recovers_an_exact_polynomial():
    X = np.arange(21.0)[:, None] ** np.arange(1, 8)
    model = HybridLinearRegression().fit(X, 1 + X.sum(axis=1))
    assert_allclose(np.append(model.coef_, model.intercept_), 1.0, rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("alpha", [0.0, 1e-3, 10.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_the_svd_to_eight_digits(shape, alpha, intercept):
    X, y, _ = draw(*shape)
    X = X + 2.0 * X[:, :1] + 3.0
    Y = np.column_stack([y, 1e6 * np.cos(y)])
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    peer = Ridge(alpha, solver="svd") if alpha else LinearRegression()
    peer.set_params(fit_intercept=intercept).fit(X, Y, weights)
    model = HybridLinearRegression(alpha, fit_intercept=intercept).fit(X, Y, weights)
    for found, expected in zip(model.coef_, peer.coef_, strict=True):
        assert_digits(found, expected)
    assert_digits(model.predict(X), peer.predict(X))
    assert_digits(model.fit(X, y, weights).coef_, peer.coef_[0])


def deficient(kind):
    X, y, _ = draw(*{"8 x 20": (8, 20), "wide": (30, 300)}.get(kind, (200, 6)))
    if kind == "duplicate":
        X[:, 1], X[:, 3] = X[:, 0], 10 * X[:, 2]
    elif kind == "one-hot":
        X[:, :3] = X[:, :3].argmax(axis=1)[:, None] == np.arange(3)
    elif kind == "constant":
        X[:, 0], X[:, 1] = 0.1, 0.0
    elif kind == "wide":
        X[:5] = X[5:10]
    return X, y


each_deficiency = pytest.mark.parametrize(
    "kind", ["8 x 20", "wide", "duplicate", "one-hot", "constant", "none"]
)


@each_storage
@each_solver
@each_deficiency
@pytest.mark.parametrize("intercept", [True, False])
def test_rank_deficient_gives_the_minimum_norm(kind, intercept, solver, store):
    X, y = deficient(kind)
    expected = np.linalg.lstsq(X - intercept * X.mean(axis=0), y, rcond=1e-10)[0]
    model = HybridLinearRegression(fit_intercept=intercept, solver=solver).fit(store(X), y)
    exact = solver == "hybrid" and store is np.asarray
    assert_digits(model.coef_, expected, 1e-8 if exact else 5e-3)


@each_solver
@each_deficiency
@pytest.mark.parametrize("intercept", [True, False])
def test_rank_and_singular_values(kind, intercept, solver):
    X, y = deficient(kind)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    peer = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    model = HybridLinearRegression(fit_intercept=intercept, solver=solver).fit(X, y, weights)
    assert model.rank_ == peer.rank_
    assert_digits(model.singular_, peer.singular_)
    assert not hasattr(model.set_params(positive=True, solver="hybrid").fit(X, y), "rank_")


@each_storage
def test_a_penalty_for_each_target(store):
    X, y, _ = draw()
    Y, alpha = np.column_stack([y, y**2, np.ones(len(y))]), np.array([0.0, 50.0, 1.0])
    model, peer = HybridLinearRegression(alpha).fit(store(X), Y), Ridge(alpha).fit(X, Y)
    assert_digits(model.coef_, peer.coef_, 1e-6)
    assert_digits(model.intercept_, peer.intercept_, 1e-6)
    with pytest.raises(ValueError, match="alpha has 3 entries for 1 targets"):
        model.fit(X, y)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_wide_data_with_a_column_in_other_units(scale):
    X, y, _ = draw(30, 300)
    X[:, 0] *= scale
    assert_digits(HybridLinearRegression().fit(X, y).predict(X), y)


@each_storage
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (2, 200), (50, 3)], ids=str)
def test_a_constant_target_or_constant_features(shape, store):
    X, y, _ = draw(*shape)
    model = HybridLinearRegression().fit(store(X), np.full(len(y), 0.3))
    assert (model.intercept_, model.coef_.any()) == (0.3, False)
    model.fit(store(np.full(shape, 0.7)), y)
    assert model.intercept_ == pytest.approx(y.mean())
    assert not model.coef_.any()


@pytest.mark.parametrize(("strength", "alpha"), [(2.0, 10.0), (3.0, 900.0)])
def test_strong_factors_leave_eight_digits(strength, alpha):
    """A float32 Gram matrix errs in the weak directions, which the objective hardly sees."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((3000, 700))
    X += strength * rng.standard_normal((3000, 10)) @ rng.standard_normal((10, 700))
    X -= X.mean(axis=0)
    y = X @ rng.standard_normal(700) + 30.0 * rng.standard_normal(3000)
    coef = np.linalg.solve(X.T @ X + alpha * np.eye(700), X.T @ y)
    found = HybridLinearRegression(alpha).fit(X, y).coef_
    assert np.abs(found - coef).max() <= 1e-8 * np.abs(coef).max()


@pytest.mark.parametrize("alpha", [1e-18, 1e-16])
@pytest.mark.parametrize("seed", range(4))
def test_a_vanishing_penalty_gives_the_shortest_solution(seed, alpha):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((50, 100))
    y = 10.0 + X[:, :10] @ rng.uniform(0, 100, 10)
    coef = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (y - y.mean())
    found = HybridLinearRegression(alpha).fit(X, y).coef_
    assert np.abs(found - coef).max() <= 1e-8 * np.abs(coef).max()
