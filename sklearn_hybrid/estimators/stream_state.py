"""Stochastic gradients on a stream, whose rows are each seen once. See `kernels.stream`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ..kernels.compiler import Array
from ..kernels.stream import (
    PEAK,
    SQUARES,
    StreamClock,
    StreamPenalty,
    epoch,
)
from ..objectives.design import Design
from ..solvers.base import Settings, Solver

# What is carried from chunk to chunk, in arrays and numbers only.
type State = dict[str, Any]


class Chunk(NamedTuple):
    """`curvature` bounds that of `loss` by a score; `boost` multiplies the automatic steps."""

    design: Design
    loss: Any
    intercept: bool
    curvature: float
    boost: float


def after_rows(n_rows: int, weight: float) -> State:
    """Return the state of a model that has been fitted to this much data by other means."""
    return {"n_rows": n_rows, "weight": float(weight)}


def table_order(design: Design) -> Literal["C", "F"]:
    """Dense rows run along the lines of a table; a sparse entry wants its column in one place."""
    return "F" if design.is_sparse else "C"


def _recentre(state: State, chunk: Chunk, share: float, earlier_weight: float) -> Any:
    """Return the chunk's storage, centred at the running mean. Sparse input ends the centring."""
    design, old = chunk.design, state["center"]
    if design.is_sparse or not chunk.intercept or old is None:
        state["center"] = None
        new = 0.0 if design.is_sparse else design.center
    else:
        own = design.for_training(chunk.loss.weights, True).center
        state["center"] = new = old + share * (own - old) if earlier_weight else own
    if old is not None and earlier_weight:
        columns, moves = state["columns"], (new - old) ** 2
        columns[SQUARES] += earlier_weight * moves
        np.maximum(columns[PEAK], moves, out=columns[PEAK])
    return design.storage if design.is_sparse else design.storage._replace(center=new)


def learn_chunk(
    solver: Solver,
    settings: Settings,
    state: State,
    chunk: Chunk,
    penalty: StreamPenalty,
    kinks: bool,
    coef: Array,
    intercept: Array,
) -> State:
    """Update `coef` and `intercept` in place, and return the next state, which reuses the arrays.

    `coef` is in `table_order`. `kinks` says whether there is an L1 term or a bound.
    """
    design, weights, state = chunk.design, chunk.loss.weights, dict(state)
    if len(order := weights.nonzero()[0]) > 1:
        settings.generator().shuffle(order)
    weight, measured = float(weights.sum()), state["weight"] * ("columns" in state)
    state["n_rows"] += len(order)
    state["weight"] += weight
    share = weight / state["weight"]
    if not measured:
        d = design.n_features
        state.update(columns=np.zeros((d, 3)).T, steps=np.zeros(d), lengths=0.0, center=np.zeros(d))
    if not kinks:
        state["slack"] = np.empty((0, 0))
    elif np.shape(state.get("slack", ())) != coef.shape:
        state["slack"] = np.sign(coef - penalty.origin) * penalty.factors
        state["slack"] *= penalty.l1 * (1.0 - share)
    for name in ("columns", "steps", "slack"):
        state[name] = np.require(state[name], None, [table_order(design), "W"])

    storage = _recentre(state, chunk, share, measured)
    shift = 0.0 if state["center"] is None else coef.dot(state["center"])
    intercept += shift
    given = getattr(solver, "step_size", "auto")
    clock = StreamClock(
        float(state["n_rows"]), state["weight"], share, 1.0 if measured else 1.0 / share,
        chunk.curvature, chunk.boost,
        0.0 if isinstance(given, str) else given * state["n_rows"] / state["weight"],
    )  # fmt: skip
    room = min(design.n_features, design.X.size) + 1
    state["lengths"] = epoch(
        storage, chunk.loss, order, design.X.size, penalty, clock, state["lengths"],
        state["columns"], state["steps"], coef, state["slack"], intercept, chunk.intercept,
        np.empty(room, np.uint64), np.empty((4, room)), *np.empty((2, len(coef))),
    )  # fmt: skip
    if state["center"] is not None:
        intercept -= coef.dot(state["center"])
    return state
