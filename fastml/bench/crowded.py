"""Workloads on a machine whose every core is busy already. The rival is our own `n_jobs=1`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from fastml import nn
from fastml.bench.convolution import GREY, LENET
from fastml.bench.inputs import Images
from fastml.bench.networks import Training, relu
from fastml.bench.sequences import ROWS, Recurrence
from fastml.bench.workload import Workload
from fastml.runtime.cpu import usable_cores

# An orphan gets another parent, so this ends even if its own is killed outright.
_SPIN = """
import os
print(flush=True)
while os.getppid() == {parent}:
    sum(range(100_000))
"""


@contextmanager
def busy_processes(count: int) -> Iterator[list[int]]:
    """Keep so many processes computing, and give their ids."""
    command = [sys.executable, "-I", "-S", "-c", _SPIN.format(parent=os.getpid())]
    with ExitStack() as stack:
        ids = []
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout
            process.stdout.readline()  # it has started
            ids.append(process.pid)
        yield ids


class Crowded(Training):
    @property
    def note(self) -> str:
        return "another process is busy on every core"

    def surroundings(self) -> AbstractContextManager:
        return busy_processes(usable_cores())


class CrowdedRecurrence(Crowded, Recurrence):
    pass


_TARGET: dict[str, Any] = {"min_speedup": 0.8, "with_reference": False}

WORKLOADS = [
    Crowded("crowded", Images(10_000, GREY), LENET, 64, **_TARGET),
    Crowded("crowded_mlp", Images(60_000), relu(256, 128), 128, **_TARGET),
    CrowdedRecurrence("crowded_lstm", Images(5000, ROWS), [nn.LSTM(128)], 64, **_TARGET),
]

DEMOS: list[Workload] = []
