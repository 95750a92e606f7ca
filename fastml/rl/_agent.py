"""What all agents share: `fit`, `predict`, and being evaluated."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, snapshot
from fastml._fitting.estimator import Estimator
from fastml._fitting.progress import Pacer
from fastml._storage import needed, optional, private
from fastml.kernels.rl import worlds
from fastml.rl._environments import Environment, open_environment
from fastml.rl._numbers import checked_count
from fastml.rl._spaces import SPACES, Spaces
from fastml.runtime.streams import key_from

DEFAULT_DISCOUNT = 0.99


class Agent(Estimator, ABC):
    """A subclass has the parameters below, and writes `_learn`, `_greedy` and `_play`."""

    _parameter_constraints: ClassVar[dict] = {
        "discount": [Interval(Real, 0, 1, closed="both"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }
    discount: float | None
    n_jobs: int | None
    random_state: Any
    verbose: int
    spaces_: Spaces
    returns_: np.ndarray
    _stores = (private("spaces_", "spaces_", SPACES), *optional("returns_"))
    _signs_of_fit = ("spaces_", "returns_")

    @atomic_fit
    def fit(self, env: Any, steps: int = 100_000, *, max_steps: int | None = None) -> Self:
        """Learn from scratch by acting in `env`.

        Parameters
        ----------
        env : Gymnasium environment, MDP or CompiledEnv
        steps : int
            How many steps to take in all.
        max_steps : int, optional
            Truncates each episode. By default the environment's own limit; if it has none,
            10,000, or for an MDP the larger of 1000 and twice its states.
        """
        steps, environment = checked_count("steps", steps), open_environment(env, max_steps)
        self.spaces_ = environment.spaces
        self._learn(environment, steps, key_from(self.random_state))
        return self

    def predict(self, observation: Any) -> Any:
        """The best action for one observation, or an array of them for a batch."""
        if "spaces_" not in self.__dict__:
            self._require_fitted()
        encoded, single = self.spaces_.encode(observation)
        actions = self.spaces_.decode_actions(self._greedy(encoded))
        return actions.item() if single else actions

    def _discount(self, own: float | None) -> float:
        """The agent's discount, or else an MDP's `own`, or else the default."""
        return float(next(d for d in (self.discount, own, DEFAULT_DISCOUNT) if d is not None))

    @abstractmethod
    def _learn(self, environment: Environment, steps: int, key: int) -> None:
        """Set the fitted attributes, `returns_` among them. `spaces_` is set already."""

    @abstractmethod
    def _greedy(self, encoded: np.ndarray) -> np.ndarray:
        """The number of the best action for each state or row that `Spaces.encode` gave."""

    @abstractmethod
    def _play(self, world: worlds.World, steps: int) -> None:
        """Take the best actions, in compiled code, until `steps` are done or `ready` is false."""


class TabularAgent(Agent):
    """An agent whose `policy_` holds the number of an action for each state."""

    policy_: np.ndarray
    _stores = (*needed("policy_:s"), *optional("q_:sa visits_:sa"))

    def _greedy(self, encoded: np.ndarray) -> np.ndarray:
        return self.policy_[encoded]

    def _play(self, world: worlds.World, steps: int) -> None:
        policy = np.ascontiguousarray(self.policy_, np.int64)
        if policy.shape != (world.n_states,):
            raise ValueError(f"policy_ has shape {policy.shape}, for {world.n_states} states.")
        worlds.follow(world, steps, policy)


def evaluate(
    agent: Agent,
    env: Any,
    episodes: int = 100,
    random_state: Any = None,
    *,
    max_steps: int | None = None,
) -> np.ndarray:
    """Each episode's return, the plain sum of its rewards, when `agent` does not explore.

    `max_steps` is as in `fit`. If neither it nor the environment sets a limit, and an episode has
    to be cut, there is a warning.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an agent of fastml.rl, but is a {type(agent).__name__}.")
    check_is_fitted(agent := snapshot(agent))
    left, environment = checked_count("episodes", episodes), open_environment(env, max_steps)
    if environment.spaces != agent.spaces_:
        raise ValueError(
            f"The agent was fitted with {agent.spaces_}, but the environment has "
            f"{environment.spaces}. Fit it on such an environment, or give that to `fit_log`."
        )
    instance = environment.instance(key_from(random_state))
    now = instance.world.now
    # The agent's own time is unknown, so the first call is short.
    for part in Pacer(100 * environment.seconds_per_step).slices(left * environment.max_steps):
        instance.run(agent._play, part.stop - part.start, episodes=left)
        left -= int(now["recorded"])
        if not left:
            break
    if now["cut"] and not environment.limited:
        warn(
            f"{now['cut']} of {episodes} episodes had not ended after {environment.max_steps} "
            "steps, and were cut there. Pass max_steps to choose the limit."
        )
    return instance.returns()
