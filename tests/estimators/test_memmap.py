"""Arrays that are mapped from files are not loaded."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_hybrid import HybridLogisticRegression, L1MAPRegressor
from sklearn_hybrid.estimators import large_inputs


@pytest.mark.parametrize("model", [HybridLogisticRegression(tol=1e-10), L1MAPRegressor(0.1)])
@pytest.mark.parametrize("form", ["bytes", "columns", "larger than memory"])
def test_fit_and_score_hold_a_few_slices_at_a_time(model, form, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 256, (100_000, 40)).astype(np.uint8 if form == "bytes" else float)
    np.save(tmp_path / "X.npy", rows)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    if form == "columns":
        X, rows = X[:, :-1], rows[:, :-1]
    elif form == "larger than memory":
        monkeypatch.setattr(large_inputs, "physical_memory", lambda: rows.nbytes / 4)
    monkeypatch.setattr(large_inputs, "_SLICE_ENTRIES", 80_000)
    y = (rows[:, :3].sum(axis=1) + 50 * rng.logistic(size=len(rows)) > 380).astype(int)
    model = clone(model).set_params(n_jobs=2)
    reference = clone(model).fit(rows, y)
    model.fit(X, y).score(X, y)  # compiles

    tracemalloc.start()
    score = model.fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * X.size
    assert_allclose(model.coef_, reference.coef_, atol=1e-7)
    assert score == pytest.approx(reference.score(rows, y))
    assert_allclose(model.predict(X), model.predict(rows))
