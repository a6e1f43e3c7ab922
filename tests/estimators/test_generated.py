"""On generated problems the default fit is within 1e-6 of the optimum, with no warning.

Separable classes have no optimum, and get their warning. SKLEARN_HYBRID_CASES sets the count.
"""

import os
import warnings

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from tests.estimators.generated import generate
from tests.estimators.reference import Reference

pytestmark = pytest.mark.usefixtures("each_route")

CASES = int(os.environ.get("SKLEARN_HYBRID_CASES", "150"))


CONSTANT_TARGET = {5554, 6994}
# Problems on which a fit once fell short.
HARD = {308, 531, 2212, 2571, 3026, 3465, 4319, 4334, 4664, 5150, 8742, 101_015}
# Problems whose objective at the optimum is lost in rounding.
BEYOND = {7611}
# The rounding of float32 alone separates some rows, so the descent has no end, and says so.
ENDLESS = {2050}


def assert_optimal(model, X, y, weights):
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "The classes are perfectly separable")
        model.fit(X, y, weights)
    assert np.isfinite(model.coef_).all()
    if caught:
        assert len(caught) == 1
        assert model.score(X, y, weights) == 1.0
    elif (reference := Reference(model, X, y, weights)).size:
        assert reference.gap(model) <= 1e-6
    else:
        assert reference.value(reference.parameters(model)) <= 1e-20 * (y @ y)


@pytest.mark.parametrize(
    "seed", sorted(HARD.union(CONSTANT_TARGET, range(CASES)) - BEYOND - ENDLESS)
)
def test_the_default_fit_is_optimal(seed):
    assert_optimal(*generate(seed, every_storage=CASES > 1000))


@pytest.mark.parametrize("seed", sorted(BEYOND))
def test_a_fit_warns_if_and_only_if_it_falls_short(seed):
    # Which of the two happens depends on how the processor rounds.
    model, X, y, weights = generate(seed, every_storage=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y, weights)
    assert bool(caught) == (Reference(model, X, y, weights).gap(model) > 1e-6)


@pytest.mark.parametrize("seed", [1635, 2343, 5190])
def test_a_fit_ends_when_only_rounding_is_left(seed):
    model, X, y, weights = generate(seed, every_storage=False)
    assert model.fit(X, y, weights).n_iter_ < 50
    assert Reference(model, X, y, weights).gap(model) <= 1e-6
