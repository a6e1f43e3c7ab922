"""ChainCRF against enumeration of every labelling."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp

from sklearn_hybrid import ChainCRF
from sklearn_hybrid.solvers import Hybrid


def small_problem(seed, n_labels=3, longest=4, n_sequences=12, unknown=0.0):
    """Common, middling and rare attributes, with and without values, and a vector."""
    rng = np.random.default_rng(seed)

    def token():
        features = {"word": f"w{rng.integers(25)}", "tag": f"t{rng.integers(3)}", "bias": 1.0}
        features[f"n{rng.integers(8)}"] = rng.normal()
        return features | {f"rare{rng.integers(60)}": rng.normal(), "vector": rng.normal(size=3)}

    X = [[token() for _ in range(rng.integers(1, longest + 1))] for _ in range(n_sequences)]
    y = [[None if rng.random() < unknown else int(rng.integers(n_labels)) for _ in x] for x in X]
    return X, y


def attributes(token):
    for key, value in token.items():
        if isinstance(value, np.ndarray):
            yield from ((f"{key}:{j}", entry) for j, entry in enumerate(value))
        else:
            yield (f"{key}:{value}", 1.0) if isinstance(value, str) else (key, value)


def counts(x, path):
    for token, label in zip(x, path, strict=True):
        yield from (((name, label), value) for name, value in attributes(token))
    yield from ((pair, 1.0) for pair in itertools.pairwise(path))


def log_probabilities(crf, x, given=None):
    """Map each allowed labelling that agrees with `given` to its log-probability."""
    weights = crf.state_features_ | crf.transition_features_
    scores = {
        path: sum(weights.get(key, 0.0) * value for key, value in counts(x, path))
        for path in itertools.product(crf.classes_, repeat=len(x))
        if not set(itertools.pairwise([None, *path, None])) & set(crf.forbidden_transitions or ())
    }
    log_z = logsumexp(list(scores.values()))
    return {
        path: score - log_z
        for path, score in scores.items()
        if given is None or all(b in (a, None) for a, b in zip(path, given, strict=True))
    }


def objective_and_gradient(crf, X, y, sample_weight):
    weights = crf.state_features_ | crf.transition_features_
    value = sum(crf.c1 * abs(w) + crf.c2 * w * w for w in weights.values())
    gradient = {key: 2 * crf.c2 * w for key, w in weights.items()}
    for x, labels, s in zip(X, y, sample_weight, strict=True):
        for sign, paths in (1, log_probabilities(crf, x)), (-1, log_probabilities(crf, x, labels)):
            log_mass = logsumexp(list(paths.values()))
            value += sign * s * log_mass
            for path, log_p in paths.items():
                for key, count in counts(x, path):
                    change = sign * s * np.exp(log_p - log_mass) * count
                    gradient[key] = gradient.get(key, 0.0) + change
    return value, gradient


def assert_optimal(crf, X, y, sample_weight, atol=1e-4):
    value, gradient = objective_and_gradient(crf, X, y, sample_weight)
    assert crf.objective_ == pytest.approx(value, rel=1e-10)
    weights = crf.state_features_ | crf.transition_features_
    assert weights
    for key, slope in gradient.items():
        if key in weights:
            assert slope + crf.c1 * np.sign(weights[key]) == pytest.approx(0, abs=atol), key
        elif crf.all_possible_states and crf.all_possible_transitions:
            assert abs(slope) <= crf.c1 + atol, key


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("c1", [0.0, 0.2])
@pytest.mark.parametrize(("n_labels", "longest"), [(2, 5), (3, 4), (7, 3), (13, 2), (37, 1)])
def test_the_fit_is_the_minimum_of_the_enumerated_objective(n_labels, longest, c1, everything):
    X, y = small_problem(n_labels, n_labels, longest, n_sequences=12 + 2 * n_labels)
    weights = np.random.default_rng(0).choice([0.5, 1.0, 3.0], len(X))
    crf = ChainCRF(
        c1=c1, c2=0.3, all_possible_states=everything, all_possible_transitions=everything
    )
    assert_optimal(crf.set_params(tol=1e-12).fit(X, y, sample_weight=weights), X, y, weights)


@pytest.mark.parametrize("forbidden", [None, [(0, 1), (None, 2), (1, None)]])
def test_unknown_labels_are_summed_out(forbidden):
    X, y = small_problem(1, n_sequences=40, unknown=0.4)
    y = [
        [label if label != 1 or t == 0 < len(s) - 1 else None for t, label in enumerate(s)]
        for s in y
    ]
    y = [[None if s[0] == 2 else s[0], *s[1:]] for s in y]
    crf = ChainCRF(c2=0.3, tol=1e-12, forbidden_transitions=forbidden).fit(X, y)
    assert sorted(crf.classes_) == [0, 1, 2]
    assert_optimal(crf, X, y, np.ones(len(X)))


@pytest.mark.parametrize("c1", [0.0, 0.3])
@pytest.mark.parametrize(
    "solver", ["hybrid", "gd", "newton", "lbfgs", "sgd", Hybrid(initial_batch=1, growth=1.1)]
)
def test_every_solver_reaches_the_optimum(solver, c1):
    X, y = small_problem(2, n_sequences=30)
    best = ChainCRF(c1=c1, tol=1e-12).fit(X, y)
    assert_optimal(best, X, y, np.ones(len(X)))
    crf = ChainCRF(c1=c1, solver=solver).fit(X, y)
    assert crf.objective_ == pytest.approx(best.objective_, rel=1e-4)


@pytest.mark.parametrize("scale", [1.0, 1e2, 1e4])
@pytest.mark.parametrize("forbidden", [None, [(0, 1), (None, 2), (1, None)]])
@pytest.mark.parametrize(("n_labels", "longest"), [(3, 5), (6, 3), (14, 2), (30, 2)])
def test_inference_equals_enumeration(n_labels, longest, forbidden, scale):
    X, y = small_problem(3, n_labels, longest, n_sequences=8 * n_labels)
    kept = [
        i
        for i, s in enumerate(y)
        if not {*itertools.pairwise([None, *s, None])} & {*(forbidden or ())}
    ]
    crf = ChainCRF(c2=0.1, all_possible_transitions=True, forbidden_transitions=forbidden)
    crf.fit([X[i] for i in kept], [y[i] for i in kept])
    X, y = small_problem(4, n_labels, longest, n_sequences=4, unknown=0.3)
    X = [[token | {"vector": scale * token["vector"]} for token in x] for x in X]
    results = crf.predict(X), crf.predict_marginals(X), crf.predict_nbest(X, 7)
    for x, given, best, marginals, ranked, log_p in zip(
        X, y, *results, crf.log_probability(X, y), strict=True
    ):
        paths = log_probabilities(crf, x)
        order = sorted(paths, key=paths.get, reverse=True)[:7]
        assert tuple(best) == order[0]
        assert_allclose([p for _, p in ranked], [paths[path] for path in order], atol=1e-9)
        assert_allclose([p for _, p in ranked], [paths[tuple(s)] for s, _ in ranked], atol=1e-9)
        assert len({tuple(s) for s, _ in ranked}) == len(order)
        for t, label in itertools.product(range(len(x)), crf.classes_):
            mass = sum(np.exp(p) for path, p in paths.items() if path[t] == label)
            assert marginals[t][label] == pytest.approx(mass, abs=1e-9)
        agreeing = log_probabilities(crf, x, given).values()
        assert log_p == pytest.approx(logsumexp([-np.inf, *agreeing]), abs=1e-9)


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist]
)
def test_matrices_equal_dicts(convert):
    rng = np.random.default_rng(0)
    shares = np.linspace(0.02, 1, 9)
    X = [rng.normal(size=(n, 9)) * (rng.random((n, 9)) < shares) for n in rng.integers(1, 5, 40)]
    y = [rng.integers(3, size=len(x)) for x in X]
    dicts = [[{f"x{j}": v for j, v in enumerate(row) if v} for row in x] for x in X]
    crf = ChainCRF(tol=1e-12).fit([convert(x) for x in X], y)
    assert crf.n_features_in_ == 9
    assert_optimal(crf, dicts, y, np.ones(len(X)))
    expected = ChainCRF(tol=1e-12).fit(dicts, y)
    assert crf.state_features_ == pytest.approx(expected.state_features_, abs=1e-5)
    assert list(crf.predict([convert(x) for x in X])) == list(expected.predict(dicts))
