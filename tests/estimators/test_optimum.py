"""Every solver, with every model, penalty and storage, reaches an independent optimum."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.estimators.linear_model import Coordinates
from sklearn_hybrid.solvers import GD, LBFGS, SGD, Hybrid
from tests.estimators.problems import SOLVERS, each_model, each_solver, each_storage, patchy, scores
from tests.estimators.reference import Reference, gap

FACTORS = np.tile([0.0, 1.0, 5.0], 4)
BOUNDS = (np.tile([-0.1, -np.inf, 0.05], 4), 0.2)
# Each model, with its number of classes.
CASES = {
    "least squares": (HybridLinearRegression, 0, {}),
    "ridge": (HybridLinearRegression, 0, {"alpha": 30.0, "fit_intercept": False}),
    "bounded ridge": (HybridLinearRegression, 0, {"alpha": 3.0, "bounds": BOUNDS}),
    "lasso": (L1MAPRegressor, 0, {"alpha": 0.05}),
    "positive lasso": (L1MAPRegressor, 0, {"alpha": 0.05, "positive": True}),
    "factors": (L1MAPRegressor, 0, {"alpha": 0.05, "l1_ratio": 0.5, "penalty_factor": FACTORS}),
    "prior": (L1MAPRegressor, 0, {"alpha": 0.05, "prior_mean": FACTORS / 50, "bounds": BOUNDS}),
    "binary": (HybridLogisticRegression, 2, {}),
    "binary l1": (HybridLogisticRegression, 2, {"C": 0.2, "l1_ratio": 1.0}),
    "binary bounded": (HybridLogisticRegression, 2, {"C": np.inf, "bounds": (-0.3, 0.3)}),
    "multinomial": (HybridLogisticRegression, 3, {"C": 0.5}),
    "multinomial l1": (HybridLogisticRegression, 3, {"C": 0.2, "l1_ratio": 1.0}),
    "multinomial net": (HybridLogisticRegression, 4, {"l1_ratio": 0.5, "bounds": BOUNDS}),
}
VARIANTS = [
    GD(accelerated=True),
    LBFGS(memory=2),
    Hybrid(initial_batch=1, growth=1.1, curvature="lbfgs"),
    Hybrid(initial_batch=20),
    Hybrid(curvature="diagonal"),
    SGD(method="saga"),
    SGD(batch_size=8, average=True),
]
NOISY = [
    SGD(method="constant"),
    SGD(method="constant", average=True),
    SGD(method="robbins-monro"),
    SGD(method="adagrad"),
    SGD(method="adadelta"),
    SGD(method="adam"),
]


def prepare(case, **params):
    kind, n_classes, options = CASES[case]
    X, y = patchy(n_classes=n_classes)
    return kind(**options, **params), X, y


@each_storage
@pytest.mark.parametrize("solver", SOLVERS + VARIANTS, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_reaches_the_optimum(case, solver, store):
    model, X, y = prepare(case, solver=solver)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    assert abs(gap(model.fit(store(X), y, weights), X, y, weights)) <= 1e-6


@each_solver
@pytest.mark.parametrize("case", ["lasso", "binary", "multinomial"])
@pytest.mark.parametrize(
    "store", [np.asfortranarray, lambda X: X.astype(np.float32)], ids=["columns", "float32"]
)
def test_reaches_the_optimum_in_other_storages(case, solver, store):
    model, X, y = prepare(case, solver=solver)
    X = store(X + 100.0)
    assert abs(gap(model.fit(X, y), X, y)) <= 1e-6
    assert model.coef_.dtype == np.float64


@each_storage
@pytest.mark.parametrize("solver", NOISY, ids=str)
@pytest.mark.parametrize("case", ["ridge", "lasso", "binary", "multinomial l1"])
def test_methods_without_variance_reduction_reach_a_loose_tolerance(case, solver, store):
    # Adadelta divides a gradient by its own size, which moves its fixed point off the optimum.
    tol = 5e-2 if solver.method == "adadelta" else 1e-2
    model, X, y = prepare(case, solver=solver, tol=tol)
    assert gap(model.fit(store(X), y), X, y) <= tol


@each_solver
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-10])
@pytest.mark.parametrize("case", ["ridge", "lasso", "binary"])
def test_tol_bounds_the_gap(case, tol, solver):
    model, X, y = prepare(case, solver=solver, tol=tol)
    assert gap(model.fit(X, y), X, y) <= tol


@each_solver
@pytest.mark.parametrize("case", ["binary l1", "multinomial"])
def test_falling_short_gives_one_warning_with_the_gap(case, solver):
    model, X, y = prepare(case, solver=solver, max_iter=1, tol=1e-12)
    X = np.tile(X, 4) + 0.1 * np.random.default_rng(0).standard_normal((len(X), 48))
    with pytest.warns(ConvergenceWarning, match=r"gap to the optimum is about \d.*max_iter=1") as w:
        model.fit(X, y)
    assert len(w) == 1
    assert w[0].filename == __file__
    assert np.max(model.n_iter_) == 1


def test_many_targets_that_fall_short_share_one_warning():
    model, X, y = prepare("lasso", solver="gd", max_iter=1)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, np.column_stack([y, -y, y**2]))
    assert len(caught) == 1


@each_storage
@each_solver
@pytest.mark.parametrize("l1_ratio", [1.0, 0.7])
def test_has_the_support_of_a_tight_elastic_net(l1_ratio, solver, store):
    X, y = patchy(n=80, d=120)
    peer = linear_model.ElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5).fit(X, y)
    model = L1MAPRegressor(0.2, l1_ratio=l1_ratio, solver=solver).fit(store(X), y)
    assert 10 < np.count_nonzero(peer.coef_) < 80
    assert_array_equal(np.sign(model.coef_), np.sign(peer.coef_))
    reference = Reference(model, X, y)
    ours, theirs = (reference.value(reference.parameters(m)) for m in (model, peer))
    assert ours == pytest.approx(theirs, rel=1e-6)
    assert ours - theirs - 1e-12 <= model.dual_gap_ <= 1e-6 * ours


@each_storage
@each_solver
@pytest.mark.parametrize("n_classes", [2, 3])
def test_l1_logistic_has_the_support_of_saga(n_classes, solver, store):
    X, y = patchy(n_classes=n_classes)
    options = {"C": 0.05, "l1_ratio": 1.0}
    peer = linear_model.LogisticRegression(
        solver="saga", tol=1e-10, max_iter=10**4, random_state=0, **options
    ).fit(X, y)
    model = HybridLogisticRegression(solver=solver, **options).fit(store(X), y)
    assert 0 < np.count_nonzero(peer.coef_) < peer.coef_.size
    assert_array_equal(np.sign(model.coef_), np.sign(peer.coef_))
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-3)


@each_storage
@each_solver
def test_bounds_match_lsq_linear(solver, store):
    X, y = patchy()
    peer = optimize.lsq_linear(X, y, BOUNDS, method="bvls", tol=1e-14)
    model = HybridLinearRegression(bounds=BOUNDS, fit_intercept=False, solver=solver)
    model.fit(store(X), y)
    assert np.sum((model.predict(X) - y) ** 2) / 2 == pytest.approx(peer.cost, rel=1e-6)
    assert_array_equal(model.coef_ == BOUNDS[0], peer.active_mask == -1)
    assert_array_equal(model.coef_ == BOUNDS[1], peer.active_mask == 1)


@each_solver
def test_equal_bounds_fix_a_coefficient(solver):
    X, y = patchy()
    lower, upper = np.full(12, -np.inf), np.full(12, np.inf)
    lower[0] = upper[0] = 0.7
    model = HybridLinearRegression(bounds=(lower, upper), solver=solver).fit(X, y)
    rest = linear_model.LinearRegression().fit(X[:, 1:], y - 0.7 * X[:, 0])
    assert model.coef_[0] == 0.7
    assert_allclose(model.coef_[1:], rest.coef_, atol=5e-3)


LARGE = {
    "ridge": HybridLinearRegression(alpha=1.0),
    "lasso": L1MAPRegressor(alpha=0.01),
    "binary": HybridLogisticRegression(),
}


@each_model(LARGE)
@pytest.mark.parametrize("solver", ["hybrid", "newton", "lbfgs"])
def test_more_features_than_a_dense_hessian_can_hold(make, solver):
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 40_000), density=2e-3, format="csr", rng=rng)
    y = (X @ rng.standard_normal(40_000) > 0).astype(float)
    model = make(solver=solver)
    if isinstance(model, L1MAPRegressor):
        model.alpha = 1e-3
        peer = linear_model.Lasso(1e-3, tol=1e-10, max_iter=10**5)
    elif isinstance(model, HybridLinearRegression):
        peer = linear_model.Ridge(solver="sparse_cg", tol=1e-12)
    else:
        peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
    X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    error = np.linalg.norm(X @ (model.fit(X, y).coef_ - peer.fit(X, y).coef_).ravel())
    assert error <= 2e-3 * np.linalg.norm(X @ peer.coef_.ravel())


@each_solver
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_empty_columns_change_nothing(solver, l1_ratio, n_classes):
    X, y = patchy(n_classes=n_classes)
    X[:, -1] += 1e6
    used = np.arange(X.shape[1]) * 700 + 5
    spread = sparse.csr_array(X) @ sparse.eye_array(9000, format="csr")[used]
    make = HybridLogisticRegression if n_classes else partial(L1MAPRegressor, 0.01)
    plain = make(l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    model = make(l1_ratio=l1_ratio, solver=solver, warm_start=True).fit(spread, y).fit(spread, y)
    assert not np.delete(model.coef_, used, axis=-1).any()
    errors = (scores(model, spread) - scores(plain, X)).reshape(len(X), -1)
    # A shift of all classes alike changes no probability, and here it is a million times an error.
    assert_allclose(errors - errors.mean(axis=1, keepdims=True) * (n_classes > 2), 0.0, atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_easy_wide_fit_goes_without_the_basis_of_its_rows(n_classes, monkeypatch):
    monkeypatch.delattr(Coordinates, "take_row_space")
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((600, 1500), np.float32), rng.integers(n_classes, size=600)
    assert gap(HybridLogisticRegression(C=0.01).fit(X, y), X, y) <= 1e-6
