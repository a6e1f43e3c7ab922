"""Sequences given as 2-D arrays or sparse matrices, one row a token."""

from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from ..kernels.compiler import Array
from .encoded import EncodedSequences, boundaries
from .ragged import locate


def holds_matrices(sequences: list[Any]) -> bool:
    """Tell from the first token whether the tokens are rows of numbers."""
    for sequence in sequences:
        if sparse.issparse(sequence) or hasattr(sequence, "columns"):
            return True
        if getattr(sequence, "ndim", 0) == 2 and np.asarray(sequence).dtype.kind in "biuf":
            return True
        if not isinstance(sequence, list | tuple) and getattr(sequence, "ndim", 0) == 0:
            return False
        for token in sequence:
            is_row = isinstance(token, list | tuple) or getattr(token, "ndim", 0) == 1
            return is_row and isinstance(next(iter(token), None), Number | np.bool_)
    return False


def _matrix(sequence: Any, i: int) -> Any:
    if not sparse.issparse(sequence):
        try:
            sequence = np.asarray(sequence)
            if sequence.dtype == object:
                sequence = sequence.astype(np.float64)
        except TypeError, ValueError, OverflowError:
            raise TypeError(f"Sequence {i} is not a matrix of numbers, as the first is.") from None
        if sequence.shape == (0,):
            return None
    if sequence.ndim != 2 or sequence.dtype.kind not in "biuf":
        raise TypeError(
            f"Sequence {i} must be a 2-D matrix of numbers, one row a token; "
            f"it has shape {sequence.shape} and dtype {sequence.dtype}."
        )
    return sequence


def _csr(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return sparse.csr_array(matrix.astype(np.float64))
    if matrix.format != "csr":
        # SciPy's conversions trust the indices. Copying checks those of COO.
        matrix = matrix.copy()
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    return matrix.tocsr()


def _stack_sparse(matrices: list[Any], n_columns: int) -> Any:
    parts = list(map(_csr, matrices))
    indices = np.concatenate([part.indices[: part.indptr[-1]] for part in parts])
    values = np.concatenate([part.data[: part.indptr[-1]] for part in parts], dtype=np.float64)
    counts = np.concatenate([part.indptr[1:] - part.indptr[:-1] for part in parts])
    if len(indices) and not 0 <= indices.min() <= indices.max() < n_columns:
        raise ValueError(f"A sparse sequence has a column index outside 0 to {n_columns - 1}.")
    if np.any(counts < 0) or counts.sum() != len(indices):
        raise ValueError("A sparse sequence has an invalid index pointer.")
    stacked = sparse.csr_array((values, indices, boundaries(counts)), (len(counts), n_columns))
    stacked.sum_duplicates()
    stacked.eliminate_zeros()
    return stacked


def _refuse_not_finite(starts: Array, t: int, column: int) -> None:
    raise ValueError(f"In {locate(starts, t)}: feature 'x{column}' is NaN or infinite.")


def encode_matrices(sequences: list[Any]) -> EncodedSequences:
    """Stack the matrices. Attribute ``j`` is column ``j``."""
    checked = [_matrix(sequence, i) for i, sequence in enumerate(sequences)]
    starts = boundaries([0 if m is None else m.shape[0] for m in checked])
    matrices = [m for m in checked if m is not None]
    n_columns = matrices[0].shape[1]
    for i, m in enumerate(checked):
        if m is not None and m.shape[1] != n_columns:
            raise ValueError(f"Sequence {i} has {m.shape[1]} columns; the first has {n_columns}.")
    if n_columns > np.iinfo(np.int32).max:
        raise ValueError(f"The sequences have {n_columns:,} columns; the limit is 2**31 - 1.")

    if all(isinstance(m, np.ndarray) for m in matrices):
        single = all(m.dtype == np.float32 for m in matrices)
        dense = np.empty((starts[-1], n_columns), np.float32 if single else np.float64)
        np.concatenate(matrices, out=dense)
        if not np.isfinite(dense).all():
            _refuse_not_finite(starts, *np.argwhere(~np.isfinite(dense))[0])
        entry_starts, indices, values = np.zeros(len(dense) + 1), np.empty(0), np.empty(0)
    else:
        stacked = _stack_sparse(matrices, n_columns)
        entry_starts, indices, values = stacked.indptr, stacked.indices, stacked.data
        for k in np.flatnonzero(~np.isfinite(values))[:1]:
            _refuse_not_finite(starts, np.searchsorted(entry_starts, k, "right") - 1, indices[k])
        dense = np.empty((starts[-1], 0))
    return EncodedSequences(
        starts=starts,
        entry_starts=entry_starts.astype(np.int64),
        indices=indices.astype(np.int32, copy=False),
        values=np.empty(0) if np.all(values == 1) else values,
        dense=dense,
        dense_attributes=np.arange(dense.shape[1], dtype=np.int32),
        n_attributes=n_columns,
        vocabulary=None,
    )
