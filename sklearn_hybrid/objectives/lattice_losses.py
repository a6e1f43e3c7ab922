"""Two stand-ins for the likelihood of a lattice CRF, whose normaliser is intractable."""

import math

import numpy as np

from ..images.inference import propagate, score_tables
from ..images.training_images import LabelledImage, strips
from ..kernels.belief_loss import reverse_sweeps, score_shortfall, start_slopes
from ..kernels.compiler import Array
from ..kernels.lattice_scores import ScoreTables
from .base import Batch, CurvatureModel
from .lattice import Example, LatticeObjective
from .metrics import CholeskyMetric, Metric, convexified

# A band's tables should stay in the cache, yet each band also scores the row above it.
_BAND_PIXELS, _LEAST_ROWS = 4096, 8
# A sampled Hessian takes this many pixels a parameter, and at least this many strips.
_PIXELS_PER_PARAM, _LEAST_STRIPS = 1000, 8
# The error of a summed Hessian's entries, relative to its diagonal.
_ROUNDING = 1e-12


class PseudoLikelihood(LatticeObjective):
    """``-Σ_p log P(y_p | its neighbours' labels)``. An example is a band of rows."""

    def split(self, image: LabelledImage) -> list[Example]:
        size, width = len(image.labels), image.grid.width
        step = width * max(_BAND_PIXELS // width, _LEAST_ROWS)
        return [Example(image, start, min(start + step, size)) for start in range(0, size, step)]

    def residuals(self, example: Example, weights: Array) -> tuple[float, ScoreTables]:
        return self.conditional_residuals(example, weights)

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        return self.conditional_cost(batch, exact)

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        H = self.with_shift_curvature(self.conditional_hessian(w, batch, exact))
        return (H if subset is None else H[np.ix_(subset, subset)]), _ROUNDING


class BeliefLoss(LatticeObjective):
    """``-Σ_p log b_p(y_p)``, with the beliefs after one forward and one backward sweep.

    A fixed number of sweeps is a smooth function of the parameters, with an exact gradient. Settled
    messages are not: at the couplings that images need they jump between fixed points, and so does
    Bethe's log Z. An example is a small image, or a strip of rows that stands as an image.
    """

    convex = False
    effort = 3.0

    def split(self, image: LabelledImage) -> list[Example]:
        return [Example(strip, 0, len(strip.labels)) for strip in strips(image)]

    def residuals(self, example: Example, weights: Array) -> tuple[float, ScoreTables]:
        (grid, labels, _), space = example.image, self.space
        tables = score_tables(grid, self.centre, weights, 0, len(labels), space)
        loss = score_shortfall(tables.nodes, labels, self.n_labels)
        state, _ = propagate(grid, tables, self.n_labels, max_sweeps=2, tol=0.0, space=space)
        slopes = space.empty("slopes", *state.incoming.shape)
        node_slopes = space.full("node slopes", 0.0, *tables.nodes.shape)
        out = ScoreTables(node_slopes, space.full("edge slopes", 0.0, *tables.edges.shape), 0)
        loss += start_slopes(state, tables, labels, slopes, out)
        reverse_sweeps(state, tables, slopes, out)
        return loss, out

    def _sample(self, batch: Batch, exact: bool) -> Batch:
        """Return the examples from which a Hessian is taken, spread evenly over `batch`."""
        chosen = np.arange(self.n_examples) if batch is None else batch
        count = max(
            _PIXELS_PER_PARAM * self.n_params / self.pixel_counts[chosen].mean(), _LEAST_STRIPS
        )
        if exact or count >= len(chosen):
            return batch
        return chosen[np.linspace(0, len(chosen) - 1, math.ceil(count)).astype(int)]

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        return super().hessian_cost(subset, self._sample(batch, exact), exact)

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        chosen = np.arange(self.n_params) if subset is None else subset
        H, block = np.zeros((self.n_params, self.n_params)), np.ix_(chosen, chosen)
        H[block], noise = super().hessian(w, self._sample(batch, exact), subset, exact)
        return convexified(self.with_shift_curvature(H)[block], noise), noise

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, *full = super().curvature_models(batch)
        rough = CurvatureModel(self.conditional_cost(batch, False), self._conditional_metric)
        return [diagonal, rough, *full]

    def _conditional_metric(self, w: Array, batch: Batch) -> Metric:
        H = self.with_shift_curvature(self.conditional_hessian(w, batch, False))
        np.fill_diagonal(H, H.diagonal() + self.penalty.l2 + _ROUNDING * self.null_value)
        metric = CholeskyMetric(H, _ROUNDING)
        metric.faithful, metric.error = False, 1.0  # it lacks the correlations between pixels
        return metric
