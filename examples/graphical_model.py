"""A sparse Gaussian graphical model, solved through its dual by projected quasi-Newton.

    python examples/graphical_model.py [picture.png]

The precision matrix K minimises ``-log det K + tr(S K) + penalty(K)``. The dual is to maximise
``log det(S + W)`` over a simple set, and then ``K = (S + W)⁻¹``. For an L1 penalty the set is a
box; for a penalty on the norms of blocks, it is a ball for each block.

The data are the protein levels of Sachs et al. (2005) if SKLEARN_HYBRID_DATA names the data folder,
and otherwise scikit-learn's wine data.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.covariance import GraphicalLasso
from sklearn.datasets import load_wine

from sklearn_hybrid import minimize
from sklearn_hybrid.operators import Box, GroupL2Ball, Operator

type Array = NDArray[Any]
ALPHA = 0.2


def load() -> tuple[Array, list[str], Array]:
    """Return the data, and the name and the type of each variable."""
    if folder := os.environ.get("SKLEARN_HYBRID_DATA"):
        cells = np.loadtxt(Path(folder, "sachs", "continuous.csv.gz"), str, delimiter=",")
        # Raf and Mek; the phospholipid pathway; Erk, Akt and PKA; PKC and its stress kinases.
        types = np.repeat([0, 1, 2, 3], [2, 3, 3, 3])
        return np.log(cells[1:].astype(float)), list(cells[0]), types
    wine = load_wine()
    return wine.data, [name[:10] for name in wine.feature_names], np.arange(13) // 4


def precision(S: Array, constraint: Operator) -> Array:
    """Solve the dual, whose variables are the entries of W above its diagonal of zeros."""
    above = np.triu_indices(len(S), 1)

    def covariance(w: Array) -> Array:
        W = np.zeros_like(S)
        W[above] = w
        return S + W + W.T

    def dual(w: Array) -> tuple[float, Array]:
        values, vectors = np.linalg.eigh(covariance(w))
        # A negative eigenvalue gives NaN, from which the line search backs away.
        return -np.log(values).sum(), -2 * ((vectors / values) @ vectors.T)[above]

    result = minimize(dual, np.zeros(len(above[0])), jac=True, operator=constraint, tol=1e-14)
    print(f"{type(constraint).__name__}: {result.nfev} evaluations. {result.message}")
    return np.linalg.inv(covariance(result.x))


def main(path: str = "graphical_model.png") -> None:
    X, names, types = load()
    S, (i, j) = np.corrcoef(X.T), np.triu_indices(X.shape[1], 1)

    by_entry = precision(S, Box(-ALPHA, ALPHA))
    peer = GraphicalLasso(ALPHA, covariance="precomputed", tol=1e-10, enet_tol=1e-12).fit(S)
    print(f"Largest difference from GraphicalLasso: {np.abs(by_entry - peer.precision_).max():.0e}")

    # One group for each pair of types, whose penalty grows with the root of its size.
    _, blocks, sizes = np.unique(types[i] * len(S) + types[j], False, True, True)
    by_block = precision(S, GroupL2Ball(blocks, 1.5 * ALPHA * np.sqrt(sizes)))

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = {"L1 penalty": by_entry, "Group penalty": by_block}
    for axes, (title, K) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        partial = np.eye(len(K)) - K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))
        edges = np.ma.masked_inside(partial, -1e-6, 1e-6)
        image = axes.imshow(edges, cmap="coolwarm", vmin=-0.4, vmax=0.4)
        axes.set_title(f"{title}: {edges.count() // 2} edges")
        axes.set_xticks(range(len(K)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(len(K)), names, parse_math=False)
        for border in np.flatnonzero(np.diff(types)) + 0.5:
            axes.axhline(border, color="k", linewidth=0.5)
            axes.axvline(border, color="k", linewidth=0.5)
    figure.colorbar(image, label="Partial correlation; white is zero", extend="both")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
