"""The curvature of the logistic loss for three classes or more.

Adding one vector to every class changes no probability, so the optimum sums to zero over the
classes, and every metric keeps its steps there.
"""

import functools
import itertools
import math

import numpy as np

from ..kernels.cholesky import solve_each, solve_shared
from ..kernels.compiler import Array
from ..kernels.gram import add_class_pair
from ..kernels.losses import SoftmaxForm
from ..kernels.probabilities import class_probabilities
from ..kernels.threads import part_count, run_slices
from ..kernels.vectors import solve_centred
from .base import Batch, CurvatureModel, Objective
from .column_subproblem import ClassSubproblem
from .design import OVERHEAD_SECONDS, listed
from .linear import MAX_DENSE_SIZE, NOISE, factor_seconds
from .linear_summaries import factor_hessian
from .logistic import LogisticObjective
from .metrics import CholeskyMetric, Metric
from .subproblems import Subproblem

# A class's block only preconditions, so it draws this share of the usual sample.
_BLOCK_SAMPLE = 0.4
# The time to add an entry of a pair's Gram matrix to one of its places in the Hessian.
_SECONDS_PER_PLACE = 1.5e-9


def class_shares(curvatures: Array) -> Array:
    """Return each class's share of the summed `curvatures`; none is negligible."""
    return np.maximum(curvatures / (curvatures.sum() or 1.0), 1e-6)


class _ClassBlocks(Metric):
    """A block for each class, or one that they share in proportion to `shares`."""

    def __init__(self, factors: Array, scales: Array, shares: Array, n_threads: int) -> None:
        """The first two stack what a `CholeskyMetric` of each block holds."""
        self.factors, self.scales, width = factors, scales, len(shares)
        self.mixing = (np.eye(width) - 1.0 / width) / np.sqrt(shares)
        self.n_parts = part_count(n_threads, 3e-10 * factors.size)

    def solve(self, g: Array) -> Array:
        width = len(self.mixing)
        g = (g.reshape(-1, width) @ self.mixing).ravel()
        if len(self.factors) == 1:
            out = solve_shared(self.factors[0], self.scales[0], g)
        else:
            out = np.empty(len(g))
            run_slices(
                lambda a, b: solve_each(self.factors, self.scales, g, a, b, out),
                width,
                self.n_parts,
            )
        return (out.reshape(-1, width) @ self.mixing.T).ravel()


class CentredDiagonal(Metric):
    """A diagonal, restricted to parameters that sum to zero over the classes."""

    def __init__(self, diagonal: Array) -> None:
        self.inverse = 1.0 / diagonal

    def solve(self, g: Array) -> Array:
        return solve_centred(self.inverse, g)


class MultinomialObjective(LogisticObjective):
    """Row i adds ``(diag(p_i) - p_i p_iᵀ) ⊗ x_i x_iᵀ`` to the Hessian."""

    _known: tuple[Array, Batch, Array, Array] | None = None

    def _classes(self, w: Array, batch: Batch) -> tuple[Array, Array]:
        """Return each class's probabilities on the rows of `batch`, and its summed curvature."""
        if self._known is None or self._known[0] is not w or self._known[1] is not batch:
            residuals, (rows, size) = self.residuals(w, batch), listed(batch, self.n_examples)
            self._known, P = None, np.empty((self.width, size))  # frees the old table first
            parts = run_slices(
                lambda a, b: class_probabilities(residuals, self.loss, rows, a, b, P),
                size,
                part_count(self.n_threads, 2e-9 * P.size),
            )
            self._known = (w, batch, P, sum(parts[1:], parts[0]))
        return self._known[2:]

    def probabilities(self, w: Array, batch: Batch) -> tuple[Array, Array]:
        """Return a line of probabilities for each class, and the weights, of the batch's rows."""
        return self._classes(w, batch)[0], self.weights if batch is None else self.weights[batch]

    def intercept_curvature(self, w: Array) -> Array:
        return self._classes(w, None)[1]

    def _class_shares(self, w: Array, batch: Batch) -> Array:
        return class_shares(self._classes(w, batch)[1])

    def _by_class(self, diagonal: Array, w: Array, batch: Batch) -> Array:
        return self.positive(np.outer(diagonal, self._class_shares(w, batch)).ravel())

    def scaling(self, w: Array, batch: Batch) -> Array:
        return self._by_class(self.line_diagonal(w, batch), w, batch)

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        form = SoftmaxForm(self.residuals(w, batch), self.labels, self.weights)
        return self.design.sweep(form, v, self.width, batch)[1]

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
        pair += _SECONDS_PER_PLACE * self._n_waiting * (2 * size / self.width) ** 2
        return (math.comb(self.width, 2) * pair + 1.5 * factor_seconds(size)) / self.pass_seconds

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        # diag(p) - p pᵀ = Σ_{a<b} p_a p_b (e_a - e_b)(e_a - e_b)ᵀ: a Gram matrix for each pair.
        P, weights = self.probabilities(w, batch)
        chosen = np.arange(self.n_params) if subset is None else subset
        places = np.full((self.width, self.design.n_lines), -1)
        places[chosen % self.width, chosen // self.width] = np.arange(len(chosen))
        H, used = np.zeros((len(chosen), len(chosen))), places >= 0
        for a, b in itertools.combinations(range(self.width), 2):
            lines = None if subset is None else (used[a] | used[b]).nonzero()[0]
            draws = math.inf if exact else self._pair_draws(lines, batch)
            G = self.weighted_gram(weights * P[a] * P[b], batch, lines, exact, draws)
            pair = places[[a, b]]
            add_class_pair(G, pair if lines is None else pair.take(lines, axis=1), 0, 1, H)
        return H, NOISE[not (exact or self.design.is_sparse)]

    def column_subproblem(self, w: Array, subset: Array, rival: float) -> Subproblem:
        l2 = self.penalty.l2[subset]
        return ClassSubproblem(self.design, *self.probabilities(w, None), subset, l2)

    def by_score(self, diagonal: Array, w: Array, batch: Batch) -> Metric:
        return CentredDiagonal(self._by_class(diagonal, w, batch).reshape(-1, self.width))

    def _block_draws(self, batch: Batch, n_blocks: int) -> float:
        draws = self.sample_size(None, batch, n_blocks)
        return draws if draws >= self.n_examples * self.share(batch) else _BLOCK_SAMPLE * draws

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, rough, exact = Objective.curvature_models(self, batch)
        size, models = self.design.n_lines, [diagonal]
        for n_blocks, drift in ((1, 1.0), (self.width, 0.2)):
            if n_blocks * size**2 <= MAX_DENSE_SIZE**2:
                gram = self.gram_seconds(self._block_draws(batch, n_blocks), None, False)
                seconds = n_blocks * (gram + factor_seconds(size) + OVERHEAD_SECONDS)
                build = functools.partial(self._block_metric, shared=n_blocks == 1)
                # Where a penalty bounds the steps, damping the blocks only costs iterations.
                damped = None if self.is_penalised else build
                cost = seconds / self.pass_seconds
                models.append(CurvatureModel(cost, build, drift=drift, build_damped=damped))
        return [*models, exact] if exact.cost < rough.cost + 1.0 else [*models, rough, exact]

    def _block_metric(
        self, w: Array, batch: Batch, damping: float = 0.0, *, shared: bool
    ) -> Metric:
        """Keep each class's diagonal block of the Hessian or, if `shared`, their mean."""
        (P, weights), width, size = self.probabilities(w, batch), self.width, self.design.n_lines
        n_blocks = 1 if shared else width
        draws, floor = self._block_draws(batch, n_blocks), damping / self.weights.sum()
        factors, scales = np.empty((n_blocks, size, size)), np.empty((n_blocks, size))

        def curvature(k: int) -> Array:
            if shared:
                h = self.row_curvature(w, batch)[slice(None) if batch is None else batch]
                return h / width + floor * weights
            return weights * (P[k] * (1.0 - P[k]) + floor)

        def build(first: int, last: int) -> None:
            for k in range(first, last):
                G = self.weighted_gram(curvature(k), batch, None, False, draws)
                self.positive(G.ravel()[:: size + 1], width)
                CholeskyMetric(G, NOISE[True], (factors[k], scales[k]))

        # The last block uses all threads, and fills the caches that the others share.
        rest = n_blocks - 1
        build(rest, n_blocks)
        seconds = rest * (self.gram_seconds(draws, None, False) + factor_seconds(size))
        n_parts = part_count(self.n_threads, seconds) if rest >= 2 * self.n_threads else 1
        run_slices(build, rest, n_parts)
        shares = self._class_shares(w, batch) * width if shared else np.ones(width)
        return _ClassBlocks(factors, scales, shares, self.n_threads)

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        H, noise = self.hessian(w, batch, None, exact)

        def product(V: Array) -> Array:
            products = [self.hessian_product(w, batch, v.copy()) for v in V.T]
            return np.array(products).T / self.share(batch)

        return factor_hessian(H, self.penalty.l2, noise, self.design, product if exact else None)
