"""Input that is not loaded: Dask collections, and arrays mapped from large files."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ..kernels.compiler import Array
from ..kernels.memory import physical_memory
from ..kernels.threads import thread_count
from ..objectives.partitions import Partitions, Slices
from .inputs import check_features, require_rows, require_targets

# Entries of a mapped array that a thread takes at a time: 32 MB as float64.
_SLICE_ENTRIES = 4_000_000


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def is_large(X: Any) -> bool:
    """Tell whether X is to be read a partition at a time.

    A mapped array is, if the kernels cannot use it in place, or if each pass goes to the disk.
    """
    if not isinstance(X, np.memmap):
        return is_dask(X)
    in_place = X.dtype in (np.float32, np.float64) and X.flags.aligned and X.flags.forc
    fits = in_place and X.nbytes < physical_memory() / 2
    return X.ndim == 2 and X.size > _SLICE_ENTRIES and not fits


def slice_edges(X: Array) -> list[int]:
    return [*range(0, len(X), max(_SLICE_ENTRIES // X.shape[1], 1)), len(X)]


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Set or check the number and the names of the features, without reading X."""
    if len(getattr(X, "shape", ())) != 2:
        raise ValueError(f"Expected a 2D array or a data frame as X; got {X!r}.")
    if math.isnan(X.shape[1]) or not X.shape[1]:
        raise ValueError(
            f"X needs a known, positive number of columns; it has {X.shape[1]}. If they are "
            "unknown, call X.compute_chunk_sizes()."
        )
    header = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))
    validate_data(estimator, header, reset=reset, skip_check_array=True)


def partition(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Partitions:
    """Check the columns of X, and cut X, y and the weights at the same rows."""
    check_columns(estimator, X, reset=True)
    require_targets(estimator, y)
    return align(X, {"y": y, "sample_weight": sample_weight}, thread_count(estimator.n_jobs))


def align(X: Any, others: dict[str, Any], n_threads: int) -> Partitions:
    if is_dask(X):
        from .dask_inputs import align_collections

        return align_collections(X, others, n_threads)
    arrays = [None if other is None else np.asarray(other) for other in others.values()]
    for name, array in zip(others, arrays, strict=True):
        if array is not None and array.ndim:
            require_rows(name, len(array), len(X))
    return Slices([X, *arrays], slice_edges(X), n_threads)


def as_matrix(block: Any) -> Any:
    """Return a block of the `sparse` package as SciPy's, and any other as it is."""
    return block.tocsr() if hasattr(block, "tocsr") and not sparse.issparse(block) else block


def read_features(block: Any, n_features: int, index: int) -> Any:
    """Return a block that has rows in the form that `Design` takes."""
    X = check_features(BaseEstimator(), as_matrix(block), reset=True)
    if X.shape[1] != n_features:
        raise ValueError(f"X has {n_features} features, but partition {index} has {X.shape[1]}.")
    return X
