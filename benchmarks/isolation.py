"""A command in a process group of its own, within limits on memory and time.

Memory is watched rather than capped by `RLIMIT_AS`, which counts address space: thread stacks,
malloc's arenas and the peers' mappings reserve many times what they use.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from fastml.bench.table import duration
from fastml.runtime import cgroups

# A look at the process tree takes about a millisecond of a core that is being timed.
_POLL_SECONDS = 0.25

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Limits(NamedTuple):
    memory: float  # resident bytes, of the process and its descendants
    seconds: float


class Outcome(NamedTuple):
    failure: str | None
    seconds: float
    peak_memory: int


def run(command: Sequence[str], limits: Limits, log: Path, cwd: Path) -> Outcome:
    """Nothing that the command starts outlives this call. Its output goes to `log`."""
    start, peak, failure = time.monotonic(), 0, None
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=cwd, process_group=0
        ) as child,
    ):
        try:
            while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
                peak = max(peak, _resident(child.pid))
                if peak > limits.memory:
                    failure = f"exceeded {limits.memory / 1e9:.3g} GB of memory"
                elif time.monotonic() - start > limits.seconds:
                    failure = f"exceeded {duration(limits.seconds)}"
                if failure:
                    os.killpg(child.pid, signal.SIGKILL)
                    ended = os.wait4(child.pid, 0)
                    break
                time.sleep(_POLL_SECONDS)
            _, status, usage = ended
            child.returncode = os.waitstatus_to_exitcode(status)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # the group is empty
                os.killpg(child.pid, signal.SIGKILL)
    peak = max(peak, usage.ru_maxrss * _MAXRSS_BYTES)  # which may have come between two looks
    return Outcome(failure or _cause(child.returncode), time.monotonic() - start, peak)


def end_with_parent() -> None:
    """For the command to call. Its input closes when `run`'s process ends, however abruptly."""

    def watch() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    if os.getpgrp() == os.getpid() and not os.isatty(0):
        threading.Thread(target=watch, daemon=True).start()


def physical_memory() -> int:
    """The machine's bytes, or the container's if it has fewer."""
    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def _resident(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def _cause(code: int) -> str | None:
    if code < 0:
        return f"died of {signal.Signals(-code).name}"
    return f"exited with status {code}" if code else None
