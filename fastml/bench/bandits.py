"""Workloads of the bandits."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastml import rl
from fastml.bench.inputs import Source
from fastml.bench.limits import Limit, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.reference.rl import bandits


@dataclass(frozen=True)
class Arms:
    """For each run, Bernoulli arms with means drawn uniformly."""

    runs: int
    arms: int

    def __call__(self, source: Source) -> np.ndarray:
        return np.random.default_rng(0).random((source.rows(self.runs), self.arms))


@dataclass(frozen=True)
class Simulation(Workload):
    """The regret curves of a kind of bandit. The reference plays all runs at once in NumPy."""

    measure: ClassVar[str] = "regret a step"

    bandit: Any
    twin: bandits.Scorer
    steps: int = 1000

    def ours(self, data: np.ndarray, n_jobs: int | None) -> Contender:
        bandit = self.bandit(data.shape[1], random_state=0)
        return Contender(
            lambda: bandit.simulate(data, self.steps, every=1, n_jobs=n_jobs).curves, self._score
        )

    def reference(self, data: np.ndarray) -> Contender:
        return Contender(
            lambda: bandits.play(self.twin, data, self.steps, np.random.default_rng(1))[0],
            self._score,
        )

    def limit(self, data: np.ndarray) -> Limit:
        """A multiply-add for each score. Random numbers and comparisons are not counted."""
        return fma_peak(2 * data.size * self.steps)

    def _score(self, curves: np.ndarray) -> float:
        return float(curves[:, -1].mean() / self.steps)


_TESTBED = Arms(2000, 10)

WORKLOADS = [
    Simulation(
        "bandit_greedy", _TESTBED, rl.EpsilonGreedy, bandits.epsilon_greedy(0.1), spread=0.01
    ),
    Simulation("bandit_ucb", _TESTBED, rl.UCB, bandits.upper_bound(2**0.5), spread=0.01),
    Simulation(
        "bandit_thompson", _TESTBED, rl.ThompsonSampling, bandits.beta_posterior(1, 1), spread=0.01
    ),
    Simulation("bandit_odd", Arms(7, 101), rl.UCB, bandits.upper_bound(2**0.5), spread=0.01),
]

DEMOS: list[Workload] = []
