"""From a CoNLL file to a noun-phrase chunker: read, search over the penalty, score, inspect.

Uses CoNLL-2000 if SKLEARN_HYBRID_DATA names a folder that has it, and a toy grammar otherwise.
"""

import os
import random
import tempfile
from pathlib import Path
from typing import Any

from sklearn.model_selection import GridSearchCV, train_test_split

from sklearn_hybrid import ChainCRF, WindowFeatures, load_conll, metrics, scorers


def toy_corpus() -> Any:
    rng = random.Random(0)
    either = ["book", "cook", "duck", "fish", "park", "watch"]

    def phrase() -> list[str]:
        words = rng.sample(["the", "a"], rng.randint(0, 1))
        words += rng.sample(["old", "small", *either], rng.randint(0, 1)) + rng.sample(either, 1)
        return [f"{word} {'I' if k else 'B'}-NP" for k, word in enumerate(words)]

    sentences = [[*phrase(), f"{rng.choice(either)} B-VP", *phrase(), ". O"] for _ in range(400)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "toy.txt")
        path.write_text("\n\n".join("\n".join(lines) for lines in sentences))
        return load_conll(path)


real = Path(os.environ.get("SKLEARN_HYBRID_DATA", ""), "conll2000", "test.txt.gz")
X, y = load_conll(real) if real.exists() else toy_corpus()
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# The features are built once, and every fit of the search reads the same arrays.
windows = WindowFeatures(min_count=2)
crf = ChainCRF(forbidden_transitions="BIO")
search = GridSearchCV(crf, {"c2": [0.1, 1.0]}, scoring=scorers.chunk_f1, cv=3)
search.fit(windows.fit_transform(X_train), y_train)

print(search.best_params_)
print(metrics.chunk_classification_report(y_test, search.predict(windows.transform(X_test))))
print(*(token[0] for token in X_test[0]))
for labels, log_p in search.best_estimator_.predict_nbest(windows.transform(X_test[:1]), 3)[0]:
    print(f"{log_p:7.3f}", *labels)
