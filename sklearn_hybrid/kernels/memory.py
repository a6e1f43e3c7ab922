"""The size of the machine, for refusing a job that cannot fit."""

import functools
import math
import os


@functools.cache
def physical_memory() -> float:
    """Return the machine's memory in bytes; infinity if the system does not tell."""
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except AttributeError, ValueError:
        return math.inf


def require_memory(needed: float, subject: str, advice: str) -> None:
    """Refuse a `subject` that needs more bytes than the machine has."""
    if needed > physical_memory():
        raise MemoryError(
            f"{subject} needs about {needed / 1e9:,.1f} GB, which is more than this machine has. "
            + advice
        )
