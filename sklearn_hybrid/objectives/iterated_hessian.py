"""Newton steps for many dense columns and one score a row: conjugate gradients on a rounded copy.

There a Hessian costs as much as the 30 to 150 passes that L-BFGS needs from a diagonal.
"""

import numpy as np

from ..kernels.compiler import Array
from ..kernels.conjugate import Map, newton_step
from .base import Batch, CurvatureModel
from .linear import LinearObjective
from .metrics import CentredMetric, DiagonalMetric, Metric
from .rounded import RoundedRows, product_seconds, rounding_seconds

# The copy serves if a product takes under the first share of a pass, and a Hessian over the second.
_CHEAP_PRODUCT, _DEAR_HESSIAN = 0.35, 15.0
_MOST_PRODUCTS = 100
# L-BFGS soon ends if an average column's weighted squares are under this many times its L2 term.
_EASY = 4.0


class _IteratedMetric(Metric):
    """Solves as closely as a Newton step needs, on an objective of about the given `size`."""

    def __init__(self, product: Map, rough: Metric, size: float, price: float, most: int) -> None:
        """`rough` preconditions. A step takes at `most` so many products, of this `price`."""
        self.product, self.rough, self.size = product, rough, size
        self.price, self.most = price, most

    def solve(self, g: Array) -> Array:
        step, count = newton_step(self.product, self.rough.solve, g, self.size, self.most, True)
        self.solve_cost = count * self.price
        return step


class _Builder:
    """Keeps the copy from one model to the next."""

    def __init__(self, objective: LinearObjective, price: float, most: int) -> None:
        self.objective, self.price, self.most = objective, price, most
        self._rows: RoundedRows | None = None

    def __call__(self, w: Array, batch: Batch) -> Metric:
        objective, d = self.objective, self.objective.design.n_features
        h = objective.row_curvature(w, None)
        # The true diagonal would take a pass; that of evenly curved rows preconditions as well.
        diagonal = objective.column_squares * (h.sum() / objective.weights.sum())
        diagonal[:d] = objective.damped(diagonal[:d], w, None)
        rough: Metric = DiagonalMetric(objective.positive(diagonal))
        self._rows = self._rows or RoundedRows(objective.design, objective.weights, diagonal)
        product = self._rows.hessian(h, objective.penalty.l2)
        if objective.design.intercept:
            sums = product(np.append(np.zeros(d), 1.0))
            rough = CentredMetric(rough, sums[:d] / (sums[d] or 1.0))
        return _IteratedMetric(product, rough, float(h.sum()), self.price, self.most)


def iterated_models(objective: LinearObjective, hessian_cost: float) -> list[CurvatureModel]:
    """Return the model, if it is likely to pay."""
    design = objective.design
    if design.is_sparse or hessian_cost < _DEAR_HESSIAN:
        return []
    price, l2 = product_seconds(design) / objective.pass_seconds, objective.penalty.l2
    if price > _CHEAP_PRODUCT or not objective.is_penalised:
        return []
    if objective.weights.sum() * np.mean(design.spread() ** 2 / l2[: design.n_features]) < _EASY:
        return []
    build = _Builder(objective, price, int(min(0.5 * hessian_cost / price, _MOST_PRODUCTS)))
    cost = 1.0 + rounding_seconds(design) / objective.pass_seconds
    return [CurvatureModel(cost, build, drift=0.0)]
