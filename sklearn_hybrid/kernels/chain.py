"""Marginals and log partition functions of chains, from tables of scores.

Tables have one row a token and are padded to `table_width`. A score of minus infinity rules a label
out; the padding has that score.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from .compiler import Array, borrowing_kernel, helper, kernel
from .elementary import exp
from .lanes import LANES, aligned_zeros, largest, load, maximum, padded, store, total, zeros
from .tiles import SLACK, add_product

# Relative potentials under exp(_FLOOR) = 5e-131 are raised to it, which keeps subnormals away.
_FLOOR = -300.0
# While no backward message passes this, raised and lost potentials carry under 1e-30 of the mass.
_SAFE = 1e100


class Links(NamedTuple):
    """What joins the tokens. Each table is ``(n_labels, width)``.

    ``scores[i, j]`` is the score of label `j` after `i`, ``forward = exp(scores - shift)``, and
    `backward` is its transpose. The rows of `limits` are 0 or minus infinity, for any token, for a
    first token and for a last token.
    """

    scores: Array
    forward: Array
    backward: Array
    shift: float
    limits: Array


class Workspace(NamedTuple):
    """Tables with a row for each token of a block of chains."""

    scores: Array
    marginals: Array
    alpha: Array
    ahead: Array
    spare: Array
    inverse: Array
    log_z: Array
    pair_sums: Array


@register_jitable
def table_width(n_labels: int) -> int:
    """Return the padded number of labels. Long rows take whole cache lines."""
    return padded(n_labels) if n_labels <= 12 else -(-n_labels // 8) * 8


@kernel
def limit_tables(allowed: Array, weights: Array) -> tuple[Array, Array]:
    """Return the transitions' scores, and `Links.limits`: minus infinity where not `allowed`."""
    n = len(weights)
    table = np.empty((n + 3, table_width(n)))
    for j in range(table.shape[1]):
        real = j < n
        table[n, j] = 0.0 if real else -np.inf
        table[n + 1, j] = 0.0 if real and allowed[n, j] else -np.inf
        table[n + 2, j] = 0.0 if real and allowed[j, n] else -np.inf
    for i in range(n):
        for j in range(n):
            table[i, j] = weights[i, j] if allowed[i, j] else -np.inf
        for j in range(n, table.shape[1]):
            table[i, j] = -np.inf
    return table[:n], table[n:]


def make_links(scores: Array, limits: Array) -> Links:
    """Exponentiate a table of transition scores."""
    n_labels, allowed = len(scores), scores > -np.inf
    shift = float(scores.max()) if allowed.any() else 0.0
    forward, backward = aligned_zeros(2, *scores.shape)
    np.exp(np.maximum(scores - shift, _FLOOR), out=forward, where=allowed)
    backward[:, :n_labels] = forward[:, :n_labels].T
    return Links(scores, forward, backward, shift, limits)


def make_workspace(n_tokens: int, width: int) -> Workspace:
    """Allocate for blocks of up to `n_tokens` tokens and as many chains."""
    shape = (n_tokens + 1 + SLACK // width, width)
    scores, marginals, alpha, ahead, spare = (aligned_zeros(*shape) for _ in range(5))
    inverse, log_z = np.zeros((2, n_tokens))
    return Workspace(
        scores, marginals, alpha, ahead, spare, inverse, log_z, aligned_zeros(width, width)
    )


@helper
def _potential(score: float) -> float:
    value = exp(_FLOOR if score < _FLOOR else score)
    return 0.0 if score == -np.inf else value


@helper
def _product(zero: Any, rows: Array, t: int, matrix: Array, j: int) -> Any:
    """Columns `j` onwards of ``rows[t] @ matrix``. Two sums hide the latency of each other."""
    even = odd = zero
    n, row = len(matrix), np.uintp(t)
    for i in range(0, n - 1, 2):
        even = even + load(zero, matrix, i, j) * rows[row, np.uintp(i)]
        odd = odd + load(zero, matrix, i + 1, j) * rows[row, np.uintp(i + 1)]
    if n % 2:
        even = even + load(zero, matrix, n - 1, j) * rows[row, np.uintp(n - 1)]
    return even + odd


@helper
def _multiply(rows: Array, t: int, matrix: Array, out: Array, u: int) -> None:
    """``out[u] = rows[t] @ matrix``."""
    width, j = matrix.shape[1], 0
    while j + 24 <= width:
        store(_product(zeros(24), rows, t, matrix, j), out, u, j)
        j += 24
    if j + 16 == width:
        store(_product(zeros(16), rows, t, matrix, j), out, u, j)
    elif j + 12 == width:
        store(_product(zeros(12), rows, t, matrix, j), out, u, j)
    elif j + 8 == width:
        store(_product(zeros(8), rows, t, matrix, j), out, u, j)
    elif j < width:
        store(_product(zeros(4), rows, t, matrix, j), out, u, j)


@helper
def _exponentiate(scores: Array, start: int, stop: int, out: Array) -> float:
    """``out[t] = exp(scores[t] - max(scores[t]))``. Returns the sum of the maxima."""
    zero, width = zeros(4), scores.shape[1]
    shift = 0.0
    for t in range(start, stop):
        best = load(zero, scores, t, 0)
        for j in range(LANES, width, LANES):
            best = maximum(best, load(zero, scores, t, j))
        top = largest(best)
        for j in range(0, width, LANES):
            store(load(zero, scores, t, j) - top, out, t, j)
        shift += top
    flat = out[start:stop].reshape(-1)
    for k in range(len(flat)):
        flat[k] = _potential(flat[k])
    return shift


@helper
def _scaled(links: Links, work: Workspace, start: int, stop: int, weight: float) -> float:
    """Forward-backward on probabilities. Returns log Z, or NaN if their range does not suffice.

    With e the potentials, T the transitions and r_t = 1 / sum(a_t):

        a_t = r_{t-1} (a_{t-1} T) e_t        b_{t-1} = T (r_t e_t b_t)
        p(y_t) = r_t a_t b_t                 p(y_{t-1} = i, y_t = j) = a_{t-1}(i) T_ij u_t(j)

    where u_t = r_{t-1} r_t e_t b_t is left in `ahead`, times `weight`.
    """
    zero, width = zeros(4), work.scores.shape[1]
    alpha, ahead, marginals, inverse = work.alpha, work.ahead, work.marginals, work.inverse
    log_z = _exponentiate(work.scores, start, stop, ahead) + (stop - start - 1) * links.shift
    r = product = 1.0
    for j in range(0, width, LANES):
        store(zero + 1.0, alpha, start, j)
        store(zero + 1.0, marginals, stop - 1, j)
    for t in range(start, stop):
        if t > start:
            _multiply(alpha, t - 1, links.forward, alpha, t)
        mass = zero
        for j in range(0, width, LANES):
            a = load(zero, alpha, t, j) * (load(zero, ahead, t, j) * r)
            store(a, alpha, t, j)
            mass = mass + a
        inverse[np.uintp(t)] = r = 1.0 / total(mass)
        product *= r
        if not 1 / _SAFE < product < _SAFE:
            log_z -= math.log(product)
            product = 1.0

    safe = True
    for t in range(stop - 1, start - 1, -1):
        r = inverse[np.uintp(t)]
        mass = zero
        for j in range(0, width, LANES):
            b = load(zero, marginals, t, j) * r
            store(load(zero, ahead, t, j) * b, ahead, t, j)
            store(load(zero, alpha, t, j) * b, marginals, t, j)
            mass = mass + b
        safe &= total(mass) < _SAFE
        if t > start:
            _multiply(ahead, t, links.backward, marginals, t - 1)
        r = weight * inverse[np.uintp(t - 1)] if t > start else 0.0
        for j in range(0, width, LANES):
            store(load(zero, ahead, t, j) * r, ahead, t, j)
    return log_z - math.log(product) if safe else np.nan


@helper
def _log_sum(a: Array, b: Array) -> float:
    """``log Σ exp(a + b)`` over the length of `b`."""
    top, mass = -np.inf, 0.0
    for i in range(len(b)):
        top = max(top, a[i] + b[i])
    for i in range(len(b)):
        mass += exp(min(a[i] + b[i] - top, 0.0))
    return top if top == -np.inf else top + math.log(mass)


@helper
def _logarithmic(
    links: Links, work: Workspace, start: int, stop: int, weight: float, pairs: Array
) -> float:
    """`_scaled` on logarithms: slow, but right for any scores. Adds to `pairs` directly."""
    n, width = links.scores.shape
    scores, alpha, beta, ahead = work.scores, work.alpha, work.marginals, work.ahead
    log_z = 0.0
    for t in range(start, stop):
        for j in range(n):
            before = _log_sum(alpha[t - 1], links.scores[:, j]) if t > start else 0.0
            alpha[t, j], beta[t, j] = before + scores[t, j], 0.0
        norm = _log_sum(alpha[t], beta[t, :n])
        for j in range(n):
            alpha[t, j] -= norm
        log_z += norm
    for t in range(stop - 1, start - 1, -1):
        # Normalised afresh: at huge scores, rounding alone would spoil the sum.
        top, mass = -np.inf, 0.0
        for j in range(n):
            top = max(top, alpha[t, j] + beta[t, j])
        for j in range(n):
            ahead[t, j] = scores[t, j] + beta[t, j] - top
            beta[t, j] = math.exp(min(alpha[t, j] + beta[t, j] - top, 0.0))
            mass += beta[t, j]
        for i in range(n if t > start else 0):
            beta[t - 1, i] = _log_sum(links.scores[i], ahead[t, :n])
        # The pairs that end in j share out its probability.
        for j in range(n if t > start and weight else 0):
            if beta[t, j] > 1 / _SAFE:
                before = _log_sum(alpha[t - 1], links.scores[:, j])
                for i in range(n):
                    share = _potential(min(alpha[t - 1, i] + links.scores[i, j] - before, 0.0))
                    pairs[i, j] += weight * share * beta[t, j] / mass
        for j in range(width):
            beta[t, j] = beta[t, j] / mass if j < n else 0.0
            alpha[t, j] = ahead[t, j] = 0.0
    return log_z


@borrowing_kernel
def forward_backward(
    links: Links,
    work: Workspace,
    starts: Array,
    weights: Array,
    sign: float,
    pairs: Array,
    log_z: Array,
) -> None:
    """Fill ``work.marginals`` and `log_z` from ``work.scores``, for a block of chains.

    Chain `k` has the rows from ``starts[k] - starts[0]``; its `log_z` is not finite if it has no
    labelling. Its expected transition counts, times ``sign * weights[k]``, are added to `pairs`.
    """
    zero, width = zeros(4), work.scores.shape[1]
    for k in range(len(starts) - 1):
        start, stop = starts[k] - starts[0], starts[k + 1] - starts[0]
        weight = sign * weights[k]
        log_z[k] = _scaled(links, work, start, stop, weight) if start < stop else 0.0
        if not np.isfinite(log_z[k]):
            log_z[k] = _logarithmic(links, work, start, stop, weight, pairs)
    if sign:
        sums, last = work.pair_sums, starts[-1] - starts[0] - 1
        before, after = work.alpha.reshape(-1), work.ahead[1:].reshape(-1)
        shape = (len(links.forward), max(last, 0), width)
        add_product(before, after, sums.reshape(-1), (1, width, width, width), shape, False)
        for i in range(len(links.forward)):
            for j in range(0, width, LANES):
                expected = load(zero, sums, i, j) * load(zero, links.forward, i, j)
                store(load(zero, pairs, i, j) + expected, pairs, i, j)
                store(zero, sums, i, j)


@borrowing_kernel
def start_scores(limits: Array, starts: Array, scores: Array) -> None:
    """Set the scores of a block of chains to what the limits alone make them."""
    zero = zeros(4)
    for k in range(len(starts) - 1):
        start, stop = starts[k] - starts[0], starts[k + 1] - starts[0]
        for j in range(0, scores.shape[1] if start < stop else 0, LANES):
            for t in range(start + 1, stop):
                store(load(zero, limits, 0, j), scores, t, j)
            store(load(zero, limits, 1, j), scores, start, j)
            store(load(zero, scores, stop - 1, j) + load(zero, limits, 2, j), scores, stop - 1, j)


@borrowing_kernel
def keep_labels(labels: Array, scores: Array) -> None:
    """Rule out all but the given label, at each token whose label is not -1."""
    for t, label in enumerate(labels):
        for j in range(scores.shape[1] if label >= 0 else 0):
            if j != label:
                scores[t, j] = -np.inf
