"""The objective of a linear-chain CRF."""

import functools
import math

import numpy as np

from ..kernels.chain import Links, make_links, make_workspace
from ..kernels.chain_loss import (
    BLOCK_TOKENS,
    Chains,
    add_chain_losses,
    collect_gradient,
    place_weights,
)
from ..kernels.compiler import Array, frozen
from ..kernels.lanes import aligned_zeros
from ..kernels.threads import part_count, run_parts, run_slices
from ..sequences.encoded import EncodedSequences
from .base import Batch
from .chain_layout import lay_out
from .chain_metric import DenseColumns, WhiteningMetric, temper
from .chain_model import limit_tables
from .chain_weights import Pattern
from .lower_bound import PlaneBounded
from .metrics import Metric
from .penalties import Penalty

# Rough prices, in seconds, that decide how a pass is cut up.
_PER_PRODUCT = 1e-10
_PER_ENTRY = 2e-9
_PER_TOKEN = 4e-8
# The longest that one call of the kernel should keep Ctrl-C waiting.
_SECONDS_PER_CALL = 0.2
# What a new diagonal costs, in passes: one for itself, the rest for upsetting L-BFGS.
RENEWAL = 30.0
# The first batch has this share of the tokens, if that makes enough sequences and is worth a call.
FIRST_SHARE, _FIRST_SEQUENCES, _FIRST_SECONDS = 1 / 27, 16, 1e-4


class ChainObjective(PlaneBounded):
    """``Σ s·nll + c1·|w|₁ + c2·|w|²`` over sequences, with unknown labels (-1) summed out."""

    renewal = RENEWAL

    def __init__(
        self,
        X: EncodedSequences,
        labels: Array,
        sample_weight: Array,
        pattern: Pattern,
        allowed: Array,
        c1: float,
        c2: float,
        n_threads: int,
    ) -> None:
        self.layout = layout = lay_out(X, pattern)
        n_params, n_labels = len(layout.slots), len(pattern.transitions)
        penalty = Penalty(np.full(n_params, 2.0 * c2), np.full(n_params, float(c1)) if c1 else None)
        self.lengths = np.diff(X.starts)
        self.tokens = sample_weight * self.lengths
        super().__init__(len(X), penalty, self.tokens.sum() * math.log(max(n_labels, 2)), n_threads)
        self.convex = bool(labels.min() >= 0)
        self.data = Chains(
            frozen(X.starts), frozen(labels), frozen(sample_weight), layout.dense, layout.sparse
        )
        self.forbidden, self.limits = limit_tables(allowed)

        width = layout.shape[1]
        entries = len(layout.sparse.rows) * width / 8 + len(layout.sparse.cells)
        products = width * (3 * n_labels + 2 * layout.dense.shape[1])
        self.token_seconds = (
            _PER_TOKEN + _PER_PRODUCT * products + _PER_ENTRY * entries / len(labels)
        )
        n_parts = part_count(n_threads, self.token_seconds * len(labels))
        share = max(FIRST_SHARE, _FIRST_SECONDS / (self.token_seconds * len(labels)))
        self.first_batch = max(int(share * len(X)), _FIRST_SEQUENCES)
        if 3 * self.first_batch > len(X):
            self.first_batch = len(X)
        self.l1, self.l2 = float(c1), 2.0 * c2
        self.sizes = layout.units**-0.5
        self.table = aligned_zeros(*layout.shape)
        self.sums = aligned_zeros(n_parts, *layout.shape)
        self.workspaces = [make_workspace(BLOCK_TOKENS, width) for _ in range(n_parts)]

    def _place(self, w: Array) -> Links:
        slots, flat = self.layout.slots, self.table.reshape(-1)
        n_parts = part_count(self.n_threads, _PER_ENTRY * len(w) / 2)
        run_slices(lambda a, b: place_weights(frozen(w[a:b]), slots[a:b], flat), len(w), n_parts)
        return make_links(self.table[-len(self.forbidden) :] + self.forbidden, self.limits)

    def _sum(self, w: Array, batch: Batch, curvature: bool) -> tuple[float, Array]:
        links = self._place(w)
        chosen = np.arange(self.n_examples) if batch is None else np.array(batch, np.intp)
        lengths = self.lengths[chosen]
        middles = np.cumsum(lengths) - 0.5 * lengths
        seconds = self.token_seconds * lengths.sum()
        n_parts = part_count(len(self.sums), seconds)
        n_calls = 1 + int(seconds / n_parts / _SECONDS_PER_CALL)
        shares = np.arange(n_parts * n_calls + 1) / (n_parts * n_calls)
        cuts = np.searchsorted(middles, shares * (lengths.sum() + 1))

        def add(call: int, part: int) -> float:
            span = slice(*cuts[part * n_calls + call :][:2])
            longest = lengths[span].max(initial=0)
            if longest > len(self.workspaces[part].inverse):
                self.workspaces[part] = make_workspace(longest, self.table.shape[1])
            if call == 0:
                self.sums[part].fill(0.0)
            work, out = self.workspaces[part], self.sums[part]
            return add_chain_losses(
                self.data, chosen[span], self.table, links, work, curvature, out
            )

        loss = sum(sum(run_parts(functools.partial(add, call), n_parts)) for call in range(n_calls))
        total, slots = np.empty(len(w)), self.layout.slots
        sums = self.sums[:n_parts].reshape(n_parts, -1)
        n_slices = part_count(self.n_threads, _PER_ENTRY * len(w))
        run_slices(lambda a, b: collect_gradient(sums, slots[a:b], total[a:b]), len(w), n_slices)
        return loss, total

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        loss, gradient = self._sum(w, batch, curvature=False)
        self.add_plane(w, batch, loss, gradient)
        return loss, gradient

    def share(self, batch: Batch) -> float:
        return 1.0 if batch is None else float(self.tokens[batch].sum() / self.tokens.sum())

    def diagonal(self, w: Array, batch: Batch) -> Array:
        """Return the diagonal curvatures of the loss summed over `batch`."""
        return np.maximum(self._sum(w, batch, curvature=True)[1], 0.0)

    def scaling(self, w: Array, batch: Batch) -> Array:
        diagonal = self.diagonal(w, batch) / self.share(batch)
        return temper(diagonal, self.layout.units, self.l2, self.data.weights.mean())

    @functools.cached_property
    def _columns(self) -> DenseColumns | None:
        n_tokens, n_columns = self.layout.dense.shape
        columns = DenseColumns(self.layout) if 1 < n_columns < n_tokens else None
        return columns if columns and len(columns.slots) else None

    def diagonal_metric(self, w: Array, batch: Batch) -> Metric:
        if self._columns is None:
            return super().diagonal_metric(w, batch)
        return WhiteningMetric(self.scaling(w, batch), self.l2, self._columns)
