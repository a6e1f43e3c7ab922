"""``Σ s · |X W - Y|² / 2``."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from ..kernels.compensated import compensated_sweep
from ..kernels.compiler import Array
from ..kernels.losses import SquaredLoss
from .base import Batch, CurvatureModel, Shortcut
from .curvature_probe import CurvatureProbe
from .design import Design
from .dual_ridge import solve_dual
from .grams import gram_seconds, is_paired, normal_equations
from .lasso_path import LassoPath
from .linear import MAX_DENSE_SIZE, NOISE, LinearObjective
from .linear_summaries import DesignObjective
from .metrics import CholeskyMetric, Metric, RankRevealingMetric
from .penalties import Penalty
from .refined_ridge import refine_ridge
from .row_ascent import ascend_rows
from .small_lasso import lasso_shortcut
from .subproblems import DenseSubproblem

# With a smaller least eigenvalue, the rounding of a plain gradient shows in the eighth digit.
_COMPENSATE_BELOW = 1e-7
# A sampled Hessian needs about this many more passes than the whole one: for the eight digits of a
# smooth problem, and for a duality gap.
_SAMPLING_PASSES = {True: 12.0, False: 7.0}
# The share of the error that a step with a sampled Hessian may leave.
_SAMPLING_ERROR = 0.5
# The same for one from `paired_rows`, beside the root of the share that float32 would leave.
_PAIRED_ERROR = 0.25
# A move to the shortest solution is long if it changes the largest term by this factor.
_LONG_MOVE = 10.0
# The normal equations spare about this many passes, beside a Gram matrix in float32.
_SPARED_PASSES = 3.5
# The gap of a solution is to show in its coefficients no more than `tol / 100` would.
_COEFFICIENT_MARGIN = 1e4
# The products that a `CurvatureProbe` needs, and the most that it gets: also as a Hessian's share.
_FEWEST_PROBES, _MOST_PROBES, _PROBED_SHARE = 12.0, 100.0, 0.7
# Conjugate gradients on the dual take less time than more epochs of `ascend_rows`.
_MOST_EPOCHS = 20


class SquaresObjective(DesignObjective):
    """What the squared loss adds to a linear objective, wherever its rows are."""

    quadratic = True
    _exact: CholeskyMetric | RankRevealingMetric | None = None

    @property
    def unpenalised(self) -> bool:
        """Whether some coefficient is free of all penalties and bounds, in a smooth problem."""
        return self.penalty.smooth and not self.is_penalised

    @property
    def promises_parameters(self) -> bool:
        return self.tiny or (self.penalty.smooth and not self.design.is_sparse)

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        if exact and batch is None:
            return self.exact_metric()
        sampled = not exact and self.may_sample(batch)
        metric = super().dense_metric(w, batch, exact)
        design = self.design
        if not (exact or design.is_sparse) and is_paired(design.n_rows, design.n_features + 1):
            # The entries of X were rounded, and not their products: an error of the first order.
            metric.error = max(metric.error, _PAIRED_ERROR * math.sqrt(metric.error))
        if sampled:
            # Only where a fit goes on for the sake of its coefficients is that margin enough.
            metric.faithful &= self.promises_parameters
            metric.error = max(metric.error, _SAMPLING_ERROR)
        return metric

    def may_sample(self, batch: Batch) -> bool:
        """Tell whether the next inexact Hessian may leave out rows of `batch`."""
        return True

    def exact_metric(self) -> CholeskyMetric | RankRevealingMetric:
        if self._exact is None:
            metric = super().dense_metric(np.zeros(self.n_params), None, True)
            assert isinstance(metric, CholeskyMetric | RankRevealingMetric)
            self._exact = metric
        return self._exact

    def spectral_root(self) -> Array | None:
        """Return R with ``RᵀR = XᵀX``, if the fit has factored that for a dense X."""
        if self._exact is None or self.design.is_sparse or self.penalty.n_curved:
            return None
        return self._exact.root()


class LeastSquares(SquaresObjective, LinearObjective):
    """Targets have shape (n_rows, width). Many targets need one penalty, and a smooth one."""

    def __init__(
        self, design: Design, targets: Array, weights: Array, penalty: Penalty, null_value: float
    ) -> None:
        """`null_value` is the loss at zero."""
        loss = SquaredLoss(targets.ravel(), weights)
        super().__init__(design, loss, targets.shape[1], penalty, null_value)
        self.first_batch = design.n_rows
        self._products: Array | None = None  # with the targets
        self._grams: dict[bool, tuple[Array, float]] = {}

    def set_penalty(self, penalty: Penalty) -> None:
        self.penalty, self._exact = penalty, None

    @property
    def compensated(self) -> bool:
        """Whether gradients are summed in twice the working precision."""
        weak = self._exact is not None and self._exact.least < _COMPENSATE_BELOW
        return weak or (self.tiny and self.penalty.smooth)

    def set_gram(self, gram: Array) -> None:
        """Take the weighted Gram matrix of the design from whoever has it already."""
        self._grams[True] = gram, NOISE[False]

    def shortcut(self, w: Array, tol: float) -> Shortcut | None:
        if self.design.is_sparse:
            return self._sparse_shortcut(w, tol)
        if self.design.n_lines <= self.design.n_rows:
            if self._grams:
                return None
            if (found := self._normal_shortcut(w)) or self.width > 1:
                return found
            if self.penalty.smooth:
                return refine_ridge(self, tol) if self.is_penalised else None
        if not self.penalty.smooth:
            return None if self.width > 1 else lasso_shortcut(self, w, tol)
        return None if self.tiny else solve_dual(self, tol)

    def _sparse_shortcut(self, w: Array, tol: float) -> Shortcut | None:
        """Both ways through the dual start afresh, which a warm start would regret."""
        if self.tiny or self._grams or not self.penalty.smooth or w.any():
            return None
        found = ascend_rows(self, w, tol, 1.0, _MOST_EPOCHS)
        return found if found and found.certified else solve_dual(self, tol) or found

    def _normal_shortcut(self, w: Array) -> Shortcut | None:
        """Solve the normal equations, which take one read of a dense X."""
        design, smooth = self.design, self.penalty.smooth
        double, single = (gram_seconds(design, design.n_rows, None, s) for s in (False, True))
        cheap = double - single <= _SPARED_PASSES * self.pass_seconds
        usable = smooth or (self.width == 1 and self.needs_certificate())
        if not (usable and (cheap or self.unpenalised) and design.n_lines <= MAX_DENSE_SIZE):
            return None
        G, B = normal_equations(design, self.weights, self.loss.targets.reshape(-1, self.width))
        self.set_gram(G)
        self._products = b = B.ravel()
        if smooth:
            metric = self.exact_metric()
            w = metric.solve(b)
            value = max(self.null_value - 0.5 * float(b.dot(w)), 0.0)
            gap = _COEFFICIENT_MARGIN * metric.error * self.null_value
        else:
            l2 = self.penalty.l2
            model = DenseSubproblem(G.copy(), NOISE[False], l2)
            w = model.minimize(self.penalty.terms, w, G.dot(w) + l2 * w - b, 0.0).w
            gradient = G.dot(w) + l2 * w - b
            value = self.null_value + 0.5 * float(w.dot(gradient - b)) + self.penalty.value(w)
            rounding = model.noise * (self.null_value + len(w) * float(G.diagonal().dot(w * w)))
            gap = max(self.gap_bound(w, value, gradient), 0.0) + 100.0 * rounding
        return Shortcut(w[None], [[value, 1.0, 1.0]], gap / self.gap_unit(value), not smooth)

    def path_shortcut(self, tol: float) -> Callable[[Array, Array], Array] | None:
        usable = self.width == 1 and self.needs_certificate()
        return LassoPath(self, self.penalty, tol).advance if usable else None

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        if self._products is not None and batch is None and not w.any():
            return self.null_value, -self._products
        if not self.compensated or batch is not None:
            return super().loss_gradient(w, batch)
        design, table = self.design, w.reshape(-1, self.width)
        bias = table[-1] if design.intercept else np.zeros(self.width)
        out = np.zeros((self.width, design.n_features + 1))
        value = 0.0
        for k in range(self.width):
            coef = table[: design.n_features, k].copy()
            value += compensated_sweep(
                design.storage, design.center, self.loss, k, coef, bias, out[k]
            )
        if not math.isfinite(value):
            design.require_finite()
        return value, out.T.ravel()[: len(w)]

    @functools.cached_property
    def _probe(self) -> CurvatureProbe | None:
        """A probe that has found a floor, where that is much cheaper than a Hessian."""
        design = self.design
        if not design.is_sparse or design.n_lines > design.n_rows or self._grams:
            return None
        most = min(_PROBED_SHARE * self.hessian_cost(None, None, False), _MOST_PROBES)
        probe = CurvatureProbe(design, self.weights, most) if most > _FEWEST_PROBES else None
        return probe if probe and probe.floor else None

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        bound = super().gap_bound(w, value, gradient)
        return min(bound, self._probe.gap(gradient)) if self.unpenalised and self._probe else bound

    def reuse(self, other: LeastSquares) -> None:
        """Share the Gram matrices of an objective with the same design and weights."""
        self._grams = other._grams

    def line_hessian(
        self, w: Array, batch: Batch, lines: Array | None, exact: bool
    ) -> tuple[Array, float]:
        if lines is not None and len(lines) < self.design.n_lines:
            if not self._has_gram(exact):
                return super().line_hessian(w, batch, lines, exact)
            H, noise = self._grams[True in self._grams]
            return H[np.ix_(lines, lines)], noise
        if batch is not None or (not exact and self.may_sample(None)):
            return super().line_hessian(w, batch, None, exact)
        if not self._has_gram(exact):
            self._grams[exact] = super().line_hessian(w, None, None, exact)
        H, noise = self._grams[True in self._grams]
        return H.copy(), noise

    def may_sample(self, batch: Batch) -> bool:
        if batch is None and self._has_gram(False):
            return False
        return self.sample_size(None, batch) < self.n_examples * self.share(batch)

    def _has_gram(self, exact: bool) -> bool:
        return True in self._grams or exact in self._grams

    def gram_seconds(self, n_rows: float, lines: Array | None, exact: bool) -> float:
        return super().gram_seconds(0 if self._has_gram(exact) else n_rows, lines, exact)

    def row_curvature(self, w: Array, batch: Batch) -> Array:
        return self.weights

    def line_diagonal(self, w: Array, batch: Batch) -> Array:
        return self.column_squares.copy()

    def sampling_cost(self, batch: Batch) -> float:
        return _SAMPLING_PASSES[self.penalty.smooth]

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        models = super().curvature_models(batch)
        if self.design.is_sparse or math.isinf(models[-1].cost):
            return models
        # Dense fits promise accurate coefficients, which no other model here can vouch for.
        return models[-1:] if self.unpenalised else models[1:]

    def relative_error(self, w: Array, error: Array) -> float:
        return super().relative_error(w, error) if self.tiny else self.scaled_error(w, error)

    def minimum_norm(self, w: Array, spent: float) -> Array:
        """Return the parameters with the same objective whose coefficients are shortest.

        `spent` is the passes that the fit took, which bounds what is worth spending on a factor.
        """
        if self._exact is not None and self._exact.has_full_rank():
            return w
        d, table = self.design.n_features, w.reshape(-1, self.width)
        if self._probe:
            return (table * ~self._probe.empty[:, None]).ravel()
        cost = self.hessian_cost(None, None, True)
        if self._exact or cost <= 10.0 * spent or (not self.design.is_sparse and cost < math.inf):
            solved_exactly, metric = self._exact is not None, self.exact_metric()
            moved = shortest(metric, table, d)
            units = np.sqrt(np.abs(self._grams[True][0].diagonal()))[:, None]
            before, after = (np.abs(v.reshape(table.shape) * units).max(axis=0) for v in (w, moved))
            short = (np.maximum(before, after) <= _LONG_MOVE * np.minimum(before, after)).all()
            if solved_exactly and short and metric.least > _COMPENSATE_BELOW:
                return moved
            # A long move along a rounded null space shows in the residuals; one step undoes that.
            gradient = self.loss_gradient(moved, None)[1] + self.penalty.l2 * moved
            return moved - metric.solve(gradient)
        return np.column_stack([self._onto_row_space(column) for column in table.T]).ravel()

    def _onto_row_space(self, w: Array) -> Array:
        # LSQR from zero stays in the row space. Where it does not converge, `w` is the better fit.
        design, d, weights = self.design, self.design.n_features, self.weights
        free, roots = self.penalty.l2[: self.n_coefs : self.width] == 0.0, np.sqrt(weights)

        def scores(v: Array) -> tuple[Array, float]:
            padded = np.zeros(len(w))
            padded[:d] = v * free
            z = design.times(padded[:, None])[:, 0]
            mean = float(weights @ z / weights.sum()) if design.intercept else 0.0
            return roots * (z - mean), mean

        def transposed(u: Array) -> Array:
            if design.intercept:
                u = u - roots * (roots @ u / weights.sum())
            return design.transposed(u[:, None], roots)[:d, 0] * free

        target, mean = scores(w[:d])
        X = LinearOperator((design.n_rows, d), lambda v: scores(v)[0], transposed, dtype=float)
        v, _, _, residual = lsqr(X, target, atol=0, btol=1e-9, conlim=0, iter_lim=2000)[:4]
        if residual > 1e-8 * np.linalg.norm(target):
            return w
        return np.append(np.where(free, v, w[:d]), w[d:] + mean - scores(v)[1])


def singular_values(R: Array, intercept: bool) -> Array:
    """Return those of the centred, weighted X that count as non-zero, from a `spectral_root`."""
    if intercept:
        ones, R = R[:, -1], R[:, :-1]
        R = R - np.outer(ones, ones @ R / (ones @ ones))
    return np.linalg.svd(R, compute_uv=False)[: len(R) - intercept]


def shortest(metric: CholeskyMetric | RankRevealingMetric, table: Array, d: int) -> Array:
    """Move parameters along the null space of `metric` until their first `d` lines are shortest."""
    N = metric.null_space()
    if not N.size:
        return table.ravel()
    N = N / np.linalg.norm(N[:d], axis=0)
    return (table - N @ np.linalg.lstsq(N[:d], table[:d], rcond=1e-15)[0]).ravel()
