"""How the default fit compares with our other solvers, and how it scales with threads and rows."""

import time
import tracemalloc
from collections.abc import Callable
from functools import cache, partial

from cases import GENERATED, lasso, logistic, ridge
from generated import documents, gaussian, one_hot
from harness import best_time
from racing import GAP, Cell, Race, duel
from tasks import Task

BY_ROWS: dict[str, Callable[[int], Task]] = {
    "logistic, 50 features": lambda n: logistic(gaussian(n, 50)),
    "logistic, 5 classes": lambda n: logistic(gaussian(n, 30), n_classes=5),
    "logistic, one-hot": lambda n: logistic(one_hot(n)),
    "L1 logistic, text": lambda n: logistic(documents(n // 4, 50_000), 1e4 / n, 2, "l1-logistic"),
    "ridge, 50 features": lambda n: ridge(gaussian(n, 50)),
    "lasso, 50 features": lambda n: lasso(gaussian(n, 50), 1000),
}
FEWER_ROWS = 100_000
# Cases whose passes are bound by arithmetic, not by memory.
BY_THREADS = ("logistic, 100 classes", "logistic, 3 classes", "ridge, correlated", "ridge, wide")


def _against_named(name: str) -> list[Race]:
    task = GENERATED[name]()
    default = task.fit(task.ours())
    optimum, seconds = task.objective(default), best_time(partial(task.fit, default), 0.1)
    found = []
    for solver, patience in (("newton", 1), ("lbfgs", 5)):
        model = task.fit(task.ours(solver=solver, max_iter=2))
        # A solver that needs many more iterations cannot win, and is not waited for.
        model.set_params(max_iter=10 + patience * len(default.history_["step"]))
        start = time.perf_counter()
        task.fit(model)
        close = time.perf_counter() - start < 2.0 * seconds
        if close and task.objective(model) <= optimum * (1.0 + GAP):
            result = duel(partial(task.fit, default), f"our {solver}", partial(task.fit, model))
            found.append(result._replace(note=name))
    return found


@cache
def _closest() -> list[Race]:
    races = [race for name in GENERATED for race in _against_named(name)]
    return sorted(races, key=lambda race: race.peer_seconds / race.seconds)


def by_threads(name: str) -> Race:
    task = GENERATED[name]()
    one, two = (partial(task.fit, task.fit(task.ours(n_jobs=k))) for k in (1, 2))
    return duel(two, "one thread", one)


def _cost(task: Task) -> tuple[float, int]:
    model = task.fit(task.ours())
    seconds = best_time(partial(task.fit, model))
    tracemalloc.start()
    task.fit(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def by_rows(name: str) -> Race:
    small, large = (_cost(BY_ROWS[name](n)) for n in (FEWER_ROWS, 10 * FEWER_ROWS))
    memory = f"{large[1] / small[1]:.1f} times the memory"
    return Race(large[0], "ten fits of a tenth", 10 * small[0], memory)


SOLVERS: dict[str, Cell] = {
    f"{place} of the generated fits": lambda k=k: _closest()[k]
    for k, place in enumerate(("worst", "second worst", "third worst"))
}
THREADS: dict[str, Cell] = {f"threads: {name}": partial(by_threads, name) for name in BY_THREADS}
ROWS: dict[str, Cell] = {f"rows: {name}": partial(by_rows, name) for name in BY_ROWS}
