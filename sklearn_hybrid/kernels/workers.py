"""Threads that take one task at a time, and stay awake for a moment after it.

Waking a sleeping thread takes about 50 microseconds, twice for each task. Within a fit the next
task is seldom further off than a few times that, so both sides watch a counter before they sleep.
"""

import itertools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import HAS_PAUSE, Array, borrowing_kernel

# Looks at a counter before sleeping: about a third of a millisecond.
_LOOKS = 16_000
# Tasks for which nobody watches, after one that its caller had to run.
_WARY_TASKS = 8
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
    """A task that is offered to a worker. `watchful` says that each of the two has a core."""

    def __init__(self, task: Callable[[], Any], watchful: bool) -> None:
        try:
            self._worker = worker = _idle.pop()
        except IndexError:
            self._worker = worker = _Worker()
        worker.wary -= 1
        self.looks = _LOOKS if watchful and worker.wary < 0 else 0
        self._tasks = [task]  # whoever pops it runs it
        self._result: Any = None
        self._error: BaseException | None = None
        self._finished = threading.Lock()
        self._finished.acquire()
        self._number = worker.offer(self)

    def run(self) -> bool:
        """Run the task, unless the other side has taken it."""
        try:
            task = self._tasks.pop()
        except IndexError:
            return False
        try:
            self._result = task()
        except BaseException as error:
            self._error = error
        self._finished.release()
        return True

    def wait(self) -> None:
        worker = self._worker
        if self.run():
            # The worker got no core in time, so the machine is busy and watching would do harm.
            worker.wary = _WARY_TASKS
        else:
            _await_count(worker.counts, -1, _DONE, self._number, self.looks)
            self._finished.acquire()
        _idle.append(worker)

    def result(self) -> Any:
        """Return what the task did, after `wait`."""
        result, self._result = self._result, None
        if self._error is not None:
            raise self._error
        return result


class _Worker:
    def __init__(self) -> None:
        self.counts = np.zeros(2 * _DONE, np.int64)
        self.wary = self._offered = 0
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        _await_count(self.counts, -1, _DONE, 0, 0)  # loads the kernel on the caller's thread
        threading.Thread(target=self._serve, name="sklearn_hybrid", daemon=True).start()

    def offer(self, job: Job) -> int:
        self._offered += 1
        self._jobs.put(job)
        self.counts[_GIVEN] = self._offered
        return self._offered

    def _serve(self) -> None:
        for following in itertools.count(2):
            job = self._jobs.get()
            job.run()
            _await_count(self.counts, _DONE, _GIVEN, following, job.looks)


_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
