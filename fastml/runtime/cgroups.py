"""The limits that Linux's control groups set on this process, as in a container or a batch job."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def cpu_limit() -> float:
    """In cores, perhaps a fraction; infinite if there is none."""
    limits = [math.inf]
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period] if quota > 0:
                limits.append(quota / period)
    return min(limits)


def memory_limit() -> float:
    """In bytes; infinite if there is none."""
    names = "memory.max", "memory.limit_in_bytes"
    files = (group / name for group in _groups("memory") for name in names)
    return min((limit for file in files for limit in _numbers(file)), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all above it, whose limits bind it too."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                mount, group = _MOUNT / (controllers and controller), Path(path.lstrip("/"))
                yield from (mount / level for level in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """None at all if the file is absent, or says "max"."""
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
