"""Copies of an environment that gather a rollout side by side, each with a collector of its own."""

from functools import partial
from time import thread_time
from typing import Any

import numpy as np

from fastml.kernels.rl.learners import converse
from fastml.kernels.rl.worlds import World
from fastml.rl._neural_run import NeuralRun
from fastml.runtime import pieces, team
from fastml.runtime.streams import draw


class Copies:
    """Step t of the run belongs to copy t % n, so no result depends on which thread takes it."""

    def __init__(self, run: NeuralRun, collectors: list, key: int) -> None:
        environment, count = run.environment, len(collectors)
        self._agent, self._collectors, self._parallel = run.agent, collectors, environment.parallel
        self._instances = [environment.instance(draw(key, at), run.offered) for at in range(count)]
        self._rows = [run.layout.new_row() for _ in range(count)]
        self._rewound = [True] * count
        self._ended: list[np.ndarray] = []
        self._seconds = environment.seconds_per_step + run.network._graph.forward_seconds

    @property
    def steps(self) -> int:
        return sum(instance.steps for instance in self._instances)

    @property
    def masked(self) -> bool:
        return any(instance.masked for instance in self._instances)

    @property
    def occupy_environment(self) -> bool:
        return not self._parallel and self._instances[0].running

    def ended(self) -> list[np.ndarray]:
        """The returns, by rollout and within that by copy."""
        return self._ended + [part for instance in self._instances for part in instance.ended]

    def rewind(self) -> None:
        """Begin a rollout."""
        for at, instance in enumerate(self._instances):
            self._collectors[at].rewind()
            self._ended += instance.ended
            instance.ended, self._rewound[at] = [], True

    def advance(self, goal: int, episodes: int | None) -> None:
        """Only the clock can tell how many threads a user's step repays."""
        count, steps = len(self._instances), goal - self.steps
        threads = team.threads_for(self._agent.n_jobs, steps * self._seconds)
        spent = pieces.each(partial(self._advance, goal, episodes), range(count), threads)
        self._seconds = sum(spent) / steps

    def _advance(self, goal: int, episodes: int | None, at: int) -> float:
        began, instance = thread_time(), self._instances[at]
        if steps := len(range(at, goal, len(self._instances))) - instance.steps:
            instance.run(self._converse, steps, at, episodes=episodes)
        return thread_time() - began

    def _converse(self, world: World, steps: int, at: int) -> Any:
        afresh, self._rewound[at] = self._rewound[at], False
        if not converse(world, steps, self._collectors[at].handle, self._rows[at], afresh):
            raise self._agent._diverged()
