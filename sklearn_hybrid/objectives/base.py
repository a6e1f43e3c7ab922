"""What a solver may ask of a problem.

An objective is ``Σ_i loss_i(w) + penalty(w)``. A model supplies `loss_gradient`; everything else
has a default that it may replace with something faster. Costs are counted in passes: the time of
one `loss_gradient` on all examples.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.compiler import Array
from .differences import difference_product
from .metrics import CholeskyMetric, DiagonalMetric, Metric
from .minibatches import ExampleBatches, MiniBatches
from .penalties import Penalty
from .subproblems import DenseSubproblem, Subproblem

# Sorted, distinct indices of examples, or None for all of them.
type Batch = Array | None

# The most parameters for which a Hessian is put together from products.
_FEW_PARAMS = 200
# The relative length of a finite difference, which is also about its relative error.
_DIFFERENCE = 1e-7
# The relative fall of the objective after which a model of its curvature is out of date.
DRIFT = 0.03
# A gap is relative to at least this share of the trivial model's objective.
LEAST_UNIT = 1e-10


class CurvatureModel(NamedTuple):
    """One way to model the Hessian of the whole objective, L2 term included."""

    cost: float
    build: Callable[[Array, Batch], Metric]
    full: bool = False  # whether it has every entry, and so may be faithful
    drift: float = DRIFT
    # Builds it as if a change of one in every score would cost the last argument more.
    build_damped: Callable[[Array, Batch, float], Metric] | None = None


class Shortcut(NamedTuple):
    """The iterations that an objective has made by itself, and the relative gap of the last."""

    points: Array  # (n_iterations, n_params)
    steps: list[list[float]]  # for each, the value, the passes so far, and the step's length
    gap: float
    certified: bool  # whether a duality gap is within the tolerance
    head_start: bool = False  # whether a solver may go on from the last point if it misses `tol`


class Objective(ABC):
    """A finite sum of smooth losses over a flat float64 vector of parameters, and a penalty.

    Solvers never change a `w` or a batch that they have passed, so results may be cached on their
    identity.

    Attributes
    ----------
    n_examples : int
        Number of terms in the sum: rows, sequences, images or partitions.
    penalty : Penalty
        It also fixes `n_params`.
    null_value : float
        The objective of the trivial model. It sets the floor of a relative gap.
    n_threads : int
        Threads that the objective, and the solver's vector work, may use.
    first_batch : int
        The batch with which the default solver starts.
    run_length : int
        How many consecutive examples a growing batch should take together.
    pass_seconds : float
        The modelled time of a pass on one thread; infinite if there is no model of it.
    renewal : float
        What a new `scaling` costs, in passes.
    memory : int
        How many pairs of L-BFGS cost little beside a pass.
    convex : bool
        Whether the loss is convex and never negative, which gives a duality gap.
    quadratic : bool
        Whether the loss is a sum of squares.
    saturates : bool
        Whether one example can have nearly all the curvature of a direction, and lose it in a step.
    tiny : bool
        Whether a pass is lost in the overhead, so that more accuracy is free.
    touches_few : bool
        Whether a stochastic step reads and writes only a few of the parameters.
    caution : float
        The margin on a gap that is estimated from progress alone.
    sizes : ndarray or float
        The natural size of each parameter, which sets the length of a finite difference.
    has_curvature : bool
        Whether `scaling` and `hessian` know more than differences of gradients would tell.
    threaded_blas : bool
        Whether the loss runs on BLAS's own threads, which solvers otherwise switch off.
    passes : float or None
        How often the data has been read, if the objective counts that itself.
    """

    run_length = 1
    memory = 10
    pass_seconds = math.inf
    renewal = 1.0
    convex = True
    quadratic = False
    saturates = False
    tiny = False
    touches_few = False
    caution = 30.0
    sizes: Array | float = 1.0
    has_curvature = True
    threaded_blas = False
    passes: float | None = None

    def __init__(
        self, n_examples: int, penalty: Penalty, null_value: float, n_threads: int = 1
    ) -> None:
        self.n_examples = n_examples
        self.penalty = penalty
        self.n_params = len(penalty.l2)
        self.null_value = null_value
        self.n_threads = n_threads
        self.first_batch = n_examples
        self._difference_base: tuple[Array, Batch, Array] | None = None

    @abstractmethod
    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        """Return the loss summed over `batch`, and its gradient as a new array. No penalty."""

    def set_penalty(self, penalty: Penalty) -> None:
        """Go on with another penalty, keeping what is known of the loss."""
        self.penalty = penalty

    def shortcut(self, w: Array, tol: float) -> Shortcut | None:
        """Return a way to the optimum that needs no solver, and costs less. It may start at `w`."""
        return None

    def path_shortcut(self, tol: float) -> Callable[[Array, Array], Array] | None:
        """Return a faster way than a solver's along a path of the penalty: see `LassoPath`."""
        return None

    @property
    def has_no_minimum(self) -> bool:
        """Whether the objective is known to fall for ever, so that no parameters are final."""
        return False

    @property
    def promises_parameters(self) -> bool:
        """Whether a fit owes accurate parameters, and so a full Hessian if one is within reach."""
        return self.tiny

    @property
    def diagonal_suffices(self) -> bool:
        """Whether L-BFGS is expected to gain as fast from the diagonal as from a rough Hessian."""
        return False

    def most_free(self) -> float:
        """Return how many parameters an optimum can have off the penalty's kinks and bounds."""
        return math.inf

    def share(self, batch: Batch) -> float:
        """Return the fraction of the whole sum that `batch` stands for."""
        return 1.0 if batch is None else len(batch) / self.n_examples

    def sampling_noise(self, value: float, batch: Array) -> float:
        """Return about how far the optimum of `batch` is above the true one.

        Fitting p parameters to b examples costs p / b of the loss, until the penalty takes over.
        """
        return abs(value) * min(self.n_params / len(batch), 0.03) * (1.0 - self.share(batch))

    def scaling(self, w: Array, batch: Batch) -> Array:
        """Return positive curvatures, one a parameter, of the whole objective with its L2 term.

        The Hessian's diagonal, or whatever preconditions better.
        """
        return np.ones(self.n_params)

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        """Return the Hessian of the loss summed over `batch`, times `v`. No penalty."""
        base = self._difference_base
        if base is None or base[0] is not w or base[1] is not batch:
            base = self._difference_base = (w, batch, self.loss_gradient(w, batch)[1])
        return difference_product(
            lambda moved: self.loss_gradient(moved, batch)[1],
            w, base[2], v, self.penalty, _DIFFERENCE, self.sizes,
        )  # fmt: skip

    def hessian_cost(self, subset: Array | None, batch: Batch, exact: bool) -> float:
        """Return the cost of `hessian` and its factorisation; infinite if it is out of reach."""
        size = self.n_params if subset is None else len(subset)
        return size * self.share(batch) if 0 < self.n_params <= _FEW_PARAMS else math.inf

    def hessian(
        self, w: Array, batch: Batch, subset: Array | None, exact: bool
    ) -> tuple[Array, float]:
        """Return the whole loss's Hessian for a sorted `subset` of parameters, as a new array.

        Unless `exact`, it may be sampled or rounded. The second result is the rounding error of
        its entries, relative to its diagonal.
        """
        chosen = np.arange(self.n_params) if subset is None else subset
        units = np.eye(self.n_params)[chosen]
        H = np.array([self.hessian_product(w, batch, unit)[chosen] for unit in units])
        return (H + H.T) / (2.0 * self.share(batch)), _DIFFERENCE

    def subproblem_cost(
        self, subset: Array, batch: Batch, exact: bool, limit: float = math.inf
    ) -> float:
        """Return the cost of `subproblem`. One over the `limit` may be overstated."""
        return self.hessian_cost(subset, batch, exact)

    def subproblem(self, w: Array, batch: Batch, subset: Array, exact: bool) -> Subproblem:
        """Return a quadratic model of the whole objective for a sorted `subset` of parameters."""
        return DenseSubproblem(*self.hessian(w, batch, subset, exact), self.penalty.l2[subset])

    def diagonal_model(self, batch: Batch) -> CurvatureModel:
        # The pairs of L-BFGS correct a diagonal by far more than renewing it would.
        return CurvatureModel(self.renewal * self.share(batch), self.diagonal_metric, drift=1.0)

    def full_model(self, batch: Batch, exact: bool) -> CurvatureModel:
        build = functools.partial(self.dense_metric, exact=exact)
        return CurvatureModel(self.hessian_cost(None, batch, exact), build, True)

    def curvature_models(self, batch: Batch) -> list[CurvatureModel]:
        """Return the models within reach, from the cheapest to the best."""
        rough, exact = self.full_model(batch, False), self.full_model(batch, True)
        return [self.diagonal_model(batch), rough, exact]

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        return DiagonalMetric(self.scaling(w, batch))

    def dense_metric(self, w: Array, batch: Batch, exact: bool) -> Metric:
        H, noise = self.hessian(w, batch, None, exact)
        # A negative diagonal entry marks a saddle, where any positive curvature gives descent.
        np.fill_diagonal(H, np.abs(H.diagonal() + self.penalty.l2))
        flat = H.diagonal() == 0.0
        H[flat, flat] = 1.0
        return CholeskyMetric(H, noise)

    def gap_unit(self, value: float) -> float:
        """Return what a gap is relative to, where the objective is `value`."""
        return max(abs(value), LEAST_UNIT * self.null_value, 1e-300)

    def audit_budget(self, work: float) -> float:
        """Return what a Hessian that confirms convergence may cost, after `work` passes."""
        return max(200.0, work)

    def gap_bound(self, w: Array, value: float, gradient: Array) -> float:
        """Return a bound on ``f(w) - f*``, given the full value and the smooth gradient."""
        if not self.convex:
            return math.inf
        return min(value, self.penalty.duality_gap(w, value, gradient, len(w), self.odds))

    def odds(self, w: Array, loss: float) -> float:
        """Return c such that the loss lies above its tangent plane at `w` with s times the slope,
        lowered by ``(1 - s)² c``. For a sum of squares that is the `loss` itself.
        """
        return loss if self.quadratic else math.inf

    def needs_certificate(self) -> bool:
        """Tell whether a fit should go on until `gap_bound` itself is small."""
        return False

    def patience(self) -> int:
        """Return the iterations without a better duality gap after which an estimate must do."""
        return 10

    def relative_error(self, w: Array, error: Array) -> float:
        """Return how large `error` is beside `w`, for models that promise accurate parameters."""
        return 0.0

    def mini_batches(self, batch_size: int, scaling: Array, saga: bool) -> MiniBatches:
        """Return the source of stochastic gradients."""
        return ExampleBatches(self.loss_gradient, self.n_examples, self.n_params, batch_size, saga)
