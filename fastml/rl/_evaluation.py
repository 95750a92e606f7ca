"""Playing a policy without learning."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastml import mdp
from fastml._fitting.alerts import warn
from fastml._fitting.atomic import snapshot
from fastml._fitting.progress import Pacer
from fastml._fitting.values import faithful_array
from fastml.kernels.rl import worlds
from fastml.rl._agent import Agent
from fastml.rl._environments import Environment, Instance, open_environment
from fastml.rl._numbers import checked_count, finite_numbers, whole_numbers
from fastml.rl._spaces import Spaces
from fastml.rl._tabular import follow
from fastml.runtime.streams import key_from


def evaluate(
    agent: Any,
    env: Any,
    episodes: int = 100,
    random_state: Any = None,
    *,
    max_steps: int | None = None,
    masks: bool = True,
) -> np.ndarray:
    """Each episode's return, the plain sum of its rewards, when `agent` does not explore.

    Parameters
    ----------
    agent : fitted agent, solution of an MDP, or callable
        A function takes an observation and returns an action, both in the environment's terms. If
        it has a parameter `mask`, that gets the booleans of the actions that are allowed.
        A solution of `finite_horizon` plays episodes of at most its horizon.
    env : Gymnasium environment, MDP or CompiledEnv
    episodes : int
    random_state : int, RandomState or Generator, optional
        With the same one, every policy meets the same episodes.
    max_steps : int, optional
        As in `fit`. If neither it nor the environment sets a limit, and an episode has to be cut,
        there is a warning.
    masks : bool
        False ignores the masks of a Gymnasium environment.
    """
    left, environment = checked_count("episodes", episodes), open_environment(env, max_steps, masks)
    environment.require_single("evaluate")
    if isinstance(agent, mdp.FiniteSolution):
        environment = _within_horizon(environment, len(agent.policy) - 1)
    instance = environment.instance(key_from(random_state))
    play, now = _player(agent, environment, instance), instance.world.now
    # The agent's own time is unknown, so the first call is short.
    for part in Pacer(100 * environment.seconds_per_step).slices(left * environment.max_steps):
        instance.run(play, part.stop - part.start, episodes=left)
        left -= int(now["recorded"])
        if not left:
            break
    if now["cut"] and not environment.limited:
        warn(
            f"{now['cut']} of {episodes} episodes had not ended after {environment.max_steps} "
            "steps, and were cut there. Pass max_steps to choose the limit."
        )
    return instance.returns()


def _within_horizon(environment: Environment, horizon: int) -> Environment:
    if not horizon:
        raise ValueError("The solution has a horizon of 0, so there is no step to take.")
    steps = min(horizon, environment.max_steps) if environment.limited else horizon
    return replace(environment, max_steps=steps, limited=True)


def _player(agent: Any, environment: Environment, instance: Instance) -> Callable:
    if isinstance(agent, Agent):
        check_is_fitted(agent := snapshot(agent))
        agent._require_same_spaces(environment)
        return agent._play
    if isinstance(agent, mdp.Solution | mdp.AverageSolution | mdp.FiniteSolution):
        if not environment.spaces.discrete or environment.spaces.controls:
            raise ValueError(
                f"A solution is a table, but the environment has {environment.spaces}."
            )
        rows = ... if isinstance(agent, mdp.FiniteSolution) else None
        return partial(follow, policy=agent.policy[rows], q=agent.q[rows])
    if callable(agent) and not isinstance(agent, type):
        return partial(_ask, agent, environment, instance)
    raise TypeError(
        "agent must be a fitted agent of fastml.rl, the solution of an MDP, or a function from an "
        f"observation to an action, but is {agent!r:.60}."
    )


def _ask(
    policy: Callable, environment: Environment, instance: Instance, world: worlds.World, steps: int
) -> None:
    """Play a Python function, as a kernel would."""
    spaces, takes_mask = environment.spaces, False
    with suppress(ValueError):  # some built-in functions have no signature
        takes_mask = bool(spaces.choices) and "mask" in inspect.signature(policy).parameters
    for _ in range(steps):
        if not worlds.ready_once(world):
            return
        seen, mask = _observation(environment, instance), instance.allowed()
        action = policy(seen, mask=mask.copy()) if takes_mask else policy(seen)
        numbers = _numbers(action, spaces)
        if spaces.choices and not mask[np.cumsum((0, *spaces.choices[:-1])) + numbers].all():
            raise ValueError(
                f"The function chose the action {action!r}, which is not allowed at {seen!r}. Give "
                "it a parameter `mask` to learn which are."
            )
        if spaces.controls:
            low, high = spaces.controls.scaling[2:]
            world.controls[:] = low + numbers if spaces.choices else numbers.clip(low, high)
        worlds.step_once(world, 0 if spaces.controls else int(numbers[0]))


def _observation(environment: Environment, instance: Instance) -> Any:
    if not environment.parallel:
        return instance.driver.seen
    names, seen = environment.spaces.state_names, instance.observed()
    return seen if names is None else names[seen]


def _numbers(action: Any, spaces: Spaces) -> np.ndarray:
    """Its reals, or the number from 0 of each of its choices."""
    controls = spaces.controls
    values = faithful_array([action]) if spaces.action_names else np.array(action, object).ravel()
    if len(values) != (controls.size if controls else 1):
        raise ValueError(f"The function returned the action {action!r}, but there are {spaces}.")
    if not controls:
        return spaces.encode_actions(values)
    if not controls.discrete:
        return finite_numbers(values, "An action")
    numbers = whole_numbers(values, "An action") - np.array(controls.low, np.int64)
    if ((numbers < 0) | (numbers >= controls.choices)).any():
        raise ValueError(f"The action {action!r} is out of range: there are {spaces}.")
    return numbers
