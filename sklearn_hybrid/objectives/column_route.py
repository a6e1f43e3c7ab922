"""What coordinate descent on a working set's columns costs, in passes, beside their Hessian."""

import math
from collections.abc import Callable

from ..kernels.compiler import Array
from .column_subproblem import ColumnSubproblem, column_seconds
from .dense_columns import DenseDescent
from .design import OVERHEAD_SECONDS, Design

# About how many sweeps coordinate descent takes on a working set.
_COLUMN_SWEEPS = 10
# On dense columns it needs about this many more steps than the solves on a Hessian do.
_DENSE_STEPS = 3.0
# It holds two numbers for each coordinate and class, so this keeps it within L-BFGS's memory.
_MOST_PER_COLUMN = 5
# No solve is given up sooner.
_FEWEST_SWEEPS = 20


class ColumnRoute:
    def __init__(self, design: Design, width: int, pass_seconds: float) -> None:
        self.design, self.width, self.pass_seconds = design, width, pass_seconds
        self.dense = DenseDescent(design)

    def _costs(self, subset: Array) -> tuple[float, float]:
        """Return those of the set-up and of a sweep."""
        features = subset[subset < self.design.n_features * self.width] // self.width
        sweep, once = column_seconds(self.design, features, self.width)
        sweep = sweep * self.design.n_threads + OVERHEAD_SECONDS
        return 1.5 + once / self.pass_seconds, sweep / self.pass_seconds

    def cost(self, subset: Array, rival: float, diagonal_suffices: Callable[[], bool]) -> float:
        """It may be overstated where it is above that of the `rival`."""
        design = self.design
        hopeless = not design.is_sparse and (self.width > 1 or rival < _DENSE_STEPS)
        if hopeless or len(subset) > _MOST_PER_COLUMN * design.n_lines:
            return math.inf
        once, sweep = self._costs(subset)
        sweeps = _COLUMN_SWEEPS * sweep
        if design.is_sparse:
            return once + sweeps
        if once + _DENSE_STEPS + sweeps >= rival or not self.dense.serves:
            return math.inf
        # Where the diagonal suffices, L-BFGS ends before a copy of dense columns has paid.
        if diagonal_suffices():
            return math.inf
        return once + _DENSE_STEPS + sweeps * self.dense.slowness

    def most_sweeps(self, subset: Array, rival: float) -> int:
        """Return about as many as the `rival` costs."""
        sweeps = max(rival / self._costs(subset)[1], _FEWEST_SWEEPS)
        return int(min(sweeps, ColumnSubproblem.most_sweeps))
