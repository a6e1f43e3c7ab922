import pickle
from collections import Counter

import numpy as np
import pytest

from sklearn_hybrid import WindowFeatures

TEMPLATES = [[(0, 0)], [(1, -3)], [(0, -1), (1, 0), (0, 2)], []]


def tokens(seed):
    rng = np.random.default_rng(seed)
    return [
        [(f"w{rng.integers(9)}", f"t{rng.integers(3)}") for _ in range(n)]
        for n in rng.integers(0, 7, 30)
    ]


def names_at(sequence, t):
    def read(column, k):
        if k < 0 or k >= len(sequence):
            return f"<{k if k < 0 else k - len(sequence) + 1:+}>"
        return sequence[k][column]

    for template in TEMPLATES:
        values = " ".join(read(column, t + offset) for column, offset in template)
        yield " ".join(f"{c}[{k}]" for c, k in template) + ":" + values if template else "bias"


@pytest.mark.parametrize("min_count", [1, 2, 10, 10_000])
def test_features_equal_those_written_out(min_count):
    train, test = tokens(0), tokens(1)
    counts = Counter(name for s in train for t in range(len(s)) for name in names_at(s, t))
    kept = {name for name, count in counts.items() if count >= min_count}
    windows = WindowFeatures(TEMPLATES, min_count=min_count)
    encoded = windows.fit_transform(train)
    assert sorted(windows.get_feature_names_out()) == sorted(kept)
    for X, found in (train, encoded), (test, pickle.loads(pickle.dumps(windows)).transform(test)):
        expected = [[dict.fromkeys(kept & {*names_at(s, t)}, 1) for t in range(len(s))] for s in X]
        assert list(found) == expected


def test_plain_words_and_the_default_templates():
    windows = WindowFeatures().fit([["a", "b"]])
    assert len(windows.templates_) == 7
    assert windows.transform([["a"]])[0] == [
        dict.fromkeys(["0[-2]:<-2>", "0[-1]:<-1>", "0[0]:a", "0[1]:<+1>", "0[2]:<+2>"], 1)
        | {"0[-1] 0[0]:<-1> a": 1}
    ]
    assert list(windows.transform([[]])) == [[]]


@pytest.mark.parametrize(
    ("templates", "X", "message"),
    [
        ([(2, 0)], [[("a", "b")]], "column 2; tokens have 2"),
        (["0,1"], [["a"]], r"\(column, offset\) pair"),
        ([], [["a"]], "empty"),
        (None, [[("a", "b"), ("c",)]], "sequence 0, token 1: 1 column"),
        (None, [[]], "no tokens"),
    ],
)
def test_bad_input(templates, X, message):
    with pytest.raises(ValueError, match=message):
        WindowFeatures(templates).fit(X)
