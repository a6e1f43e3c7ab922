"""Logistic regression from files larger than the workers' memory.

    python examples/benchmarks/large_data.py [--format parquet] [--folder DIR] [PART ...]

The parts are memory, rounds, passes and peer; by default all run. They write 4.8 GB of
generated rows to a temporary folder, or keep them in DIR. Needs Linux.
"""

import argparse
import contextlib
import functools
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from harness import best_time, machine, show_seconds
from sklearn.callback import FitCallback

from sklearn_hybrid import HybridLogisticRegression
from sklearn_hybrid.solvers import Hybrid

N_FEATURES, ROWS, N_FILES = 50, 50_000, 240
N_WORKERS, LIMIT = 2, 600e6
# The peer gets a part of the files, and room to hold them.
PEER_FILES, PEER_LIMIT = 20, 2e9
GAP = 1e-6
# Iterations of dask-ml's solvers; the table shows the gaps that they reach.
PEER_ITERATIONS = {"newton": 2, "lbfgs": 60}
COLUMNS = [f"x{j}" for j in range(N_FEATURES)]


def make_rows(seed: int, n_rows: int = ROWS) -> tuple[np.ndarray, np.ndarray]:
    """Columns share five factors, and their scales span two decades."""
    model, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    X = rng.standard_normal((n_rows, N_FEATURES))
    X += rng.standard_normal((n_rows, 5)) @ model.standard_normal((5, N_FEATURES))
    y = X @ model.normal(0.0, 0.15, N_FEATURES) + rng.logistic(size=n_rows) > 0.5
    return (X + 1.0) * np.logspace(-1, 1, N_FEATURES), y.astype(np.int8)


def write(folder: Path, kind: str) -> None:
    for k in range(N_FILES):
        if not (path := folder / f"X{k:03}.{kind}").exists():
            X, y = make_rows(k)
            if kind == "npy":
                np.save(folder / f"y{k:03}.npy", y)
                np.save(path, X)
            else:
                pd.DataFrame(X, columns=COLUMNS).assign(y=y).to_parquet(path, use_dictionary=False)


def read(folder: Path, kind: str, n_files: int) -> tuple[Any, Any]:
    if kind == "parquet":
        frame = dd.read_parquet([str(folder / f"X{k:03}.parquet") for k in range(n_files)])
        return frame[COLUMNS], frame["y"]

    def stack(name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        files = [dask.delayed(np.load)(folder / f"{name}{k:03}.npy") for k in range(n_files)]
        return da.concatenate([da.from_delayed(file, shape, dtype) for file in files])

    return stack("X", (ROWS, N_FEATURES), np.float64), stack("y", (ROWS,), np.int8)


@contextlib.contextmanager
def cluster(limit: float) -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(N_WORKERS, threads_per_worker=1, memory_limit=limit, **options) as workers,
        Client(workers) as client,
    ):
        yield client


def timed_fit(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def sent_bytes(dask_worker: Any) -> int:
    return dask_worker.transfer_outgoing_bytes_total


def memory(client: Client, load: Any) -> None:
    print("| Rows | Data | Fit | Per million rows | Passes | Peak memory of a worker |")
    for n_files in (N_FILES // 10, N_FILES // 4, N_FILES // 2, N_FILES):
        model, n_rows = HybridLogisticRegression(), n_files * ROWS
        seconds = timed_fit(model, *load(n_files))
        print(
            f"| {n_rows:,} | {n_rows * N_FEATURES * 8 / 1e9:.1f} GB | {show_seconds(seconds)} "
            f"| {show_seconds(seconds / n_rows * 1e6)} | {model.history_['passes'][-1]:.1f} "
            f"| {max(client.run(peak_bytes).values()) / 1e6:.0f} MB |"
        )


def rounds(client: Client, load: Any) -> None:
    """Time rounds on all the data; partitions of 100 rows leave only the fixed costs."""
    X, y = make_rows(0, 100 * N_FILES)
    tiny = dask.persist(da.from_array(X, (100, -1)), da.from_array(y, 100))
    print("| Partitions | A round | Sent by a worker in a round |")
    for name, data in (("the files", load(N_FILES)), ("100 rows each", tiny)):
        before = client.run(sent_bytes)
        model = HybridLogisticRegression(solver=Hybrid(initial_batch=N_FILES), tol=1e-2)
        history = model.fit(*data).history_
        sent = max(total - before[worker] for worker, total in client.run(sent_bytes).items())
        passes = history["passes"][-1]
        print(
            f"| {N_FILES}, {name} | {show_seconds(history['seconds'][-1] / passes)} "
            f"| {sent / passes / 1e3:.0f} kB |"
        )


class Recorder(FitCallback):
    """A callback that keeps the model of each iteration."""

    def __init__(self) -> None:
        self.models: list[Any] = []

    def on_fit_task_end(self, estimator: Any, context: Any, *, fitted_estimator: Any) -> None:
        if context.task_name == "iteration":
            self.models.append(fitted_estimator)


def losses(X: np.ndarray, y: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    margins = (2.0 * y - 1.0)[:, None] * (X @ coefs.T + intercepts)
    return np.logaddexp(0.0, -margins).sum(axis=0)


def passes(load: Any) -> None:
    """Passes depend on no clock, so these fits run on local threads."""
    n_files = N_FILES // 4
    print("| Solver | Passes to 1e-3 | To 1e-6 | To the end of the fit |")
    for solver in ("hybrid", "lbfgs"):
        model = HybridLogisticRegression(solver=solver, n_jobs=N_WORKERS)
        model.set_callbacks(recorder := Recorder()).fit(*load(n_files))
        coefs = np.vstack([step.coef_ for step in recorder.models])
        intercepts = np.hstack([step.intercept_ for step in recorder.models])
        values = 0.5 * (coefs**2).sum(axis=1)
        values += sum(losses(*make_rows(k), coefs, intercepts) for k in range(n_files))
        # The hybrid fit ends on Newton steps, far closer to the optimum than the gaps asked for.
        if solver == "hybrid":
            optimum = values[-1]
        spent = model.history_["passes"]
        counts = [spent[np.flatnonzero(values <= (1.0 + gap) * optimum)[0]] for gap in (1e-3, GAP)]
        print(f"| {solver} |", *(f"{n:.2f} |" for n in [*counts, spent[-1]]))


def peer(load: Any, solvers: list[str]) -> None:
    from dask_ml.linear_model import LogisticRegression

    rows, labels = map(np.concatenate, zip(*map(make_rows, range(PEER_FILES)), strict=True))

    def objective(model: Any) -> float:
        coef = np.reshape(model.coef_, (1, -1))
        return losses(rows, labels, coef, model.intercept_)[0] + 0.5 * (coef**2).sum()

    optimum = objective(HybridLogisticRegression(tol=1e-12).fit(rows, labels))
    models = {"sklearn-hybrid": HybridLogisticRegression()}
    for name in solvers:
        models[f"dask-ml, {name}"] = LogisticRegression(
            solver=name, max_iter=PEER_ITERATIONS[name], tol=1e-12
        )
    print("| Data | Estimator | Gap | Fit |")
    with cluster(PEER_LIMIT):
        data = load(PEER_FILES)
        if hasattr(data[0], "columns"):
            data = tuple(part.to_dask_array(lengths=True) for part in data)
        # The workers import and load what they need before the clock runs.
        for model in models.values():
            model.fit(*(part[: 2 * ROWS] for part in data))
        for place in ("files", "persisted"):
            if place == "persisted":
                wait(data := dask.persist(*data))
            for name, model in models.items():
                seconds = best_time(functools.partial(model.fit, *data), budget=6.0)
                gap = objective(model) / optimum - 1.0
                print(f"| {place} | {name} | {gap:.0e} | {show_seconds(seconds)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["memory", "rounds", "passes", "peer"])
    parser.add_argument("--format", choices=["npy", "parquet"], default="npy")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--peer-solvers", nargs="+", default=list(PEER_ITERATIONS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    print(machine("dask", "dask-ml", "scikit-learn"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        load = functools.partial(read, folder, options.format)
        write(folder, options.format)
        for part in (memory, rounds):
            if part.__name__ in options.parts:
                # Compiling here spares the workers its time and memory.
                HybridLogisticRegression().fit(*load(4))
                with cluster(LIMIT) as client:
                    HybridLogisticRegression().fit(*load(4))
                    part(client, load)
        if "passes" in options.parts:
            passes(load)
        if "peer" in options.parts:
            peer(load, options.peer_solvers)


if __name__ == "__main__":
    main()
