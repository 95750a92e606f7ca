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
        self._halvings, self._until, self._pause = 0, 0.0, 0.0
        self._seconds = self._delayed = 0.0

    def allowed(self, threads: int) -> int:
        return max(1, threads >> self._halvings) if monotonic() < self._until else threads

    def observe(self, phases: int, seconds: float, delayed: float) -> None:
        """A run took `seconds`, in which its members had no CPU for `delayed` seconds in all."""
        if phases < _LEAST_PHASES:
            return
        self._seconds += seconds
        self._delayed += delayed
        if self._seconds < _EVIDENCE:
            return
        now, crowded = monotonic(), self._delayed > _TOLERATED * self._seconds
        if now >= self._until:  # this was the full number
            self._halvings = 0
            self._pause = min(max(4 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE) if crowded else 0
        if crowded:
            self._halvings, self._until = self._halvings + 1, now + self._pause
        self._seconds = self._delayed = 0.0
