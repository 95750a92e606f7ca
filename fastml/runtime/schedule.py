"""How long a call would take if each of its threads had a core: `fastml bench --parallelism`.

While a `Schedule` records, every piece, phase and serial stretch is timed in CPU time, so the
machine needs no more cores than it has. The model ignores memory bandwidth, and takes a Python
piece to hold the GIL only as long as `cost.overhead` says.
"""

import heapq
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import perf_counter, thread_time

from fastml.runtime import blas, cost, sharing

_RUNTIME = Path(__file__).parent


class Schedule:
    """Modelled seconds, by the line of code that started a team."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.parallel: defaultdict[str, float] = defaultdict(float)
        self.serial: defaultdict[str, float] = defaultdict(float)  # what came before each
        self.longest_serial = 0.0, ""
        self._place, self._resumed = "", thread_time()

    @property
    def seconds(self) -> float:
        return sum(self.parallel.values()) + sum(self.serial.values())

    @contextmanager
    def region(self) -> Iterator[None]:
        """Around a team's work. Teams within it get one thread, so that all work is counted."""
        self._end_stretch(thread_time(), _callers_line())
        token = current.set(None)
        try:
            with sharing.one_core():
                yield
        finally:
            current.reset(token)
            self._resumed = thread_time()

    def add_phases(self, threads: int, phases: int, span: float, native: bool) -> None:
        """`span` is the sum of each phase's slowest member."""
        self._add(span + cost.overhead(threads, phases, 0 if native else threads))

    def add_pieces(self, threads: int, seconds: Sequence[float], setup: float | None) -> None:
        """Each goes to the thread that is free first. Python threads each pay for their `setup`."""
        free = [0.0] * threads
        for piece in seconds:
            heapq.heapreplace(free, free[0] + piece)
        if setup is None:
            self._add(max(free) + cost.overhead(threads))
        else:
            started = setup + max(free) + cost.overhead(threads, python_calls=threads)
            self._add(max(started, cost.overhead(threads, python_calls=threads + len(seconds))))

    def _add(self, seconds: float) -> None:
        self.parallel[self._place] += seconds

    def _end_stretch(self, now: float, place: str) -> None:
        self._place = place
        self.serial[place] += now - self._resumed
        self.longest_serial = max(self.longest_serial, (now - self._resumed, place))


current: ContextVar[Schedule | None] = ContextVar("schedule", default=None)


def clock() -> float:
    """Seconds that have passed, or that would have on the machine which is being modelled."""
    model = current.get()
    return model.seconds + thread_time() - model._resumed if model else perf_counter()


@contextmanager
def recording(cores: int) -> Iterator[Schedule]:
    with blas.single_threaded():
        token = current.set(schedule := Schedule(cores))
        try:
            yield schedule
        finally:
            current.reset(token)
            schedule._end_stretch(thread_time(), "the end")


def _callers_line() -> str:
    for frame, line in traceback.walk_stack(None):
        path = Path(frame.f_code.co_filename)
        if path.parent != _RUNTIME and path.is_relative_to(_RUNTIME.parent):
            return f"{path.relative_to(_RUNTIME.parent)}:{line}"
    return "the caller"
