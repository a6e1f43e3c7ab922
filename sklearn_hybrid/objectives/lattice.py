"""What the two objectives of a lattice CRF share: the parameters, the sum and the curvature.

The parameters are the weights of standardised features, so the solvers see the same problem in any
units. Their shape is (2, n_features + 1, n_labels): nodes then edges, each with its intercept last.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..images.inference import (
    Workspace,
    add_feature_sums,
    blocks,
    check_memory,
    pad_labels,
    score_tables,
)
from ..images.training_images import LabelledImage
from ..kernels.compiler import Array
from ..kernels.gram import add_shift_curvature
from ..kernels.lanes import padded
from ..kernels.lattice_scores import ScoreTables, add_moments, conditional_features
from ..kernels.pseudo_likelihood import pseudo_residuals, residuals_to_variances
from ..kernels.threads import part_count, run_rounds
from .base import Batch, Objective
from .penalties import Penalty

# Rough prices in seconds: of a pixel, of one of its weights, and of a product in a Gram matrix.
_PER_PIXEL, _PER_WEIGHT, _PER_PRODUCT = 3e-8, 5e-10, 6e-11
# Pixels drawn for each parameter of a sampled Hessian; more cost time and gain few iterations.
_DRAWS_PER_PARAM = 60
# The most parameters for which a Hessian is formed; each thread holds a few copies.
_MOST_PARAMS = 3000
# The least curvature, as a share of that at zero: sure pixels must not invite endless steps.
_LEAST_CURVATURE = 1e-9
# Squares of features must stay finite, and nonzero if they are to be divided by.
LARGEST_FEATURE = 1e100


class Example(NamedTuple):
    """One term of the sum: the whole rows of `image` that hold pixels `start` to `stop`."""

    image: LabelledImage
    start: int
    stop: int


def _standardise(images: list[LabelledImage]) -> tuple[Array, Array]:
    """Return the pixels' mean, and the root mean square of each node and edge feature."""
    # Sums about a real pixel keep their digits under any offset, and give a constant exactly.
    origin = images[0].grid.pixels[0].astype(np.float64)
    moments = np.zeros((3, len(origin)))
    for grid, _, _ in images:
        for block in blocks(0, len(grid.links), len(origin)):
            add_moments(grid, origin, *block, moments)
    mean, square, edge_square = moments / sum(len(image.labels) for image in images)
    spread = np.ones((2, len(origin) + 1, 1))
    spread[:, :-1, 0] = np.sqrt([np.maximum(square - mean**2, 0.0), edge_square / 2.0])
    return origin + mean, np.where(spread * LARGEST_FEATURE > 1.0, spread, 1.0)


class LatticeObjective(Objective):
    """A loss over images, plus ``c1 |w|₁ + c2 |w|²``. Each of these is a pair: nodes, edges.

    The node intercepts are not penalised.
    """

    # The time of a pass, relative to one of pseudo-likelihood.
    effort = 1.0

    def __init__(
        self,
        images: list[LabelledImage],
        n_labels: int,
        c1: tuple[float, float],
        c2: tuple[float, float],
        n_threads: int,
    ) -> None:
        self.n_labels, self.space = n_labels, Workspace()
        self.centre, self.spread = _standardise(images)
        self.shape = (*self.spread.shape[:2], n_labels)
        self.examples = [example for image in images for example in self.split(image)]
        self.pixel_counts = np.array([stop - start for _, start, stop in self.examples])
        self.masses = self.pixel_counts * [example.image.weight for example in self.examples]
        check_memory(self.pixel_counts, n_labels, n_threads, copies=2)
        per_unit = np.ones(self.shape) / self.spread
        per_unit[0, -1] = 0.0
        l1 = np.reshape(c1, (2, 1, 1)) * per_unit
        l2 = 2.0 * np.reshape(c2, (2, 1, 1)) * per_unit**2
        # Node rows whose mean over the labels changes no probability, and is 0 at an optimum.
        self.shift_rows = np.flatnonzero(l1[0, :, 0] == 0.0)
        null_value = float(self.masses.sum()) * math.log(n_labels)
        super().__init__(len(self.examples), Penalty(l2.ravel(), l1.ravel()), null_value, n_threads)
        self.pixel_seconds = self.effort * (_PER_PIXEL + _PER_WEIGHT * self.n_params)
        self.first_batch = math.ceil(
            2 * _DRAWS_PER_PARAM * self.n_params / self.pixel_counts.mean()
        )

    @abstractmethod
    def split(self, image: LabelledImage) -> list[Example]:
        """Return the terms that `image` adds to the sum."""

    @abstractmethod
    def residuals(self, example: Example, weights: Array) -> tuple[float, ScoreTables]:
        """Return the loss of `example`, and its derivatives by the scores, held in `space`."""

    def conditional_residuals(self, example: Example, weights: Array) -> tuple[float, ScoreTables]:
        """`residuals` of pseudo-likelihood, from which both losses model their curvature."""
        (grid, labels, _), start, stop = example
        tables = score_tables(
            grid, self.centre, weights, max(start - grid.width, 0), stop, self.space
        )
        loss = pseudo_residuals(grid.links, grid.width, labels, tables, start, self.n_labels)
        return loss, tables

    def to_weights(self, w: Array) -> Array:
        """Return the weights of the features in their own units, pixels less `centre`."""
        return w.reshape(self.shape) / self.spread

    def from_weights(self, weights: Array) -> Array:
        """Return the parameters of a model that takes the pixels as they are."""
        w = weights * self.spread
        w[0, -1] += self.centre @ weights[0, :-1]
        return w.ravel()

    def final_weights(self, w: Array) -> Array:
        """Invert `from_weights`, and give `shift_rows` a mean of 0, which has the least penalty."""
        weights = self.to_weights(w)
        weights[0, -1] -= self.centre @ weights[0, :-1]
        weights[0, self.shift_rows] -= weights[0, self.shift_rows].mean(axis=1, keepdims=True)
        return weights

    def share(self, batch: Batch) -> float:
        return 1.0 if batch is None else float(self.masses[batch].sum() / self.masses.sum())

    def sampling_noise(self, value: float, batch: Array) -> float:
        per_pixel = self.n_params / (self.pixel_counts[batch].sum() * math.log(self.n_labels))
        return min(self.null_value * per_pixel, 0.03 * abs(value)) * (1.0 - self.share(batch))

    def total(self, term: Callable[[Example], Array], batch: Batch, passes: float = 1.0) -> Array:
        """Return the weighted sum of `term` over `batch`, which takes about `passes`."""
        chosen = range(self.n_examples) if batch is None else batch
        seconds = passes * self.pixel_seconds * self.pixel_counts[chosen].sum()
        n_parts = min(part_count(self.n_threads, seconds), len(chosen))
        sums: list = [0.0] * n_parts

        def add(part: int, start: int, stop: int) -> None:
            # Trial steps may overflow, and a thread does not inherit the solver's error state.
            with np.errstate(all="ignore"):
                for example in map(self.examples.__getitem__, chosen[start:stop]):
                    sums[part] += example.image.weight * term(example)

        run_rounds(add, len(chosen), n_parts, seconds)
        return np.asarray(sum(sums))

    def feature_sums(self, example: Example, tables: ScoreTables, squared: bool = False) -> Array:
        """Return the standardised features, or their squares, times `tables`."""
        sums = np.zeros((*self.shape[:2], padded(self.n_labels)))
        add_feature_sums(example.image.grid, self.centre, tables, squared, sums)
        return (sums[..., : self.n_labels] / (self.spread**2 if squared else self.spread)).ravel()

    def loss_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        weights = pad_labels(self.to_weights(w))

        def term(example: Example) -> Array:
            loss, tables = self.residuals(example, weights)
            return np.concatenate(((loss,), self.feature_sums(example, tables)))

        total = self.total(term, batch)
        return float(total[0]), total[1:]

    def scaling(self, w: Array, batch: Batch) -> Array:
        weights = pad_labels(self.to_weights(w))

        def term(example: Example) -> Array:
            grid, labels, _ = example.image
            tables = self.conditional_residuals(example, weights)[1]
            residuals_to_variances(grid.links, grid.width, labels, tables, example.start)
            return self.feature_sums(example, tables, squared=True)

        diagonal = self.total(term, batch) / self.share(batch)
        return np.maximum(diagonal, _LEAST_CURVATURE * self.null_value) + self.penalty.l2

    def _draw_rate(self, batch: Batch, exact: bool) -> float:
        n_pixels = self.pixel_counts.sum() if batch is None else self.pixel_counts[batch].sum()
        return 1.0 if exact else min(_DRAWS_PER_PARAM * self.n_params / n_pixels, 1.0)

    def conditional_cost(self, batch: Batch, exact: bool) -> float:
        """Return the cost of `conditional_hessian` and its factorisation, in passes."""
        if self.n_params > _MOST_PARAMS:
            return math.inf
        per_draw = _PER_PIXEL + self.n_params * (8 * _PER_WEIGHT + _PER_PRODUCT * self.n_params)
        per_pixel = self._draw_rate(batch, exact) * per_draw + _PER_PIXEL
        factor = _PER_PRODUCT * self.n_params**3 / 3 / self.pixel_counts.sum()
        return self.share(batch) + (self.share(batch) * per_pixel + factor) / self.pixel_seconds

    def conditional_hessian(self, w: Array, batch: Batch, exact: bool) -> Array:
        """Return the covariance of each pixel's features given its neighbours' labels, summed.

        It is the Hessian of pseudo-likelihood. Unless `exact`, pixels are drawn by their variance.
        """
        weights, rate = pad_labels(self.to_weights(w)), self._draw_rate(batch, exact)
        n_labels, size = self.n_labels, self.n_params

        def term(example: Example) -> Array:
            (grid, labels, _), start, stop = example
            tables = self.conditional_residuals(example, weights)[1]
            residuals = tables.nodes[start - tables.first :, :n_labels]
            rows, factors = _draw(residuals, labels[start:stop], rate)
            H = np.zeros((size, size))
            by_label = H.reshape(n_labels, size // n_labels, n_labels, -1)
            for a, b in blocks(0, len(rows), 16 * size):
                pixels = start + rows[a:b]
                P = residuals[rows[a:b]].T + (labels[pixels] == np.arange(n_labels)[:, None])
                F = conditional_features(grid, self.centre, labels, pixels, n_labels)
                F = F.reshape(n_labels, -1, b - a) * np.sqrt(factors[a:b])
                PF = F * P[:, None]
                by_label[range(n_labels), :, range(n_labels)] += PF @ F.transpose(0, 2, 1)
                H -= PF.reshape(size, -1) @ PF.reshape(size, -1).T
            return H

        passes = self.conditional_cost(batch, exact) / self.share(batch)
        order = np.arange(size).reshape(n_labels, -1).T.ravel()
        units = np.repeat(self.spread.ravel(), n_labels)
        H = self.total(term, batch, passes)[np.ix_(order, order)]
        return H / (self.share(batch) * units * units[:, None])

    def with_shift_curvature(self, H: Array) -> Array:
        """Add curvature along the shifts of `shift_rows`, in which the loss has no gradient."""
        for row in self.shift_rows:
            add_shift_curvature(H, row, self.n_labels)
        return H


def _draw(residuals: Array, labels: Array, rate: float) -> tuple[Array, Array]:
    """Return rows at even steps of their cumulated error, and factors that undo the bias."""
    rows = np.arange(len(labels))
    if rate == 1.0:
        return rows, np.ones(len(rows))
    # The chance of a wrong label is at least half the summed variance.
    errors = np.abs(residuals[rows, labels]) + _LEAST_CURVATURE
    sums, count = errors.cumsum(), math.ceil(rate * len(rows))
    step = sums[-1] / count
    rows = np.searchsorted(sums[:-1], step * (np.arange(count) + 0.5))
    return rows, step / errors[rows]
