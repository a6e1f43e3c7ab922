"""Seeded problems for the linear models, of every shape and kind of awkwardness."""

import numpy as np
from scipy import sparse

from sklearn_hybrid import HybridLinearRegression, HybridLogisticRegression, L1MAPRegressor

# The chance of each shape, and its ranges of rows and columns.
SHAPES = [
    (0.15, (4, 20), (1, 12)),
    (0.45, (20, 600), (1, 30)),
    (0.20, (8, 60), (30, 100)),
    (0.05, (20, 100), (130, 260)),  # the row space
    (0.10, (600, 3000), (10, 60)),  # sampled Hessians
    (0.05, (15_000, 50_000), (4, 24)),  # growing batches
]


def _log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _columns(rng, n, d):
    """Return columns of about unit size."""
    Z = rng.standard_t(3, (n, d)) if rng.random() < 0.2 else rng.standard_normal((n, d))
    if rng.random() < 0.4:
        factors = rng.standard_normal((n, rng.integers(1, 4)))
        Z = factors @ rng.standard_normal((factors.shape[1], d)) + _log_uniform(rng, 1e-3, 1) * Z
    if rng.random() < 0.3:
        Z *= rng.random((n, d)) < _log_uniform(rng, 0.02, 0.6, d)
    if rng.random() < 0.2:  # rare features
        for j in rng.integers(d, size=2):
            Z[:, j] = 0.0
            Z[rng.integers(n, size=3), j] = 1.0
    if rng.random() < 0.15 and d > 3:  # a full one-hot block
        Z[:, :3] = rng.integers(3, size=(n, 1)) == np.arange(3)
    if rng.random() < 0.15:
        Z[:, rng.integers(d)] = Z[:, rng.integers(d)]
    if rng.random() < 0.1 and d > 1:
        Z[:, rng.integers(d)] = rng.integers(2)
    if rng.random() < 0.15:
        Z = Z[rng.integers(n, size=n)]
    return Z


def _weights(rng, n):
    kind = rng.integers(8)
    if kind == 0:
        return np.append([1.0, 1.0], rng.integers(4, size=n - 2))
    if kind == 1:
        return _log_uniform(rng, 1e-2, 1e2, n) * _log_uniform(rng, 1e-3, 1e3)
    if kind == 2:
        return np.where(rng.random(n) < 3 / n, 500.0, 1.0)
    return None


def _options(rng, typical):
    """Return the parameters that all models share. `typical` has each coefficient's size."""
    d, options = len(typical), {}
    if rng.random() < 0.2:
        spread = 10.0 ** rng.choice([1, 8])
        options["penalty_factor"] = _log_uniform(rng, 1 / spread, spread, d) * (rng.random(d) > 0.2)
    if rng.random() < 0.1:
        options["positive"] = True
    elif rng.random() < 0.15:
        lower = typical * rng.uniform(-1, 0.2, d)
        upper = lower + typical * rng.uniform(0.1, 2, d)
        lower[rng.random(d) < 0.3], upper[rng.random(d) < 0.3] = -np.inf, np.inf
        options["bounds"] = (lower, upper)
    return options


def generate(seed, every_storage=True):
    """Return an unfitted model with default solver settings, X, y and the sample weights."""
    rng = np.random.default_rng(seed)
    _, rows, columns = SHAPES[rng.choice(len(SHAPES), p=[shape[0] for shape in SHAPES])]
    n, d = int(_log_uniform(rng, *rows)), int(rng.integers(*columns))
    Z, weights, intercept = _columns(rng, n, d), _weights(rng, n), bool(rng.random() < 0.8)
    scales = np.ones(d)
    if rng.random() < 0.4:
        scales = _log_uniform(rng, 1e-4, 1e5, d if rng.random() < 0.7 else 1) * scales
    offsets = np.zeros(d)
    if rng.random() < 0.3:
        offsets = _log_uniform(rng, 1, 1e5 if intercept else 1e3, d) * (rng.random(d) < 0.5)
    X = (Z + offsets) * scales

    kind = rng.choice(["ridge", "lasso", "binary", "multinomial"], p=[0.25, 0.25, 0.3, 0.2])
    width = {"binary": 2, "multinomial": rng.integers(3, 6 if d < 60 else 4)}.get(kind, 1)
    truth = rng.standard_normal((d, width)) * (rng.random((d, 1)) < rng.uniform(0.1, 1))
    scores = Z @ truth
    size = (scores.std() or 1.0) / _log_uniform(rng, 0.3, 10)
    l1_ratio = rng.choice([1.0, 1.0, rng.random()])
    if width == 1:
        unit = _log_uniform(rng, 1e-4, 1e4)
        y = scores[:, 0] / size + _log_uniform(rng, 1e-4, 3) * rng.standard_normal(n)
        y = unit * (y + rng.choice([0, 1, 1e3]))
        options = _options(rng, unit / size / scales)
        if kind == "ridge":
            model = HybridLinearRegression(_log_uniform(rng, 1e-6, 1e4) * (rng.random() < 0.6))
        else:
            largest = np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / n
            alpha = (largest or 1.0) * _log_uniform(rng, 1e-5, 1.5)
            model = L1MAPRegressor(alpha, l1_ratio=l1_ratio)
            if rng.random() < 0.1:
                options["prior_mean"] = unit / size / scales * rng.standard_normal(d)
    else:
        y = (scores / size + rng.normal(0, 1.5, width) + rng.gumbel(size=(n, width))).argmax(axis=1)
        y[:2] = 0, 1
        options = _options(rng, 1 / size / scales)
        C = np.inf if rng.random() < 0.15 else _log_uniform(rng, 1e-3, 1e4)
        model = HybridLogisticRegression(C=C, l1_ratio=l1_ratio * (rng.random() < 0.4))
        if weights is not None:
            weights[np.unique(y, return_index=True)[1]] += 1.0

    if rng.random() < 0.3:
        order = np.argsort(y if rng.random() < 0.6 else X[:, 0], kind="stable")
        X, y, weights = X[order], y[order], None if weights is None else weights[order]
    if rng.random() < 0.15:
        X = X.astype(np.float32)
    storage = rng.choice(3, p=[0.5, 0.15, 0.35])
    if storage and not every_storage:
        X = X.astype(np.float64)
    X = (np.ascontiguousarray, np.asfortranarray, sparse.csr_array)[storage](X)
    return model.set_params(fit_intercept=intercept, **options), X, y, weights
