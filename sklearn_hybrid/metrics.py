"""Scores for sequences of labels.

Each takes two lists of label sequences, and becomes a scorer through
`sklearn.metrics.make_scorer`. The ``flat_*`` functions pass their keywords to scikit-learn's
function of the same name. Tokens whose true label is None are left out.
"""

from collections import Counter
from typing import Any

import numpy as np
from sklearn import metrics

from .kernels.compiler import Array
from .sequences.ragged import check_same_lengths, flatten
from .sequences.tags import find_chunks

__all__ = [
    "chunk_classification_report",
    "chunk_f1_score",
    "chunk_precision_score",
    "chunk_recall_score",
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]


def _aligned(y_true: Any, y_pred: Any) -> tuple[list[Any], list[Any], Array]:
    true, starts = flatten(y_true, "y_true", "labels")
    predicted, predicted_starts = flatten(y_pred, "y_pred", "labels")
    check_same_lengths(starts, predicted_starts, ("y_true", "y_pred"))
    return true, predicted, starts


def _flat(y_true: Any, y_pred: Any) -> tuple[list[Any], list[Any]]:
    true, predicted, _ = _aligned(y_true, y_pred)
    return (
        [label for label in true if label is not None],
        [guess for label, guess in zip(true, predicted, strict=True) if label is not None],
    )


def flat_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Return the share of tokens that are labelled correctly."""
    true, predicted = _flat(y_true, y_pred)
    if not true:
        raise ValueError("y_true holds no labels.")
    return float(sum(a == b for a, b in zip(true, predicted, strict=True)) / len(true))


def flat_precision_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Return the precision over tokens."""
    return metrics.precision_score(*_flat(y_true, y_pred), **kwargs)


def flat_recall_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Return the recall over tokens."""
    return metrics.recall_score(*_flat(y_true, y_pred), **kwargs)


def flat_f1_score(y_true: Any, y_pred: Any, **kwargs: Any) -> Any:
    """Return the F1 score over tokens."""
    return metrics.f1_score(*_flat(y_true, y_pred), **kwargs)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **kwargs: Any) -> Any:
    """Return the F-beta score over tokens."""
    return metrics.fbeta_score(*_flat(y_true, y_pred), beta=beta, **kwargs)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **kwargs: Any) -> Any:
    """Return a table of precision, recall and F1 over tokens, for each label."""
    return metrics.classification_report(*_flat(y_true, y_pred), labels=labels, **kwargs)


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Return the share of sequences without a wrong label; 0 if there are none."""
    true, predicted, starts = _aligned(y_true, y_pred)
    wrong = [a is not None and a != b for a, b in zip(true, predicted, strict=True)]
    errors = np.diff(np.cumsum([0, *wrong])[starts])
    return float(np.mean(errors == 0)) if len(errors) else 0.0


def _chunk_counts(y_true: Any, y_pred: Any) -> list[Counter[str]]:
    """Count the correct, the predicted and the true chunks of each type."""
    true, predicted, starts = _aligned(y_true, y_pred)
    if None in true:
        raise ValueError("Chunk scores need a true label for every token; y_true holds None.")
    gold, found = find_chunks(true, starts), find_chunks(predicted, starts)
    return [Counter(kind for _, _, kind in chunks) for chunks in (gold & found, found, gold)]


def _ratios(correct: int, found: int, gold: int) -> tuple[float, float, float]:
    return correct / max(found, 1), correct / max(gold, 1), 2 * correct / max(found + gold, 1)


def _chunk_scores(y_true: Any, y_pred: Any) -> tuple[float, float, float]:
    return _ratios(*(counts.total() for counts in _chunk_counts(y_true, y_pred)))


def chunk_precision_score(y_true: Any, y_pred: Any) -> float:
    """Return the share of predicted chunks with the right span and type, as conlleval does."""
    return _chunk_scores(y_true, y_pred)[0]


def chunk_recall_score(y_true: Any, y_pred: Any) -> float:
    """Return the share of true chunks that are predicted exactly, as conlleval does."""
    return _chunk_scores(y_true, y_pred)[1]


def chunk_f1_score(y_true: Any, y_pred: Any) -> float:
    """Return the harmonic mean of chunk precision and recall, as conlleval does."""
    return _chunk_scores(y_true, y_pred)[2]


def chunk_classification_report(y_true: Any, y_pred: Any, digits: int = 4) -> str:
    """Return a table of chunk precision, recall, F1 and true chunks, by type and overall."""
    counts = _chunk_counts(y_true, y_pred)
    rows = [(kind, [c[kind] for c in counts]) for kind in sorted(counts[1] | counts[2])]
    rows.append(("overall", [c.total() for c in counts]))
    first, width = max(len(name) for name, _ in rows), max(11, digits + 4)
    headings = ("precision", "recall", "f1-score", "support")
    lines = [" " * first + "".join(f"{heading:>{width}}" for heading in headings)]
    for name, row in rows:
        ratios = "".join(f"{ratio:{width}.{digits}f}" for ratio in _ratios(*row))
        lines.append(f"{name:>{first}}{ratios}{row[2]:{width}}")
    return "\n".join(lines)
