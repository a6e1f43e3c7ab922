"""A user's own function as an objective. Nothing is assumed of its convexity, sign or units."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse.linalg import LinearOperator

from ..kernels.compiler import Array
from .base import Batch, CurvatureModel, Objective
from .differences import difference_gradient, difference_product
from .metrics import EPSILON, DiagonalMetric, Metric, convexified, unit_scale
from .penalties import Penalty
from .user_functions import UserFunctions

# The most parameters for which a Hessian is put together from products.
_FEW_PARAMS = 200
# With so few, these pairs save calls at no cost. With kinks, bounds or batches, old ones mislead.
_LONG_MEMORY = 40
# The relative step of a difference of gradients: for given and for numerical ones.
_DIFFERENCE = {True: 1e-7, False: 1e-5}
# Numerical gradients become central differences once a step is this short, relative to w.
_CLOSE = 1e-4
# A first batch has this many examples a parameter, and enough of them to outweigh Python.
_EXAMPLES_PER_PARAM, _LEAST_BATCH = 20, 500
# A sampled Hessian that costs fewer passes than this is worth having from the start.
_AFFORDABLE = 15.0
# A gap is relative to at least this share of the function's size.
_FLOOR = 1e-6


class FunctionObjective(Objective):
    """The objective of one run of `minimize`.

    Attributes
    ----------
    first_value : float
        The objective where the run began; NaN before that.
    met_non_finite : bool
        Whether the function has been NaN or infinite at some trial point.
    """

    convex = False
    threaded_blas = True
    passes: float

    def __init__(
        self, functions: UserFunctions, penalty: Penalty, generator: Callable[[], Generator]
    ) -> None:
        super().__init__(functions.n_samples, penalty, 0.0)
        self.functions, self.passes = functions, 0.0
        if penalty.smooth and self.n_params <= _FEW_PARAMS and self.n_examples == 1:
            self.memory = _LONG_MEMORY
        first = max(_EXAMPLES_PER_PARAM * self.n_params, _LEAST_BATCH)
        self._sample: Batch = None
        if 4 * first < self.n_examples:
            self.first_batch = first
            self._sample = np.sort(generator().choice(self.n_examples, 2 * first, replace=False))
        self.first_value, self.met_non_finite = math.nan, False
        self._precise = self.n_examples > 1
        self._latest: tuple[Array, Batch, Array] | None = None
        self._hessian: tuple[Array, Batch, Any] | None = None
        self._constant: DiagonalMetric | None = None
        self._scale = 0.0

    def gap_unit(self, value: float) -> float:
        """The lesser of |f| and the decrease so far, so that a constant term does no harm."""
        size = abs(value)
        floor = _FLOOR * max(size, self.null_value)
        return max(min(size, abs(self.first_value - value)), floor, 1e-300)

    def audit_budget(self, work: float) -> float:
        """A user's function may be dear, so confirming takes only a share of what it has cost."""
        return super().audit_budget(work) if self._has_matrix() else 0.1 * self.passes - 5.0

    def _evaluate(self, w: Array, batch: Batch, precise: bool) -> tuple[float, Array]:
        functions = self.functions
        self.passes += self.share(batch)
        if functions.has_gradient:
            return functions.value_gradient(w, batch)
        value = functions.value(w, batch)
        if not math.isfinite(value):
            return value, np.full(len(w), math.nan)
        functions.njev += 1
        return value, difference_gradient(
            lambda v: functions.value(v, batch), w, value, self.penalty, precise
        )

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        if not (self.functions.has_gradient or self._precise or self._latest is None):
            self._precise = bool((np.abs(w - self._latest[0]) < _CLOSE * (1.0 + np.abs(w))).all())
        try:
            value, gradient = self._evaluate(w, batch, self._precise)
        except OverflowError:  # what `math` raises where NumPy returns infinity
            value, gradient = math.inf, np.full(len(w), math.nan)
        self.met_non_finite |= not math.isfinite(value)
        if self._latest is None:
            self.first_value = value / self.share(batch) + self.penalty.value(w)
            # A start far uphill says nothing of the function's size near its minimum.
            self.null_value = min(abs(self.first_value), 1.0)
        # Solvers rescale the gradient of a batch in place.
        self._latest = (w, batch, gradient if batch is None else gradient.copy())
        return value, gradient

    def gradient(self, w: Array, batch: Batch = None) -> Array:
        """Return the gradient, without a call if it is the latest one."""
        latest = self._latest
        if latest is None or latest[0] is not w or latest[1] is not batch:
            latest = self._latest = (w, batch, self._fresh_gradient(w, batch))
        return latest[2]

    def _fresh_gradient(self, w: Array, batch: Batch) -> Array:
        if not self.functions.has_gradient:
            return self._evaluate(w, batch, self._precise)[1]
        self.passes += self.share(batch)
        return self.functions.gradient(w, batch)

    def _given_hessian(self, w: Array, batch: Batch) -> Any:
        known = self._hessian
        if known is None or known[0] is not w or known[1] is not batch:
            self.passes += self.share(batch)
            known = self._hessian = (w, batch, self.functions.hessian(w, batch))
        return known[2]

    def _has_matrix(self) -> bool:
        return self._hessian is not None and isinstance(self._hessian[2], np.ndarray)

    def prepare(self, w: Array) -> None:
        """Learn what kind of matrix `hess` returns, which decides what curvature costs."""
        if self.functions.hess is not None:
            self._given_hessian(w, None if self.n_examples == 1 else np.arange(1))
        sampled = self._sample is not None and self.hessian_cost(None, None, False) < _AFFORDABLE
        self.has_curvature = self._has_diagonal() or sampled

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        functions = self.functions
        if functions.hess is not None:
            return np.array(self._given_hessian(w, batch) @ v, np.float64)
        if functions.hessp is not None:
            self.passes += self.share(batch)
            return functions.hessian_product(w, batch, v)
        if not (functions.has_gradient or self._precise):
            self._precise, self._latest = True, None
        return difference_product(
            lambda moved: self._fresh_gradient(moved, batch),
            w,
            self.gradient(w, batch),
            v,
            self.penalty,
            _DIFFERENCE[functions.has_gradient],
        )

    def _hessian_batch(self, batch: Batch, exact: bool) -> Batch:
        return batch if exact or self.share(batch) <= self.share(self._sample) else self._sample

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        size = self.n_params if subset is None else len(subset)
        batch = self._hessian_batch(batch, exact)
        if self._has_matrix():
            # A function with a dense Hessian reads about n² numbers; a factor takes n³/3 flops.
            return self.share(batch) + size**3 / (100.0 * self.n_params**2)
        return size * self.share(batch) if self.n_params <= _FEW_PARAMS else math.inf

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        functions, noise = self.functions, 8.0 * EPSILON
        batch = self._hessian_batch(batch, exact)
        if self._has_matrix():
            H = self._given_hessian(w, batch)
            H = (H if subset is None else H[np.ix_(subset, subset)]) / self.share(batch)
        else:
            H, noise = self._hessian_by_columns(w, batch, subset)
        given = functions.hess is not None or functions.hessp is not None
        if not np.isfinite(H).all():
            if given:
                raise ValueError("The Hessian is not finite at a point where the function is.")
            H = np.diag(self.scaling(w, batch)[slice(None) if subset is None else subset])
        return convexified(H, noise), noise

    def _hessian_by_columns(
        self, w: Array, batch: Batch, subset: Array | None
    ) -> tuple[Array, float]:
        """Return the Hessian, and its lack of symmetry as the measure of its error."""
        chosen = np.arange(self.n_params) if subset is None else subset
        units = np.eye(self.n_params)[chosen]
        H = np.array([self.hessian_product(w, batch, unit)[chosen] for unit in units])
        scale = unit_scale(np.abs(H))
        asymmetry = float((np.abs(H - H.T) * scale * scale[:, None]).max())
        noise = min(_DIFFERENCE[self.functions.has_gradient], max(1e-14, 0.1 * asymmetry))
        return (H + H.T) / (2.0 * self.share(batch)), noise

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        diagonal, rough, exact = super().curvature_models(batch)
        return [diagonal, exact] if self._sample is None else [diagonal, rough, exact]

    def _has_diagonal(self) -> bool:
        return self._hessian is not None and not isinstance(self._hessian[2], LinearOperator)

    def scaling(self, w: Array, batch: Batch) -> Array:
        if self._has_diagonal():
            diagonal = np.abs(self._given_hessian(w, batch).diagonal()) / self.share(batch)
            if 0.0 < diagonal.max() < math.inf:
                return np.where(diagonal > 1e-16 * diagonal.max(), diagonal, diagonal.max())
        self._scale = self._scale or self._first_curvature(w, batch)
        return np.full(self.n_params, self._scale)

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        if self._constant is None or self._has_diagonal():
            self._constant = DiagonalMetric(self.scaling(w, batch))
        return self._constant

    def _first_curvature(self, w: Array, batch: Batch) -> float:
        """Return the curvature along the gradient; at least that of a step much longer than w."""
        g = self.gradient(w, batch)
        least = float(np.abs(g).max()) / max(float(np.abs(w).max()), 1.0)
        if not 0.0 < least < math.inf:
            return 1.0
        s = self.penalty.project(w - 1e-3 / least * g) - w
        curvature = float(s @ (self._fresh_gradient(w + s, batch) - g) / (s @ s))
        curvature = max(curvature, 1e-2 * least) if 0.0 < curvature < math.inf else least
        return curvature / self.share(batch)
