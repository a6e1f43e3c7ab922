"""Threads that take one task at a time, and stay awake for a moment after it.

Waking a sleeping thread takes about 50 microseconds, twice for each task. Within a fit the next
task is seldom further off than a few times that, so both sides watch a counter before they sleep.
"""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import HAS_PAUSE, Array, borrowing_kernel

# Looks at a counter before sleeping: about a third of a millisecond.
_LOOKS = 16_000
# The places of the counts of tasks, on cache lines of their own.
_GIVEN, _DONE = 0, 16


@intrinsic
def _look(context: Any, counts: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if HAS_PAUSE:  # leaves the core to its other hardware thread
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), []
            )
        data = context.make_array(counts)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [args[1]]), "acquire", 8)

    return types.int64(counts, types.intp), generate


@borrowing_kernel
def _await_count(counts: Array, raised: int, watched: int, wanted: int, looks: int) -> None:
    """Raise one count, unless `raised` is -1, and watch another. Here the GIL is already free."""
    if raised >= 0:
        counts[raised] += 1
    for _ in range(looks):
        if _look(counts, watched) >= wanted:
            break


class Job:
    """A task that a worker is running. `watchful` says that each of the two has a core."""

    def __init__(self, task: Callable[[], Any], watchful: bool) -> None:
        self._task, self._looks = task, _LOOKS * watchful
        self._result: Any = None
        self._error: BaseException | None = None
        self._finished = threading.Lock()
        self._finished.acquire()
        try:
            worker = _idle.pop()
        except IndexError:
            worker = _Worker()
        self._counts, self._number = worker.counts, worker.give(self)

    def run(self) -> None:
        try:
            self._result = self._task()
        except BaseException as error:
            self._error = error

    def wait(self) -> None:
        _await_count(self._counts, -1, _DONE, self._number, self._looks)
        self._finished.acquire()

    def result(self) -> Any:
        """Return what the task did, after `wait`."""
        if self._error is not None:
            raise self._error
        return self._result


class _Worker:
    def __init__(self) -> None:
        self.counts = np.zeros(2 * _DONE, np.int64)
        self._jobs: list[Job] = []
        self._given = 0
        self._wake = threading.Lock()
        self._wake.acquire()
        _await_count(self.counts, -1, _DONE, 0, 0)  # loads the kernel on the caller's thread
        threading.Thread(target=self._serve, name="sklearn_hybrid", daemon=True).start()

    def give(self, job: Job) -> int:
        self._jobs.append(job)
        self._given = number = self._given + 1
        self._wake.release()
        self.counts[_GIVEN] = number
        return number

    def _serve(self) -> None:
        while True:
            self._wake.acquire()
            _await_count(self.counts, _DONE, _GIVEN, *self._finish(self._jobs.pop()))

    def _finish(self, job: Job) -> tuple[int, int]:
        # In a frame of its own, so that a resting worker holds none of the task's arrays.
        job.run()
        following = self._given + 1
        _idle.append(self)
        job._finished.release()
        return following, job._looks


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
