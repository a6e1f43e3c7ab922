"""Coordinate descent for many dense columns, whose Gram matrix costs as much as 100 sweeps."""

import functools
import math
from typing import Any

import numpy as np

from ..kernels.columns import DenseLines
from ..kernels.compiler import Array
from ..kernels.separable import Separable
from .column_subproblem import ColumnSubproblem
from .correlation import row_cosines, spectral_variance
from .design import Design
from .grams import typical_entry
from .rounded import RoundedColumns
from .subproblems import Minimum

# They are neighbours, which are the most likely to be alike.
_SAMPLED_COLUMNS = 512
# The least median of the correlation matrix's eigenvalues at which sweeps gain enough.
_LEAST_MEDIAN = 0.5
# With a larger variance among them, there are a few large ones.
_FLAT = 0.5


class DenseDescent:
    """Tells whether the method suits a design: from a few rows, and then from how it has done."""

    def __init__(self, design: Design) -> None:
        self.design, self.failed = design, False
        self._size = min(design.n_features, _SAMPLED_COLUMNS)

    @functools.cached_property
    def _cosines(self) -> Array | None:
        first = (self.design.n_features - self._size) // 2
        return row_cosines(self.design, slice(first, first + self._size))

    @functools.cached_property
    def _median(self) -> float:
        C = self._cosines
        return 0.0 if C is None else float(np.linalg.eigvalsh(C)[len(C) // 2])

    @property
    def serves(self) -> bool:
        return not self.failed and self._median >= _LEAST_MEDIAN

    @property
    def slowness(self) -> float:
        """The sweeps that are needed for each one on uncorrelated columns."""
        return self._median**-2 * (1.0 + self.shuffles)

    @functools.cached_property
    def shuffles(self) -> bool:
        """A common factor slows every fixed order tenfold. Without one, that is twice as fast."""
        C = self._cosines
        return C is not None and spectral_variance(C, self._size) > _FLAT


class DenseColumnSubproblem(ColumnSubproblem):
    """Works on a 16-bit copy of the columns."""

    def __init__(self, descent: DenseDescent, size: float, most_sweeps: int, *model: Any) -> None:
        """`size` is about that of the objective; `model` is what a `ColumnSubproblem` takes."""
        self._descent, self._scale, self.most_sweeps = descent, math.sqrt(size) or 1.0, most_sweeps
        self._shuffler = np.random.default_rng(0) if descent.shuffles else None
        super().__init__(descent.design, *model)

    def _lines(
        self, design: Design, roots: Array, features: Array, classes: Array, dtype: type
    ) -> Any:
        unit = typical_entry(design, roots)
        values, units = RoundedColumns(design, roots / unit, features).lines
        return DenseLines(values, units * unit, self._scale)

    def _sweep(self, *arguments: Any) -> float:
        if self._shuffler is not None:
            self._shuffler.shuffle(self.V.order)
        return super()._sweep(*arguments)

    def _row_state(self) -> int:
        return int(self.V.lines.values.shape[1]) // 2

    def _curvature(self, u: Array) -> float:
        return super()._curvature(u.view(np.float32).astype(np.float64)) * self._scale**2

    def minimize(self, terms: Separable, start: Array, g: Array, accuracy: float) -> Minimum:
        found = super().minimize(terms, start, g, accuracy)
        self._descent.failed |= found.gave_up
        return found
