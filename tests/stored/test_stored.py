"""Models that any release has pickled open whole, and predict what they did."""

import io
import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone

import sklearn_hybrid
from tests.stored.models import FOLDER, outputs

each_file = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda p: p.stem)
PUBLIC = ("sklearn_hybrid", "sklearn_hybrid.solvers", "sklearn_hybrid.sequences")


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in PUBLIC or module.partition(".")[0] in ("numpy", "builtins"), (module, name)
        return super().find_class(module, name)


def load(path):
    return PublicOnly(io.BytesIO(path.read_bytes())).load()


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list) or np.asarray(expected).dtype == object:
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    else:
        np.testing.assert_array_equal(found, expected)


@each_file
def test_stored_models_predict_the_same(path):
    for model, X, expected in load(path).values():
        assert_same(outputs(model, X), expected)
        clone(model)


@each_file
def test_a_stored_stream_goes_on(path):
    model, X, expected = load(path)["stream"]
    assert model.partial_fit(X, -expected["predict"]).score(X, expected["predict"]) < 1.0


def test_every_estimator_is_stored():
    stored = [entry[0] for path in FOLDER.glob("*.pickle") for entry in load(path).values()]
    kinds = {type(m) for model in stored for m in (model if isinstance(model, list) else [model])}
    public = [getattr(sklearn_hybrid, name) for name in sklearn_hybrid.__all__]
    assert {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)} <= kinds
