"""The four-connected pixel grid.

Pixels are numbered row by row. Edge ``2 p`` joins pixel ``p`` to the one below, edge ``2 p + 1``
to the one on its right; tables over edges have unused rows for the borders. Directions 0 to 3 are
down, right, up and left, so ``d ^ 2`` reverses `d`.
"""

import numpy as np

from .compiler import Array, helper


def grid_links(height: int, width: int) -> Array:
    """Return, for each pixel, the bit mask of the directions in which it has a neighbour."""
    links = np.full((height, width), 0b1111, np.uint8)
    for d, border in enumerate((links[-1], links[:, -1], links[0], links[:, 0])):
        border -= 1 << d
    return links.ravel()


@helper
def linked(links: Array, p: int, d: int) -> bool:
    """Whether pixel `p` has a neighbour in direction `d`."""
    return (links[np.uint64(p)] >> d) & 1 != 0


@helper
def neighbour(width: int, p: int, d: int) -> int:
    """The pixel next to `p` in direction `d`."""
    step = 1 if d & 1 else width
    return p - step if d & 2 else p + step


@helper
def edge_index(p: int, q: int, d: int) -> int:
    """The edge that leads from `p` to `q` in direction `d`."""
    return 2 * (q if d & 2 else p) + (d & 1)
