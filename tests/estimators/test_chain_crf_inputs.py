"""Sequences that break other CRF libraries."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_hybrid import ChainCRF, metrics
from sklearn_hybrid.objectives import chain_weights

X_SMALL = [[{"w": "a"}, {"w": "b"}], [{"w": "b"}], [{"w": "a"}, {"w": "b"}, {"w": "a"}]]
Y_SMALL = [["A", "B"], ["B"], ["A", "B", "A"]]


def numeric(n_columns=3, n_labels=2, n_sequences=40):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_sequences, 10, n_columns))
    scores = Z @ rng.normal(size=(n_columns, n_labels)) / np.sqrt(n_columns)
    return Z, (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=2)


def test_a_vector_is_one_feature_per_entry():
    Z, y = numeric()
    spelled = [[{f"v:{j}": value for j, value in enumerate(z)} for z in x] for x in Z]
    expected = ChainCRF(tol=1e-12).fit(spelled, y).state_features_
    for convert in np.array, list, tuple, pd.Series:
        crf = ChainCRF(tol=1e-12).fit([[{"v": convert(z)} for z in x] for x in Z], y)
        assert crf.state_features_ == pytest.approx(expected, abs=1e-5)
    for size, word in (2, "more"), (4, "fewer"):
        with pytest.raises(ValueError, match=f"'v' has {size} entries, but had {word}"):
            crf.predict([[{"v": np.ones(size)}]])


def test_arrays_of_any_kind_hold_tokens_as_rows():
    Z, y = numeric()
    Z = np.round(4 * Z)
    expected = ChainCRF(tol=1e-12).fit(list(Z), y)
    assert expected.score(Z, y) > 0.7
    frozen = Z.copy()
    frozen.flags.writeable = False
    frames = [pd.DataFrame(z) for z in Z]
    for X in frozen, Z.astype(np.float32), Z.astype(int), frames, list(map(sparse.csc_array, Z)):
        crf = ChainCRF(tol=1e-12).fit(X, y)
        assert crf.state_features_ == pytest.approx(expected.state_features_, abs=1e-5)
    with pytest.raises(ValueError, match="X has 2 features, but the model is fitted on 3"):
        crf.predict(Z[:, :, :2])
    with pytest.raises(ValueError, match="named features, but the model is fitted on matrices"):
        crf.predict(X_SMALL)


def test_a_negative_feature_is_kept():
    X = [[{"loss": -1.0}, {"other": 1.0}]] * 3
    crf = ChainCRF(min_freq=3).fit(X, [["A", "B"]] * 3)
    assert crf.state_features_["loss", "A"] == pytest.approx(-crf.state_features_["other", "B"])
    assert ChainCRF(min_freq=4).fit(X, [["A", "B"]] * 3).state_features_ == {}


@pytest.mark.parametrize("value", [1e4, -1e4, 1e15, 1e150])
def test_huge_values_give_finite_marginals(value):
    crf = ChainCRF().fit(X_SMALL, Y_SMALL)
    for token in crf.predict_marginals_single([{"w:a": value}, {"w:b": value}, {}, {"w:a": 1}]):
        assert sum(token.values()) == pytest.approx(1.0)
        assert min(token.values()) >= 0.0


@pytest.mark.parametrize(("n_columns", "n_labels"), [(3, 2), (20, 3), (40, 6)])
@pytest.mark.parametrize("change", ["scales", "tiny", "offset", "timestamp", "correlated"])
def test_units_and_offsets_do_not_change_the_unpenalised_optimum(change, n_columns, n_labels):
    Z, y = numeric(n_columns, n_labels, n_sequences=200)
    raw = {
        "scales": Z * np.logspace(0, 7, n_columns),
        "tiny": Z * 1e-5,
        "offset": Z + 1e3,
        "timestamp": np.dstack([Z[..., 1:], Z[..., :1] * 1e6 + 1.7e9]),
        "correlated": 0.01 * Z + Z.sum(axis=2, keepdims=True),
    }[change]
    ones = np.ones_like(Z[..., :1])
    best = ChainCRF(c2=0, tol=1e-9).fit(np.dstack([Z, ones]), y).objective_
    assert ChainCRF(c2=0).fit(np.dstack([raw, ones]), y).objective_ == pytest.approx(best, rel=1e-4)


def test_one_sequence_of_100_000_tokens():
    labels = np.random.default_rng(0).integers(3, size=100_000)
    x = np.eye(3)[labels]
    crf = ChainCRF().fit([x], [labels])
    assert crf.predict_single(x) == labels.tolist()
    log_p = crf.log_probability([x], [labels])[0]
    penalty = (crf.state_weights_**2).sum() + (crf.transition_weights_**2).sum()
    assert crf.objective_ == pytest.approx(penalty - log_p)
    assert crf.predict_nbest_single(x, 2)[0] == (labels.tolist(), pytest.approx(log_p, abs=1e-4))
    assert_allclose([sum(token.values()) for token in crf.predict_marginals_single(x)], 1.0)


NAMES = st.sampled_from(["a", "b", "c", "unseen", "long" * 2000])
VALUES = st.one_of(NAMES, st.floats(-3, 3), st.booleans(), st.lists(NAMES), st.sets(NAMES))
TOKENS = st.one_of(st.lists(NAMES), st.dictionaries(NAMES, VALUES), st.just({"v": np.ones(2)}))


@pytest.fixture(scope="module")
def tagger():
    rng = np.random.default_rng(0)
    X = [
        [
            {"a": rng.normal(), "b": "abc"[rng.integers(3)], "c": 1, "v": rng.random(2)}
            for _ in "123"
        ]
        for _ in range(60)
    ]
    y = [list(rng.permutation(list("ABCDE"))[:3]) for _ in X]
    return ChainCRF(c2=0.01, forbidden_transitions=[(label, label) for label in "ABCDE"]).fit(X, y)


@settings(derandomize=True, deadline=None, database=None)
@given(x=st.lists(TOKENS, max_size=4))
def test_one_sequence_gets_the_most_probable_of_all_labellings(tagger, x):
    everything = [list(labels) for labels in itertools.product("ABCDE", repeat=len(x))]
    best = tagger.log_probability([x] * len(everything), everything).max()
    before = repr(x)
    assert tagger.log_probability([x], [tagger.predict_single(x)])[0] == pytest.approx(best)
    assert repr(x) == before


def test_empty_sequences():
    crf = ChainCRF().fit([[], *X_SMALL, []], [[], *Y_SMALL, []])
    assert crf.objective_ == ChainCRF().fit(X_SMALL, Y_SMALL).objective_
    assert list(crf.predict([[], X_SMALL[0], []])) == [[], ["A", "B"], []]
    assert crf.predict_single([]) == crf.predict_marginals_single([]) == []
    assert crf.predict_nbest_single([]) == [([], 0.0)]
    assert crf.log_probability([[]], [[]]) == [0.0]
    assert crf.predict([]).shape == (0,)


def test_one_label_and_no_features():
    assert ChainCRF().fit([[{"a": 1}]], [["A"]]).predict_marginals_single([{}]) == [{"A": 1.0}]
    assert ChainCRF().fit([[{}], [{}]], [["A"], ["B"]]).objective_ == pytest.approx(2 * np.log(2))
    assert ChainCRF().fit([[{}, {}]], [["A", "B"]]).predict_single([{}, {}]) == ["A", "B"]


def _bad_index():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 7
    return matrix


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        ([[]], [[]], ValueError, "no labelled token"),
        ([], [], ValueError, "no labelled token"),
        ([[{}]], [[None]], ValueError, "no labelled token"),
        (X_SMALL * 2, Y_SMALL[:1], ValueError, "6 sequences but y has 1: sequence 1"),
        (X_SMALL, [["A", "B"], [], ["A"]], ValueError, "Sequence 1 has length 1 in X but 0 in y"),
        (
            [[{}], [{}, {"f": {"g": np.nan}}]],
            [["A"], ["A", "B"]],
            ValueError,
            "1, token 1.*'f:g' is NaN",
        ),
        ([[{"f": 10**400}]], [["A"]], ValueError, "'f' is infinite"),
        ([[{"f": 1e200}]], [["A"]], ValueError, "too large"),
        ([[{"v": np.array([np.inf])}]], [["A"]], ValueError, "token 0.*'v' contains NaN"),
        ([[{"v": [1]}, {"v": [1, 2]}]], [["A", "B"]], ValueError, "token 1.*'v' has 2 entries"),
        ([np.array([[0, 1], [1, np.nan]])], [["A", "B"]], ValueError, "token 1.*'x1' is NaN"),
        ([np.ones((1, 2)), np.ones((1, 3))], [["A"], ["B"]], ValueError, "Sequence 1 has 3 col"),
        ([_bad_index()], [["A", "B"]], ValueError, "index"),
        ([_bad_index().T], [["A", "B"]], ValueError, "ind"),
        ([[{"f": None}]], [["A"]], TypeError, "'f' is NoneType"),
        ([[{3: 1.0}]], [["A"]], TypeError, "name must be a string"),
        ([["the", "cat"]], [["A", "B"]], TypeError, "token must be a dict"),
        (X_SMALL[0], Y_SMALL[0], TypeError, "Sequence 0 of X must be a list of tokens"),
        (X_SMALL, ["AB", "B", "ABA"], TypeError, "Sequence 0 of y must be a list of labels"),
        (X_SMALL, None, TypeError, "y must be a list"),
        ([[{}]], [[np.nan]], ValueError, "Use None"),
        ([[{}]], [[["A"]]], TypeError, "hashable"),
    ],
)
def test_bad_data_names_its_cause_and_spares_the_earlier_fit(X, y, error, message):
    crf = ChainCRF().fit(X_SMALL, Y_SMALL)
    with pytest.raises(error, match=message):
        crf.fit(X, y)
    assert list(crf.predict(X_SMALL)) == Y_SMALL


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [1, 1], [0, 0, 0]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        ChainCRF().fit(X_SMALL, Y_SMALL, sample_weight=weights)


@pytest.mark.parametrize("labels", [["a\nb", "c: d", "名詞", "", "\0"], [5, -1, 0, 2**70, (1, 2)]])
def test_names_and_labels_round_trip(labels):
    names = ["line\nbreak", "a: b -->", "слово", "", "nul\0🙂"]
    X = [[{name: 1.0} for name in names]]
    before = copy.deepcopy((X, labels))
    crf = ChainCRF().fit(X, [labels])
    assert list(crf.state_features_) == list(zip(names, labels, strict=True))
    assert crf.predict_single(X[0]) == crf.classes_ == labels
    assert (X, labels) == before


def test_equal_lengths_keep_the_return_type():
    X, y = [X_SMALL[0]] * 3, [Y_SMALL[0]] * 3
    crf = ChainCRF().fit(X, np.array(y))
    for result in crf.predict(X), crf.predict_marginals(X), crf.predict_nbest(X):
        assert result.shape == (3,)
        assert type(result[0]) is list
    assert metrics.sequence_accuracy_score(np.array(y), crf.predict(X)) == 1.0


def test_an_unseen_label_is_wrong():
    crf = ChainCRF().fit(X_SMALL, Y_SMALL)
    assert crf.score(X_SMALL[:1], [["A", "I-LST"]]) == 0.5
    assert crf.log_probability(X_SMALL[:1], [["A", "I-LST"]]) == [-np.inf]


@pytest.mark.parametrize(
    ("scheme", "y", "valid"),
    [
        ("BIO", "O B-X I-X B-Y I-Y", "OO OB BO BB IO IB BI II"),
        ("BIOES", "O B-X I-X E-X S-X B-Y E-Y", "OO OB OS EO EB ES SO SB SS BI BE II IE"),
    ],
)
def test_a_scheme_allows_exactly_the_well_formed_labellings(scheme, y, valid):
    def well_formed(path):
        pairs = itertools.pairwise(["O", *path, "O"])
        return all(a[0] + b[0] in valid and (b[0] not in "IE" or a[1:] == b[1:]) for a, b in pairs)

    y = y.split()
    crf = ChainCRF(forbidden_transitions=scheme).fit([[{label: 1} for label in y]], [y])
    x = [{"I-X": 1e3}, {"O": 1e3}, {"I-X": 1e3}]
    assert well_formed(crf.predict_single(x))
    assert crf.predict_marginals_single(x)[0]["I-X"] == 0.0
    expected = set(filter(well_formed, itertools.product(y, repeat=3)))
    assert {tuple(path) for path, _ in crf.predict_nbest_single(x, 1000)} == expected


def test_rules_that_leave_no_labelling():
    crf = ChainCRF(forbidden_transitions=[("A", "A"), ("B", "A"), ("B", "B")])
    with pytest.raises(ValueError, match="None labels of sequence 1"):
        crf.fit([[{}] * 2, [{}] * 3], [["A", "B"], ["A", None, "B"]])
    crf.fit([[{}] * 2], [["A", "B"]])
    for method in crf.predict, crf.predict_marginals, crf.predict_nbest:
        with pytest.raises(ValueError, match="Sequence 1 has no labelling"):
            method([[{}], [{}] * 3])


def test_a_model_too_large_for_memory_is_refused(monkeypatch):
    n = 200_000
    with pytest.raises(MemoryError, match=r"200,000 labels.* GB"):
        ChainCRF().fit([[{}] * n], [range(n)])
    with pytest.raises(MemoryError, match=r"1,000 labels and 201,000,000 weights.* GB"):
        monkeypatch.setattr(chain_weights, "physical_memory", lambda: 16e9)
        X = [[[str(t)] for t in range(n)]]
        ChainCRF(all_possible_states=True).fit(X, [np.arange(n) % 1000])
    with pytest.raises(MemoryError, match="best labellings"):
        ChainCRF().fit(X_SMALL, Y_SMALL).predict_nbest_single([{}] * 100, 10**12)
