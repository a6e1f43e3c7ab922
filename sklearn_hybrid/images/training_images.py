"""Labelled images: their strips, and how many sweeps of belief propagation label them best."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ..kernels.compiler import Array
from ..kernels.grid import grid_links
from ..kernels.lattice_scores import PixelGrid
from .inference import marginals

# No message crosses from one strip to the next, so strips are tall beside the reach of a message.
_STRIP_PIXELS, _LEAST_STRIP_ROWS = 8192, 64
_SWEEP_COUNTS = (2, 4, 8, 16)
# Pixels on which the counts are compared; more would resolve only differences that do not matter.
_TRIAL_PIXELS = 2**17


class LabelledImage(NamedTuple):
    """A training image. Labels count from 0."""

    grid: PixelGrid
    labels: Array
    weight: float


def strips(image: LabelledImage) -> list[LabelledImage]:
    """Cut a tall image into images of whole rows."""
    (pixels, _, width), labels, weight = image
    height = len(labels) // width
    count = max(height // max(_STRIP_PIXELS // width, _LEAST_STRIP_ROWS), 1)
    parts = []
    for top, bottom in itertools.pairwise(height * k // count for k in range(count + 1)):
        rows = slice(top * width, bottom * width)
        grid = PixelGrid(pixels[rows], grid_links(bottom - top, width), width)
        parts.append(LabelledImage(grid, labels[rows], weight))
    return parts


def best_sweep_count(images: list[LabelledImage], weights: Array, n_labels: int) -> int:
    """Return the number of sweeps after which the fewest pixels are wrong, given padded `weights`.

    More sweeps carry evidence further, but where it is weak they let one label flood the image.
    """
    parts = [part for image in images for part in strips(image)]
    step = math.ceil(sum(len(part.labels) for part in parts) / _TRIAL_PIXELS)

    def errors(count: int) -> float:
        return sum(
            weight * np.sum(marginals(grid, weights, n_labels, count)[0].argmax(axis=1) != labels)
            for grid, labels, weight in parts[min(step, len(parts)) // 2 :: step]
        )

    return min(_SWEEP_COUNTS, key=errors)
