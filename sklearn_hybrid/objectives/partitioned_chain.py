"""A chain CRF on partitions. Each holds a `ChainObjective` over the attributes that occur in it."""

from typing import NamedTuple

import numpy as np

from ..kernels.chain_features import States
from ..kernels.compiler import Array, frozen
from ..sequences.encoded import EncodedSequences, take_runs
from .base import Batch
from .chain import FIRST_SHARE, RENEWAL, ChainObjective
from .chain_metric import temper
from .chain_weights import Pattern
from .lower_bound import PlaneBounded
from .partitioned import PartitionedObjective
from .partitions import Partitions, Terms
from .penalties import Penalty


class ChainPart(NamedTuple):
    """`places` are those of the objective's parameters among the model's `n_params`."""

    objective: ChainObjective
    places: Array
    n_params: int

    def spread(self, values: Array) -> Array:
        out = np.zeros(self.n_params)
        out[self.places] = values
        return out

    def loss_gradient(self, w: Array, batch: None) -> tuple[float, Array]:
        loss, gradient = self.objective.loss_gradient(w[self.places], None)
        return loss, self.spread(gradient)

    def hessian_product(self, w: Array, batch: None, v: Array) -> Array:
        return self.spread(self.objective.hessian_product(w[self.places], None, v[self.places]))


def chain_part(
    X: EncodedSequences,
    labels: Array,
    weights: Array,
    attributes: Array,
    pattern: Pattern,
    allowed: Array,
) -> ChainPart:
    """`attributes` has the model's number for each attribute of X."""
    n_states, n_links = len(pattern.states.labels), int(pattern.transitions.sum())
    starts, places = take_runs(pattern.states.starts, attributes)
    own = Pattern(
        States(frozen(starts), frozen(pattern.states.labels[places])), pattern.transitions
    )
    objective = ChainObjective(X, labels, weights, own, allowed, 0.0, 0.0, 1)
    return ChainPart(
        objective, np.append(places, n_states + np.arange(n_links)), n_states + n_links
    )


def _held(index: int, part: ChainPart | None) -> ChainPart | None:
    return part


def _describe(index: int, part: ChainPart | None) -> Terms:
    if part is None:
        return {}
    objective = part.objective
    return {
        index: objective.tokens.sum(),
        "null": objective.null_value,
        "units": part.spread(objective.layout.units),
        "holders": part.spread(np.ones(len(part.places))),
        "weight": np.array([objective.data.weights.sum(), objective.n_examples]),
        "not convex": int(not objective.convex),
    }


def _diagonal(part: ChainPart, w: Array) -> Array:
    return part.spread(part.objective.diagonal(w[part.places], None))


class PartitionedChain(PlaneBounded, PartitionedObjective):
    """Each partition is a `ChainPart`, or None if nothing in it counts."""

    renewal = RENEWAL

    def __init__(self, parts: Partitions, c1: float, c2: float) -> None:
        found = parts.total(_describe)
        self.units = np.where(found["holders"], found["units"] / found["holders"].clip(1), 1.0)
        size, self.l1, self.l2 = len(self.units), float(c1), 2.0 * c2
        penalty = Penalty(np.full(size, self.l2), np.full(size, self.l1) if c1 else None)
        tokens = np.array([found.get(index, 0.0) for index in range(parts.count)])
        super().__init__(parts, _held, tokens, penalty, found["null"])
        self.convex, self._weight = not found["not convex"], np.divide(*found["weight"])
        self.start_with(FIRST_SHARE * self.n_examples)

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        loss, gradient = super().loss_gradient(w, batch)
        self.add_plane(w, batch, loss, gradient)
        return loss, gradient

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = self.sums([_diagonal], w, batch)[0] / self.share(batch)
        return temper(diagonal, self.units, self.l2, self._weight)
