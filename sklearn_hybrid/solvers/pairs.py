"""The memory of L-BFGS."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels import elementwise, vectors
from ..kernels.compiler import Array, Kernel
from ..kernels.threads import part_count, run_slices
from .base import Point, Problem

# Longer pairs are stored in float32, which halves the memory traffic that then rules their cost.
_SINGLE_ABOVE = 2**15


class Pairs:
    """The latest steps `S` and changes of the gradient `Y`, in a ring; ``sy[a, b] = s_a·y_b``.

    The two-loop recursion runs on `sy`, so the long vectors are read in a few threaded sweeps.
    """

    def __init__(self, problem: Problem, memory: int) -> None:
        self.size = size = problem.objective.n_params
        dtype = np.float32 if size > _SINGLE_ABOVE else np.float64
        self.S, self.Y = np.empty((memory, size), dtype), np.empty((memory, size), dtype)
        self.sy = np.zeros((memory, memory))
        self.n_parts = part_count(problem.objective.n_threads, 6e-10 * size * memory)
        self.count, self.newest = 0, -1
        self._y = np.empty(size)

    def clear(self) -> None:
        self.count, self.newest = 0, -1

    def _summed(self, function: Kernel, *arguments: Any) -> Array:
        if self.n_parts == 1:
            return function(*arguments, 0, self.size)
        parts = run_slices(functools.partial(function, *arguments), self.size, self.n_parts)
        return sum(parts[1:], parts[0])

    def _combine(self, a: float, v: Array, M: Array, b: Array) -> Array:
        out = np.empty(self.size)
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
        self.sy[:count, k] = self._summed(vectors.store_pair, *pair)
        self.sy[k, k] = 1.0
        return before / (before - after)

    def gamma(self, solve: Callable[[Array], Array]) -> float:
        """Return the multiple of the initial inverse `solve` that fits the newest pair."""
        curvature = float(self._y.dot(solve(self._y))) if self.count else 0.0
        return 1.0 / curvature if curvature > 0.0 else 1.0

    def direction(self, g: Array, solve: Callable[[Array], Array], gamma: float) -> Array:
        """Return minus the inverse Hessian's model times `g`."""
        if not self.count:
            return -gamma * solve(g)
        S, Y, ring = self.S[: self.count], self.Y[: self.count], (self.sy, self.newest)
        if self.n_parts == 1:
            # The same steps in two calls instead of six, which shows on short vectors.
            alpha, q = vectors.first_half(S, Y, *ring, g)
            return vectors.second_half(S, Y, *ring, alpha, solve(q), gamma)
        alpha = vectors.first_loop(*ring, self._summed(vectors.dots, S, g))
        r = solve(self._combine(1.0, g, Y, alpha))
        steps = vectors.second_loop(*ring, alpha, self._summed(vectors.dots, Y, r), gamma)
        return self._combine(-gamma, r, S, steps)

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
