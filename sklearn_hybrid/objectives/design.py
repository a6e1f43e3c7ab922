"""The data matrix as a linear map: centred implicitly, never copied, evaluated on threads."""

import functools
import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from ..kernels import moments, sweeps
from ..kernels.compiler import Array, frozen
from ..kernels.losses import SquaredLoss
from ..kernels.rows import DenseColumns, DenseRows, SparseRows
from ..kernels.table_products import Scratch
from ..kernels.threads import part_count, run_parts, run_rounds, run_slices
from ..kernels.tiles import SECONDS_PER_FLOP, SLACK, line_length, operand
from .base import Batch
from .centring import SPARSE_ROWS, dense_centre, sparse_centre

# Seconds on one core. Only their ratios matter: they steer choices that must not depend on a clock.
_SECONDS_PER_BYTE = 1 / 14e9
_SECONDS_PER_STORED = 1.6e-9
SECONDS_PER_ROW = 3e-9
_SECONDS_PER_SCORE = 2e-9
# The Python around one iteration, or around one Gram matrix.
OVERHEAD_SECONDS = 5e-5
# An iteration's work on whole vectors.
SECONDS_PER_PARAM = 2e-8

# Entries of a block of rows that stays in the second-level cache between its two uses.
_BLOCK_ENTRIES = 24_000
# The same for sparse rows, which leave that cache to the coefficients and their gradient.
_SPARSE_BLOCK = 2000
# The features from which up to four scores a row, and up to eight, are faster without a copy.
_NARROW_FEATURES = (16, 128)

ALL_ROWS = np.empty(0, np.int64)
_EMPTY = np.empty(0)


def listed(batch: Batch, n_rows: int) -> tuple[Array, int]:
    """Return a batch as kernels take it, and its size."""
    return (ALL_ROWS, n_rows) if batch is None else (batch, len(batch))


class Design:
    """``[X - center, 1]``, or X alone without an intercept.

    Parameters are a flat table with a line for each column and `width` scores a row.

    Parameters
    ----------
    X : C- or F-ordered float array, or CSR matrix with valid indices
    """

    def __init__(self, X: Any, n_threads: int) -> None:
        self.X, self.n_threads = X, n_threads
        self.n_rows, self.n_features = X.shape
        self.is_sparse = sparse.issparse(X)
        self.intercept = False
        self.n_lines = self.n_features
        # Sparse columns that are centred through the intercept, since their zeros are not stored.
        self.shifted, self.shift = ALL_ROWS, _EMPTY
        self._spread = _EMPTY
        self._known_finite = False
        self.storage: Any
        if self.is_sparse:
            indices = frozen(X.indices).view(f"u{X.indices.itemsize}")
            self.storage = SparseRows(frozen(X.data), indices, frozen(X.indptr, np.int64), None)
            self.read_seconds = int(X.indptr[-1]) * _SECONDS_PER_STORED
            self.block_rows = min(8 + _SPARSE_BLOCK * self.n_rows // (1 + int(X.indptr[-1])), 256)
        else:
            self.read_seconds = X.nbytes * _SECONDS_PER_BYTE
            if X.flags.c_contiguous:
                self.storage = DenseRows(frozen(X), self.center)
                self.block_rows = min(max(_BLOCK_ENTRIES // self.n_features // 4, 1) * 4, 256)
            else:
                self.storage = DenseColumns(frozen(X.T), self.center)
                self.block_rows = 1024

    @functools.cached_property
    def center(self) -> Array:
        """Zeros until `for_training`; they are not made for a sparse X that never asks."""
        return np.zeros(self.n_features)

    def for_training(
        self, weights: Array, intercept: bool, center: Array | None = None, robust: bool = False
    ) -> Design:
        """Return the design of a fit: centred as `centring` says, or at `center`."""
        if self.is_sparse and self._has_duplicates():
            X = self.X.copy()
            X.sum_duplicates()
            return Design(X, self.n_threads).for_training(weights, intercept, center, robust)
        new = self._copy()
        new.intercept, new.n_lines = intercept, self.n_features + intercept
        if not self.is_sparse:
            new.center, new._spread = dense_centre(
                self, weights, center if intercept else self.center, robust
            )
            new.storage = type(self.storage)(self.storage.values, new.center)
        elif intercept:
            new.center, stored, new.shifted = sparse_centre(self, weights, center, robust)
            new.storage, new.shift = self.storage._replace(center=stored), new.center[new.shifted]
        return new

    def on_matrix(self, X: Any, weights: Array, robust: bool = False) -> Design:
        """Return the design of the same kind of fit to `X`, which is centred afresh."""
        return Design(X, self.n_threads).for_training(weights, self.intercept, robust=robust)

    def _copy(self) -> Design:
        new = object.__new__(Design)
        new.__dict__.update(vars(self))
        return new

    def _has_duplicates(self) -> bool:
        def search(first: int, last: int) -> bool:
            seen = np.zeros(self.n_features, np.int32)
            return moments.has_duplicates(self.storage, first, last, seen)

        return any(run_slices(search, self.n_rows, part_count(self.n_threads, self.read_seconds)))

    def spread(self) -> Array:
        """Return a rough size of each centred column; ones for sparse input."""
        return np.ones(self.n_features) if self.is_sparse else self._spread

    def require_finite(self) -> None:
        """Look for NaN and infinity in X; called when a result suggests that there is one."""
        if not self._known_finite:
            assert_all_finite(self.X, input_name="X")
            self._known_finite = True

    def require_squares(self, squares: Array) -> None:
        if np.count_nonzero(np.isfinite(squares)) < squares.size:
            self.require_finite()
            raise ValueError(
                "X or sample_weight has values too large for float64: their squares overflow. "
                "Rescale them to under 1e150."
            )

    def sweep_seconds(self, width: int) -> float:
        """Return the modelled time of a pass on one core."""
        seconds = self.read_seconds + self.n_rows * (SECONDS_PER_ROW + width * _SECONDS_PER_SCORE)
        if width == 1:
            return seconds
        if self.is_sparse:
            return seconds + 0.2 * width * self.read_seconds
        lanes = (width + 3) // 4 * 4 if self._is_narrow(width) else width + 5
        return seconds + 4.0 * self.n_rows * self.n_features * lanes * SECONDS_PER_FLOP

    def _is_narrow(self, width: int) -> bool:
        """Tell whether dense rows are long enough for `narrow_products` with so many scores."""
        groups = (width + 3) // 4
        least = _NARROW_FEATURES[groups - 1] if groups <= len(_NARROW_FEATURES) else math.inf
        return isinstance(self.storage, DenseRows) and self.n_features >= least

    def entry_counts(self, batch: Batch) -> Array:
        """Return how many rows of `batch` store each sparse column."""
        (rows, size), counts = listed(batch, self.n_rows), np.zeros(self.n_features, np.int32)
        moments.count_entries(self.storage, rows, 0, size, counts)
        return counts

    @functools.cached_property
    def densities(self) -> Array:
        """The share of the rows that store each sparse column, from a sample."""
        rows = np.arange(0, self.n_rows, 1 + self.n_rows // SPARSE_ROWS)
        return self.entry_counts(rows) / len(rows)

    @functools.cached_property
    def column_counts(self) -> Array:
        """The entries of each sparse column, in each of a few even slices of the rows."""

        def count(first: int, last: int) -> Array:
            counts = np.zeros(self.n_features, np.int32)
            moments.count_entries(self.storage, ALL_ROWS, first, last, counts)
            return counts

        n_parts = part_count(self.n_threads, self.read_seconds)
        return np.array(run_slices(count, self.n_rows, n_parts))

    def stored_columns(self) -> Array:
        """Return a mask of the sparse columns that have an entry."""
        return functools.reduce(np.bitwise_or, self.column_counts) != 0

    @property
    def n_stored(self) -> int:
        """How many sparse columns have an entry."""
        return int(np.count_nonzero(self.stored_columns()))

    def on_columns(self, columns: Array) -> Design:
        """Return the design of the sorted `columns` of a sparse X whose others are empty."""
        new, places = self._copy(), self.places(columns)
        old, stored = self.storage.indices[: self.X.indptr[-1]], self.storage.center
        indices = np.empty(len(old), np.uint32)
        n_parts = part_count(self.n_threads, self.read_seconds)
        run_slices(lambda a, b: moments.renumber(old[a:b], places, indices[a:b]), len(old), n_parts)
        new.storage = self.storage._replace(
            indices=frozen(indices), center=None if stored is None else stored[columns]
        )
        new.n_features, new.n_lines = len(columns), len(columns) + self.intercept
        new.center, new.shifted = self.center[columns], places[self.shifted]
        new.column_counts = self.column_counts.take(columns, axis=1)
        vars(new).pop("densities", None)
        return new

    def select(self, columns: Array) -> Design:
        """Return the design of a copy of the sorted `columns` of a sparse X."""
        counts, places = self.column_counts.take(columns, axis=1).sum(axis=1), self.places(columns)
        starts, n = np.append(0, np.cumsum(counts)), self.n_rows
        out = SparseRows(
            np.empty(starts[-1]), np.empty(starts[-1], np.int32), np.zeros(n + 1, np.int64), None
        )

        def copy(k: int) -> None:
            first, last = n * k // len(counts), n * (k + 1) // len(counts)
            moments.select_entries(self.storage, first, last, places, starts[k], len(columns), out)

        run_parts(copy, len(counts))
        new = Design(sparse.csr_matrix(out[:3], (n, len(columns))), self.n_threads)
        new.intercept, new.n_lines = self.intercept, len(columns) + self.intercept
        kept = places[self.shifted] >= 0
        new.shifted, new.shift = places[self.shifted[kept]], self.shift[kept]
        return new

    def places(self, columns: Array) -> Array:
        """Return each column's position among `columns`, or -1."""
        places = np.full(self.n_features, -1, np.int32)
        places[columns] = np.arange(len(columns))
        return places

    def full_shift(self) -> Array:
        """Return `shift` with an entry for every column."""
        shift = np.zeros(self.n_features)
        shift[self.shifted] = self.shift
        return shift

    def split(self, w: Array, width: int) -> tuple[Array, Array]:
        """Return the coefficients and the bias that go with the storage."""
        table = w.reshape(-1, width)
        bias = table[-1] if self.intercept else np.zeros(width)
        if len(self.shift):
            bias = bias - self.shift.dot(table.take(self.shifted, axis=0))
        coef = w[: self.n_features] if width == 1 else table[: self.n_features]
        return coef, bias

    def blocking(self, bias: Array) -> tuple[int, Scratch | None]:
        """Return the rows that a sweep takes at a time, and its work space."""
        if len(bias) == 1:
            return self.block_rows, None
        rows, line, size = min(self.block_rows, 1 + _BLOCK_ENTRIES // len(bias), self.n_rows), 0, 0
        if not self.is_sparse:
            # Each block also streams the coefficients, so it wants more rows than `width`.
            rows = min(max(self.block_rows, 2 * len(bias), 32), 128, self.n_rows)
            n_lines, line = rows, self.n_features
            if isinstance(self.storage, DenseColumns):
                n_lines, line = line, n_lines
            line = line_length(line)
            size = max(n_lines, 4) * line
        biases = bias[None].repeat(rows, axis=0).ravel()
        return rows, Scratch(np.empty(size), line, biases, self._is_narrow(len(bias)))

    def _operand(self, coef: Array) -> Array:
        if coef.ndim == 1 or self.is_sparse:
            return coef
        table = operand(coef.size)[: coef.size].reshape(coef.shape)
        table[:] = coef
        return table

    def scores(self, coef: Array, bias: Array) -> Array:
        """Return ``storage @ coef + bias``, of shape (n_rows, width)."""
        width, coef = len(bias), self._operand(coef)
        out = np.empty(self.n_rows * width)

        def task(part: int, first: int, last: int) -> None:
            sweeps.predict(self.storage, coef, bias, first, last, *self.blocking(bias), out)

        seconds = 0.5 * self.sweep_seconds(width)
        run_rounds(task, self.n_rows, part_count(self.n_threads, seconds), seconds)
        return out.reshape(-1, width)

    def sweep(
        self, loss: Any, w: Array, width: int, batch: Batch, residuals: Array = _EMPTY
    ) -> tuple[float, Array]:
        """Return the loss over `batch` and its gradient. See `sweeps.sweep` for `residuals`."""
        coef, bias = self.split(w, width)
        coef = self._operand(coef)
        rows, size = listed(batch, self.n_rows)
        seconds = self.sweep_seconds(width) * size / self.n_rows
        # A part has its own gradient to clear and add up.
        n_parts = part_count(self.n_threads, seconds - 2e-9 * len(w))
        values, gradients, end = [0.0] * n_parts, [_EMPTY] * n_parts, self.n_features * width

        def task(part: int, first: int, last: int) -> None:
            if gradients[part] is _EMPTY:
                gradients[part] = np.zeros(end + width + SLACK)[: end + width]
            values[part] += sweeps.sweep(
                self.storage, loss, coef, bias, rows, first, last, *self.blocking(bias),
                residuals, gradients[part][:end].reshape(coef.shape), gradients[part][end:],
            )  # fmt: skip

        run_rounds(task, size, n_parts, seconds)
        gradient = gradients[0]
        for other in gradients[1:]:
            gradient += other
        if len(self.shift):
            gradient.reshape(-1, width)[self.shifted] -= self.shift[:, None] * gradient[end:]
        return sum(values), gradient[: len(w)]

    def times(self, table: Array) -> Array:
        """Return the scores of parameters of shape (n_lines, width)."""
        return self.scores(*self.split(table.ravel(), table.shape[1]))

    def transposed(self, R: Array, weights: Array) -> Array:
        """Return ``Σ_i weights_i x_i R_iᵀ``, of shape (n_lines, width)."""
        loss, width = SquaredLoss(-R.ravel(), weights), R.shape[1]
        return self.sweep(loss, np.zeros(self.n_lines * width), width, None)[1].reshape(-1, width)

    def raw_moments(self, h: Array, batch: Batch, origin: Array | None = None) -> Array:
        """Return ``Σ h x`` and ``Σ h x²`` of the storage, or of its values less `origin`."""
        rows, size = listed(batch, self.n_rows)
        storage = self.storage if origin is None else type(self.storage)(*self.storage[:-1], origin)
        seconds = self.read_seconds * size / self.n_rows
        out = np.zeros(
            (part_count(self.n_threads, seconds - 4e-9 * self.n_features), 2, self.n_features)
        )

        def task(part: int, first: int, last: int) -> None:
            moments.column_moments(storage, h, rows, first, last, out[part])

        run_rounds(task, size, len(out), seconds)
        total = out[0] if len(out) == 1 else out.sum(axis=0)
        self.require_squares(total[1])
        return total

    def moments(self, h: Array, batch: Batch) -> tuple[Array, Array]:
        """Return ``Σ h_i x_i`` and the diagonal of the Gram matrix.

        `h` has an entry for every row, in the batch or not.
        """
        sums, squares = self.raw_moments(h, batch)
        total = (h if batch is None else h[batch]).sum()
        if len(self.shift):
            raw = squares[self.shifted]
            centred = raw - self.shift * (2.0 * sums[self.shifted] - self.shift * total)
            squares[self.shifted] = np.maximum(centred, 1e-12 * raw)
            sums[self.shifted] -= self.shift * total
        return sums, np.append(squares, total) if self.intercept else squares

    def diagonal(self, h: Array, batch: Batch) -> Array:
        return self.moments(h, batch)[1]

    def row_norms(self, factors: Array) -> Array:
        """Return each row's sum of squares, weighted by a factor for each line."""
        out = np.full(self.n_rows, factors[-1] if self.intercept else 0.0)

        def task(part: int, first: int, last: int) -> None:
            moments.row_norms(self.storage, factors, first, last, out)

        run_rounds(
            task, self.n_rows, part_count(self.n_threads, self.read_seconds), self.read_seconds
        )
        if len(self.shift):
            cross = np.zeros(self.n_features)
            cross[self.shifted] = factors[self.shifted] * self.shift
            offset = np.array([cross[self.shifted] @ self.shift])
            out = np.maximum(out + self.scores(-2.0 * cross, offset)[:, 0], factors[-1])
        return out
