import numpy as np
import pytest
import seqeval.metrics
import sklearn_crfsuite.metrics

from sklearn_hybrid import metrics


def labellings(tags, seed):
    rng = np.random.default_rng(seed)
    true = [rng.choice(tags, n).tolist() for n in rng.integers(0, 8, 80)]
    return true, [[t if rng.random() < 0.8 else str(rng.choice(tags)) for t in s] for s in true]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("roles", ["BI", "I", "IE", "BIES"])
def test_chunk_scores_equal_seqeval(roles, seed):
    true, predicted = labellings(["O", *(f"{r}-{k}" for r in roles for k in ("X", "Y-Z"))], seed)
    for name in "precision_score", "recall_score", "f1_score":
        expected = getattr(seqeval.metrics, name)(true, predicted)
        assert getattr(metrics, f"chunk_{name}")(true, predicted) == pytest.approx(expected)
    expected = seqeval.metrics.classification_report(true, predicted, output_dict=True)
    rows = [row.split() for row in metrics.chunk_classification_report(true, predicted).split("\n")]
    for (_, *numbers), kind in zip(rows[1:], ["X", "Y-Z", "micro avg"], strict=True):
        assert list(map(float, numbers)) == pytest.approx(list(expected[kind].values()), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("flat_accuracy_score", {}),
        ("flat_precision_score", {"average": "macro"}),
        ("flat_recall_score", {"average": "micro", "labels": ["a", "b"]}),
        ("flat_f1_score", {"average": "weighted"}),
        ("flat_fbeta_score", {"beta": 2, "average": "macro"}),
        ("flat_classification_report", {"labels": ["c", "a"], "digits": 3}),
        ("sequence_accuracy_score", {}),
    ],
)
def test_flat_scores_equal_sklearn_crfsuite(name, options):
    data = labellings(["a", "b", "c"], 0)
    expected = getattr(sklearn_crfsuite.metrics, name)(*data, **options)
    assert getattr(metrics, name)(*data, **options) == pytest.approx(expected)


def test_tokens_without_a_true_label_are_left_out():
    true, predicted = [["a", None], ["b", "a"]], [["a", "b"], ["b", "b"]]
    assert metrics.flat_accuracy_score(true, predicted) == pytest.approx(2 / 3)
    assert metrics.sequence_accuracy_score(true, predicted) == 0.5


def test_no_chunks_score_zero():
    assert metrics.chunk_f1_score([["O"]], [["O"]]) == 0.0


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([["O"], ["O"]], [["O", "O"], []], "Sequence 0 has length 1 in y_true but 2"),
        ([["NN"]], [["O"]], "'NN' is not a chunk tag"),
        ([[None]], [["O"]], "None"),
    ],
)
def test_bad_labellings(true, predicted, message):
    with pytest.raises(ValueError, match=message):
        metrics.chunk_f1_score(true, predicted)
