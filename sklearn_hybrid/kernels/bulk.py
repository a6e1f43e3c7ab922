"""Where the bulk of a column lies, and how large it is, whatever a few outliers do."""

import math
from typing import Any

import numpy as np

from .compiler import Array, kernel
from .elementary import scattered
from .rows import centred_entry, entry, row_span

_PROBES = 64
# Entries that show a cluster.
_ENOUGH = 12
# A column that is constant but for a smaller share of its rows is centred at that constant.
_RARE = 1 / 64
# So is one that only seems constant, with a mean this far off: no indicator, but fill values.
_FAR = 1e7


@kernel
def probe_rows(weights: Array) -> Array:
    """Return places that have weight, such that any few of the first are spread over them all."""
    counted, count = np.empty(len(weights), np.int64), 0
    for i in range(len(weights)):
        counted[count] = i
        count += weights[i] > 0.0
    probes = np.empty(_PROBES, np.int64)
    for k in range(_PROBES):
        probes[k] = counted[int(scattered(k) * count)]
    return probes


@kernel
def move_to_bulk(values: Array, rows: Array, variances: Array, center: Array) -> None:
    """Move each mean in `center` to the bulk of its column, if that is a cluster far from it.

    Far is over four times the cluster's radius, yet under half a standard deviation. Most columns
    are cleared by the first few of `rows`.
    """
    for j in range(len(center)):
        a, b, c = values[rows[0], j], values[rows[1], j], values[rows[2], j]
        middle = float(min(max(a, min(b, c)), max(b, c)))
        pull, near, far, varies = (center[j] - middle) ** 2, 0, 0, False
        for i in rows:
            if 4.0 * pull >= variances[j] or 3 * far > _ENOUGH + near:
                break
            is_near = 16.0 * (values[i, j] - middle) ** 2 < pull
            near, far = near + is_near, far + (not is_near)
            varies |= is_near and values[i, j] != middle
            if varies and near >= _ENOUGH:
                break
        if near >= _ENOUGH and (varies or pull < _RARE * variances[j] or pull > _FAR**2):
            center[j] = middle


@kernel
def add_log_sizes(X: Any, rows: Array, limits: Array, logs: Array, counts: Array) -> None:
    """Sum the logarithms of each column's centred entries, between zero and its limit in size."""
    for i in rows:
        for position in range(*row_span(X, i)):
            j, x = centred_entry(X, i, position)
            if 0.0 < abs(x) < limits[j]:
                logs[j] += math.log(abs(x))
                counts[j] += 1.0


@kernel
def copy_dense(X: Any, rows: Array, places: Array, out: Array) -> None:
    """Copy the entries of sparse `rows` to `out`, from the columns whose place is not -1."""
    for k, i in enumerate(rows):
        for position in range(*row_span(X, i)):
            j, x = entry(X, i, position)
            if places[j] >= 0:
                out[k, places[j]] = x
