"""What the agents with a table share."""

from typing import Any

import numpy as np

from fastml._storage import needed, optional
from fastml.kernels.jit import frozen
from fastml.kernels.rl import worlds
from fastml.rl._agent import Agent
from fastml.rl._environments import Environment
from fastml.rl._masks import restricted
from fastml.rl._run import Job, Run
from fastml.runtime.streams import draw

WORLD_STREAM, LEARNER_STREAM = range(2)


class TabularAgent(Agent):
    """An agent whose `policy_` holds the number of an action for each state."""

    policy_: np.ndarray
    q_: np.ndarray
    _stores = (*needed("policy_:s"), *optional("q_:sa visits_:sa"))

    def _admit(self, environment: Environment) -> None:
        super()._admit(environment)
        environment.require_discrete(self)

    def _greedy(self, encoded: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        actions = self.policy_[encoded]
        if masks is None:
            return actions
        others = restricted(self._ranking()[encoded], masks).argmax(axis=1)
        return np.where(masks[np.arange(len(actions)), actions], actions, others)

    def _ranking(self) -> np.ndarray:
        """What chooses where a mask forbids the policy's action."""
        return self.q_ if "q_" in self.__dict__ else np.zeros(self.spaces_.table_shape())

    def _play(self, world: worlds.World, steps: int) -> None:
        follow(world, steps, np.asarray(self.policy_)[None], np.asarray(self._ranking())[None])


def follow(world: worlds.World, steps: int, policy: np.ndarray, q: np.ndarray) -> None:
    """The kernel of that name, once the tables are known to suit the world."""
    if (policy.shape[1:], q.shape) != ((world.n_states,), (*policy.shape, world.n_actions)):
        raise ValueError(
            f"The policy has shape {policy.shape[1:]} and its q {q.shape[1:]}, but the environment "
            f"has {world.n_states} states and {world.n_actions} actions."
        )
    tables = np.ascontiguousarray(policy, np.int64), np.ascontiguousarray(q, np.float64)
    worlds.follow(world, steps, *map(frozen, tables))


class TabularRun(Run):
    """`q` and `visits` are the tables that it goes on from, or None."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.q = self.visits = known = None
        if job.earlier:
            self.q, self.visits = self.earlier("q_", np.float64), self.earlier("visits_", np.int64)
            if (self.visits < 0).any() or (np.isnan(self.q) | (self.q == np.inf)).any():
                raise ValueError("visits_ must not be negative, and q_ must be finite or -inf.")
            usable = self.q > -np.inf
            met = self.visits.any(axis=1, keepdims=True) | ~usable.all(axis=1, keepdims=True)
            known = usable & met
        self.note_masks(known)
        self.instance = job.environment.instance(draw(job.key, WORLD_STREAM), self.offered)

    def earlier(self, name: str, dtype: Any) -> np.ndarray:
        """A copy of one of the agent's tables."""
        shape = self.environment.spaces.table_shape()
        if np.shape(table := self.job.earlier.get(name, ())) != shape:
            raise ValueError(f"partial_fit needs the agent's {name}, of shape {shape}.")
        return np.array(table, dtype, order="C")
