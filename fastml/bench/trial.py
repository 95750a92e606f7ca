"""One workload raced against its reference, its limit and any peers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml.bench.race import ROUNDS, Contender, Race
from fastml.bench.workload import Workload
from fastml.runtime.cpu import usable_cores

# A peer's variant is not timed again once it is this many times slower than the fastest, and by
# so many seconds more: on its first call, more than any of them takes to compile.
_OUTCLASSED = 1.5
_SECONDS_BEHIND = {"first": 10.0, "best": 1.0}

# A first call this long, and within this factor of the best, was warm: it counts as a round.
_LONG_SECONDS = 1.0
_WARM = 1.1


@dataclass(frozen=True)
class Result:
    """The best times of a trial, in seconds. Each list has an entry for each of `threads`."""

    name: str
    threads: list[int]
    seconds: list[float]
    cold_start: float  # what the first call took beyond the best
    rivals: dict[str, float]  # the reference and the peers
    measure: str
    scores: dict[str, float]
    limit: str
    unit: str
    work: float
    peak_rates: list[float]  # in units a second

    def speedup(self, rival: str = "reference") -> float:
        return self.rivals[rival] / self.seconds[-1]

    @property
    def scaling(self) -> float:
        return self.seconds[0] / self.seconds[-1]

    @property
    def limit_scaling(self) -> float:
        return self.peak_rates[-1] / self.peak_rates[0]

    @property
    def share_of_limit(self) -> float:
        return self.work / self.seconds[-1] / self.peak_rates[-1]


class Trial:
    """Raises ValueError, before anything is timed, unless all answers are equally good."""

    def __init__(self, workload: Workload, data: Any, peers: Mapping[str, Contender]) -> None:
        self._workload, self._limit = workload, workload.limit(data)
        self._threads, self._peers = thread_counts(usable_cores()), list(peers)
        reference = {"reference": workload.reference(data)} if workload.with_reference else {}
        self._rivals = {**reference, **peers}
        ours = {("fastml", n): workload.ours(data, n) for n in self._threads}
        probes = {
            ("limit", n): Contender(partial(self._limit.probe, n), float) for n in self._threads
        }
        self.race = Race({**ours, **probes, **self._rivals})

        scores = self.race.scores
        if not np.ptp([scores[name] for name in (*ours, *self._rivals)]) <= workload.spread:
            listed = ", ".join(f"{name} {score:.4f}" for name, score in self._scores().items())
            raise ValueError(
                f"The {workload.measure} on {workload.name} differs by more than "
                f"{workload.spread} ({listed}), so its times would mean nothing."
            )

    def round(self) -> None:
        for call, behind in _SECONDS_BEHIND.items():
            seconds = {name: getattr(self.race, call)[name] for name in self._peers}
            for name in seconds:
                if np.inf > seconds[name] > _OUTCLASSED * min(seconds.values()) + behind:
                    self.race.retire(name)
        self.race.round()

    def last_round(self) -> None:
        """Only for those whose first call does not stand in for it."""
        for name, first in self.race.first.items():
            if _LONG_SECONDS < first < _WARM * self.race.best[name]:
                self.race.retire(name)
        self.round()

    def result(self) -> Result:
        race, threads = self.race, self._threads
        return Result(
            name=self._workload.name,
            threads=threads,
            seconds=[race.best["fastml", n] for n in threads],
            cold_start=max(0.0, race.first["fastml", 1] - race.best["fastml", 1]),
            rivals={name: race.best[name] for name in self._rivals},
            measure=self._workload.measure,
            scores=self._scores(),
            limit=self._limit.name,
            unit=self._limit.unit,
            work=float(self._limit.work),
            peak_rates=[race.scores["limit", n] / race.best["limit", n] for n in threads],
        )

    def _scores(self) -> dict[str, float]:
        scores = self.race.scores
        rivals = {name: scores[name] for name in self._rivals}
        return {"fastml": scores["fastml", self._threads[-1]], **rivals}


def measure(workload: Workload, data: Any, peers: Mapping[str, Contender]) -> Result:
    with workload.surroundings():
        trial = Trial(workload, data, peers)
        for _ in range(ROUNDS - 1):
            trial.round()
        trial.last_round()
    return trial.result()


def thread_counts(cores: int) -> list[int]:
    """The powers of two below `cores`, and `cores`."""
    return [*(1 << power for power in range((cores - 1).bit_length())), cores]
