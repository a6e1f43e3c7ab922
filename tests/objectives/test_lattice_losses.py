import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from sklearn_hybrid.estimators.image_inputs import check_images
from sklearn_hybrid.images.training_images import LabelledImage
from sklearn_hybrid.kernels.compiler import frozen
from sklearn_hybrid.objectives import lattice_losses
from sklearn_hybrid.objectives.lattice_losses import BeliefLoss, PseudoLikelihood

LOSSES = [PseudoLikelihood, BeliefLoss]


def problem(loss, shapes, n_labels):
    """Images, their labels, the objective without a penalty, and random weights."""
    rng = np.random.default_rng(0)
    X = [rng.normal([3.0, 0.0], [1.0, 0.2], (*shape, 2)) for shape in shapes]
    y = [rng.integers(n_labels, size=shape) for shape in shapes]
    images = [
        LabelledImage(grid, frozen(labels.ravel(), np.int32), 1.0)
        for grid, labels in zip(check_images(X), y, strict=True)
    ]
    objective = loss(images, n_labels, (0.0, 0.0), (0.0, 0.0), 1)
    return X, y, objective, rng.normal(size=(2, 3, n_labels))


def scores(image, labellings, weights):
    """The model's score of each of a stack of label images."""
    nodes, edges = weights[0].T[labellings], weights[1].T[labellings]
    total = ((nodes[..., :-1] * image).sum(axis=3) + nodes[..., -1]).sum(axis=(1, 2))
    for first, second in (np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:]):
        p, q = (np.index_exp[:] + np.index_exp[part] for part in (first, second))
        gain = (edges[p][..., :-1] * abs(image[first] - image[second])).sum(axis=3)
        total += ((gain + edges[p][..., -1]) * (labellings[p] == labellings[q])).sum(axis=(1, 2))
    return total


def differences(function, w, step=1e-6):
    units = step * np.eye(len(w))
    return np.array([function(w + unit) - function(w - unit) for unit in units]) / (2 * step)


@pytest.mark.parametrize("n_labels", [2, 3, 9])
def test_pseudo_likelihood_equals_its_definition(n_labels):
    X, y, objective, weights = problem(PseudoLikelihood, [(3, 4), (1, 1), (5, 1)], n_labels)
    expected = 0.0
    for image, labels in zip(X, y, strict=True):
        for pixel in np.ndindex(labels.shape):
            variants = np.repeat(labels[None], n_labels, axis=0)
            variants[:, *pixel] = range(n_labels)
            expected -= log_softmax(scores(image, variants, weights))[labels[pixel]]
    value, _ = objective.loss_gradient(objective.from_weights(weights), None)
    assert value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1)])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_belief_loss_of_a_line_equals_enumeration(shape, n_labels):
    (image,), (labels,), objective, weights = problem(BeliefLoss, [shape], n_labels)
    every = np.array(list(itertools.product(range(n_labels), repeat=labels.size)))

    def enumerated(w):
        logs = log_softmax(scores(image, every.reshape(-1, *shape), objective.final_weights(w)))
        return -sum(logsumexp(logs[every[:, p] == a]) for p, a in enumerate(labels.flat))

    w = objective.from_weights(weights)
    value, gradient = objective.loss_gradient(w, None)
    assert value == pytest.approx(enumerated(w), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(enumerated, w), atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_labels", [2, 5])
@pytest.mark.parametrize("size", [0.0, 0.5, 40.0])  # the last passes the limit of edge scores
def test_gradient_is_the_slope_of_the_value(loss, n_labels, size):
    *_, objective, weights = problem(loss, [(4, 5), (1, 3), (40, 50)], n_labels)
    w = objective.from_weights(size * weights)
    _, gradient = objective.loss_gradient(w, None)
    expected = differences(lambda w: objective.loss_gradient(w, None)[0], w)
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * abs(gradient).max())


@pytest.mark.parametrize("loss", LOSSES)
def test_hessian_at_a_minimum_is_the_slope_of_the_gradient(loss):
    *_, objective, _ = problem(loss, [(16, 17), (3, 9)], 3)
    w = minimize(objective.loss_gradient, np.zeros(18), args=(None,), jac=True).x
    expected = differences(lambda w: objective.loss_gradient(w, None)[1], w)
    H, _ = objective.hessian(w, None, None, True)
    # Curvature is added along the directions that shift the scores of all labels alike.
    unshifted = np.kron(np.eye(6), np.eye(3) - 1 / 3)
    unshifted[9:, 9:] = np.eye(9)
    np.testing.assert_allclose(unshifted @ H @ unshifted, expected, atol=1e-2)
    subset = np.array([9, 10, 13, 17])
    part, _ = objective.hessian(w, None, subset, True)
    np.testing.assert_allclose(part, expected[np.ix_(subset, subset)], atol=1e-2)


def test_belief_loss_gives_solvers_no_negative_curvature():
    *_, objective, weights = problem(BeliefLoss, [(6, 7)], 3)
    w = objective.from_weights(2.0 * weights)
    true = differences(lambda w: objective.loss_gradient(w, None)[1], w)
    assert np.linalg.eigvalsh(true)[0] < -0.1
    assert np.linalg.eigvalsh(objective.hessian(w, None, None, True)[0])[0] > 0.0


def test_bands_add_up_to_the_whole_image(monkeypatch):
    *_, whole, weights = problem(PseudoLikelihood, [(30, 7)], 3)
    monkeypatch.setattr(lattice_losses, "_BAND_PIXELS", 1)
    *_, banded, _ = problem(PseudoLikelihood, [(30, 7)], 3)
    assert (whole.n_examples, banded.n_examples) == (1, 4)
    w = whole.from_weights(weights)
    for ours, theirs in zip(
        banded.loss_gradient(w, None), whole.loss_gradient(w, None), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_strips_cover_every_pixel_once():
    (image,), (labels,), objective, weights = problem(BeliefLoss, [(200, 130)], 2)
    weights[1] = 0.0
    logs = log_softmax(image @ weights[0, :-1] + weights[0, -1], axis=2)
    value, _ = objective.loss_gradient(objective.from_weights(weights), None)
    assert objective.n_examples == 3
    assert value == pytest.approx(-np.take_along_axis(logs, labels[..., None], 2).sum())
