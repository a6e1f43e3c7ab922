"""How the default fit compares with our other solvers, and how it scales with threads and rows.

python examples/benchmarks/scaling.py [solvers] [threads] [rows]
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

from cases import GENERATED, lasso, logistic, ridge
from generated import documents, gaussian, one_hot
from harness import best_time, machine
from racing import GAP, duel
from tasks import Task

BY_ROWS: dict[str, Callable[[int], Task]] = {
    "logistic, 50 features": lambda n: logistic(gaussian(n, 50)),
    "logistic, 5 classes": lambda n: logistic(gaussian(n, 30), n_classes=5),
    "logistic, one-hot": lambda n: logistic(one_hot(n)),
    "L1 logistic, text": lambda n: logistic(documents(n // 4, 50_000), 1e4 / n, 2, "l1-logistic"),
    "ridge, 50 features": lambda n: ridge(gaussian(n, 50)),
    "lasso, 50 features": lambda n: lasso(gaussian(n, 50), 1000),
}
ROWS = 100_000
# Cases whose passes are bound by arithmetic, not by memory.
BY_THREADS = ("logistic, 100 classes", "logistic, 3 classes", "ridge, correlated", "ridge, wide")


def against_named_solvers() -> None:
    """Print the default's time over that of the better of "newton" and "lbfgs"."""
    for name, make in GENERATED.items():
        task = make()
        default = task.fit(task.ours())
        optimum, seconds = task.objective(default), best_time(partial(task.fit, default), 0.1)
        times = {}
        for solver in ("newton", "lbfgs"):
            model = task.fit(task.ours(solver=solver, max_iter=2))
            # A solver that needs many more iterations cannot win, and is not waited for.
            model.set_params(
                max_iter=10 + (1 if solver == "newton" else 5) * len(default.history_["step"])
            )
            start = time.perf_counter()
            task.fit(model)
            times[solver] = time.perf_counter() - start
            if task.objective(model) > optimum * (1.0 + GAP):
                del times[solver]
            elif times[solver] < 2.0 * seconds:
                found = duel(partial(task.fit, default), solver, partial(task.fit, model))
                times[solver] = found.peer_seconds * seconds / found.seconds
        best = min(times, key=times.__getitem__, default=None)
        print(f"| {name} | {best} | {seconds / times[best] if best else 0.0:.2f} |", flush=True)


def by_threads() -> None:
    for name in BY_THREADS:
        task = GENERATED[name]()
        one, two = (partial(task.fit, task.fit(task.ours(n_jobs=k))) for k in (1, 2))
        found = duel(two, "one thread", one)
        print(f"| {name} | {found.peer_seconds / found.seconds:.2f} |", flush=True)


def _cost(task: Task) -> tuple[float, int]:
    model = task.fit(task.ours())
    seconds = best_time(partial(task.fit, model))
    tracemalloc.start()
    task.fit(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def by_rows() -> None:
    """Print the factors by which ten times the rows raise the time and the extra memory."""
    for name, make in BY_ROWS.items():
        small, large = _cost(make(ROWS)), _cost(make(10 * ROWS))
        print(f"| {name} | {large[0] / small[0]:.1f} | {large[1] / small[1]:.1f} |", flush=True)


if __name__ == "__main__":
    print(machine("numba"))
    parts = {"solvers": against_named_solvers, "threads": by_threads, "rows": by_rows}
    for part in sys.argv[1:] or parts:
        print(part)
        parts[part]()
