"""Timing on a noisy machine: contenders take turns, and each keeps its best call."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

ROUNDS = 3

# A short job is repeated for this long, so that some call finds the caches and the clock warm.
_TURN_SECONDS = 0.05

# A reference that takes this long is timed once. It has nothing to compile.
_SLOW_SECONDS = 2.0

_NAP_SECONDS = 0.02
_MAX_NAPS = 25


class Contender(NamedTuple):
    run: Callable[[], Any]  # what is timed
    score: Callable[[Any], float]  # the quality of what `run` returned


class Race:
    """Calls each contender once, to compile it and to score its answer. `round` then times it."""

    def __init__(self, contenders: Mapping[Any, Contender]) -> None:
        self._contenders = dict(contenders)
        self.scores: dict[Hashable, float] = {}
        self.first: dict[Hashable, float] = {}
        self.best = dict.fromkeys(contenders, float("inf"))
        for name, (run, score) in contenders.items():
            answer, self.first[name] = _timed(run)
            self.scores[name] = float(score(answer))
        if self.first.get("reference", 0) > _SLOW_SECONDS:
            self.retire("reference")

    def retire(self, name: Hashable) -> None:
        """Call this contender no more. It keeps its best time, the first call's included."""
        self.best[name] = min(self.best[name], self.first[name])
        self._contenders.pop(name, None)

    def round(self) -> None:
        for name, (run, _) in self._contenders.items():
            settle()
            end = time.perf_counter() + _TURN_SECONDS
            calls = [_timed(run)[1]]
            while time.perf_counter() < end:
                calls.append(_timed(run)[1])
            self.best[name] = min(self.best[name], *calls)


def settle() -> None:
    """Sleep until this process is idle: BLAS and OpenMP workers spin on after their call."""
    for _ in range(_MAX_NAPS):
        before = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - before < _NAP_SECONDS / 10:
            return


def _timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    answer = run()
    return answer, time.perf_counter() - start
