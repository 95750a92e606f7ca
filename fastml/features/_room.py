"""Refusing a result that memory cannot hold, before the system kills the process for it."""

import os
from decimal import Decimal
from functools import cache

from fastml.runtime import cgroups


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
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(installed, cgroups.memory_limit()))
