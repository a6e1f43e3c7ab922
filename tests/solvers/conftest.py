"""Finite sums whose optimum is known by construction.

For a strictly convex sum, w* is optimal when minus the gradient there is a subgradient of the
penalty. So any w* can be planted, by adding the linear term that makes it so.
"""

import numpy as np
import pytest
from scipy import special

from sklearn_hybrid import minimize
from sklearn_hybrid.operators import Box, GroupL2, GroupL2Ball, L1Ball, Simplex

GROUPS = np.array([0, 0, 1, 1, 2, 2])
# The arguments of `minimize`, the optimum, a subgradient of the penalty there, and its value.
PENALTIES = {
    "smooth": ({}, [1, -1, 0.5, 2, 0, -0.5], [0] * 6, 0),
    "l1": ({"l1": 20.0}, [1, -1, 0, 0, 0, 0.5], [20, -20, 5, -8, 0, 20], 50),
    "bounds": ({"bounds": [(0, 1)]}, [0, 1, 0.5, 0, 0.2, 1], [-15, 15, 0, -20, 0, 10], 0),
    "l1 and bounds": (
        {"l1": 20.0, "bounds": [(-1, 1)]},
        [1, -1, 0, 0, -0.5, 0.5],
        [35, -40, 5, -8, -20, 20],
        60,
    ),
    "box": ({"operator": Box(0, 1)}, [0, 1, 0.5, 0, 0.2, 1], [-15, 15, 0, -20, 0, 10], 0),
    "simplex": ({"operator": Simplex()}, [0.5, 0.3, 0.2, 0, 0, 0], [9, 9, 9, -9, -20, -5], 0),
    "l1 ball": ({"operator": L1Ball(2)}, [1, -0.6, 0.4, 0, 0, 0], [20, -20, 20, 5, -8, 0], 0),
    "group penalty": (
        {"operator": GroupL2(GROUPS, 20.0)},
        [0.6, 0.8, 0, 0, -0.4, 0.3],
        [12, 16, 5, -5, -16, 12],
        30,
    ),
    "group balls": (
        {"operator": GroupL2Ball(GROUPS)},
        [0.6, 0.8, 0.1, 0.2, -0.8, 0.6],
        [12, 16, 0, 0, -8, 6],
        0,
    ),
}


class Planted:
    n_samples = 120

    def __init__(self, name):
        self.arguments, optimum, subgradient, penalty = PENALTIES[name]
        rng = np.random.default_rng(0)
        self.A = rng.standard_normal((self.n_samples, 6)) + 0.5 * rng.standard_normal((120, 1))
        self.optimum, self.tilt = np.array(optimum, float), np.zeros(6)
        everything = np.arange(self.n_samples)
        self.tilt = -(self.fun(self.optimum, everything)[1] + subgradient) / self.n_samples
        self.least = self.fun(self.optimum, everything)[0] + penalty

    def fun(self, w, rows):
        A, count = self.A[rows], len(rows)
        z = A @ w
        value = np.logaddexp(0, z).sum() + count * (1 + w @ (0.1 * w + self.tilt))
        return value, special.expit(z) @ A + count * (0.2 * w + self.tilt)

    def solve(self, solver, **options):
        options = {"jac": True, "n_samples": self.n_samples, **self.arguments, **options}
        return minimize(self.fun, np.full(6, -1.0), solver=solver, **options)

    def gap(self, result):
        return (result.fun - self.least) / abs(self.least)


@pytest.fixture(params=PENALTIES)
def planted(request):
    return Planted(request.param)


@pytest.fixture
def smooth():
    return Planted("smooth")
