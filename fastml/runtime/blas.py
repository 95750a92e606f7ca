"""Holding BLAS to one thread. Its threads would change a result's bits, and compete with ours.

threadpoolctl documents two kinds of limit. That of MKL, or of OpenBLAS on OpenMP, belongs to the
thread that sets it. Any other is the whole process's, so the first thread that needs it sets it and
the last lifts it.
"""

import os
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController, get_cached_controller

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5


class single_threaded:
    """Any number of threads may be in such blocks, which may end in any order."""

    def __enter__(self) -> None:
        shared, own = _libraries(get_cached_controller())
        self._hold = _hold
        self._hold.join(shared)
        self._own = own.limit(limits=1) if own.lib_controllers else None

    def __exit__(self, *error: object) -> None:
        if self._own:
            self._own.restore_original_limits()
        self._hold.leave()


def in_this_thread() -> AbstractContextManager:
    """For a worker, whose caller holds the process's limit."""
    _, own = _libraries(get_cached_controller())
    return own.limit(limits=1) if own.lib_controllers else nullcontext()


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
    """The process's limit, and the number of blocks that rely on it.

    threadpoolctl obeys only the thread that last set OpenBLAS's limit, until that is cleared. A
    block of the host program that begins during ours takes that control, and will end by setting
    the 1 that it found. So the limit that we owe is put back only once nobody has control.
    """

    def __init__(self) -> None:
        self.lock, self._blocks, self._waiting = threading.RLock(), 0, False
        self._owed: dict[str, tuple[Any, int]] = {}  # by the library's path

    def join(self, libraries: ThreadpoolController) -> None:
        with self.lock:
            for library in libraries.lib_controllers:
                if (threads := library.get_num_threads()) != 1:
                    self._owed[library.filepath] = library, threads
                    OpenBLASController.clear_controlling_thread(force=True)
                    library.set_num_threads(1)
                    OpenBLASController.clear_controlling_thread()
            self._blocks += 1

    def leave(self) -> None:
        with self.lock:
            try:  # this block counts until it has lifted, in case a signal's handler opens another
                if self._blocks == 1 and not (self.lift() or self._waiting):
                    self._waiting = True
                    threading.Thread(None, self._lift_later, "fastml-blas", daemon=True).start()
            finally:
                self._blocks -= 1

    def lift(self) -> bool:
        """Whether all is put back."""
        for library, threads in list(self._owed.values()):
            now = library.get_num_threads()
            library.set_num_threads(threads if now == 1 else 1)
            if library.get_num_threads() != now:  # we are obeyed
                del self._owed[library.filepath]
                if now != 1:  # the host program's, which has set or ended a limit since
                    library.set_num_threads(now)
            OpenBLASController.clear_controlling_thread()
        return not self._owed

    def _lift_later(self) -> None:
        pause = _FIRST_PAUSE
        while self._waiting:
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
            with self.lock:
                self._waiting = not (self._blocks or self.lift())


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
