"""Races at equal accuracy."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from harness import best_time
from peers import Maker
from tasks import Task

GAP = 1e-6
# A peer that needs this many times as long as we do is not waited for.
PATIENCE = 25.0


class Race(NamedTuple):
    """With no peer that reaches the gap in time, `peer` is "none" and its time a lower bound."""

    seconds: float
    peer: str
    peer_seconds: float
    note: str = ""  # the shape of the data, or what else the cell found


type Cell = Callable[[], Race]


def duel(ours: Callable[[], object], name: str, peer: Callable[[], object]) -> Race:
    """Time two warm calls in turn, so that both meet the same state of the machine."""
    times = [math.inf, math.inf]
    for _ in range(3):
        times = [min(t, best_time(call, 0.1)) for t, call in zip(times, (ours, peer), strict=True)]
        if sum(times) > 2.5:
            break
    return Race(times[0], name, times[1])


def loosest(fit: Maker, gap: Callable[[Any], float], limit: float) -> tuple[float, float]:
    """Return the seconds and the loosest tolerance, in half-decades, at which the gap is reached.

    Gives up, with infinity, once a tolerance that is still too loose takes over `limit` seconds.
    """

    def timed(tol: float) -> tuple[float, bool]:
        start = time.perf_counter()
        fitted = fit(tol)
        return time.perf_counter() - start, gap(fitted) <= GAP

    tol = 0.1
    seconds, enough = timed(tol)
    # The first call may have compiled or loaded something, so it alone condemns nobody.
    if enough:
        seconds = timed(tol)[0]
    while not enough:
        if tol < 1e-13 or (seconds > limit and tol < 0.1):
            return math.inf, tol
        tol /= 10.0
        seconds, enough = timed(tol)
    if seconds < 1.5 * limit or tol == 0.1:
        looser, enough = timed(3.0 * tol)
        if enough:
            return looser, 3.0 * tol
    return seconds, tol


def race(task: Task, ours: Any, peers: dict[str, Maker]) -> Race:
    """Time the fit of `ours` against that of the fastest of `peers`."""
    optimum = task.objective(task.fit(task.ours(tol=1e-11)))
    gap = task.objective(task.fit(ours)) / optimum - 1.0
    if gap > GAP:
        raise RuntimeError(f"Our gap is {gap:.1e}")
    seconds, shape = best_time(lambda: task.fit(ours), 0.1), "{:,} x {:,}".format(*task.X.shape)
    best, best_seconds, best_tol = "none", PATIENCE * seconds, 0.0
    for name, make in peers.items():
        peer_seconds, tol = loosest(
            lambda tol, make=make: task.fit(make(tol)),
            lambda fitted: task.objective(fitted) / optimum - 1.0,
            best_seconds,
        )
        # Short fits are too noisy to rank by one call.
        if peer_seconds < min(4.0 * best_seconds, 0.5):
            peer_seconds = best_time(lambda make=make, tol=tol: task.fit(make(tol)), 0.1)
        if peer_seconds < best_seconds:
            best, best_seconds, best_tol = name, peer_seconds, tol
    if best == "none":
        return Race(seconds, best, best_seconds, shape)
    found = duel(lambda: task.fit(ours), best, lambda: task.fit(peers[best](best_tol)))
    return Race(min(seconds, found.seconds), best, min(best_seconds, found.peer_seconds), shape)
