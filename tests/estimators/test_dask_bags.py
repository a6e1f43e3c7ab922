"""`ChainCRF` on Dask bags, against the same fit on lists."""

from itertools import pairwise

import dask
import dask.bag as db
import numpy as np
import pytest
from sklearn.base import clone

from sklearn_hybrid import ChainCRF

EDGES = [0, 0, 1, 30, 30, 45, 120]


def make_data(n=120):
    """Sequences sorted by their first label, so that partitions differ in labels and attributes."""
    rng = np.random.default_rng(0)
    y = sorted([rng.choice(list("ABCD"), rng.integers(0, 7)).tolist() for _ in range(n)])
    X = [
        [
            {
                "word": f"{rng.choice([label, 'A'])}{rng.integers(9)}",
                "v": rng.normal(ord(label), 2, 2) - 66,
            }
            for label in labels
        ]
        for labels in y
    ]
    return X, y, rng.integers(0, 3, n).tolist()


def bag(items):
    parts = [items[a:b] for a, b in pairwise(EDGES)]
    return db.from_delayed([dask.delayed(part, traverse=False) for part in parts])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.3, "c2": 0.01},
        {"min_freq": 4, "all_possible_transitions": True},
        {"all_possible_states": True, "forbidden_transitions": [("A", "E")]},
    ],
)
def test_the_same_model_as_from_lists(options):
    X, y, s = make_data()
    reference = ChainCRF(tol=1e-9, **options).fit(X, y, sample_weight=s)
    model = clone(reference).fit(bag(X), bag(y), sample_weight=bag(s))
    assert (model.classes_, model.n_weights_) == (reference.classes_, reference.n_weights_)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-8)
    assert model.state_features_ == pytest.approx(reference.state_features_, abs=2e-3)
    assert model.transition_features_ == pytest.approx(reference.transition_features_, abs=2e-3)
    assert model.predict(bag(X)).compute(scheduler="sync") == model.predict(X).tolist()


def test_matrices_and_one_bag_of_pairs():
    X, y, _ = make_data()
    X = [np.array([token["v"] for token in sequence]).reshape(-1, 2) for sequence in X]
    pairs = db.from_sequence(zip(X, y, strict=True), npartitions=5)
    model = ChainCRF().fit(pairs.pluck(0), pairs.pluck(1), sample_weight=2.0)
    reference = ChainCRF(tol=1e-9).fit(X, y, sample_weight=2.0)
    assert model.objective_ == pytest.approx(reference.objective_, rel=1e-4)
    assert model.n_features_in_ == 2


def test_bad_input_is_located():
    X, y, _ = make_data()
    with pytest.raises(ValueError, match="bags with the same partitions"):
        ChainCRF().fit(bag(X), y)
    with pytest.raises(ValueError, match=r"Partition \d.*rules out"):
        ChainCRF(forbidden_transitions=[("D", "A")]).fit(bag(X), bag(y))
    with pytest.raises(ValueError, match="no labelled token"):
        ChainCRF().fit(bag(X), bag(y), sample_weight=0.0)
    X[50][0]["size"] = np.nan
    with pytest.raises(
        ValueError, match=r"Partition 5 .* sequence 5, token 0: feature 'size' is NaN"
    ):
        ChainCRF().fit(bag(X), bag(y))
