"""An MDP as an environment: an episode is a function of its key and of the actions taken."""

from typing import Any

import numpy as np

from fastml.reference.mdp.simulation import first_state, transition
from fastml.reference.streams import uniform


class World:
    def __init__(self, simulator: Any, max_steps: int) -> None:
        self._simulator, self._max_steps = simulator, max_steps

    def reset(self, key: int) -> int:
        self._draws, self._age = uniform(key, np.arange(self._max_steps + 1)), 0
        self._state = first_state(self._simulator, self._draws[0])
        return self._state

    def allowed(self) -> bool:
        """An MDP has no masks: a Q of -inf marks what is unavailable."""
        return True

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        """The next state, the reward, and whether the episode is terminated or truncated."""
        self._age += 1
        u = self._draws[self._age]
        self._state, reward, terminated = transition(self._simulator, self._state, action, u)
        return self._state, reward, terminated, not terminated and self._age == self._max_steps
