"""The logistic loss, for two classes and for more."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from ..kernels.compiler import Array
from ..kernels.losses import LogisticLoss, SoftmaxForm, SoftmaxLoss
from .base import Batch, CurvatureModel, Objective
from .design import Design
from .linear import (
    MAX_DENSE_SIZE,
    NOISE,
    OVERHEAD_SECONDS,
    LinearObjective,
    factor_hessian,
    factor_seconds,
)
from .metrics import CholeskyMetric, Metric
from .penalties import Penalty

# Separable classes have no optimum. The fit ends when this share of the null loss is left.
SEPARATED_LOSS = 1e-6
# The curvature takes a row's own class to be at least this likely. A row far on the wrong side
# would otherwise have a slope without curvature, and so an endless Newton step.
_LEAST_PROBABILITY = 1e-5


def _bernoulli_variance(residuals: Array, weights: Array) -> Array:
    size = (1.0 - _LEAST_PROBABILITY) * np.abs(residuals)
    variance = size - size * size
    return weights * (variance[:, 0] if size.shape[1] == 1 else variance.sum(axis=1))


def null_model(totals: Array) -> tuple[float, Array]:
    """Return the loss and the intercepts of the best model without features."""
    shares = np.maximum(totals / totals.sum(), 1e-300)
    logs = np.log(np.maximum(shares, 1e-30))
    return -float(totals @ np.log(shares)), np.diff(logs) if len(logs) == 2 else logs - logs.mean()


def centred_classes(w: Array, width: int, penalty: Penalty) -> Array:
    """Return the parameters with the same loss and the least smooth penalty."""
    if width == 1 or not penalty.smooth:
        return w
    table = w.reshape(-1, width)
    return (table - table.mean(axis=1, keepdims=True)).ravel()


class LogisticObjective(LinearObjective):
    """Labels count from zero; `totals` has each class's weight."""

    saturates = True
    _separable_under: Penalty | None = None

    def __init__(
        self, design: Design, labels: Array, weights: Array, totals: Array, penalty: Penalty
    ) -> None:
        null_value, self._null_intercepts = null_model(totals)
        if len(totals) == 2:
            super().__init__(
                design, LogisticLoss(2.0 * labels - 1.0, weights), 1, penalty, null_value
            )
        else:
            super().__init__(design, SoftmaxLoss(labels, weights), len(totals), penalty, null_value)
        self.labels = labels
        self._curvature: tuple[Array, Batch, Array] | None = None

    def start(self) -> Array:
        """Return the parameters of the intercept-only model."""
        w = np.zeros(self.n_params)
        if self.design.intercept:
            w[self.n_coefs :] = self._null_intercepts
        return w

    def centred(self, w: Array) -> Array:
        return centred_classes(w, self.width, self.penalty)

    def row_curvature(self, w: Array, batch: Batch) -> Array:
        if (
            self._curvature is None
            or self._curvature[0] is not w
            or self._curvature[1] is not batch
        ):
            self._curvature = (w, batch, self.on_batch(_bernoulli_variance, w, batch))
        return self._curvature[2]

    def is_separated(self, w: Array, value: float) -> bool:
        """Tell whether `w`, or an earlier point, shows that the classes are separable.

        It does if its part that may grow at no cost puts every row on its own class's side.
        """
        penalty = self.penalty
        if self._separable_under is penalty:
            return True
        if value > 0.5 * self.null_value or penalty.l2[: self.n_coefs].all():
            return False
        l1, lower, upper = penalty.terms
        free = (penalty.l2 + l1 == 0.0) & np.isinf(np.where(w > 0.0, upper, lower))
        if not free[: self.n_coefs].any():
            return False
        residuals = self.residuals(w if free.all() else w * free, None).reshape(-1, self.width)
        if np.abs(residuals[self.weights > 0.0]).max() < 0.5:
            self._separable_under = penalty
        return self._separable_under is penalty

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        if value < SEPARATED_LOSS * self.null_value and self.is_separated(w, value):
            return 0.0
        return super().gap_bound(w, value, gradient)


class _ClassMetric(Metric):
    """Applies `solve` in a basis of the classes, whose columns are orthogonal to the ones.

    Adding one vector to every class changes no probability, so the optimum sums to zero over them.
    """

    def __init__(self, basis: Array, solve: Callable[[Array], Array]) -> None:
        self.basis, self._solve = basis, solve

    def solve(self, g: Array) -> Array:
        return (self._solve(g.reshape(-1, len(self.basis)) @ self.basis) @ self.basis.T).ravel()


class CentredDiagonal(Metric):
    """A diagonal, restricted to parameters that sum to zero over the classes."""

    def __init__(self, diagonal: Array) -> None:
        self.inverse = 1.0 / diagonal
        self.shares = self.inverse / self.inverse.sum(axis=1, keepdims=True)
        self.ones = np.ones(diagonal.shape[1])

    def solve(self, g: Array) -> Array:
        step = g.reshape(self.inverse.shape) * self.inverse
        step -= (step @ self.ones)[:, None] * self.shares
        return step.ravel()


class MultinomialObjective(LogisticObjective):
    """Row i adds ``(diag(p_i) - p_i p_iᵀ) ⊗ x_i x_iᵀ`` to the Hessian."""

    _probabilities: tuple[Array, Batch, Array] | None = None

    def probabilities(self, w: Array, batch: Batch) -> tuple[Array, Array]:
        """Return the class probabilities and the weights of the rows of `batch`."""
        chosen = slice(None) if batch is None else batch
        known = self._probabilities
        if known is None or known[0] is not w or known[1] is not batch:
            P = self.residuals(w, batch).reshape(-1, self.width)[chosen]
            P = (1.0 - _LEAST_PROBABILITY) * P
            P[np.arange(len(P)), self.labels[chosen]] += 1.0
            known = self._probabilities = (w, batch, P)
        return known[2], self.weights[chosen]

    def class_curvature(self, w: Array, batch: Batch) -> Array:
        """Return the Hessian of the intercepts."""
        P, weights = self.probabilities(w, batch)
        A = -(P.T * weights) @ P / self.share(batch)
        np.fill_diagonal(A, 0.0)
        np.fill_diagonal(A, -A.sum(axis=1))
        return A

    def intercept_curvature(self, w: Array) -> Array:
        return self.class_curvature(w, None).diagonal()

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = self.design.diagonal(self.row_curvature(w, batch), batch) / self.share(batch)
        classes = self.intercept_curvature(w) if batch is None else np.ones(self.width)
        classes = np.maximum(classes / (classes.sum() or 1.0), 1e-6)
        return self.positive(np.outer(diagonal, classes).ravel())

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        P, _ = self.probabilities(w, batch)
        if batch is not None:
            P, own = np.empty((self.n_examples, self.width)), P
            P[batch] = own
        return self.design.sweep(SoftmaxForm(P.ravel(), self.weights), v, self.width, batch)[1]

    def _pairs(self, subset: Array | None) -> list[tuple[Array, Array]]:
        """Return, for each class, its positions in `subset` and their lines."""
        chosen = np.arange(self.n_params) if subset is None else subset
        places = [np.flatnonzero(chosen % self.width == k) for k in range(self.width)]
        return [(place, chosen[place] // self.width) for place in places]

    def _pair_draws(self, lines: Array | None, batch: Batch) -> float:
        # A class's block sums its pairs, so each pair needs only a share of the usual sample.
        draws = self.sample_size(lines, batch, math.comb(self.width, 2))
        return draws if draws >= self.n_examples * self.share(batch) else 2.0 * draws / self.width

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        size = self.n_params if subset is None else len(subset)
        if size > MAX_DENSE_SIZE:
            return math.inf
        lines, n_rows = self._lines(subset), self.n_examples * self.share(batch)
        if lines is not None:
            lines = lines[:: max(1, len(lines) * self.width // (2 * size))]
        draws = n_rows if exact else self._pair_draws(lines, batch)
        pair = self.gram_seconds(draws, lines, exact) + OVERHEAD_SECONDS + 1e-8 * n_rows
        return (math.comb(self.width, 2) * pair + 1.5 * factor_seconds(size)) / self.pass_seconds

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        # diag(p) - p pᵀ = Σ_{a<b} p_a p_b (e_a - e_b)(e_a - e_b)ᵀ: a Gram matrix for each pair.
        P, weights = self.probabilities(w, batch)
        P, classes = np.ascontiguousarray(P.T), self._pairs(subset)
        size = self.n_params if subset is None else len(subset)
        H = np.zeros((size, size))
        for a, b in itertools.combinations(range(self.width), 2):
            lines = None if subset is None else np.union1d(classes[a][1], classes[b][1])
            draws = math.inf if exact else self._pair_draws(lines, batch)
            G = self.weighted_gram(weights * P[a] * P[b], batch, lines, exact, draws)
            for k, m in itertools.product((a, b), repeat=2):
                if lines is None:
                    H[k :: self.width, m :: self.width] += G if k == m else -G
                else:
                    block = G[np.ix_(*(np.searchsorted(lines, classes[c][1]) for c in (k, m)))]
                    H[np.ix_(classes[k][0], classes[m][0])] += block if k == m else -block
        return H, NOISE[not (exact or self.design.is_sparse)]

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        return CentredDiagonal(self.scaling(w, batch).reshape(-1, self.width))

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, rough, exact = Objective.curvature_models(self, batch)
        size, n_blocks = self.design.n_lines, self.width - 1
        models = [diagonal]
        if n_blocks * size**2 <= MAX_DENSE_SIZE**2:
            for n_grams in (1, n_blocks):
                gram = self.gram_seconds(self.sample_size(None, batch, n_grams), None, False)
                seconds = n_grams * gram + n_blocks * (factor_seconds(size) + OVERHEAD_SECONDS)
                build = functools.partial(self._block_metric, shared=n_grams == 1)
                models.append(
                    CurvatureModel(seconds / self.pass_seconds + self.share(batch), build)
                )
        return [*models, exact] if exact.cost < rough.cost + 1.0 else [*models, rough, exact]

    def _block_metric(self, w: Array, batch: Batch, shared: bool) -> Metric:
        """Keep the diagonal blocks in the basis where the classes are, on average, uncoupled.

        With `shared`, the blocks are multiples of one Gram matrix: a Kronecker product.
        """
        A = self.class_curvature(w, batch)
        # The shift sends the constant vector to the end, whatever else is singular.
        values, basis = np.linalg.eigh(A + (A.trace() or 1.0) * 2.0 / self.width)
        values, basis = np.maximum(values[:-1], 0.0), basis[:, :-1]
        P, weights = self.probabilities(w, batch)
        if shared:
            h = self.row_curvature(w, batch)
            h = h if batch is None else h[batch]
            whole = self.weighted_gram(h, batch, None, False, self.sample_size(None, batch))
            grams = (whole * (value / (values.sum() or 1.0)) for value in values)
        else:
            variances = np.maximum((basis**2).T @ P.T - (basis.T @ P.T) ** 2, 0.0) * weights
            draws = self.sample_size(None, batch, len(values))
            grams = (self.weighted_gram(h, batch, None, False, draws) for h in variances)
        blocks = []
        for G in grams:
            self.positive(G.ravel()[:: len(G) + 1], self.width)
            blocks.append(CholeskyMetric(G, NOISE[True]))

        def solve(table: Array) -> Array:
            return np.array([block.solve(g) for block, g in zip(blocks, table.T, strict=True)]).T

        return _ClassMetric(basis, solve)

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        H, noise = self.hessian(w, batch, None, exact)
        width, l2 = self.width, self.penalty.l2
        # Shifting all classes alike is given curvature; the gradient is zero there.
        shift = H.diagonal().reshape(-1, width).mean(axis=1) / width
        lines = np.arange(len(shift))
        H.reshape(len(shift), width, len(shift), width)[lines, :, lines, :] += shift[:, None, None]

        def product(V: Array) -> Array:
            loss = np.array([self.hessian_product(w, batch, v.copy()) for v in V.T]).T
            sums = V.reshape(len(shift), width, -1).sum(axis=1) * shift[:, None]
            return loss / self.share(batch) + l2[:, None] * V + np.repeat(sums, width, axis=0)

        offsets = np.zeros((len(shift), width))
        if self.design.intercept:
            offsets[:-1] = np.outer(self.design.center**2, H.diagonal()[-width:])
        return factor_hessian(H, l2, noise, offsets.ravel(), product if exact else None)
