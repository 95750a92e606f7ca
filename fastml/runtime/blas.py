"""Holding BLAS to one thread. Its threads would change a result's bits, and compete with ours.

threadpoolctl documents two kinds of limit. That of MKL, or of OpenBLAS on OpenMP, belongs to the
thread that sets it. Any other is the whole process's, so the first thread that needs it sets it and
the last lifts it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController, get_cached_controller


@contextmanager
def single_threaded() -> Iterator[None]:
    """Any number of threads may be in such blocks, which may end in any order."""
    shared, _ = _libraries(get_cached_controller())
    hold = _hold
    hold.join(shared)
    try:
        with in_this_thread():
            yield
    finally:
        hold.leave()


@contextmanager
def in_this_thread() -> Iterator[None]:
    """For a worker, whose caller holds the process's limit."""
    _, own = _libraries(get_cached_controller())
    if own.lib_controllers:
        with own.limit(limits=1):
            yield
    else:
        yield


@lru_cache(maxsize=1)
def _libraries(loaded: ThreadpoolController) -> tuple[ThreadpoolController, ThreadpoolController]:
    """Those with one limit for the process, and those with one for each thread."""
    blas = loaded.select(user_api="blas")
    paths: tuple[list[str], list[str]] = [], []
    for library in blas.info():
        api, layer = library["internal_api"], library.get("threading_layer")
        paths[api == "mkl" or (api, layer) == ("openblas", "openmp")].append(library["filepath"])
    return blas.select(filepath=paths[0]), blas.select(filepath=paths[1])


class _Hold:
    """The process's limit, and the number of blocks that rely on it."""

    def __init__(self) -> None:
        self.lock, self._blocks = threading.RLock(), 0
        self._limits: dict[ThreadpoolController, Any] = {}  # another, if a BLAS loads meanwhile

    def join(self, libraries: ThreadpoolController) -> None:
        with self.lock:
            if libraries not in self._limits:
                with _control_of_openblas():
                    self._limits[libraries] = libraries.limit(limits=1)
            self._blocks += 1

    def leave(self) -> None:
        with self.lock:
            self._blocks -= 1
            if not self._blocks:
                self.lift()

    def lift(self) -> None:
        while self._limits:
            libraries, limit = self._limits.popitem()
            # Any other number is the host program's, which has set or ended a limit since.
            if all(library.num_threads == 1 for library in libraries.lib_controllers):
                with _control_of_openblas():
                    limit.restore_original_limits()


@contextmanager
def _control_of_openblas() -> Iterator[None]:
    """threadpoolctl obeys only the thread that last set OpenBLAS's limit, until that is cleared."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        yield
    finally:
        OpenBLASController.clear_controlling_thread()


def _start_afresh() -> None:
    """In a forked child, which has none of the threads that held the limit."""
    global _hold
    _hold.lift()
    _hold = _Hold()


_hold = _Hold()
os.register_at_fork(
    before=lambda: _hold.lock.acquire(),
    after_in_parent=lambda: _hold.lock.release(),
    after_in_child=_start_afresh,
)
