import pickle

import numpy as np
from scipy.ndimage import gaussian_filter

from sklearn_hybrid import LatticeCRF

SOLVERS = ["hybrid", "gd", "newton", "lbfgs", "sgd"]


def noisy_regions(seed, n_images=6, size=16, n_labels=2):
    rng = np.random.default_rng(seed)
    fields = rng.normal(size=(n_images, size, size, n_labels))
    y = gaussian_filter(fields, (0, 1.5, 1.5, 0)).argmax(axis=3)
    return rng.normal(np.eye(n_labels)[y], 0.7), y


def test_pickle_names_the_public_path():
    X, y = noisy_regions(0)
    crf = LatticeCRF().fit(X, y)
    stored = pickle.dumps(crf)
    assert b"sklearn_hybrid." not in stored
    assert pickle.loads(stored).score(X, y) == crf.score(X, y) > 0.9
