"""A sum of objectives, one for each partition of the data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.compiler import Array
from .base import Batch, Objective
from .partitions import Partitions, Terms
from .penalties import Penalty

# Makes the unpenalised objective of a partition from its number and blocks; None if it is empty.
type Local = Callable[..., Any]
# Takes that objective and the parameters, and returns a term of a sum. It names the sum, too.
type Summary = Callable[[Any, Array], Any]

# A summary rides along with gradients for this many passes after it was last asked for.
_RIDES = 4
# With the default tolerance, a step that gains less than this share of the loss ends the fit.
_LAST_GAIN = 2e-7


def _summarise(local: Local, w: Array, summaries: Sequence[Summary], *partition: Any) -> Terms:
    objective = local(*partition)
    return {} if objective is None else {k: f(objective, w) for k, f in enumerate(summaries)}


def _loss_gradient(objective: Objective, w: Array) -> Array:
    loss, gradient = objective.loss_gradient(w, None)
    return np.append(gradient, loss)


def _product(v: Array, objective: Objective, w: Array) -> Array:
    return objective.hessian_product(w, None, v)


class _Known(NamedTuple):
    w: Array
    covered: Array  # which examples are in the sum
    total: Any


class PartitionedObjective(Objective):
    """An example is a partition with a positive entry in `sizes`, its weight in the sum.

    Reading a partition may cost far more than computing on it. So summaries of the curvature that
    the solver has lately asked for are computed with each gradient, in case it asks again.
    """

    passes: float

    def __init__(
        self, partitions: Partitions, local: Local, sizes: Array, penalty: Penalty, null: float
    ) -> None:
        self.partitions, self.local = partitions, local
        self.live = np.flatnonzero(sizes > 0.0)
        self.shares = sizes[self.live] / sizes.sum()
        super().__init__(len(self.live), penalty, null)
        self.passes = 0.0
        self._riders: dict[Summary, float] = {}
        self._known: dict[Summary, list[_Known]] = {}
        self._latest: tuple[Array, float, Array] | None = None

    def share(self, batch: Batch) -> float:
        return 1.0 if batch is None else float(self.shares[batch].sum())

    def start_with(self, size: float) -> None:
        """Make the first batch about `size` partitions, or enough to keep every worker busy."""
        size = max(int(np.ceil(size)), self.partitions.n_slots)
        self.first_batch = size if 4 * size < self.n_examples else self.n_examples

    def sums(self, summaries: Sequence[Summary], w: Array, batch: Batch) -> list[Any]:
        """Return the sum of each summary over `batch`, in one round."""
        self.passes += self.share(batch)
        indices = None if batch is None else self.live[batch].tolist()
        terms = self.partitions.total(partial(_summarise, self.local, w, summaries), indices)
        return [terms[k] for k in range(len(summaries))]

    def ride(self, summary: Summary) -> None:
        """Compute `summary` with the next few gradients."""
        self._riders[summary] = _RIDES

    def is_riding(self, summary: Summary) -> bool:
        return summary in self._riders

    def _covering(self, batch: Batch) -> Array:
        covered = np.zeros(self.n_examples, bool)
        covered[slice(None) if batch is None else batch] = True
        return covered

    def known(self, summary: Summary, w: Array, batch: Batch) -> Any:
        """Return the sum of `summary` over `batch` if at hand, else None. Do not change it."""
        for known in self._known.get(summary, ()):
            applies = self.quadratic or known.w is w
            if applies and np.array_equal(known.covered, self._covering(batch)):
                return known.total
        return None

    def _remember(self, summary: Summary, w: Array, batch: Batch, total: Any) -> None:
        # Two points are kept, since a trial step or a monitor comes between a gradient and its use.
        covered, earlier = self._covering(batch), self._known.get(summary, [])
        for old in earlier:
            # A growing batch is evaluated in disjoint pieces at the same point.
            if old.w is w and not (old.covered & covered).any():
                covered, total = covered | old.covered, total + old.total
        self._known[summary] = [_Known(w, covered, total), *earlier[:1]]

    def summary(self, summary: Summary, w: Array, batch: Batch) -> Any:
        """Return the sum of `summary` over `batch`. Do not change it."""
        total = self.known(summary, w, batch)
        if total is None:
            total = self.sums([summary], w, batch)[0]
            self._remember(summary, w, batch, total)
        return total

    def _is_last(self, w: Array) -> bool:
        """Guess whether the step to `w` is so short that no other will follow it."""
        if self._latest is None or self.quadratic:
            return False
        old, loss, gradient = self._latest
        return 0.0 < abs(gradient @ (w - old)) < _LAST_GAIN * loss

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        riders = [rider for rider in self._riders if self.known(rider, w, batch) is None]
        riders = [] if batch is None and self._is_last(w) else riders
        self._riders = {
            rider: left - self.share(batch) for rider, left in self._riders.items() if left > 0
        }
        both, *totals = self.sums([_loss_gradient, *riders], w, batch)
        for rider, total in zip(riders, totals, strict=True):
            self._remember(rider, w, batch, total)
        if batch is None:
            self._latest = w, float(both[-1]), both[:-1]
        return float(both[-1]), both[:-1].copy()

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        return self.sums([partial(_product, v)], w, batch)[0].copy()
