"""What every linear model shares: a loss on the scores ``X w``, and Hessians ``Xᵀ D X``."""

import functools
import math
from abc import abstractmethod
from typing import Any

import numpy as np

from ..kernels.compiler import Array
from ..kernels.gram import draw_rows
from ..kernels.losses import DiagonalForm
from ..kernels.threads import FEW_ENTRIES, part_count
from .base import Batch, CurvatureModel
from .column_route import ColumnRoute
from .column_subproblem import ColumnSubproblem
from .correlation import is_uncorrelated
from .dense_columns import DenseColumnSubproblem
from .design import OVERHEAD_SECONDS, Design
from .grams import gram, gram_seconds
from .linear_summaries import DesignObjective, factor_hessian
from .metrics import (
    EPSILON,
    CentredMetric,
    DiagonalMetric,
    Metric,
)
from .minibatches import MiniBatches
from .penalties import Penalty
from .row_batches import RowBatches
from .subproblems import Subproblem

_LAPACK_SECONDS_PER_FLOP = 1 / 40e9
# The time that L-BFGS spends on one entry of one pair, in each iteration.
_SECONDS_PER_PAIR_ENTRY = 1e-9
# A run of rows that takes this long hides the wait for its first.
_RUN_SECONDS = 4e-6
# The share of the rows that the columns scaled by their own curvature may add up to; see `damped`.
_SCALED_SHARE = 0.15
# A sample of this many rows for each parameter distorts a Hessian by about a quarter.
ROWS_PER_PARAM = 20
# A Hessian that the next steps outdate anyway draws half as many, but no fewer than this in all.
_LEAST_THRIFTY_DRAWS = 4000
# A sample of sparse rows distorts the rare columns, which costs about this many more steps.
_PATCHY_PASSES = 6.0
# The largest side of a dense Hessian: 0.5 GB, and a few seconds to factor.
MAX_DENSE_SIZE = 8000
# The error of a Gram matrix's entries in float32 and in float64, relative to its diagonal.
NOISE = {True: 1e-7, False: 8 * EPSILON}
# Every row keeps this share of the mean curvature as a chance of being drawn, so that a rare
# feature stays in the sample even when its rows are already well fitted.
_BASE_CHANCE = 0.2
# A sampled diagonal entry under this share of the expected one is checked on all rows.
_SUSPECT = 0.25
# Tall data saturates less, and gets only this share of the floor of `_unsaturated`.
_TALL_FLOOR = 1e-3


def factor_seconds(size: int) -> float:
    """Return the modelled time to scale and factor a dense matrix."""
    return (size / 3 + 150) * size**2 * _LAPACK_SECONDS_PER_FLOP


class LinearObjective(DesignObjective):
    """``Σ_i loss_i(x_i W) + penalty``, with `width` scores a row. See `Design` for the layout."""

    design: Design

    def __init__(
        self, design: Design, loss: Any, width: int, penalty: Penalty, null_value: float
    ) -> None:
        super().__init__(design.n_rows, penalty, null_value, design.n_threads)
        self.design, self.loss, self.width = design, loss, width
        self.weights: Array = loss.weights
        self.n_coefs = design.n_features * width
        self.pass_seconds = design.sweep_seconds(width) + OVERHEAD_SECONDS
        # A factorisation keeps waiting the threads that a pass would use.
        self._n_waiting = part_count(design.n_threads, self.pass_seconds)
        self.is_wide = 2 * design.n_features >= design.n_rows
        self.tiny = design.n_rows * self.n_coefs < FEW_ENTRIES
        self.touches_few = design.is_sparse
        # Long runs of rows stream from memory as fast as the whole; many runs make a fair sample.
        self.run_length = 1 + int(_RUN_SECONDS * design.n_rows / self.pass_seconds)
        pairs = 0.2 * self.pass_seconds / (self.n_params * _SECONDS_PER_PAIR_ENTRY)
        self.memory = int(min(max(pairs, 5), 60))
        worthwhile = design.n_rows * 4 * OVERHEAD_SECONDS / self.pass_seconds
        first = int(max(ROWS_PER_PARAM * self.n_params, worthwhile))
        if 4 * first < design.n_rows:
            self.first_batch = first
        self._residuals = np.empty(design.n_rows * width)
        self._residuals_at: Array | None = None
        self._share_known = 0.0
        self._finite = False

    @abstractmethod
    def row_curvature(self, w: Array, batch: Batch) -> Array:
        """Return each row's weighted second derivative. Rows outside `batch` may hold anything."""

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        value, gradient = self.design.sweep(self.loss, w, self.width, batch, self._residuals)
        if not self._finite:
            if not math.isfinite(value + gradient.sum()):
                self.design.require_finite()
            self._finite = batch is None
        # A growing batch is evaluated in disjoint pieces at the same point.
        known = self._share_known if w is self._residuals_at else 0.0
        self._residuals_at, self._share_known = w, known + self.share(batch)
        return value, gradient

    def spare_residuals(self) -> Array:
        """Give up the residuals' array to a kernel; `take_residuals` says what it has left."""
        self._residuals_at = None
        return self._residuals

    def take_residuals(self, w: Array) -> None:
        self._residuals_at, self._share_known = w, 1.0

    def residuals(self, w: Array, batch: Batch) -> Array:
        """Return the unweighted derivatives by the scores, flat, valid on the rows of `batch`."""
        if w is not self._residuals_at or self._share_known < self.share(batch) - 1e-12:
            self._residuals_at = None
            LinearObjective.loss_gradient(self, w, batch)
        return self._residuals

    @functools.cached_property
    def column_squares(self) -> Array:
        """The diagonal of the weighted Gram matrix."""
        return self.design.diagonal(self.weights, None)

    @functools.cached_property
    def leverage(self) -> Array:
        """Each row's squared length with standardised columns: large if it has a rare feature."""
        squares = self.column_squares
        return self.design.row_norms((squares > 0.0) / np.maximum(squares, 1e-300))

    @functools.cached_property
    def diagonal_suffices(self) -> bool:
        return is_uncorrelated(self.design, lambda: self.column_squares)

    def most_free(self) -> float:
        lasso = self.needs_certificate() and not self.penalty.l2.any()
        return self.n_examples * self.width if lasso else math.inf

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = self.line_diagonal(w, batch)
        return self.positive(np.repeat(diagonal, self.width))

    def line_diagonal(self, w: Array, batch: Batch) -> Array:
        """Return the Hessian's diagonal for one score a row, as a new array."""
        diagonal = self.design.diagonal(self.row_curvature(w, batch), batch) / self.share(batch)
        return self._unsaturated(diagonal, w, batch)

    def _unsaturated(self, diagonal: Array, w: Array, batch: Batch) -> Array:
        """Add some of the diagonal of evenly curved rows, unless an L2 term does as much.

        A column whose few rows have all saturated would otherwise take endless steps.
        """
        if not self.saturates or self.is_penalised or not (self.is_wide or self.penalty.smooth):
            return diagonal
        h = self.row_curvature(w, batch)
        mean = (h if batch is None else h[batch]).sum() / self.share(batch) / self.weights.sum()
        floor = 1.0 if self.is_wide else _TALL_FLOOR
        return diagonal + floor * mean * self.column_squares[: len(diagonal)]

    def damped(self, diagonal: Array, w: Array, batch: Batch) -> Array:
        """Raise a wide matrix's `diagonal` by the level c at which ``Σ d / (d + c)`` is small.

        With more columns than rows, the many light columns together act like a multiple of the
        identity on the rows, which scaling them one by one would spoil.
        """
        if not self.is_wide or self.penalty.l2[0] == 0.0:
            return self._unsaturated(diagonal, w, batch)
        h = self.row_curvature(w, batch)
        h = h if batch is None else h[batch]
        target = _SCALED_SHARE * h.sum() ** 2 / (h @ h + 1e-300) / self.share(batch)
        stride = 1 + len(diagonal) // 4096
        sample = diagonal[::stride][diagonal[::stride] > 0.0]
        if stride * len(sample) <= target:
            return diagonal
        level = np.partition(sample, len(sample) // 2)[len(sample) // 2]
        for _ in range(6):
            level *= stride * (sample / (sample + level)).sum() / target
        # Any unevenness leads out of the rows' span, which costs iterations, so a slight one goes.
        return diagonal + level if diagonal.max() > level else np.full(len(diagonal), level)

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        sums, diagonal = self.design.moments(self.row_curvature(w, batch), batch)
        if not (self.design.intercept and diagonal[-1] > 0.0):
            return self.by_score(self.damped(diagonal / self.share(batch), w, batch), w, batch)
        means = sums / diagonal[-1]
        diagonal[:-1] = np.maximum(diagonal[:-1] - means * sums, 1e-12 * diagonal[:-1])
        diagonal /= self.share(batch)
        diagonal[:-1] = self.damped(diagonal[:-1], w, batch)
        return CentredMetric(self.by_score(diagonal, w, batch), means)

    def by_score(self, diagonal: Array, w: Array, batch: Batch) -> Metric:
        """Return the diagonal metric of all scores, given the loss's `diagonal` for one."""
        return DiagonalMetric(self.positive(np.repeat(diagonal, self.width)))

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        form = DiagonalForm(self.row_curvature(w, batch))
        return self.design.sweep(form, v, len(v) // self.design.n_lines, batch)[1]

    def sample_size(
        self, lines: Array | None, batch: Batch, n_grams: int = 1, thrifty: bool = False
    ) -> float:
        """Return how many rows an inexact Gram matrix draws; all, if a sample would save little.

        Prices are never `thrifty`: what such a sample saves pays for the steps that it adds.
        """
        n_rows = self.n_examples * self.share(batch)
        size = self.design.n_lines if lines is None else len(lines)
        wanted = ROWS_PER_PARAM * size
        if thrifty:
            wanted = min(wanted, max(wanted // 2, _LEAST_THRIFTY_DRAWS))
        if wanted >= n_rows:
            return n_rows
        whole = n_grams * self.gram_seconds(n_rows, lines, False) / self.pass_seconds
        draws = max(wanted, n_rows * self.share(batch) / whole)
        return draws if whole * (1.0 - draws / n_rows) > self.sampling_cost(batch) else n_rows

    def sampling_cost(self, batch: Batch) -> float:
        """Return the passes that a sampled Hessian costs beyond its Gram matrix."""
        steps = _PATCHY_PASSES if self.design.is_sparse and batch is None else 1.5
        return steps * self.share(batch) + (0.0 if "leverage" in vars(self) else 1.0)

    def gram_seconds(self, n_rows: float, lines: Array | None, exact: bool) -> float:
        columns = None if lines is None else lines[lines < self.design.n_features]
        return gram_seconds(self.design, n_rows, columns, not exact) + 0.5 * OVERHEAD_SECONDS

    def weighted_gram(
        self, h: Array, batch: Batch, lines: Array | None, exact: bool, draws: float = math.inf
    ) -> Array:
        """Estimate ``Σ h_i x_i x_iᵀ`` over all rows. `h` has an entry for each row of `batch`."""
        rows = batch
        if draws < len(h):
            leverage, weights = self.leverage, self.weights
            if batch is not None:
                leverage, weights = leverage[batch], weights[batch]
            drawn, drawn_h = np.empty(int(draws) + 2, np.int64), np.empty(int(draws) + 2)
            count = draw_rows(h, weights, leverage, _BASE_CHANCE, drawn, drawn_h)
            h, rows = drawn_h[:count], drawn[:count] if batch is None else batch[drawn[:count]]
        G = gram(self.design, h, rows, lines, not exact)
        if batch is not None:
            G /= self.share(batch)
        return G

    def _lines(self, subset: Array | None) -> Array | None:
        if subset is None or self.width == 1:
            return subset
        return np.bincount(subset // self.width).nonzero()[0]

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        size = self.design.n_lines if subset is None else len(subset)
        if size > MAX_DENSE_SIZE:
            return math.inf
        lines, n_rows = self._lines(subset), self.n_examples * self.share(batch)
        draws = n_rows if exact else self.sample_size(lines, batch)
        seconds = self.gram_seconds(draws, lines, exact) + self._n_waiting * factor_seconds(size)
        return seconds / self.pass_seconds + (0.5 * self.share(batch) if draws < n_rows else 0.0)

    def line_hessian(
        self, w: Array, batch: Batch, lines: Array | None, exact: bool
    ) -> tuple[Array, float]:
        """Return the Hessian for one score a row, and its noise."""
        h = self.row_curvature(w, batch)
        own = h if batch is None else h[batch]
        thrifty = lines is None and not self.quadratic
        draws = math.inf if exact else self.sample_size(lines, batch, 1, thrifty)
        H = self.weighted_gram(own, batch, lines, exact, draws)
        if draws < len(own) and self._may_have_missed(H.diagonal(), own, batch, lines):
            true = self.design.diagonal(h, batch) / self.share(batch)
            true = true if lines is None else true[lines]
            np.fill_diagonal(H, np.where(H.diagonal() < 0.25 * true, true, H.diagonal()))
        return H, NOISE[not (exact or self.design.is_sparse)]

    def _may_have_missed(self, sampled: Array, h: Array, batch: Batch, lines: Array | None) -> bool:
        """Tell whether a `sampled` diagonal has an entry far under that of evenly curved rows."""
        squares = self.column_squares if lines is None else self.column_squares[lines]
        weights = self.weights if batch is None else self.weights[batch]
        return bool((sampled * weights.sum() < _SUSPECT * h.sum() * squares).any())

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        return self.line_hessian(w, batch, subset, exact)

    @functools.cached_property
    def _columns(self) -> ColumnRoute:
        return ColumnRoute(self.design, self.width, self.pass_seconds)

    def _column_cost(self, subset: Array, batch: Batch, exact: bool, rival: float) -> float:
        if exact or batch is not None:
            return math.inf
        return self._columns.cost(subset, rival, lambda: self.diagonal_suffices)

    def subproblem_cost(
        self, subset: Array, batch: Batch, exact: bool, limit: float = math.inf
    ) -> float:
        cost = self.hessian_cost(subset, batch, exact)
        return min(self._column_cost(subset, batch, exact, min(cost, limit)), cost)

    def subproblem(self, w: Array, batch: Batch, subset: Array, exact: bool) -> Subproblem:
        cost = self.hessian_cost(subset, batch, exact)
        if self._column_cost(subset, batch, exact, cost) < cost:
            return self.column_subproblem(w, subset, cost)
        return super().subproblem(w, batch, subset, exact)

    def column_subproblem(self, w: Array, subset: Array, rival: float) -> Subproblem:
        """`rival` is the cost of a Hessian."""
        model = self.row_curvature(w, None), subset, self.penalty.l2[subset], self.saturates
        if self.design.is_sparse:
            return ColumnSubproblem(self.design, *model)
        most = self._columns.most_sweeps(subset, rival)
        return DenseColumnSubproblem(self._columns.dense, self.null_value, most, *model)

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, rough, exact = super().curvature_models(batch)
        margin = 2.0 if self.quadratic else 0.3
        return [diagonal, exact] if exact.cost < rough.cost + margin else [diagonal, rough, exact]

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        H, noise = self.line_hessian(w, batch, None, exact)
        l2 = self.penalty.l2[:: self.width]

        def product(V: Array) -> Array:
            # Narrow slices bound the work space.
            parts = [np.ascontiguousarray(V[:, k : k + 64]) for k in range(0, V.shape[1], 64)]
            products = [self.hessian_product(w, batch, p.ravel()).reshape(p.shape) for p in parts]
            return np.hstack(products) / self.share(batch)

        return factor_hessian(H, l2, noise, self.design, product if exact else None)

    def intercept_curvature(self, w: Array) -> Array | float:
        return self.row_curvature(w, None).sum()

    def relative_error(self, w: Array, error: Array) -> float:
        return 100.0 * self.scaled_error(w, error) if self.tiny else 0.0

    def mini_batches(self, batch_size: int, scaling: Array, saga: bool) -> MiniBatches:
        norms = self.design.row_norms(1.0 / scaling.reshape(-1, self.width).min(axis=1))
        return RowBatches(
            self.design, self.loss, self.residuals, self.weights * norms, batch_size, saga
        )
