import numpy as np
import pytest

from sklearn_hybrid.objectives.lower_bound import LowerBound


@pytest.mark.parametrize("l1", [0.0, 3.0])
def test_the_bound_rises_to_the_optimum_and_never_passes_it(l1):
    rng = np.random.default_rng(0)
    curvatures, centre, l2 = np.geomspace(0.1, 100, 30), rng.normal(size=30), 0.5

    def loss(w):
        return 0.5 * curvatures @ (w - centre) ** 2

    pull = curvatures * centre
    best = np.sign(pull) * np.maximum(np.abs(pull) - l1, 0) / (curvatures + l2)
    optimum = loss(best) + l1 * np.abs(best).sum() + 0.5 * l2 * best @ best
    bound, noise = LowerBound(30, l1, l2), rng.normal(size=30) * (curvatures > 50)
    for w in best + 0.003 * noise, best - 0.003 * noise:
        single = LowerBound(30, l1, l2)
        for each in bound, single:
            each.add(w, loss(w), curvatures * (w - centre))
    assert 0 <= optimum - bound.value < 0.5 * (optimum - single.value)
    for w in best + rng.normal(size=(200, 30)) * np.geomspace(1, 1e-7, 200)[:, None]:
        bound.add(w, loss(w), curvatures * (w - centre))
        assert bound.value <= optimum * (1 + 1e-12)
    assert bound.value == pytest.approx(optimum, rel=1e-8)
