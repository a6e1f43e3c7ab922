"""The encoder reads Python objects from compiled code, so it is tried on many kinds of them."""

import enum
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pycrfsuite
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

from sklearn_hybrid import ChainCRF, encode_sequences
from sklearn_hybrid.sequences import Vocabulary

seeded = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


class Text(str):
    def encode(self, *args):
        return self

    def decode(self, *args):
        return self


class Bytes(bytes):
    def decode(self, *args):
        return self


class Table(dict):
    pass


class Colour(enum.StrEnum):
    RED = "red"


names = st.text("ab:é名🙂 \n", max_size=20)
numbers = st.booleans() | st.integers(-9, 9) | st.integers(-80, 80).map(lambda k: k / 8)
values = st.recursive(
    names | numbers | st.lists(names, max_size=3),
    lambda inner: st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)
sound_tokens = st.dictionaries(names, values, max_size=4) | st.lists(names, max_size=4)


@seeded
@given(st.lists(st.lists(sound_tokens, max_size=3), max_size=3))
def test_attributes_are_those_of_python_crfsuite(X):
    def total(token):
        sums = defaultdict(float)
        for key, value in token.items() if isinstance(token, dict) else ((k, 1) for k in token):
            parts = [{key: [item]} for item in value] if isinstance(value, list) else []
            if isinstance(value, dict):
                parts = [{key: {name: amount}} for name, amount in total(value).items()]
            elif not isinstance(value, list):
                parts = [{key: value}]
            # One at a time: `items` keeps only the last of a repeated name.
            for item in pycrfsuite.ItemSequence(parts).items():
                for name, amount in item.items():
                    sums[name] += amount
        return sums

    assert list(encode_sequences(X)) == [[total(token) for token in x] for x in X]


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ({Text("a"): Text("b"), Bytes(b"c"): b"d"}, {"a:b": 1, "c:d": 1}),
        ({np.str_("a"): np.str_("b"), Colour.RED: Colour.RED}, {"a:b": 1, "red:red": 1}),
        (Table(a=Table(b=2)), {"a:b": 2}),
        (MappingProxyType({"a": frozenset("b")}), {"a:b": 1}),
        (OrderedDict(a=Counter("bb"), c=defaultdict(int, d=-1)), {"a:b": 2, "c:d": -1}),
        ({"a": np.float16(2), "b": np.True_, "c": np.uint8(3)}, {"a": 2, "b": 1, "c": 3}),
        ({"a": Fraction(1, 2), "b": Decimal(2), "c": 2**80}, {"a": 0.5, "b": 2, "c": 2.0**80}),
        (("a", "a"), {"a": 2}),
        (np.array(["a"]), {"a": 1}),
        ({"a" * 100_000: "b"}, {"a" * 100_000 + ":b": 1}),
        (dict.fromkeys(map(str, range(5000)), 2), dict.fromkeys(map(str, range(5000)), 2)),
        ({"v": np.arange(4)[::2], "n": {"v": [0.5]}}, {"v:0": 0, "v:1": 2, "n:v:0": 0.5}),
    ],
)
def test_other_types_are_read_like_the_plain_ones(token, expected):
    assert encode_sequences([[token, token]])[0] == [expected, expected]


def _cycle():
    token = {}
    token["a"] = token["b"] = token
    return token


with np.errstate(over="ignore"):
    HUGE = np.full(2, 1e300, np.longdouble) ** 2
ODD = [
    *(None, object(), int, 1j, np.complex64(1), 10**400, np.nan, -np.inf, 1e308, Decimal("sNaN")),
    *("\ud800", b"\xff", Text("t"), Bytes(b"b"), np.str_("\udc00"), np.datetime64("2020")),
    *(np.ones(2), np.ones(3, np.float32), np.ones((2, 2)), np.array(1.0), np.empty(0), range(2)),
    *(np.array(["a"]), np.array([None, 1]), np.ma.masked, np.empty((0, 2)), np.empty((2, 0))),
    *(HUGE, sparse.eye_array(2), sparse.coo_array(np.ones(2))),
    *(_cycle(), bytearray(b"a"), {1, "a"}),
]
keys = names | st.sampled_from([None, 1, b"k", "\ud800", Text("k"), ("a",)])
anything = st.recursive(
    names | numbers | st.sampled_from(range(len(ODD))).map(ODD.__getitem__),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(keys, inner, max_size=3)
    ),
    max_leaves=6,
)
any_tokens = sound_tokens | anything | st.dictionaries(names, anything, max_size=2)


@pytest.mark.filterwarnings("ignore:.*masked element to nan")
@seeded
@given(anything | st.lists(anything | st.lists(any_tokens, max_size=3), max_size=3))
def test_any_object_gives_a_model_or_a_clear_error(X):
    try:
        encoded = encode_sequences(X)
        y = [np.arange(length) % 2 for length in np.diff(encoded.starts)]
        crf = ChainCRF().fit(X, y)
    except (ValueError, TypeError) as error:
        assert any(word in str(error).lower() for word in ("sequence", "token", "feature"))
    else:
        assert list(crf.predict(X)) == list(crf.predict(encoded))
        assert list(map(len, crf.predict_marginals(X))) == list(map(len, y))


@pytest.mark.parametrize("wrap", [lambda vector: vector, lambda vector: {"v": vector}])
def test_a_number_beyond_float64_is_refused(wrap):
    with pytest.raises(ValueError, match=r"token 0.*infinit"):
        encode_sequences([[wrap(HUGE)]])


def test_no_reference_is_gained_or_lost():
    items = ["".join(["ké", "y"]), float("1.5"), np.ones(2), ["a"]]
    X = [[{items[0]: items[1], "v": items[2], "l": items[3], str(t): 1} for t in range(1000)]]
    encode_sequences(X)
    before = list(map(sys.getrefcount, items))
    encode_sequences(X)
    assert list(map(sys.getrefcount, items)) == before


def test_indexing_and_pickling():
    X = [[{"a": 1.0, "v": [1, 2]}], [], [{"b": 2.0, "v": [3, 4]}, {"a": -1.0}]]
    encoded = pickle.loads(pickle.dumps(encode_sequences(X)))
    assert encoded[-1] == [{"b": 2, "v:0": 3, "v:1": 4}, {"a": -1, "v:0": 0, "v:1": 0}]
    assert list(encoded[[2, 1, 2]]) == [encoded[2], [], encoded[2]]
    assert list(encoded[1:]) == list(encoded[np.array([False, True, True])])


@pytest.mark.parametrize("offsets", [[0, 9], [2, 1], [-4, 1]])
def test_a_vocabulary_refuses_names_outside_its_text(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Vocabulary(np.zeros(3, np.uint8), np.array(offsets))
