"""What the benchmarks share: the data folder, the clock, and the description of the machine."""

import importlib.metadata
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

# Idle worker threads of BLAS and OpenMP spin for a moment; the next contender must not pay for it.
_SETTLE_SECONDS = 0.15


def data_folder() -> Path | None:
    """Return the folder of real data sets that SKLEARN_HYBRID_DATA names, if any."""
    name = os.environ.get("SKLEARN_HYBRID_DATA")
    return Path(name) if name else None


def best_time(call: Callable[[], object], budget: float = 0.6, most: int = 50) -> float:
    """Return the least seconds of up to `most` calls, repeated until `budget` seconds are spent."""
    time.sleep(_SETTLE_SECONDS)
    times: list[float] = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def show_seconds(seconds: float) -> str:
    if seconds >= 1.0:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def machine(*packages: str) -> str:
    """Describe the processor and the versions of `packages`."""
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        lines = [line for line in info.read_text().splitlines() if line.startswith("model name")]
        processor = lines[0].partition(": ")[2] if lines else processor
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {v}" if (v := version(name)) else f"no {name}" for name in packages]
    return f"{processor}, {os.cpu_count()} cores; {', '.join(versions)}"
