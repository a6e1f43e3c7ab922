import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from sklearn_hybrid import minimize_energy
from sklearn_hybrid.images import moves
from sklearn_hybrid.images.energy import grid_costs

CUTS = ["swap", "expansion", "expansion_shrink"]
METHODS = ["icm", *CUTS]
SHAPES = [(1, 1), (1, 7), (6, 1), (2, 4), (3, 3)]


def energy(labels, unary, pairwise, weights=(1, 1)):
    """The energy of one labelling, or of a stack of them."""
    rows, columns = np.indices(unary.shape[:2])
    terms = (
        unary[rows, columns, labels],
        weights[0] * pairwise[labels[..., :-1, :], labels[..., 1:, :]],
        weights[1] * pairwise[labels[..., :-1], labels[..., 1:]],
    )
    return sum(term.sum(axis=(-2, -1)) for term in terms)


def best_choice(first, second, *costs):
    """The lowest energy when each pixel takes its label from `first` or from `second`."""
    masks = np.array(list(itertools.product([False, True], repeat=first.size)))
    return energy(np.where(masks.reshape(-1, *first.shape), first, second), *costs).min()


def random_weights(rng, height, width):
    return rng.random((height - 1, width)), rng.random((height, width - 1))


def random_metric(rng, n_labels):
    points = rng.normal(size=(n_labels, 2))
    return np.linalg.norm(points[:, None] - points, axis=2)


@pytest.mark.parametrize("method", CUTS)
@pytest.mark.parametrize("shape", [*SHAPES, (3, 4)])
def test_binary_submodular_cut_is_the_global_minimum(method, shape):
    rng = np.random.default_rng(0)
    for _ in range(20):
        pairwise = rng.normal(size=(2, 2))
        pairwise[0, 1] = pairwise.trace() - pairwise[1, 0] + 4 * rng.random()
        costs = rng.normal(size=(*shape, 2)), pairwise, random_weights(rng, *shape)
        result = minimize_energy(*costs[:2], edge_weights=costs[2], method=method)
        assert result.energy == pytest.approx(energy(result.labels, *costs))
        zeros = np.zeros(shape, int)
        assert result.energy == pytest.approx(best_choice(zeros, zeros + 1, *costs))


@pytest.mark.parametrize("smoothing", [3, 30, 300])
def test_large_cut_equals_scipy_maximum_flow(smoothing, monkeypatch):
    monkeypatch.setattr(moves, "_WORK_PER_CALL", 50)
    rng = np.random.default_rng(smoothing)
    height, width = 40, 50
    unary = rng.integers(100, size=(height, width, 2))
    down = rng.integers(smoothing, size=(height - 1, width))
    right = rng.integers(smoothing, size=(height, width - 1))
    pixel = np.arange(height * width).reshape(height, width)
    source, sink = pixel.size, pixel.size + 1
    graph = sparse.lil_array((sink + 1, sink + 1), dtype=np.int32)
    graph[source, pixel.ravel()] = unary[..., 0].ravel()
    graph[pixel.ravel(), sink] = unary[..., 1].ravel()
    for p, q, weight in (pixel[:-1], pixel[1:], down), (pixel[:, :-1], pixel[:, 1:], right):
        graph[p.ravel(), q.ravel()] = graph[q.ravel(), p.ravel()] = weight.ravel()
    result = minimize_energy(unary, 1 - np.eye(2), edge_weights=(down, right))
    assert result.energy == maximum_flow(graph.tocsr(), source, sink).flow_value


@pytest.mark.parametrize("shape", SHAPES)
def test_each_move_is_optimal_and_shrink_dominates(shape):
    rng = np.random.default_rng(1)
    for _ in range(10):
        unary, pairwise = rng.normal(size=(*shape, 4)), random_metric(rng, 4)
        costs = grid_costs(unary, pairwise, np.ones((1, 1)))
        start = rng.integers(4, size=shape, dtype=np.int32)
        for alpha, beta in itertools.permutations(range(4), 2):
            in_pair = np.isin(start, [alpha, beta])
            expanded, shrunk, swapped = start.copy(), start.copy(), start.copy()
            moves.CutMoves(costs, expanded.ravel()).expand(alpha, alpha)
            moves.CutMoves(costs, shrunk.ravel()).expand(alpha, beta)
            pixels = np.flatnonzero(in_pair).astype(np.int32)
            moves.CutMoves(costs, swapped.ravel()).swap(alpha, beta, pixels)
            found = energy(np.stack([expanded, shrunk, swapped]), unary, pairwise)
            choices = [
                (start, alpha),
                (np.where(start == alpha, beta, start), alpha),
                (np.where(in_pair, beta, start), np.where(in_pair, alpha, start)),
            ]
            assert found == pytest.approx([best_choice(*c, unary, pairwise) for c in choices])
            assert found[1] <= found.min() + 1e-12


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_skipping_unchanged_pixels_misses_no_move(method, seed):
    # A fresh search remembers no flows, so its first sweep looks at everything.
    rng = np.random.default_rng(seed)
    unary, pairwise = rng.normal(size=(40, 30, 6)), random_metric(rng, 6)
    options = {"edge_weights": random_weights(rng, 40, 30), "method": method}
    result = minimize_energy(unary, pairwise, **options)
    stepwise = minimize_energy(unary, pairwise, max_sweeps=0, **options)
    while not stepwise.converged:
        stepwise = minimize_energy(unary, pairwise, init=stepwise.labels, max_sweeps=1, **options)
    assert result.converged
    assert len(result.energies) > 2
    np.testing.assert_array_equal(result.labels, stepwise.labels)


def test_swap_ends_where_no_pair_of_labels_gains():
    rng = np.random.default_rng(7)
    for _ in range(40):
        costs = rng.normal(size=(2, 4, 4)), random_metric(rng, 4) ** 2
        result = minimize_energy(*costs, method="swap")
        for pair in itertools.combinations(range(4), 2):
            choices = (np.where(np.isin(result.labels, pair), a, result.labels) for a in pair)
            assert best_choice(*choices, *costs) >= result.energy - 1e-12


def test_icm_ends_where_no_single_pixel_gains():
    rng = np.random.default_rng(2)
    costs = rng.normal(size=(5, 6, 3)), rng.normal(size=(3, 3))
    result = minimize_energy(*costs, method="icm")
    for row, column, label in np.ndindex(5, 6, 3):
        changed = result.labels.copy()
        changed[row, column] = label
        assert energy(changed, *costs) >= result.energy - 1e-12


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_labels", [2, 5])
def test_costs_that_are_no_metric_never_raise_the_energy(method, n_labels):
    rng = np.random.default_rng(3)
    for _ in range(20):
        unary, pairwise = rng.normal(size=(7, 8, n_labels)), rng.normal(size=(n_labels, n_labels))
        weights = rng.normal(size=(6, 8)), rng.normal(size=(7, 7))
        init = rng.integers(n_labels, size=(7, 8))
        result = minimize_energy(unary, pairwise, edge_weights=weights, method=method, init=init)
        assert result.energies[0] == pytest.approx(energy(init, unary, pairwise, weights))
        assert result.energy == pytest.approx(energy(result.labels, unary, pairwise, weights))
        assert len(result.energies) > 1
        assert (np.diff(result.energies) < 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_labels", [2, 4])
def test_infinity_forbids_a_label(method, n_labels):
    rng = np.random.default_rng(4)
    unary, pairwise = rng.normal(size=(12, 9, n_labels)), random_metric(rng, n_labels)
    forbidden = rng.random(unary.shape) < 0.3
    forbidden[forbidden.all(axis=2), 0] = False
    hard, soft = (
        minimize_energy(np.where(forbidden, cost, unary), pairwise, method=method)
        for cost in (np.inf, 1e3)
    )
    np.testing.assert_array_equal(hard.labels, soft.labels)
    assert hard.energy < hard.energies[0] < np.inf


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_units_of_the_costs_do_not_matter(factor):
    rng = np.random.default_rng(5)
    unary, pairwise = rng.normal(size=(20, 20, 4)), random_metric(rng, 4)
    np.testing.assert_array_equal(
        minimize_energy(factor * unary, factor * pairwise).labels,
        minimize_energy(unary, pairwise).labels,
    )


def test_any_layout_is_accepted_and_left_unchanged():
    rng = np.random.default_rng(6)
    unary, potts = rng.integers(9, size=(6, 7, 3), dtype=np.uint8), ~np.eye(3, dtype=bool)
    init = np.zeros((6, 7), np.int32)
    expected = minimize_energy(unary.astype(float), 2.0 * potts, init=init)
    result = minimize_energy(np.asfortranarray(unary), potts, edge_weights=(2, 2), init=init)
    np.testing.assert_array_equal(result.labels, expected.labels)
    assert result.labels.any()
    assert not init.any()


@pytest.mark.parametrize("method", METHODS)
def test_one_label(method):
    assert minimize_energy(np.ones((2, 3, 1)), [[2]], method=method).energy == 6 + 2 * 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": np.zeros((3, 2))}, "unary must have a non-empty shape"),
        ({"unary": np.zeros((0, 4, 2))}, "unary must have a non-empty shape"),
        ({"unary": np.full((3, 4, 2), np.nan)}, "unary contains NaN"),
        ({"unary": np.full((3, 4, 2), -np.inf)}, "unary contains -inf"),
        ({"unary": np.full((3, 4, 2), 1e308)}, "forbids a label"),
        ({"unary": np.full((3, 4, 2), np.inf)}, r"forbids every label at pixel \(0, 0\)"),
        ({"unary": np.zeros((3, 4, 2), complex)}, "real numbers"),
        ({"pairwise": np.eye(3)}, r"pairwise must have shape \(2, 2\)"),
        ({"pairwise": [[0, np.inf], [1, 0]]}, "pairwise contains inf"),
        ({"edge_weights": np.ones((3, 4))}, "must be a pair"),
        ({"edge_weights": (np.ones((3, 3)), 1)}, r"vertical edge_weights must have shape \(2, 4\)"),
        ({"edge_weights": (1, np.nan)}, "edge_weights contains NaN"),
        ({"init": np.zeros((4, 3), int)}, "init must have shape"),
        ({"init": np.full((3, 4), 2)}, "integers from 0 to 1"),
        ({"init": np.zeros((3, 4))}, "integers from 0 to 1"),
        ({"method": "annealing"}, "method must be one of"),
        ({"max_sweeps": -1}, "max_sweeps"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        minimize_energy(**{"unary": np.zeros((3, 4, 2)), "pairwise": 1 - np.eye(2), **change})
