"""The memory of L-BFGS."""

import functools
from collections.abc import Callable

import numpy as np

from ..kernels import elementwise, vectors
from ..kernels.compiler import Array
from ..kernels.threads import part_count, run_slices
from .base import Point, Problem

# Longer pairs are stored in float32, which halves the memory traffic that then rules their cost.
_SINGLE_ABOVE = 2**15


class Pairs:
    """The latest steps `S` and changes of the gradient `Y`, in a ring; ``ys[a, b] = y_a·s_b``.

    The two-loop recursion runs on `ys`, so the long vectors are read in a few threaded sweeps.
    """

    def __init__(self, problem: Problem, memory: int) -> None:
        self.size = size = problem.objective.n_params
        dtype = np.float32 if size > _SINGLE_ABOVE else np.float64
        self.S, self.Y = np.empty((memory, size), dtype), np.empty((memory, size), dtype)
        self.ys = np.zeros((memory, memory))
        self.n_parts = part_count(problem.objective.n_threads, 6e-10 * size * memory)
        self.count, self.newest = 0, -1
        self._y = np.empty(size)

    def clear(self) -> None:
        self.count, self.newest = 0, -1

    def _dots(self, M: Array, v: Array) -> Array:
        parts = run_slices(functools.partial(vectors.dots, M, v), self.size, self.n_parts)
        return sum(parts[1:], parts[0])

    def _combine(self, a: float, v: Array, M: Array, b: Array, out: Array) -> Array:
        run_slices(functools.partial(vectors.combine, a, v, M, b, out), self.size, self.n_parts)
        return out

    def add(self, old: Point, new: Point) -> float:
        """Remember a step, unless it shows no positive curvature.

        Returns the share of the step at which a parabola with its slopes is least; one if none is.
        """
        ends = (old.w, old.gradient, new.w, new.gradient)
        before, after = elementwise.slopes(*ends)
        if not after - before > 1e-10 * abs(before):
            return 1.0
        k = self.newest = (self.newest + 1) % len(self.S)
        count = self.count = max(self.count, k + 1)
        # Scaling a pair changes nothing; to s·y = 1, it keeps it within the range of float32.
        pair = (*ends, (after - before) ** -0.5, self.S, self.Y, k, count, self._y)
        if self.n_parts == 1:
            vectors.store_pair(*pair, self.ys[k], 0, self.size)
        else:

            def store(start: int, stop: int) -> Array:
                vectors.store_pair(*pair, part := np.zeros(len(self.ys)), start, stop)
                return part

            self.ys[k] = sum(run_slices(store, self.size, self.n_parts))
        return before / (before - after)

    def gamma(self, inverse: Array) -> float:
        """Return the multiple of the initial diagonal `inverse` that fits the newest pair."""
        curvature = elementwise.weighted_square(self._y, inverse) if self.count else 0.0
        return 1.0 / curvature if curvature > 0.0 else 1.0

    def diagonal_direction(self, g: Array, inverse: Array, gamma: float) -> Array:
        """`direction` for a diagonal; in one call, if that needs no threads."""
        if self.n_parts > 1:
            return self.direction(g, functools.partial(elementwise.product, inverse), gamma)
        out, ring = np.empty(self.size), (self.S, self.Y, self.ys, self.newest, self.count)
        vectors.diagonal_direction(*ring, g, inverse, gamma, out)
        return out

    def direction(self, g: Array, solve: Callable[[Array], Array], gamma: float) -> Array:
        """Return minus the inverse Hessian's model times `g`. It starts from ``gamma · solve``."""
        if not self.count:
            return -gamma * solve(g)
        S, Y, ring = self.S[: self.count], self.Y[: self.count], (self.ys, self.newest)
        out = np.empty(self.size)
        if self.n_parts == 1:
            # The same steps in two calls instead of six, which shows on short vectors.
            alpha, q = vectors.first_half(S, Y, *ring, g)
            vectors.second_half(S, Y, *ring, alpha, solve(q), gamma, out)
            return out
        alpha = vectors.first_loop(*ring, self._dots(S, g))
        r = solve(self._combine(1.0, g, Y, alpha, np.empty(self.size)))
        steps = vectors.second_loop(*ring, alpha, self._dots(Y, r), gamma)
        return self._combine(-gamma, r, S, steps, out)

    def hessian(self, diagonal: Array) -> Callable[[Array], Array]:
        """Return the product with the Hessian's model that starts from `diagonal`.

        In compact form, ``B = D - [DS Y] [[SᵀDS, L], [Lᵀ, -diag(SᵀY)]]⁻¹ [DS Y]ᵀ``.
        """
        if not self.count:
            return lambda v: diagonal * v
        S, Y = self.S[: self.count].astype(np.float64), self.Y[: self.count]
        age = (self.newest - np.arange(self.count)) % self.count
        L = (S @ Y.T) * (age[:, None] < age)
        sides = np.vstack([S * diagonal, Y])
        middle = np.block([[sides[: self.count] @ S.T, L], [L.T, -np.eye(self.count)]])
        inverse = np.linalg.pinv(middle, rcond=1e-14, hermitian=True)
        return lambda v: diagonal * v - (inverse @ (sides @ v)) @ sides
