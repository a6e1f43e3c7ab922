"""Local searches over labellings. Each is a generator that yields after every sweep that gained."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..kernels.compiler import Array
from ..kernels.grid_energy import GridCosts, improve_pixels, mark_promising_swaps
from ..kernels.min_cut import push_flow, start_flow
from ..kernels.move_graph import (
    N_TRUNCATED,
    Move,
    build_seeds,
    empty_network,
    finish_move,
    select_seeds,
)

# Node visits in one compiled call: Ctrl-C waits for its end, about a tenth of a second.
_WORK_PER_CALL = 2_000_000
_NO_FLOWS = np.empty(0, np.float32)


class CutMoves:
    """Moves that one minimum cut solves. They change `labels` and return whether they did."""

    def __init__(self, costs: GridCosts, labels: Array) -> None:
        self.costs = costs
        self.labels = labels
        self.network = empty_network(len(labels))
        self.unchanged = np.arange(costs.unary.shape[1], dtype=np.int32)
        self.now = 0  # the number of moves so far
        self.changed_at = np.zeros(len(labels), np.int64)
        self.seeds = np.empty(len(labels), np.int32)
        self.last_expansion: dict[tuple[int, int], tuple[int, Array]] = {}

    def expand(self, alpha: int, beta: int) -> bool:
        """Let any pixel take `alpha`, and those that have it take `beta`."""
        since, flows = self.last_expansion.get((alpha, beta)) or (
            0,
            np.zeros(2 * len(self.labels), np.float32),
        )
        fallback = self.unchanged.copy()
        fallback[alpha] = beta
        move = Move(self.labels, fallback, np.full_like(fallback, alpha), flows)
        shrinking = alpha if beta != alpha else -1
        n_seeds = select_seeds(self.labels, self.changed_at, since, shrinking, self.seeds)
        improved = self._solve(move, self.seeds[:n_seeds])
        self.last_expansion[alpha, beta] = self.now, flows
        return improved

    def swap(self, alpha: int, beta: int, pixels: Array) -> bool:
        """Let `pixels`, all those that have `alpha` or `beta`, take either."""
        fallback, target = self.unchanged.copy(), self.unchanged.copy()
        fallback[alpha], target[beta] = beta, alpha
        return self._solve(Move(self.labels, fallback, target, _NO_FLOWS), pixels)

    def _solve(self, move: Move, seeds: Array) -> bool:
        self.now += 1
        build_seeds(self.costs, move, self.network, seeds)
        start_flow(self.costs, self.network)
        while not push_flow(self.costs, move, self.network, _WORK_PER_CALL):
            pass
        return finish_move(self.costs, move, self.network, self.changed_at, self.now)


def _blocks(costs: GridCosts) -> Iterator[tuple[int, int]]:
    n_pixels, n_labels = costs.unary.shape
    return itertools.pairwise([*range(0, n_pixels, _WORK_PER_CALL // n_labels + 1), n_pixels])


def _promising_pairs(costs: GridCosts, labels: Array) -> list[list[int]]:
    n_labels = costs.unary.shape[1]
    promising = np.zeros((n_labels, n_labels), bool)
    for block in _blocks(costs):
        mark_promising_swaps(costs, labels, promising, *block)
    return np.argwhere(np.triu(promising | promising.T, 1)).tolist()


def icm(costs: GridCosts, labels: Array) -> Iterator[None]:
    """Iterated conditional modes: change one pixel at a time."""
    changed_at = np.zeros(len(labels), np.int64)
    for sweep in itertools.count(1):
        if not sum(improve_pixels(costs, labels, changed_at, sweep, *b) for b in _blocks(costs)):
            return
        yield


def swap(costs: GridCosts, labels: Array) -> Iterator[None]:
    """Alpha-beta swaps over all pairs of labels that may gain."""
    moves = CutMoves(costs, labels)
    n_labels = costs.unary.shape[1]
    sizes = np.bincount(labels, minlength=n_labels)
    members = np.split(np.argsort(labels, kind="stable").astype(np.int32), sizes.cumsum()[:-1])
    tried_at: dict[tuple[int, int], int] = {}
    improved = True
    while improved:
        improved = False
        for alpha, beta in _promising_pairs(costs, labels):
            pixels = np.concatenate((members[alpha], members[beta]))
            # A move gains again only after a change at or beside its pixels.
            if not len(pixels) or moves.changed_at[pixels].max() < tried_at.get((alpha, beta), 0):
                continue
            if moves.swap(alpha, beta, pixels):
                improved = True
                is_alpha = labels[pixels] == alpha
                members[alpha], members[beta] = pixels[is_alpha], pixels[~is_alpha]
            tried_at[alpha, beta] = moves.now
        if improved:
            yield


def expansion(costs: GridCosts, labels: Array, shift: int = 0) -> Iterator[None]:
    """Alpha-expansion beta-shrink moves with ``beta = alpha + shift``; 0 is plain expansion."""
    moves = CutMoves(costs, labels)
    n_labels = costs.unary.shape[1]
    while sum(moves.expand(alpha, (alpha + shift) % n_labels) for alpha in range(n_labels)):
        yield


def relabel_binary(costs: GridCosts, labels: Array) -> Iterator[None]:
    """Let every pixel take either of two labels. This one move contains all the others."""
    moves = CutMoves(costs, labels)
    while moves.expand(0, 1):
        yield
        if not moves.network.counters[N_TRUNCATED]:
            return  # the cut was exact, so this is the global minimum


SEARCHES: dict[str, Callable[[GridCosts, Array], Iterator[None]]] = {
    "icm": icm,
    "swap": swap,
    "expansion": expansion,
    "expansion_shrink": partial(expansion, shift=1),
}


def sweeps(costs: GridCosts, labels: Array, method: str) -> Iterator[None]:
    """Start the search that `method` names."""
    one_cut = costs.unary.shape[1] == 2 and SEARCHES[method] is not icm
    return (relabel_binary if one_cut else SEARCHES[method])(costs, labels)
