"""Two stand-ins for the likelihood of a lattice CRF, whose normaliser is intractable."""

import math

import numpy as np

from ..images.inference import Propagation, pad_labels, score_tables
from ..kernels import belief_propagation as bp
from ..kernels.compiler import Array
from ..kernels.lattice_scores import ScoreTables
from ..kernels.pseudo_likelihood import pseudo_residuals
from .base import Batch, CurvatureModel
from .lattice import Example, LabelledImage, LatticeObjective
from .metrics import CholeskyMetric, Metric

# A band's tables should stay in the cache, yet each band also scores the row above it.
_BAND_PIXELS, _LEAST_ROWS = 4096, 8
# The error of a summed Hessian's entries, relative to its diagonal.
_ROUNDING = 1e-12
# A finite difference moves the scores this far, with messages that are this accurate. Their ratio
# and the step itself are both about the error of the result.
_DIFFERENCE, _DIFFERENCE_TOL = 1e-5, 1e-10


class PseudoLikelihood(LatticeObjective):
    """``-Σ_p log P(y_p | its neighbours' labels)``. An example is a band of rows."""

    def split(self, image: LabelledImage) -> list[Example]:
        size, width = len(image.labels), image.grid.width
        step = width * max(_BAND_PIXELS // width, _LEAST_ROWS)
        return [Example(image, start, min(start + step, size)) for start in range(0, size, step)]

    def residuals(self, example: Example, weights: Array) -> tuple[float, ScoreTables]:
        (grid, labels, _), start, stop = example
        tables = score_tables(grid, self.centre, weights, max(start - grid.width, 0), stop)
        loss = pseudo_residuals(grid.links, grid.width, labels, tables, start, self.n_labels)
        return loss, tables

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        return self.conditional_cost(batch, exact)

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        H = self.with_shift_curvature(self.conditional_hessian(w, batch, exact))
        return (H if subset is None else H[np.ix_(subset, subset)]), _ROUNDING


class BetheLikelihood(LatticeObjective):
    """``log Z - score(y)``, with the log Z of loopy belief propagation. An example is an image.

    Every evaluation propagates from uniform messages until they settle, so the value depends on the
    parameters alone and agrees with the gradient.
    """

    convex = False
    effort = 10.0

    def split(self, image: LabelledImage) -> list[Example]:
        return [Example(image, 0, len(image.labels))]

    def residuals(
        self, example: Example, weights: Array, propagation: Propagation | None = None
    ) -> tuple[float, ScoreTables]:
        grid, labels, _ = example.image
        # The gap is quadratic in the gradient, whose error is that of the messages.
        tol = min(max(0.01 * math.sqrt(self.tol), _DIFFERENCE_TOL), 1e-3)
        propagation = propagation or Propagation(grid, self.n_labels, tol)
        tables = score_tables(grid, self.centre, weights, 0, len(labels))
        score = bp.labelling_score(propagation.state, tables, labels)
        loss = propagation.run(tables) - score
        bp.beliefs_to_residuals(propagation.state, tables, labels)
        return loss, tables

    def _products(self, w: Array, batch: Batch, directions: Array) -> Array:
        """Differentiate the gradient along each row, from the messages at `w`."""
        steps = _DIFFERENCE / np.maximum(np.abs(directions).max(axis=1, keepdims=True), 1e-300)
        points = [pad_labels(self.to_weights(point)) for point in (w, *(w + steps * directions))]

        def term(example: Example) -> Array:
            propagation = Propagation(example.image.grid, self.n_labels, _DIFFERENCE_TOL)
            tables = (self.residuals(example, weights, propagation)[1] for weights in points)
            gradients = np.array([self.feature_sums(example, table) for table in tables])
            return (gradients[1:] - gradients[0]) / steps

        return self.total(term, batch, len(points))

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        return self._products(w, batch, v[None])[0]

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        chosen = np.arange(self.n_params) if subset is None else subset
        H = np.zeros((self.n_params, self.n_params))
        H[chosen] = self._products(w, batch, np.eye(self.n_params)[chosen]) / self.share(batch)
        H = self.with_shift_curvature(H)[np.ix_(chosen, chosen)]
        return 0.5 * (H + H.T), _DIFFERENCE

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, *_, exact = super().curvature_models(batch)
        rough = CurvatureModel(self.conditional_cost(batch, False), self._conditional_metric)
        return [diagonal, rough, exact]

    def _conditional_metric(self, w: Array, batch: Batch) -> Metric:
        H = self.with_shift_curvature(self.conditional_hessian(w, batch, False))
        np.fill_diagonal(H, H.diagonal() + self.penalty.l2 + _ROUNDING * self.null_value)
        metric = CholeskyMetric(H, _ROUNDING)
        metric.faithful, metric.error = False, 1.0  # it lacks the correlations between pixels
        return metric
