"""The labelled sequences of the chain CRF benchmark, as a user of sklearn-crfsuite holds them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import data_folder

from sklearn_hybrid import load_conll

type Data = tuple[list[Any], list[list[str]]]

WORD, TAG = 0, 1
# The usual 19 attributes for chunking, as (column, offset) pairs.
CHUNKING = [
    [(column, first + k) for k in range(size)]
    for column, size, firsts in [
        (WORD, 1, range(-2, 3)),
        (WORD, 2, range(-1, 1)),
        (TAG, 1, range(-2, 3)),
        (TAG, 2, range(-2, 2)),
        (TAG, 3, range(-2, 1)),
    ]
    for first in firsts
]


def window_dicts(tokens: list[tuple[str, ...]], templates: list[Any]) -> list[dict[str, Any]]:
    """Return an attribute for each template that fits inside the sequence, and BOS and EOS."""
    dicts: list[dict[str, Any]] = [{} for _ in tokens]
    for template in templates:
        name = "|".join(f"{'wp'[column]}[{offset}]" for column, offset in template)
        for t in range(max(-template[0][1], 0), len(tokens) - max(template[-1][1], 0)):
            dicts[t][name] = "|".join(tokens[t + offset][column] for column, offset in template)
    dicts[0]["BOS"] = dicts[-1]["EOS"] = True
    return dicts


def conll2000_columns(part: str) -> Any:
    folder = data_folder()
    if folder is None:
        raise FileNotFoundError("SKLEARN_HYBRID_DATA is not set")
    return load_conll(folder / "conll2000" / f"{part}.txt.gz")


def conll2000(part: str = "train") -> Data:
    X, y = conll2000_columns(part)
    return [window_dicts(tokens, CHUNKING) for tokens in X], y


def parts_of_speech() -> Data:
    """CoNLL-2000's tags from the words' spelling: the features of sklearn-crfsuite's tutorial."""

    def spelling(words: list[str], t: int) -> dict[str, Any]:
        features: dict[str, Any] = {"bias": 1.0, "last3": words[t][-3:], "last2": words[t][-2:]}
        for offset in range(max(-1, -t), min(2, len(words) - t)):
            word = words[t + offset]
            features[f"{offset}:lower"] = word.lower()
            features[f"{offset}:title"] = word.istitle()
            features[f"{offset}:upper"] = word.isupper()
            features[f"{offset}:digit"] = word.isdigit()
        return features

    sentences = [list(zip(*tokens, strict=True)) for tokens in conll2000_columns("test")[0][:1000]]
    X = [[spelling(list(words), t) for t in range(len(words))] for words, _ in sentences]
    return X, [list(tags) for _, tags in sentences]


def _markov(n_labels: int, n_tokens: int, rng: np.random.Generator) -> np.ndarray:
    cumulative = rng.dirichlet(np.full(n_labels, 2 / n_labels), n_labels).cumsum(axis=1)
    cumulative = 0.9 * cumulative + 0.1 * np.arange(1, n_labels + 1) / n_labels
    labels = np.zeros(n_tokens, int)
    for t, draw in enumerate(rng.random(n_tokens - 1)):
        labels[t + 1] = np.searchsorted(cumulative[labels[t], :-1], draw)
    return labels


def _cut(items: Any, length: int) -> list[Any]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def words(n_labels: int, n_tokens: int, length: int) -> Data:
    """A hidden Markov chain that emits Zipf-distributed words, and classes of words."""
    rng = np.random.default_rng(0)
    labels = _markov(n_labels, n_tokens, rng)
    source = np.where(rng.random(n_tokens) < 0.75, labels, rng.integers(n_labels, size=n_tokens))
    ids = rng.zipf(1.3, n_tokens) % 5000 * n_labels + source
    tokens = [(f"w{k}", f"c{k * 7 % (4 * n_labels)}") for k in ids.tolist()]
    X = [window_dicts(part, CHUNKING[1:4] + CHUNKING[5:14]) for part in _cut(tokens, length)]
    return X, _cut([f"L{label}" for label in labels], length)


def vectors(n_labels: int, n_tokens: int, length: int, size: int) -> Data:
    """A hidden Markov chain that emits correlated Gaussian vectors."""
    rng = np.random.default_rng(0)
    labels = _markov(n_labels, n_tokens, rng)
    means = rng.normal(size=(n_labels, size)) * 2 / np.sqrt(size)
    mixing = rng.normal(size=(size, size)) / np.sqrt(np.arange(1, size + 1))[:, None]
    X = (means[labels] + rng.normal(size=(n_tokens, size))) @ mixing / np.sqrt(size)
    return _cut(X.astype(np.float32), length), _cut([f"L{label}" for label in labels], length)


def as_dicts(X: list[Any]) -> list[Any]:
    """Return rows of numbers in the only form that sklearn-crfsuite takes."""
    if not isinstance(X[0], np.ndarray):
        return X
    names = [f"x{j}" for j in range(X[0].shape[1])]
    return [[dict(zip(names, row, strict=True)) for row in x.tolist()] for x in X]


def measurements(n_labels: int, n_tokens: int, length: int) -> Data:
    """Dicts of 12 positive numbers in various units, and a bias."""
    X, y = vectors(n_labels, n_tokens, length, 12)
    X = as_dicts([np.exp(x) * np.geomspace(0.3, 10, 12) for x in X])
    return [[token | {"bias": 1.0} for token in x] for x in X], y


CASES: dict[str, Callable[[], Data]] = {
    "CoNLL-2000": conll2000,
    "parts of speech": parts_of_speech,
    "3 labels": functools.partial(words, 3, 60_000, 25),
    "10 labels": functools.partial(words, 10, 30_000, 25),
    "100 labels": functools.partial(words, 100, 5_000, 25),
    "short": functools.partial(words, 6, 40_000, 3),
    "long": functools.partial(words, 6, 40_000, 10_000),
    "numeric dicts": functools.partial(measurements, 6, 20_000, 50),
    "dense vectors": functools.partial(vectors, 8, 10_000, 25, 100),
}
