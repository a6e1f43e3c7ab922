import itertools
import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn.base import clone
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

from sklearn_hybrid import LatticeCRF
from sklearn_hybrid.images import inference

SOLVERS = ["hybrid", "gd", "newton", "lbfgs", "sgd"]
OBJECTIVES = ["belief_propagation", "pseudo_likelihood"]
DECODERS = ["marginals", "expansion_shrink", "expansion", "swap", "icm"]


def noisy_regions(seed, n_images=6, size=16, n_labels=2, radius=1.5, noise=0.7):
    rng = np.random.default_rng(seed)
    fields = rng.normal(size=(n_images, size, size, n_labels))
    y = gaussian_filter(fields, (0, radius, radius, 0)).argmax(axis=3)
    return rng.normal(np.eye(n_labels)[y], noise), y


X, y = noisy_regions(0)


def weights_of(crf):
    parts = crf.coef_, crf.intercept_, crf.edge_coef_, crf.edge_intercept_
    return np.column_stack(parts)


def random_model(rng, n_labels):
    crf = LatticeCRF(max_sweeps=None)
    crf.classes_, crf.n_features_in_ = np.arange(n_labels), 2
    crf.coef_, crf.edge_coef_ = rng.normal(size=(2, n_labels, 2))
    crf.intercept_, crf.edge_intercept_ = rng.normal(size=(2, n_labels))
    return crf


def enumerate_scores(crf, image):
    """Every labelling of `image`, flattened, and its score by the documented formula."""
    pixels = list(np.ndindex(image.shape[:2]))
    every = np.array(list(itertools.product(crf.classes_, repeat=len(pixels))))
    scores = np.zeros(len(every))
    for i, p in enumerate(pixels):
        scores += (crf.coef_ @ image[p] + crf.intercept_)[every[:, i]]
        for j, q in enumerate(pixels[:i]):
            if abs(p[0] - q[0]) + abs(p[1] - q[1]) == 1:
                gains = crf.edge_coef_ @ abs(image[p] - image[q]) + crf.edge_intercept_
                scores += gains[every[:, i]] * (every[:, i] == every[:, j])
    return every, scores


def exact_marginals(crf, image):
    every, scores = enumerate_scores(crf, image)
    table = np.tensordot(softmax(scores), every[..., None] == crf.classes_, axes=1)
    return table.reshape(*image.shape[:2], -1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1)])
@pytest.mark.parametrize("n_labels", [2, 3, 5])
def test_marginals_of_a_line_are_exact(shape, n_labels):
    rng = np.random.default_rng(0)
    for _ in range(5):
        crf, image = random_model(rng, n_labels), rng.normal(size=(*shape, 2))
        expected = exact_marginals(crf, image)
        np.testing.assert_allclose(crf.predict_marginals([image])[0], expected, atol=1e-6)
        np.testing.assert_array_equal(crf.predict([image])[0], expected.argmax(axis=2))


def test_marginals_of_a_weakly_coupled_grid_are_close():
    rng = np.random.default_rng(1)
    crf, image = random_model(rng, 3), rng.normal(size=(3, 3, 2))
    crf.edge_coef_ *= 0.2
    expected = exact_marginals(crf, image)
    assert abs(softmax(image @ crf.coef_.T + crf.intercept_, axis=2) - expected).max() > 0.1
    np.testing.assert_allclose(crf.predict_marginals([image])[0], expected, atol=0.01)


@pytest.mark.parametrize("decoder", ["expansion_shrink", "expansion", "swap"])
def test_cut_finds_the_best_of_two_attracting_labels(decoder):
    rng = np.random.default_rng(2)
    for _ in range(10):
        crf, image = random_model(rng, 2), rng.normal(size=(3, 4, 2))
        crf.edge_coef_, crf.edge_intercept_ = 0.3 * abs(crf.edge_coef_), abs(crf.edge_intercept_)
        every, scores = enumerate_scores(crf, image)
        found = crf.set_params(decoder=decoder).predict([image])[0]
        np.testing.assert_array_equal(found.ravel(), every[scores.argmax()])


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_decoder_beats_pixels_on_their_own(decoder):
    train, (X, y) = (noisy_regions(seed, n_labels=3) for seed in (0, 1))
    alone = (X.argmax(axis=3) == y).mean()
    assert LatticeCRF(decoder=decoder).fit(*train).score(X, y) > alone + 0.1


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("c1", [0.0, 3.0])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_reaches_the_same_optimum(objective, c1, solver):
    best = LatticeCRF(c1, objective=objective, tol=1e-10).fit(X, y).history_["objective"][-1]
    crf = LatticeCRF(c1, objective=objective, solver=solver).fit(X, y)
    assert crf.history_["objective"][-1] == pytest.approx(best, rel=crf.tol)


def test_the_documented_objective_is_the_one_minimised():
    rows, labels = X[:, :1, :6], y[:, :1, :6]
    sample_weight = np.arange(1.0, 7.0)
    crf = LatticeCRF(0.1, 0.2, edge_c1=0.3, edge_c2=0.4, tol=1e-10).fit(rows, labels, sample_weight)

    def value(crf):
        tables = np.array([exact_marginals(crf, row) for row in rows])
        losses = -np.log(np.take_along_axis(tables, labels[..., None], 3)).sum(axis=(1, 2, 3))
        edges = weights_of(crf)[:, 3:]
        penalty = 0.1 * abs(crf.coef_).sum() + 0.2 * (crf.coef_**2).sum()
        return sample_weight @ losses + penalty + 0.3 * abs(edges).sum() + 0.4 * (edges**2).sum()

    lowest = value(crf)
    assert crf.history_["objective"][-1] == pytest.approx(lowest)
    for table in crf.coef_, crf.intercept_, crf.edge_coef_, crf.edge_intercept_:
        for index, step in itertools.product(np.ndindex(table.shape), (1e-3, -1e-3)):
            table[index] += step
            assert value(crf) > lowest
            table[index] -= step


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_noisy_x_is_restored(data_folder, solver):
    clean = np.tile(np.load(data_folder / "ugm_x" / "X.npz")["X"].astype(int), (30, 1, 1))
    noisy = np.random.default_rng(0).normal(2 * clean - 1)
    crf = LatticeCRF(solver=solver).fit(noisy[:10], clean[:10])
    assert crf.score(noisy[10:], clean[10:]) >= 0.95


def test_the_default_does_not_oversmooth_heavy_noise():
    train, test = (noisy_regions(seed, 4, 48, radius=6.0, noise=1.5) for seed in (0, 1))
    pseudo = LatticeCRF(objective="pseudo_likelihood").fit(*train).score(*test)
    assert LatticeCRF().fit(*train).score(*test) > max(pseudo, 0.94)


@pytest.mark.parametrize("noise", [0.7, 6.0])
def test_the_sweep_count_is_the_best_on_the_training_images(noise):
    X, y = noisy_regions(0, 4, 48, radius=8.0, noise=noise)
    crf = LatticeCRF().fit(X, y)
    chosen = crf.score(X, y)
    scores = {k: crf.set_params(max_sweeps=k).score(X, y) for k in (2, 4, 8, 16)}
    assert chosen == scores[crf.n_sweeps_] == max(scores.values()) > min(scores.values())


def test_edges_have_their_own_penalty():
    crf = LatticeCRF(edge_c1=1e4).fit(X, y)
    assert not crf.edge_coef_.any() and not crf.edge_intercept_.any() and crf.coef_.all()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_units_of_the_pixels_do_not_matter(objective):
    crf = LatticeCRF(c2=0.0, objective=objective, tol=1e-10)
    expected = crf.fit(X, y).predict_marginals(X)
    raw = np.concatenate([X * [1e-6, 1e6] + [0.0, 1.7e9], np.full_like(X[..., :1], 7.0)], axis=3)
    np.testing.assert_allclose(crf.fit(raw, y).predict_marginals(raw), expected, atol=1e-3)


def test_weights_equal_repeated_and_dropped_images():
    counts, crf = [2, 0, 1, 3, 1, 1], LatticeCRF(tol=1e-12)
    expected = weights_of(crf.fit(X.repeat(counts, 0), y.repeat(counts, 0)))
    np.testing.assert_allclose(weights_of(crf.fit(X, y, counts)), expected, atol=1e-4)
    assert crf.score(X, y, counts) == crf.score(X.repeat(counts, 0), y.repeat(counts, 0))


def test_images_of_several_sizes_and_text_labels():
    names = np.array(["sky", "sea"], object)
    cuts = [np.s_[:1], np.s_[:, :1], np.s_[:5, :9], np.s_[:], np.s_[3:], np.s_[:1, :1]]
    images = [image[cut] for image, cut in zip(X, cuts, strict=True)]
    labels = [names[image[cut]] for image, cut in zip(y, cuts, strict=True)]
    crf = LatticeCRF().fit(images, labels)
    assert crf.classes_.tolist() == ["sea", "sky"]
    right = [found == true for found, true in zip(crf.predict(images), labels, strict=True)]
    assert crf.score(images, labels) == np.concatenate(right, axis=None).mean() > 0.9
    assert crf.predict([]) == []


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_any_storage_gives_the_same_model(dtype):
    grey = np.clip(40 * X[..., 0] + 100, 0, 255).round()
    stored = np.asfortranarray(grey.astype(dtype))
    stored.flags.writeable = False
    expected = weights_of(LatticeCRF().fit(grey[..., None], y))
    np.testing.assert_allclose(weights_of(LatticeCRF().fit(stored, y.tolist())), expected, 1e-6)


def test_huge_features_give_finite_marginals():
    tables = np.array(LatticeCRF().fit(X, y).predict_marginals(1e6 * X))
    np.testing.assert_allclose(tables.sum(axis=3), 1.0)


def test_threads_and_blocks_change_nothing(monkeypatch):
    X, y = noisy_regions(0, size=40, n_labels=3)
    crf = LatticeCRF(n_jobs=1, tol=1e-10).fit(X, y)
    expected = crf.predict_marginals(X)
    monkeypatch.setattr(inference, "_ENTRIES_PER_CALL", 3000)
    found = clone(crf).set_params(n_jobs=3).fit(X, y).predict_marginals(X)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_messages_run_until_they_settle_or_warn(monkeypatch):
    crf = LatticeCRF().fit(X, y)
    early = crf.set_params(max_sweeps=4).predict_marginals(X)
    settled = crf.set_params(max_sweeps=None).predict_marginals(X)
    assert 0.0 < np.abs(np.subtract(early, settled)).mean() < 0.01
    monkeypatch.setattr(inference, "_MOST_SWEEPS", 3)
    with pytest.warns(ConvergenceWarning, match=r"not settled .* first on X\[0\]"):
        crf.predict(X)


def test_warm_start():
    crf = LatticeCRF(warm_start=True, solver="lbfgs")
    cold = crf.fit(X, y).n_iter_
    assert crf.fit(X, y).n_iter_ < cold / 2
    three = noisy_regions(0, n_labels=3)
    np.testing.assert_array_equal(weights_of(crf.fit(*three)), weights_of(clone(crf).fit(*three)))


def test_callbacks_see_usable_models_and_verbose_shows_a_bar(capsys):
    monitor = ScoringMonitor(scoring_train={"score": lambda crf, X, y: crf.score(X, y)})
    crf = LatticeCRF(solver="lbfgs", verbose=1).set_callbacks(monitor).fit(X, y)
    fit, *iterations = (row["score"] for row in monitor.get_logs().train_scores)
    assert len(iterations) == len(crf.history_["objective"])
    assert iterations[0] < iterations[-1] == fit == crf.score(X, y)
    assert "LatticeCRF" in capsys.readouterr().err


def test_grid_search():
    search = GridSearchCV(LatticeCRF(), {"edge_c2": [1e6, 1.0]}, cv=2).fit(list(X), list(y))
    assert search.best_params_ == {"edge_c2": 1.0}


def test_pickle_names_the_public_path():
    crf = LatticeCRF().fit(X, y)
    stored = pickle.dumps(crf)
    assert b"sklearn_hybrid." not in stored
    assert pickle.loads(stored).score(X, y) == crf.score(X, y) > 0.9


def with_value(images, value):
    changed = images.astype(float)
    changed[2, 3, 4] = value
    return changed


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (X, y[:5], "X has 6 images, but y has 5"),
        (X, y[:, :15], r"y\[0\] has shape \(15, 16\), but X\[0\] has \(16, 16\)"),
        (X[0], y[0], "put it in a list"),
        (X[0, ..., 0], y[0], "put it in a list"),
        ([X[0], X[1, ..., :1]], y[:2], r"X\[1\] has 1 features a pixel, but 2"),
        ([[[1.0, 2.0], [3.0]]], y[:1], r"X\[0\] is not rectangular"),
        (X[:, :0], y[:, :0], "non-empty shape"),
        ([], [], "no images"),
        (X, None, "y must be a list or array of images"),
        (X.astype(complex), y, "real numbers"),
        (with_value(X, np.nan), y, r"X\[2\] contains NaN"),
        (with_value(X, -np.inf), y, r"X\[2\] contains infinity"),
        (np.ma.masked_greater(X, 2.0), y, r"X\[0\] has masked pixels"),
        (X, with_value(y, np.nan), r"y\[2\] contains NaN"),
        (X, X[..., 0], "continuous"),
        (X, np.ones_like(y), "at least two labels, but y holds only 1"),
        (X[:2], [y[0], y[1].astype(str)], "mixes text and numbers"),
    ],
)
def test_bad_input_leaves_the_earlier_fit(images, labels, message):
    crf = LatticeCRF().fit(X, y)
    before = crf.predict(X)
    with pytest.raises(ValueError, match=message):
        crf.fit(images, labels)
    np.testing.assert_array_equal(crf.predict(X), before)


def test_bad_input_to_predict():
    with pytest.raises(NotFittedError):
        LatticeCRF().predict(X)
    crf = LatticeCRF().fit(X, y)
    with pytest.raises(ValueError, match="1 features a pixel, but 2 are expected"):
        crf.predict(X[..., 0])
    with pytest.raises(ValueError, match=r"X\[2\] contains NaN"):
        crf.predict_marginals(with_value(X, np.nan))


def test_a_job_too_large_for_memory_is_refused(monkeypatch):
    crf = LatticeCRF().fit(X, y)
    monkeypatch.setattr("sklearn_hybrid.kernels.memory.physical_memory", lambda: 1e4)
    for call in lambda: crf.fit(X, y), lambda: crf.predict(X):
        with pytest.raises(MemoryError, match="2 labels on 256 pixels needs about"):
            call()
