"""Threads for serial kernels that release the GIL.

numba's own parallel back ends kill forked children or abort under concurrent callers. Here a job
is cut into a fixed number of parts whose results come back in order, so sums are reproducible.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from .workers import Job

# Handing a part to a thread takes about 30 microseconds; it must be worth a few times that.
_SECONDS_PER_PART = 8e-5
# Ctrl-C is noticed only between calls of a kernel.
_SECONDS_PER_CALL = 0.25
# The threads of the run in progress. A solver sets it.
n_threads = contextvars.ContextVar("n_threads", default=1)
# The work within a part is not shared out again.
_in_part = contextvars.ContextVar("in_part", default=False)


@functools.cache
def _available_cores() -> int:
    return joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = _available_cores()
    # joblib sets this variable in its workers, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdigit():
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


def part_count(n_threads: int, seconds: float) -> int:
    """Return how many parts pay for a job that takes one thread about `seconds`."""
    n_parts = min(n_threads, int(seconds / _SECONDS_PER_PART))
    return n_parts if n_parts > 1 and not _in_part.get() else 1


def _run_part[T](task: Callable[[int], T], part: int) -> T:
    outside = _in_part.set(True)
    try:
        return task(part)
    finally:
        _in_part.reset(outside)


def run_parts[T](task: Callable[[int], T], n_parts: int) -> list[T]:
    """Return ``[task(0), ..., task(n_parts - 1)]``, computed side by side."""
    if n_parts == 1:
        return [task(0)]
    watchful = n_parts <= _available_cores()
    jobs = [Job(functools.partial(_run_part, task, part), watchful) for part in range(1, n_parts)]
    try:
        first = _run_part(task, 0)
    finally:
        for job in jobs:
            job.wait()
    return [first, *[job.result() for job in jobs]]


def run_slices[T](task: Callable[[int, int], T], size: int, n_parts: int) -> list[T]:
    """Run ``task(start, stop)`` on `n_parts` even slices of ``range(size)``."""
    if n_parts == 1:
        return [task(0, size)]
    return run_parts(lambda k: task(size * k // n_parts, size * (k + 1) // n_parts), n_parts)


def run_rounds(
    task: Callable[[int, int, int], object], size: int, n_parts: int, seconds: float
) -> None:
    """Cover ``range(size)`` with ``task(part, start, stop)``, in calls short enough for Ctrl-C."""
    n_rounds = min(1 + int(seconds / n_parts / _SECONDS_PER_CALL), max(-(-size // n_parts), 1))
    n_calls = n_parts * n_rounds
    if n_calls == 1:
        task(0, 0, size)
        return

    def call(first: int, part: int) -> None:
        task(part, size * (first + part) // n_calls, size * (first + part + 1) // n_calls)

    for first in range(0, n_calls, n_parts):
        run_parts(functools.partial(call, first), n_parts)


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    # Since threadpoolctl 3.8 the first thread to set OpenBLAS's count owns it, and calls from all
    # others are ignored. Here any thread may have to restore it, and none may keep it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _SerialBlas:
    """Context that keeps BLAS on the calling thread: its own threads spin and starve ours.

    The setting is global, so the last of several concurrent fits to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._saved = [(library, library.num_threads) for library in _blas_libraries()]
                for library, _ in self._saved:
                    _set_threads(library, 1)
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                for library, count in self._saved:
                    _set_threads(library, count)


serial_blas = _SerialBlas()
# BLAS starts no threads for fewer entries, and changing its setting takes a tenth of such a fit.
FEW_ENTRIES = 10_000


def _after_fork() -> None:
    serial_blas._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
