"""Benchmarks of energy minimisation and of the lattice CRF.

    python examples/benchmarks/lattice.py speed      expansion against PyMaxflow
    python examples/benchmarks/lattice.py moves      relative energies of the three kinds of move
    python examples/benchmarks/lattice.py scaling    time and memory up to 2,000 x 2,000 pixels
    python examples/benchmarks/lattice.py training   pixel error and time of the two objectives

The first two read the Middlebury images from the folder that SKLEARN_HYBRID_DATA names, and use a
generated problem without it. Names of problems, or sizes, may follow, to run only those.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import best_time, data_folder, machine, show_seconds
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from sklearn_hybrid import LatticeCRF, minimize_energy

type Array = NDArray[Any]
type Costs = tuple[Array, Array]


def smoothness(n_labels: int, factor: float, power: int, limit: float) -> Array:
    """Return ``factor min(|a - b|^power, limit)``."""
    labels = np.arange(n_labels, dtype=float)
    return factor * np.minimum(np.abs(labels[:, None] - labels) ** power, limit)


def read(name: str) -> Array:
    folder = data_folder()
    assert folder is not None
    return np.asarray(Image.open(folder / "middlebury" / f"{name}.png"), float)


def stereo(name: str, pairwise: Array) -> Costs:
    """A disparity costs the absolute colour difference, summed over channels and cut at 60."""
    left, right = read(f"{name}-imL"), read(f"{name}-imR")
    columns = np.arange(left.shape[1])
    shifted = (right[:, np.maximum(columns - d, 0)] for d in range(len(pairwise)))
    unary = np.stack([np.abs(left - image).sum(axis=2) for image in shifted], axis=2)
    return np.minimum(unary, 60.0), pairwise


def restoration(name: str, pairwise: Array) -> Costs:
    """A grey value costs its squared distance from the input, and nothing under the mask."""
    grey, known = read(f"{name}-input")[..., None], read(f"{name}-mask")[..., None] > 0
    return known * (grey - np.arange(256)) ** 2, pairwise


def regions(rng: np.random.Generator, size: int, n_labels: int, radius: float) -> Array:
    """Return a label image of smooth random regions."""
    fields = rng.standard_normal((n_labels, size, size), np.float32)
    return gaussian_filter(fields, (0, radius, radius)).argmax(axis=0)


def generated(size: int, n_labels: int = 5) -> Costs:
    """Regions whose true label is cheaper by 1 under unit noise, with Potts costs of 0.7."""
    rng = np.random.default_rng(0)
    truth = regions(rng, size, n_labels, 8.0)
    unary = rng.normal(size=(size, size, n_labels)) - np.eye(n_labels)[truth]
    return unary, smoothness(n_labels, 0.7, 1, 1)


MIDDLEBURY = {
    "tsukuba": partial(stereo, "tsukuba", smoothness(16, 20, 1, 1)),
    "venus": partial(stereo, "venus", smoothness(20, 50, 2, 7)),
    "teddy": partial(stereo, "teddy", smoothness(60, 10, 1, 2)),
    "penguin": partial(restoration, "penguin", smoothness(256, 25, 2, 200)),
    "house": partial(restoration, "house", smoothness(256, 5, 2, np.inf)),
}


def problems(names: list[str]) -> Iterator[tuple[str, Costs]]:
    makers: dict[str, Callable[[], Costs]] = {"generated": partial(generated, 500)}
    if data_folder():
        makers = MIDDLEBURY | makers
    if unknown := set(names) - set(makers):
        raise SystemExit(f"No problem {sorted(unknown)}. Available here: {', '.join(makers)}.")
    for name in names or makers:
        yield name, makers[name]()


def clock(function: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def speed(names: list[str]) -> None:
    from maxflow.fastmin import aexpansion_grid

    print("| Problem | PyMaxflow | expansion | Speed-up | Energy ratio | expansion_shrink |")
    for name, (unary, pairwise) in problems(names):
        if (pairwise[:, None] > pairwise[:, :, None] + pairwise).any():
            continue  # PyMaxflow needs a metric
        labels, peer = clock(aexpansion_grid, unary, pairwise)
        reference = minimize_energy(unary, pairwise, init=labels, max_sweeps=0).energy
        expand = partial(minimize_energy, unary, pairwise, method="expansion")
        ours, shrink = best_time(expand), best_time(partial(minimize_energy, unary, pairwise))
        print(
            f"| {name} | {show_seconds(peer)} | {show_seconds(ours)} | {peer / ours:.1f}x "
            f"| {expand().energy / reference:.5f} | {show_seconds(shrink)} |",
            flush=True,
        )


def moves(names: list[str]) -> None:
    print("| Problem | Energy after expansion | swap | expansion | expansion_shrink |")
    for name, costs in problems(names):
        methods = "swap", "expansion", "expansion_shrink"
        energies = [minimize_energy(*costs, method=method).energy for method in methods]
        ratios = " | ".join(f"{1 + (e - energies[1]) / abs(energies[1]):.4f}" for e in energies)
        print(f"| {name} | {energies[1]:,.0f} | {ratios} |", flush=True)


def noisy_regions(
    seed: int, n_images: int, size: int, n_labels: int, radius: float, noise: float
) -> tuple[Array, Array]:
    """Two labels have the grey values -1 and 1; more have colours on a circle of radius 1."""
    rng = np.random.default_rng(seed)
    y = np.array([regions(rng, size, n_labels, radius) for _ in range(n_images)])
    angles = 2 * np.pi * np.arange(n_labels) / n_labels
    colours = np.column_stack([np.cos(angles), np.sin(angles)])[:, : n_labels - 1]
    return rng.normal(colours[y], noise), y


def scaling(names: list[str]) -> None:
    print("| Size | expansion | expansion_shrink | fit | predict, 8 sweeps |")
    for size in map(int, names or (250, 500, 1000, 2000)):
        costs, (X, y) = generated(size), noisy_regions(0, 1, size, 2, 8.0, 1.0)
        crf, cells = LatticeCRF(max_sweeps=8), []
        methods = "expansion", "expansion_shrink"
        calls = [partial(minimize_energy, *costs, method=method) for method in methods]
        for call in *calls, partial(crf.fit, X, y), partial(crf.predict, X):
            tracemalloc.start()
            result = call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            sweeps = f", {len(result.energies)} sweeps" if call in calls else ""
            cells.append(f"{show_seconds(best_time(call))}, {peak / 1e6:.0f} MB{sweeps}")
        print(f"| {size} x {size} | {' | '.join(cells)} |", flush=True)


def training(names: list[str]) -> None:
    objectives = "pseudo_likelihood", "belief_propagation"
    print(f"| Labels | Radius | Noise | {' | '.join(objectives)} |")
    for case in (2, 2, 1), (2, 6, 0.5), (2, 6, 1), (2, 6, 2), (5, 2, 0.5), (5, 6, 0.5), (5, 6, 1):
        train, test = (noisy_regions(seed, 20, 64, *case) for seed in (0, 1))
        cells = []
        for objective in objectives:
            crf, seconds = clock(LatticeCRF(objective=objective).fit, *train)
            cells.append(f"{1 - crf.score(*test):.2%} in {show_seconds(seconds)}")
        print(f"| {' | '.join(map(str, case))} | {' | '.join(cells)} |", flush=True)


def compile_kernels() -> None:
    for method in "swap", "expansion":
        minimize_energy(*generated(20), method=method)
    X, y = noisy_regions(0, 4, 32, 2, 2.0, 1.0)
    for objective in "pseudo_likelihood", "belief_propagation":
        LatticeCRF(objective=objective).fit(X, y).predict(X)


def main() -> None:
    tables = {table.__name__: table for table in (speed, moves, scaling, training)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=tables)
    parser.add_argument("problems", nargs="*")
    arguments = parser.parse_args()
    compile_kernels()
    print(machine("numba", "PyMaxflow"))
    tables[arguments.table](arguments.problems)


if __name__ == "__main__":
    main()
