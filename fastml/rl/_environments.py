"""Gymnasium environments, MDPs and compiled environments behind one interface.

    environment = open_environment(env)
    instance = environment.instance(key)
    instance.run(kernel, steps, *arguments)  # kernel(world, steps, *arguments), again and again
    instance.returns()

`fastml.kernels.rl.worlds` says what such a kernel looks like.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml.kernels.jit import frozen
from fastml.kernels.rl import worlds
from fastml.mdp import MDP
from fastml.mdp._wrappers import time_limit
from fastml.rl import _gymnasium
from fastml.rl._masks import leaves_nothing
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
    masks : bool
        Whether it may give masks.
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
    # Given an instance's world, has the `address` of the C function, and a
    # `reraise()` for whatever that function caught.
    driver: Callable[[worlds.World], Any] | None = None
    hidden_size: int = 0
    masks: bool = False
    vector: Any = None  # a Gymnasium vector environment, which has no instances

    def instance(self, key: int = 0, offered: np.ndarray | None = None) -> "Instance":
        """A copy in which `ready` starts the episodes of the stream `key`.

        It notes in the (S, A) booleans `offered` what its masks allow.
        """
        return Instance(self, key, offered)

    def require_single(self, user: str) -> None:
        if self.vector is not None:
            raise TypeError(
                f"{user} takes one environment, but {type(self.vector).__name__} is a vector of "
                "them, which only PPO's fit takes. Use gymnasium.make, not gymnasium.make_vec."
            )

    def require_one_choice(self, agent: object) -> None:
        if controls := self.spaces.controls:
            raise ValueError(
                f"The action space {controls.kind} is not supported by {type(agent).__name__}, "
                f"which takes Discrete actions. Use PPO{' or SAC' * (not controls.choices)}."
            )

    def require_discrete(self, agent: object) -> None:
        if (
            self.spaces.parts
            and all(part.sizes for part in self.spaces.parts)
            and not self.spaces.discrete
        ):
            raise ValueError(
                f"{type(agent).__name__} keeps a table, but there are too many states to number. "
                "Use DQN, PPO or PolicySearch."
            )
        if not self.spaces.discrete:
            raise ValueError(
                f"{type(agent).__name__} keeps a table, so it needs discrete observations, but "
                f"this space is a Box or vector of shape {self.spaces.shape}. Discretise it, or "
                "use DQN, PPO or PolicySearch."
            )


class Instance:
    """Owns a `world` and all that it points to: keep the instance while a kernel has the world."""

    def __init__(self, environment: Environment, key: int, offered: np.ndarray | None) -> None:
        self._spaces = spaces = environment.spaces
        controls = spaces.controls
        sizes = (
            _CACHE_LINE,
            0 if spaces.discrete else spaces.n_features,
            controls.size if controls else 0,
            worlds.words(spaces.n_actions) * environment.masks,
        )
        # One padded block, so that no two threads write to the same cache line.
        self._memory = aligned_zeros(sum(sizes) + environment.hidden_size + _CACHE_LINE, np.float64)
        record, observation, actions, flags, _ = np.split(self._memory, np.cumsum(sizes))
        now = record.view(np.uint8)[: worlds.NOW.itemsize].view(worlds.NOW)[0]
        now["memory"] = self._memory[_CACHE_LINE:].ctypes.data
        flags.view(bool)[:] = True
        self.ended: list[np.ndarray] = []  # the returns of the episodes, from each call of `run`
        world = worlds.World(
            now=now,
            observation=observation,
            returns=np.empty(0),
            sizes=np.array(spaces.sizes, np.int64),
            available=environment.available,
            mask=flags.view(bool)[: spaces.n_actions] if environment.masks else None,
            offered=np.zeros((0, spaces.n_actions), bool) if offered is None else offered,
            choices=np.array(spaces.choices, np.int64),
            controls=actions,
            scaling=controls.scaling if controls else np.empty((4, 0)),
            n_states=spaces.n_states,
            n_actions=spaces.n_actions,
            max_steps=environment.max_steps,
            key=np.uint64(key),
            simulator=environment.simulator,
            function=0,
            address=self._memory.ctypes.data,
        )
        self.driver: Any = environment.driver(world) if environment.driver else None
        self.world = world._replace(function=self.driver.address if self.driver else 0)

    @property
    def running(self) -> bool:
        return self.world.now["status"] == worlds.RUNNING

    @property
    def masked(self) -> bool:
        return bool(self.world.now["masked"])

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
        try:
            result = kernel(self.world._replace(returns=returns), steps, *arguments)
        finally:
            if now["recorded"]:
                self.ended.append(returns[: now["recorded"]].copy())
        self.check()
        return result

    def returns(self) -> np.ndarray:
        """The plain sum of rewards of each episode that has ended in `run`."""
        return np.concatenate([[], *self.ended])

    def check(self) -> None:
        """Raise what went wrong, if anything did. Call it after passing `world` to a kernel."""
        world, now = self.world, self.world.now
        if now["status"] != worlds.FAULT:
            return
        state, action = int(now["state"]), int(now["action"])
        taken = world.controls if len(world.controls) else action
        call = "reset" if action == worlds.RESET else f"step {now['age']} (action {taken})"
        if not 0 <= state < world.n_states:
            fault = f"the state {state}, which is out of range: there are {self._spaces}"
        elif not np.isfinite(now["reward"]):
            fault = f"the reward {now['reward']}; rewards must be finite"
        elif not np.isfinite(world.observation).all():
            fault = f"the observation {world.observation}; observations must be finite"
        elif leaves_nothing(self.allowed()[None], self._spaces.choices).any():
            fault = "a mask that allows no action, though the episode goes on"
        elif self.driver and now["failed"]:
            self.driver.reraise()
        else:
            raise ValueError(
                f"The agent chose action {action}, which is not available in state {state}; "
                "fit it on an environment with the same available actions."
            )
        raise ValueError(f"The environment's {call} returned {fault}.")

    def reset(self, key: int) -> Any:
        """From Python, as the twins do. Returns a state or a flat vector."""
        worlds.reset_once(self.world, np.uint64(key))
        return self.observed()

    def step(self, action: Any) -> tuple[Any, float, bool, bool]:
        """From Python, by an action's number or a learner's signals for the controls.

        Returns the observation, reward, terminated and truncated.
        """
        if controls := self._spaces.controls:
            self.world.controls[:], action = controls.values(action), 0
        worlds.step_once(self.world, int(action))
        reward, status = float(self.world.now["reward"]), int(self.world.now["status"])
        return self.observed(), reward, status == worlds.TERMINATED, status == worlds.TRUNCATED

    def allowed(self) -> np.ndarray:
        """Which actions may be taken now."""
        world = self.world
        if len(world.available):
            return world.available[world.now["state"]]
        return np.ones(world.n_actions, bool) if world.mask is None else world.mask

    def observed(self) -> Any:
        self.check()
        world = self.world
        return int(world.now["state"]) if self._spaces.discrete else world.observation.copy()


def open_environment(env: Any, max_steps: int | None = None, masks: bool = True) -> Environment:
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
        known |= {"seconds_per_step": cost.seconds(steps=5), "masks": env.action_mask is not None}
    elif _gymnasium.is_environment(env):
        spaces, own = _gymnasium.spaces_of(env.observation_space, env.action_space), time_limit(env)
        known |= {"seconds_per_step": cost.seconds(calls=20), "parallel": False}
        known |= {
            "driver": partial(_gymnasium.Driver, env, spaces),
            "masks": masks and bool(spaces.choices),
        }
    elif _gymnasium.is_vector(env):
        if max_steps is not None:
            raise ValueError(
                "max_steps cannot cut the episodes of a vector environment; give "
                "max_episode_steps to gymnasium.make_vec."
            )
        spaces = _gymnasium.spaces_of(env.single_observation_space, env.single_action_space)
        known |= {"seconds_per_step": cost.seconds(calls=20), "parallel": False}
        known |= {"vector": env, "masks": masks and bool(spaces.choices)}
        own = None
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
