import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_hybrid.operators import Box, GroupL2, GroupL2Ball, L1Ball, Simplex

GROUPS = np.array([7, 2, -1, 7, 2, 2])
MEMBERS, SIZES = [[1, 4, 5], [0, 3]], np.array([0.5, 2.0])


def norms(w):
    return np.array([np.linalg.norm(w[members]) for members in MEMBERS])


# Each constraint with a test of membership, and the largest value of g·w over it.
CONSTRAINTS = {
    "box": (
        Box(-1.0, np.arange(6.0)),
        lambda w: (w >= -1).all() and (w <= np.arange(6)).all(),
        lambda g: np.maximum(-g, g * np.arange(6)).sum(),
    ),
    "simplex": (
        Simplex(2.0),
        lambda w: (w >= 0).all() and abs(w.sum() - 2) < 1e-12,
        lambda g: 2 * g.max(),
    ),
    "l1 ball": (L1Ball(2.0), lambda w: np.abs(w).sum() < 2 + 1e-12, lambda g: 2 * np.abs(g).max()),
    "group balls": (
        GroupL2Ball(GROUPS, SIZES),
        lambda w: (norms(w) < SIZES + 1e-12).all(),
        lambda g: SIZES @ norms(g) if g[2] == 0 else np.inf,
    ),
}


def vectors():
    rng = np.random.default_rng(0)
    yield from (np.zeros(6), np.ones(6), -np.ones(6), np.array([3.0, 3, 3, 0, 0, -3]))
    for scale in (1e-3, 0.5, 3.0, 1e9):
        yield from scale * rng.standard_normal((20, 6))


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_projection_is_feasible_and_no_feasible_point_is_nearer(name):
    operator, contains, support = CONSTRAINTS[name]
    for v in vectors():
        v.flags.writeable = False
        w = operator.prox(v, 0.7)
        assert contains(w) and operator.value(w) == 0.0 and w is not v
        assert support(v - w) <= (v - w) @ w + 1e-12 * (1 + np.abs(v).max())


@pytest.mark.parametrize("step", [0.0, 0.3, 5.0])
def test_the_group_penalty_and_its_dual_ball_split_a_vector(step):
    penalty = GroupL2(GROUPS, SIZES)
    for v in vectors():
        w = penalty.prox(v, step)
        dual = np.where(GROUPS < 0, 0.0, GroupL2Ball(GROUPS, step * SIZES).prox(v, 0.0))
        assert_allclose(w + dual, v, atol=1e-12)
        assert penalty.value(v) == pytest.approx(SIZES @ norms(v))
        assert_array_equal(norms(w) == 0, norms(v) <= step * SIZES)


def test_sets_of_one_point():
    for operator in (Simplex(0), L1Ball(0), Box(0, 0), GroupL2Ball([0, 0, 1], 0)):
        assert_array_equal(operator.prox(np.array([1.0, -2.0, 0.0]), 1.0), 0.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box(1, 0), "leave no value"),
        (lambda: Box([0, 0], [1, 1, 1]), "vectors of one length"),
        (lambda: Box([0, 0]).prox(np.zeros(3), 1), "2 bounds for 3"),
        (lambda: Simplex(-1), "total must be finite and not negative"),
        (lambda: L1Ball(np.nan), "radius must be finite"),
        (lambda: L1Ball([1, 2]), "radius must be a number"),
        (lambda: GroupL2([[0, 1], [2, 3]]), "vector of integers"),
        (lambda: GroupL2([0.5, 1]), "vector of integers"),
        (lambda: GroupL2([0, 1], [1, 2, 3]), "each of the 2 groups"),
        (lambda: GroupL2Ball([0, 1]).prox(np.zeros(3), 1), "2 entries for 3"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
