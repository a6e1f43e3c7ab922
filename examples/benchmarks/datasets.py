"""The real data sets of the linear benchmark, as a user would hold them.

All but the first two need SKLEARN_HYBRID_DATA, and raise FileNotFoundError without it.
"""

import functools
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import data_folder
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import PolynomialFeatures, scale

type Data = tuple[Any, np.ndarray]


def _path(name: str) -> Path:
    folder = data_folder()
    if folder is None:
        raise FileNotFoundError("SKLEARN_HYBRID_DATA is not set")
    return folder / name


def breast_cancer() -> Data:
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return scale(X), y


def digits() -> Data:
    X, y = datasets.load_digits(return_X_y=True)
    return scale(X), y


def a9a() -> Data:
    X, y = datasets.load_svmlight_file(str(_path("a9a/a9a.gz")), n_features=123)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, (y > 0).astype(int)


def adult() -> Data:
    frame = pd.read_csv(_path("adult/adult.data.gz"), header=None, skipinitialspace=True)
    y = (frame.pop(14) == ">50K").to_numpy(int)
    return np.ascontiguousarray(pd.get_dummies(frame).to_numpy(float)), y


def spambase() -> Data:
    frame = pd.read_csv(_path("spambase/spambase.data.gz"))
    y = frame.pop("result").to_numpy(int)
    return frame.astype(float), y


def california() -> Data:
    frame = pd.read_csv(_path("california_housing/housing.csv.gz")).dropna()
    y = frame.pop("median_house_value").to_numpy(float)
    return pd.get_dummies(frame, dtype=float), y


def fashion(n_rows: int = 60_000) -> Data:
    images = gzip.decompress(_path("fashion_mnist/train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(_path("fashion_mnist/train-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)[:n_rows] / 255.0
    return X, np.frombuffer(labels, np.uint8, offset=8)[:n_rows].astype(int)


def shirts() -> Data:
    X, y = fashion()
    return X, (y == 6).astype(int)


@functools.cache
def imdb(longest: int, n_reviews: int | None = None) -> Data:
    frame = pd.read_csv(_path("imdb/train.csv.gz"))
    frame = frame.sample(n_reviews, random_state=0) if n_reviews else frame
    X = TfidfVectorizer(ngram_range=(1, longest), min_df=2).fit_transform(frame["text"])
    return X, frame["label"].to_numpy(int)


def diamonds() -> Data:
    frame = pd.read_csv(_path("diamonds/diamonds.csv.gz"))
    y = np.log(frame.pop("price").to_numpy(float))
    X = pd.get_dummies(frame, drop_first=True).to_numpy(float)
    X = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    return np.ascontiguousarray(scale(X[:, X.std(axis=0) > 0])), y


def riboflavin() -> Data:
    with np.load(_path("riboflavin/riboflavin.npz")) as file:
        return scale(file["X"]), file["y"]
