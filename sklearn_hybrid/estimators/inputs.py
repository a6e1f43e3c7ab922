"""Checks of X, y and the weights for linear models.

scikit-learn's checks cost more than a small fit, so input that is already in order skips them.
NaN and infinity in X are found by the first pass over it, not here.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, validate_data

from ..kernels.compiler import Array

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def _is_within(indices: Array, size: int) -> bool:
    # Seen as unsigned, a negative index is a huge one.
    return not indices.size or int(indices.view(f"u{indices.itemsize}").max()) < size


def _check_structure(X: Any) -> None:
    """Refuse indices that would send compiled code, ours or SciPy's, out of bounds."""
    if X.ndim != 2:
        return
    if X.format == "coo":
        valid = all(_is_within(c, size) for c, size in zip(X.coords, X.shape, strict=True))
    elif X.format in ("csr", "csc", "bsr"):
        shape = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
        major, minor = shape[::-1] if X.format == "csc" else shape
        pointers = X.indptr
        valid = (
            len(pointers) == major + 1
            and pointers[0] == 0
            and pointers[-1] <= min(len(X.indices), len(X.data))
            and bool((pointers[1:] >= pointers[:-1]).all())
            and _is_within(X.indices[: pointers[-1]], minor)
        )
    else:
        return
    if not valid:
        raise ValueError(
            f"The sparse matrix X is malformed: an index is out of range for its shape {X.shape}."
        )


def _frame_precision(X: Any) -> type | None:
    """Return the float type for a pandas frame that has rows, and only NumPy's real numbers."""
    if not (hasattr(X, "iloc") and X.ndim == 2 and min(X.shape) > 0):
        return None
    dtypes = set(X.dtypes.to_numpy())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None
    return np.float32 if np.result_type(*dtypes) == np.float32 else np.float64


def _check_columns(estimator: Any, frame: Any, reset: bool) -> None:
    """Set or check a pandas frame's columns. scikit-learn gets all but the usual case."""
    names = frame.columns.tolist()
    if reset and set(map(type, names)) == {str} and len(set(names)) == len(names):
        estimator.feature_names_in_, estimator.n_features_in_ = np.array(names, object), len(names)
    elif reset or names != list(getattr(estimator, "feature_names_in_", ())):
        validate_data(estimator, frame, reset=reset, skip_check_array=True)


def check_features(estimator: Any, X: Any, reset: bool) -> Any:
    """Return X as CSR or as a C- or F-ordered array, of floats. Set or check its columns."""
    is_sparse = sparse.issparse(X)
    if is_sparse:
        _check_structure(X)
    plain = X.format == "csr" if is_sparse else type(X) is np.ndarray
    if dtype := _frame_precision(X):
        _check_columns(estimator, X, reset)
        X = X.to_numpy(dtype)
    elif not (plain and X.ndim == 2 and X.dtype in _FLOATS and min(X.shape) > 0):
        X = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False
        )
    elif "feature_names_in_" in vars(estimator) or not (
        reset or X.shape[1] == getattr(estimator, "n_features_in_", None)
    ):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    if not is_sparse and not (X.flags.aligned and (X.flags.c_contiguous or X.flags.f_contiguous)):
        X = np.array(X, order="K")
    return X


def require_targets(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def _unwrapped(y: Any) -> Any:
    """Return a pandas series of NumPy's real numbers as an array, and anything else as it is."""
    plain = hasattr(y, "iloc") and y.ndim == 1 and isinstance(y.dtype, np.dtype)
    return y.to_numpy() if plain and y.dtype.kind in "fiub" and len(y) else y


def require_rows(name: str, found: int, n_rows: int, index: int | None = None) -> None:
    if found != n_rows:
        where = "." if index is None else f" in partition {index}. Cut them at the same rows."
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and {name} has {found}{where}"
        )


def check_targets(estimator: Any, y: Any, n_rows: int) -> Array:
    """Return regression targets as float64, with one or two dimensions."""
    require_targets(estimator, y)
    y = _unwrapped(y)
    plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"
    if not (plain and np.count_nonzero(np.isfinite(y)) == len(y)):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", accept_sparse=True)
        y = y.toarray() if sparse.issparse(y) else y
    require_rows("y", len(y), n_rows)
    return y.astype(np.float64, copy=False)


def check_labels(estimator: Any, y: Any, n_rows: int, whole: bool = True) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them.

    Unless y is the `whole` of the labels, it may well have as many classes as rows.
    """
    require_targets(estimator, y)
    y = _unwrapped(y)
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True, input_name="y")
    require_rows("y", len(y), n_rows)
    if y.dtype.kind in "fO":
        assert_all_finite(y, input_name="y")
    if y.dtype.kind in "fiub":
        # Counting finds small whole numbers without a sort.
        low, high = float(y.min()), float(y.max())
        if high - low < 0.5 * n_rows and max(-low, high) < 2**31:
            codes = y.astype(np.int64)
            if y.dtype.kind != "f" or (codes == y).all():
                if low:
                    codes -= int(low)
                if high - low <= 1.0:
                    return np.arange(low, high + 1.0).astype(y.dtype), codes
                present = np.bincount(codes) > 0
                labels = codes if present.all() else (np.cumsum(present) - 1)[codes]
                return (present.nonzero()[0] + int(low)).astype(y.dtype), labels
    try:
        classes = np.unique(y) if y.dtype.kind != "O" else np.array(sorted(set(y)), object)
    except TypeError as error:
        raise ValueError(f"The labels in y cannot be sorted: {error}.") from None
    many = whole and 2 * len(classes) > n_rows
    check_classification_targets(y if many else classes[:20] if y.dtype.kind != "f" else y)
    if y.dtype.kind != "O":
        return classes, np.searchsorted(classes, y)
    places = {label: place for place, label in enumerate(classes)}
    return classes, np.fromiter(map(places.__getitem__, y), np.int64, n_rows)


def check_weights(sample_weight: Any, X: Any) -> Array:
    """Return the weights as a new float64 array."""
    if sample_weight is None:
        return np.ones(X.shape[0])
    return _check_sample_weight(
        sample_weight, X, dtype=np.float64, ensure_non_negative=True, copy=True
    )


def per_feature(name: str, value: Any, n_features: int) -> Array:
    """Return a parameter that is a number, or has one for each feature, as a float64 array."""
    try:
        array = np.asarray(value, np.float64)
    except TypeError, ValueError:
        raise ValueError(
            f"{name} must be a number or an array of numbers; got {value!r}."
        ) from None
    if array.shape not in ((), (n_features,)):
        raise ValueError(
            f"{name} must be a number or have one entry for each of the {n_features} features; "
            f"got shape {array.shape}."
        )
    if np.isnan(array).any():
        raise ValueError(f"{name} contains NaN.")
    return np.broadcast_to(array, n_features)
