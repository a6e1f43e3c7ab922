"""`minimize_energy`: check the user's costs, then run a local search on them."""

import itertools
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from ..kernels.compiler import Array, frozen
from ..kernels.grid import grid_links
from ..kernels.grid_energy import GridCosts, total_energy
from .moves import SEARCHES, sweeps

# A product of two costs, summed over any grid, stays finite.
_LARGEST_COST = 1e140
_MAX_PIXELS = 2**31 - 1


@dataclass(frozen=True)
class EnergyResult:
    """The outcome of `minimize_energy`.

    Attributes
    ----------
    labels : ndarray of shape (height, width)
        The label of each pixel.
    energy : float
        The energy of `labels`.
    energies : ndarray
        The energy at the start, and after each sweep that lowered it.
    converged : bool
        Whether no move can lower the energy further. False if `max_sweeps` ended the search.
    """

    labels: Array
    energy: float
    energies: Array
    converged: bool


def minimize_energy(
    unary: ArrayLike,
    pairwise: ArrayLike,
    *,
    edge_weights: tuple[ArrayLike, ArrayLike] | None = None,
    method: str = "expansion_shrink",
    init: ArrayLike | None = None,
    max_sweeps: int | None = None,
) -> EnergyResult:
    """Label a pixel grid so that ``Σ_p unary[p, y_p] + Σ_pq weight_pq pairwise[y_p, y_q]`` is low.

    Each pixel ``p`` is joined to the pixel ``q`` below it and to the one on its right. The energy
    never rises, whatever the costs. With two labels and submodular costs, every method but
    ``"icm"`` returns the global minimum.

    Parameters
    ----------
    unary : array-like of shape (height, width, n_labels)
        The cost of each label at each pixel. ``inf`` forbids a label.
    pairwise : array-like of shape (n_labels, n_labels)
        The cost of each pair of neighbouring labels. Rows belong to the upper or left pixel.
    edge_weights : pair of array-likes, default=None
        Factors of the vertical edges, of shape (height - 1, width), and of the horizontal edges,
        of shape (height, width - 1). Either may be a number. None means 1.
    method : {"expansion_shrink", "expansion", "swap", "icm"}, default="expansion_shrink"
        The kind of move. ``"expansion"`` lets any pixels take a label alpha;
        ``"expansion_shrink"`` also lets those that have alpha take alpha + 1; ``"swap"`` exchanges
        two labels among their pixels; ``"icm"`` changes one pixel.
    init : array-like of int of shape (height, width), default=None
        The labelling to start from. None means each pixel's cheapest label.
    max_sweeps : int, default=None
        The most rounds over all moves. None means until nothing changes.

    Returns
    -------
    EnergyResult
        The labels and their energy.

    Examples
    --------
    >>> from sklearn_hybrid import minimize_energy
    >>> unary = [[[0, 3], [1, 0], [0, 3]]]
    >>> minimize_energy(unary, [[0, 1], [1, 0]]).labels
    array([[0, 0, 0]])
    """
    if not isinstance(method, str) or method not in SEARCHES:
        raise ValueError(f"method must be one of {list(SEARCHES)}; got {method!r}.")
    if max_sweeps is not None:
        check_scalar(max_sweeps, "max_sweeps", Integral, min_val=0)
    unary = _check_costs(unary, "unary", may_forbid=True)
    if unary.ndim != 3 or not unary.size:
        raise ValueError(
            f"unary must have a non-empty shape (height, width, n_labels); got {unary.shape}."
        )
    height, width, n_labels = unary.shape
    pairwise = _check_costs(pairwise, "pairwise")
    if pairwise.shape != (n_labels, n_labels):
        raise ValueError(
            f"pairwise must have shape {(n_labels, n_labels)}, since unary has {n_labels} labels; "
            f"got {pairwise.shape}."
        )
    weights = np.ones((1, 1)) if edge_weights is None else _pack(edge_weights, height, width)
    labels = _first_labels(unary, init)
    costs = grid_costs(unary, pairwise, weights)
    return search(costs, labels, method, max_sweeps)


def grid_costs(unary: Array, pairwise: Array, weights: Array) -> GridCosts:
    """Arrange costs for the kernels. `weights` has one row or one an edge; likewise for labels."""
    height, width, n_labels = unary.shape
    if height * width > _MAX_PIXELS:
        raise ValueError(f"{height} x {width} pixels are more than the limit of {_MAX_PIXELS}.")
    return GridCosts(
        unary=frozen(unary, np.float64).reshape(-1, n_labels),
        tables=frozen(np.stack([pairwise, pairwise, pairwise.T, pairwise.T]), np.float64),
        weights=frozen(weights, np.float64).ravel(),
        edge_step=weights.shape[1] if weights.shape[0] > 1 else 0,
        label_step=int(weights.shape[1] > 1),
        links=grid_links(height, width),
        width=width,
    )


def search(
    costs: GridCosts, start: Array, method: str, max_sweeps: int | None = None
) -> EnergyResult:
    """Lower the energy from the label image `start`."""
    labels = start.astype(np.int32, order="C").ravel()
    energies = [total_energy(costs, labels)]
    for _ in itertools.islice(sweeps(costs, labels, method), max_sweeps):
        energies.append(total_energy(costs, labels))
    converged = max_sweeps is None or len(energies) <= max_sweeps
    image = labels.astype(np.intp).reshape(start.shape)
    return EnergyResult(image, energies[-1], np.array(energies), bool(converged))


def _check_costs(values: ArrayLike, name: str, may_forbid: bool = False) -> Array:
    costs = np.asarray(values)
    if costs.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got dtype {costs.dtype}.")
    costs = np.asarray(costs, np.float64, order="C")
    low, high = costs.min(initial=0.0), costs.max(initial=0.0)
    if np.isnan(low):
        raise ValueError(f"{name} contains NaN.")
    if may_forbid and high == np.inf:
        high = costs.max(initial=0.0, where=costs != np.inf)
    if max(-low, high) > _LARGEST_COST:
        raise ValueError(
            f"{name} contains {low if -low > high else high}, beyond ±{_LARGEST_COST}. "
            "Only unary costs may be infinite: +inf forbids a label."
        )
    return costs


def _pack(edge_weights: tuple[ArrayLike, ArrayLike], height: int, width: int) -> Array:
    if not isinstance(edge_weights, tuple | list) or len(edge_weights) != 2:
        raise ValueError("edge_weights must be a pair: (vertical weights, horizontal weights).")
    packed = np.zeros((height, width, 2))
    slots = {"vertical": packed[:-1, :, 0], "horizontal": packed[:, :-1, 1]}
    for (name, slot), values in zip(slots.items(), edge_weights, strict=True):
        weights = _check_costs(values, "edge_weights")
        if weights.shape not in ((), slot.shape):
            raise ValueError(
                f"The {name} edge_weights must have shape {slot.shape}; got {weights.shape}."
            )
        slot[...] = weights
    return packed.reshape(-1, 1)


def _first_labels(unary: Array, init: ArrayLike | None) -> Array:
    height, width, n_labels = unary.shape
    labels = unary.argmin(axis=2) if init is None else np.asarray(init)
    if labels.shape != (height, width):
        raise ValueError(f"init must have shape {(height, width)}; got {labels.shape}.")
    if labels.dtype.kind not in "biu" or labels.min() < 0 or labels.max() >= n_labels:
        raise ValueError(f"init must hold integers from 0 to {n_labels - 1}.")
    forbidden = np.isinf(np.take_along_axis(unary, labels[..., None].astype(np.intp), axis=2))
    if forbidden.any():
        row, column, _ = np.argwhere(forbidden)[0]
        which = "every label" if init is None else "the label that init gives"
        raise ValueError(f"unary forbids {which} at pixel ({row}, {column}).")
    return labels
