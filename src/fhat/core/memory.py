"""A quick refusal, in place of a machine that swaps or a process that is killed."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from fhat.core.errors import DataError


def memory_limit() -> float:
    """Return the bytes that this process may use: the least of the machine's, its container's and its own."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return float(min(limit for limit in limits if limit > 0))


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` in bytes would take most of the memory."""
    if size > 2**27 and size > 0.75 * (limit := memory_limit()):
        raise DataError(
            f"{what} would take {size / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f} GB of memory: {remedy}."
        )
