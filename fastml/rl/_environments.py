"""Gymnasium environments, MDPs and compiled environments behind one interface.

    environment = open_environment(env)
    instance = environment.instance(key)
    instance.run(kernel, steps, *arguments)  # kernel(world, steps, *arguments), again and again
    instance.returns()

`fastml.kernels.rl.worlds` says what such a kernel looks like.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.kernels.jit import frozen
from fastml.kernels.rl import worlds
from fastml.mdp import MDP
from fastml.mdp._wrappers import time_limit
from fastml.rl import _gymnasium
from fastml.rl._numbers import checked_count
from fastml.rl._spaces import Spaces
from fastml.rl.compiled import CompiledEnv
from fastml.runtime import cost
from fastml.runtime.memory import aligned_zeros

# Where nothing else limits an episode. An MDP may rest in a state for good, so it is cut sooner,
# yet late enough for a walk through all of its states.
FALLBACK_STEPS = 10_000
FALLBACK_STEPS_OF_MDP = 1000

_CACHE_LINE = 16  # float64 values, with the neighbouring line that is fetched along


@dataclass(frozen=True)
class Environment:
    """What is known of an environment, and the source of its running copies.

    Attributes
    ----------
    max_steps : int
        No episode is longer. `limited` says whether the user or the environment set it.
    available : ndarray of shape (S, A), or (0, A) if every action always is
    discount : float or None
        An MDP's own.
    parallel : bool
        If false (Gymnasium), all instances drive the same object: use them on the calling thread,
        and never go back to an episode once another instance has started one.
    seconds_per_step : float
        A guess, for `Pacer` and `threads_for`.
    """

    spaces: Spaces
    max_steps: int
    limited: bool
    available: np.ndarray
    discount: float | None
    parallel: bool
    seconds_per_step: float
    simulator: Any = None
    # Given an instance's record and observation, has the `address` of the C function, and a
    # `reraise()` for whatever that function caught.
    driver: Callable[[Any, np.ndarray], Any] | None = None
    hidden_size: int = 0

    def instance(self, key: int = 0) -> "Instance":
        """A copy in which `ready` starts the episodes of the stream `key`."""
        return Instance(self, key)

    def require_discrete(self, agent: object) -> None:
        if not self.spaces.discrete:
            raise ValueError(
                f"{type(agent).__name__} keeps a table, so it needs discrete observations, but "
                f"this space is a Box or vector of shape {self.spaces.shape}. Discretise it, or "
                "use DQN or PolicySearch."
            )


class Instance:
    """Owns a `world` and all that it points to: keep the instance while a kernel has the world."""

    def __init__(self, environment: Environment, key: int) -> None:
        self._spaces = spaces = environment.spaces
        width = 0 if spaces.discrete else spaces.n_features
        # One padded block, so that no two threads write to the same cache line.
        self._memory = aligned_zeros(2 * _CACHE_LINE + width + environment.hidden_size, np.float64)
        now = self._memory.view(np.uint8)[: worlds.NOW.itemsize].view(worlds.NOW)[0]
        observation = self._memory[_CACHE_LINE : _CACHE_LINE + width]
        now["memory"] = self._memory[_CACHE_LINE:].ctypes.data
        self._driver = environment.driver(now, observation) if environment.driver else None
        self._returns = [np.empty(0)]
        self.world = worlds.World(
            now=now,
            observation=observation,
            returns=np.empty(0),
            sizes=np.array(spaces.sizes, np.int64),
            available=environment.available,
            n_states=spaces.n_states,
            n_actions=spaces.n_actions,
            max_steps=environment.max_steps,
            key=np.uint64(key),
            simulator=environment.simulator,
            function=self._driver.address if self._driver else 0,
            address=self._memory.ctypes.data,
        )

    @property
    def steps(self) -> int:
        return int(self.world.now["steps"])

    def run(
        self, kernel: Callable, steps: int, *arguments: Any, episodes: int | None = None
    ) -> Any:
        """Call `kernel(world, steps, *arguments)`, raise any fault, and keep the returns.

        With `episodes`, `ready` turns false once so many have ended in this call.
        """
        now, returns = self.world.now, np.empty(steps if episodes is None else episodes)
        now["recorded"] = 0
        result = kernel(self.world._replace(returns=returns), steps, *arguments)
        self.check()
        self._returns.append(returns[: now["recorded"]].copy())
        return result

    def returns(self) -> np.ndarray:
        """The plain sum of rewards of each episode that has ended in `run`."""
        return np.concatenate(self._returns)

    def check(self) -> None:
        """Raise what went wrong, if anything did. Call it after passing `world` to a kernel."""
        world, now = self.world, self.world.now
        if now["status"] != worlds.FAULT:
            return
        state, action = int(now["state"]), int(now["action"])
        call = "reset" if action == worlds.RESET else f"step {now['age']} (action {action})"
        if not 0 <= state < world.n_states:
            fault = f"the state {state}, which is out of range: there are {self._spaces}"
        elif not np.isfinite(now["reward"]):
            fault = f"the reward {now['reward']}; rewards must be finite"
        elif not np.isfinite(world.observation).all():
            fault = f"the observation {world.observation}; observations must be finite"
        elif self._driver and worlds.RESET <= action < world.n_actions:
            self._driver.reraise()
        else:
            raise ValueError(
                f"The agent chose action {action}, which is not available in state {state}; "
                "fit it on an environment with the same available actions."
            )
        raise ValueError(f"The environment's {call} returned {fault}.")

    def reset(self, key: int) -> Any:
        """From Python, as the twins do. Returns a state or a flat vector."""
        worlds.reset_once(self.world, np.uint64(key))
        return self._observed()

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        """From Python: the observation, reward, terminated and truncated."""
        worlds.step_once(self.world, int(action))
        reward, status = float(self.world.now["reward"]), int(self.world.now["status"])
        return self._observed(), reward, status == worlds.TERMINATED, status == worlds.TRUNCATED

    def _observed(self) -> Any:
        self.check()
        world = self.world
        return int(world.now["state"]) if self._spaces.discrete else world.observation.copy()


def open_environment(env: Any, max_steps: int | None = None) -> Environment:
    """`max_steps` replaces the environment's own limit, though Gymnasium's still applies."""
    if max_steps is not None:
        max_steps = checked_count("max_steps", max_steps)
    known: dict[str, Any] = {"discount": None, "parallel": True}
    fallback, available = FALLBACK_STEPS, None
    if isinstance(env, MDP):
        names = {"state_names": _names(env.states), "action_names": _names(env.actions)}
        spaces, own = Spaces.numbered(env.n_states, env.n_actions, **names), env.max_steps
        fallback = max(FALLBACK_STEPS_OF_MDP, 2 * env.n_states)
        available = None if env.available.all() else np.ascontiguousarray(env.available)
        known |= {"discount": env.discount, "simulator": env._simulator()}
        known["seconds_per_step"] = cost.seconds(steps=1.5)
    elif isinstance(env, CompiledEnv):
        spaces, own = env._spaces, env.max_steps
        known |= {"driver": env._driver, "hidden_size": env._hidden_size}
        known["seconds_per_step"] = cost.seconds(steps=5)
    elif _gymnasium.is_environment(env):
        spaces, own = _gymnasium.spaces_of(env), time_limit(env)
        known |= {"seconds_per_step": cost.seconds(calls=20), "parallel": False}
        known["driver"] = lambda now, observation: _gymnasium.Driver(env, spaces, now, observation)
    else:
        hint = f"; make it with gymnasium.make({env!r})" if isinstance(env, str) else ""
        raise TypeError(
            "env must be a Gymnasium environment, an mdp.MDP or an rl.CompiledEnv, but is a "
            f"{type(env).__name__}{hint}."
        )
    limit = max_steps or own
    available = frozen(np.ones((0, spaces.n_actions), bool) if available is None else available)
    return Environment(spaces, int(limit or fallback), limit is not None, available, **known)


def _names(names: Any) -> tuple | None:
    """None if they are merely the numbers."""
    plain = names == range(len(names)) or tuple(names) == tuple(range(len(names)))
    return None if plain else tuple(names)
