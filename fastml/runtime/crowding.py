"""Shrinking the teams that work in step, while other processes keep their members from the CPUs.

All members wait at each barrier for one that has lost its CPU. Once that takes half of their time,
half as many threads would have been as fast. The full number is tried again later, and ever more
rarely while it keeps failing.
"""

from time import monotonic

CALL = 0.03  # seconds. A team shrinks only between calls, so they should be about this short.

_LEAST_PHASES = 4  # with fewer, a delay costs about what it would cost independent threads
_EVIDENCE = 0.02  # seconds: several of the scheduler's time slices
_TOLERATED = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


class Crowding:
    """It is only advice, so concurrent callers need no lock."""

    def __init__(self) -> None:
        self._limit, self._until, self._pause = 1, 0.0, _FIRST_PAUSE
        self._seconds = self._delayed = 0.0

    def allowed(self, threads: int) -> int:
        return min(threads, self._limit) if monotonic() < self._until else threads

    def observe(self, threads: int, phases: int, seconds: float, delayed: float) -> None:
        """A run took `seconds`, in which its members had no CPU for `delayed` seconds in all."""
        if phases < _LEAST_PHASES:
            return
        self._seconds += seconds
        self._delayed += delayed
        if self._seconds < _EVIDENCE:
            return
        if self._delayed > _TOLERATED * self._seconds:
            self._limit, self._until = threads // 2, monotonic() + self._pause
            self._pause = min(4 * self._pause, _LONGEST_PAUSE)
        elif threads > self._limit:
            self._pause = _FIRST_PAUSE
        self._seconds = self._delayed = 0.0
