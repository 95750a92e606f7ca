"""Refusing a result that memory cannot hold, before the system kills the process for it."""

import os
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """An allocation that cannot succeed, because of what was asked for."""


def require_room(what: str, size: int, cure: str) -> None:
    """`size` is in bytes."""
    if size > memory_limit():
        gigabytes = Decimal(size) / 10**9
        raise TooLargeError(
            f"The result is too large: {what} would take {gigabytes:,.1f} GB, but there is "
            f"{memory_limit() / 1e9:,.1f} GB of memory. {cure}"
        )


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or its container's if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)
