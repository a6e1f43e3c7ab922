"""ChainCRF as a replacement for sklearn-crfsuite, and among scikit-learn's tools."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import sklearn_crfsuite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_hybrid import ChainCRF, WindowFeatures, encode_sequences, load_conll, metrics, scorers

TAGS = ["O", "B-A", "I-A", "B-B", "I-B"]


def sentences(n, seed=0, longest=9):
    """Words that hint at BIO tags."""
    rng = np.random.default_rng(seed)
    words, y = [], []
    for length in rng.integers(1, longest + 1, n):
        tags = []
        for t in range(length):
            inside = t and tags[-1] != "O" and rng.random() < 0.5
            tags.append("I" + tags[-1][1:] if inside else str(rng.choice(["O", "B-A", "B-B"])))
        words.append([f"w{5 * TAGS.index(tag) + rng.integers(8)}" for tag in tags])
        y.append(tags)
    return words, y


def features(words):
    return [
        {
            "bias": 1,
            "word": word,
            "even": word[-1] in "02468",
            "length": len(word) / 2,
            "before": {"word": words[t - 1], "shape": {"size": 0.5}} if t else {},
            "letters": list(word[1:]),
            "kinds": {word[:2]},
        }
        for t, word in enumerate(words)
    ]


@pytest.fixture(scope="module")
def data():
    words, y = sentences(90)
    return [features(sentence) for sentence in words], y


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.3, "c2": 0.1},
        {"all_possible_states": True},
        {"all_possible_transitions": True, "c2": 0.2},
        {"min_freq": 3},
        {"min_freq": 2, "all_possible_states": True, "all_possible_transitions": True},
    ],
    ids=str,
)
def test_the_model_is_crfsuites(data, options):
    X, y = data
    if "min_freq" in options:
        X = [[[f"{k}={v}" for k, v in token.items()] for token in x] for x in X]
    peer = sklearn_crfsuite.CRF(epsilon=1e-9, delta=1e-12, **options).fit(X, y)
    crf = ChainCRF(tol=1e-12, **options).fit(X, y)
    assert crf.objective_ == pytest.approx(peer.training_log_.last_iteration["loss"], rel=1e-7)
    assert crf.n_weights_ == peer.training_log_.featgen_num_features
    assert crf.classes_ == peer.classes_
    assert crf.state_features_ == pytest.approx(peer.state_features_, abs=1e-3)
    assert crf.transition_features_ == pytest.approx(peer.transition_features_, abs=1e-3)
    assert crf.attributes_ == peer.attributes_
    assert crf.num_attributes_ == peer.num_attributes_
    assert list(crf.predict(X)) == list(peer.predict(X))
    assert crf.predict_single(X[0]) == peer.predict_single(X[0])
    assert crf.score(X, y) == pytest.approx(peer.score(X, y))
    pairs = crf.predict_marginals_single(X[0]), peer.predict_marginals_single(X[0])
    for ours, theirs in zip(*pairs, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_every_parameter_of_crfsuite_is_accepted_with_its_default(data):
    defaults = sklearn_crfsuite.CRF().get_params()
    assert ChainCRF(**defaults).fit(*data).objective_ == ChainCRF().fit(*data).objective_
    ours, theirs = (list(inspect.signature(c).parameters) for c in (ChainCRF, sklearn_crfsuite.CRF))
    assert ours[:7] == theirs[:7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"algorithm": name}, "Leave `algorithm` out") for name in ("ap", "pa", "arow")],
        ({"model_filename": "model.crfsuite"}, "pickle"),
        ({"trainer_cls": object}, "history_"),
        ({"max_iterations": 5, "max_iter": 6}, "only one"),
        ({"c2": -1}, "'c2'"),
        ({"forbidden_transitions": "IOB"}, "'forbidden_transitions'"),
        ({"forbidden_transitions": ["O"]}, "pairs"),
        ({"forbidden_transitions": [("O", "B-A")]}, r"sequence \d+, token \d+.*'O' to 'B-A'"),
        ({"forbidden_transitions": "BIOES"}, "rules out"),
    ],
)
def test_bad_options_say_what_to_do(data, options, message):
    with pytest.raises(ValueError, match=message):
        ChainCRF(**options).fit(*data)


def test_max_iterations_is_max_iter(data):
    for name in "max_iterations", "max_iter":
        with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
            assert ChainCRF(algorithm="l2sgd", **{name: 2}).fit(*data).n_iter_ == 2
        assert len(caught) == 1


def test_held_out_data_is_scored_and_does_not_affect_the_fit(data):
    X, y = data
    crf = ChainCRF().fit(X[:60], y[:60], X[60:], y[60:])
    assert crf.state_features_ == ChainCRF().fit(X[:60], y[:60]).state_features_
    assert len(crf.history_["dev_accuracy"]) == len(crf.history_["objective"])
    assert crf.history_["dev_accuracy"][-1] == crf.score(X[60:], y[60:])
    with pytest.raises(ValueError, match="both"):
        crf.fit(X, y, X_dev=X)


def test_integer_weights_repeat_sequences_and_zero_drops_them(data):
    X, y = data[0] + [[{"only": "here"}]], data[1] + [["B-C"]]
    weights = np.append(np.random.default_rng(0).integers(0, 4, len(X) - 1), 0)
    weights[3] = 500
    rows = np.repeat(np.arange(len(X)), weights)
    crf = ChainCRF(tol=1e-12, min_freq=2).fit(X, y, sample_weight=weights)
    expected = clone(crf).fit([X[i] for i in rows], [y[i] for i in rows])
    assert crf.classes_ == expected.classes_
    assert crf.state_features_ == pytest.approx(expected.state_features_, abs=1e-4)
    assert crf.score(X, y, weights) == pytest.approx(
        crf.score([X[i] for i in rows], [y[i] for i in rows])
    )


def test_warm_start_matches_weights_by_name(data):
    X, y = data
    crf = ChainCRF(warm_start=True, tol=1e-8).fit(X, y)
    first = crf.objective_
    assert crf.fit(X[::-1], y[::-1]).history_["objective"][0] == pytest.approx(first, rel=1e-7)

    X, y = [[{"new": "attribute"}], *X], [["B-C"], *y]
    cold = clone(crf).fit(X, y)
    assert crf.fit(X, y).objective_ == pytest.approx(cold.objective_, rel=1e-7)
    assert crf.history_["objective"][0] < 1.2 * cold.objective_

    arrays = [np.eye(3)[: len(labels)] for labels in y if len(labels) <= 3]
    y = [labels for labels in y if len(labels) <= 3]
    for X in arrays, [x[:, :2] for x in arrays]:
        assert crf.fit(X, y).objective_ == clone(crf).fit(X, y).objective_


@pytest.mark.parametrize("c1", [0.0, 0.1])
def test_threads_and_batches_reach_the_same_optimum_with_the_same_bits(c1):
    words, y = sentences(1500, longest=20)
    order = np.argsort([labels[0] for labels in y])
    X, y = WindowFeatures().fit_transform(words)[order], [y[i] for i in order]
    best = ChainCRF(c1=c1, tol=1e-9, solver="lbfgs", n_jobs=1).fit(X, y).objective_
    crf, again = (ChainCRF(c1=c1, n_jobs=3).fit(X, y) for _ in range(2))
    assert crf.history_["batch_size"][0] < crf.history_["batch_size"][-1] == len(y)
    assert best * (1 - 1e-9) <= crf.objective_ <= best * (1 + 1e-4)
    assert_array_equal(crf.state_weights_, again.state_weights_)
    assert list(crf.predict(X))[::50] == [crf.predict_single(X[i]) for i in range(0, len(y), 50)]
    assert_allclose(crf.log_probability(X, y)[-5:], crf.log_probability(X[-5:], y[-5:]))


def test_pickle_and_copy(data):
    crf = ChainCRF().fit(*data)
    expected = crf.state_features_
    stored = pickle.dumps(crf)
    for private in b"estimators", b"kernels", b"objectives", b"sequences.vocabulary":
        assert b"sklearn_hybrid." + private not in stored
    for other in pickle.loads(stored), copy.deepcopy(crf):
        assert other.state_features_ == expected
        assert list(other.predict(data[0])) == list(crf.predict(data[0]))


def test_an_unfitted_model_says_so(data):
    crf = ChainCRF()
    assert not hasattr(crf, "classes_")
    with pytest.raises(NotFittedError):
        crf.predict(data[0])


def test_cross_validation_of_encoded_sequences_leaks_nothing(data):
    X, y = data
    crf = ChainCRF(tol=1e-10, all_possible_states=True)
    assert not is_classifier(crf)
    scores = cross_val_score(crf, X, y, cv=3)
    assert scores.min() > 0.6
    assert_allclose(cross_val_score(crf, encode_sequences(X), y, cv=3), scores)


@pytest.mark.parametrize(
    "scoring",
    [
        scorers.chunk_f1,
        scorers.sequence_accuracy,
        make_scorer(metrics.flat_f1_score, average="weighted", labels=TAGS[1:]),
    ],
)
def test_grid_search_over_a_pipeline(scoring):
    words, y = sentences(60)
    grid = {"chaincrf__c1": [0.1, 1000.0], "windowfeatures__min_count": [1, 2]}
    model = make_pipeline(WindowFeatures(), ChainCRF())
    search = GridSearchCV(model, grid, scoring=scoring, cv=3, error_score="raise").fit(words, y)
    assert search.best_params_["chaincrf__c1"] == 0.1
    assert list(pickle.loads(pickle.dumps(search)).predict(words)) == list(search.predict(words))


def test_conll2000_reaches_the_published_objectives(data_folder):
    (X, y), (X_test, y_test) = (
        load_conll(data_folder / "conll2000" / f"{part}.txt.gz") for part in ("train", "test")
    )
    spans = [(0, 1, range(-2, 3)), (0, 2, (-1, 0))]
    spans += [(1, size, range(-2, 4 - size)) for size in (1, 2, 3)]
    templates = [[(c, k + j) for j in range(size)] for c, size, firsts in spans for k in firsts]

    def dicts(tokens):
        for t in range(len(tokens)):
            inside = [s for s in templates if t + s[0][1] >= 0 and t + s[-1][1] < len(tokens)]
            token = {str(s): "|".join(tokens[t + k][c] for c, k in s) for s in inside}
            yield token | dict.fromkeys(["BOS"] * (t == 0) + ["EOS"] * (t == len(tokens) - 1), 1)

    crf = ChainCRF(all_possible_transitions=True).fit(map(dicts, X), y)
    assert crf.n_weights_ == 453_094
    assert crf.objective_ == pytest.approx(13_025.2, rel=1e-4)
    f1 = metrics.chunk_f1_score(y_test, crf.predict(map(dicts, X_test)))
    assert f1 == pytest.approx(0.936, abs=5e-4)

    crf = ChainCRF(c2=0.5, all_possible_states=True, all_possible_transitions=True)
    model = make_pipeline(WindowFeatures(templates, min_count=3), crf).fit(X, y)
    assert crf.n_weights_ == 1_679_700
    assert crf.objective_ <= 9_043
    assert metrics.chunk_f1_score(y_test, model.predict(X_test)) == pytest.approx(0.937, abs=6e-4)
