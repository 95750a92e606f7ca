"""What the wrappers of a Gymnasium environment add to the table of its core."""

import warnings
from collections.abc import Callable
from typing import Any

# Gymnasium's classes whose `step` and `reset` pass on actions, observations, rewards and endings.
_TRANSPARENT = {
    "Wrapper",
    "Autoreset",
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}


def time_limit(env: Any) -> int | None:
    """The shortest of the limits, however they are nested. `env.spec` has only the outermost."""
    limits = (vars(wrapper).get("_max_episode_steps") for wrapper in wrappers_of(env))
    return min((limit for limit in limits if limit is not None), default=None)


def reward_function(env: Any) -> Callable[[Any], Any]:
    """From the core's reward to that of `env`. Refuses wrappers that may change anything else."""
    transforms = []
    for wrapper in reversed(wrappers_of(env)):
        step, reset, reward = (author(wrapper, name) for name in ("step", "reset", "reward"))
        if (step, reset, reward) == ("RewardWrapper", "Wrapper", "TransformReward"):
            transforms.append(wrapper.reward)
        elif not {step, reset} <= _TRANSPARENT:
            raise ValueError(
                f"The wrapper {type(wrapper).__name__} may change what the environment does, and "
                "the table P would not show it. Learn the environment with fastml.rl or, if the "
                "wrapper changes nothing, pass the environment without it."
            )
    seen: dict[float, Any] = {}

    def transformed(reward: Any) -> Any:
        result = reward
        for transform in transforms:
            result = transform(result)
        if transforms and seen.setdefault(float(reward), result) != result:
            raise ValueError(
                f"TransformReward turns {reward} into both {seen[float(reward)]} and {result}, "
                "but a table needs one number; learn the environment with fastml.rl."
            )
        return result

    return transformed


def warn_if_overridden(core: Any) -> None:
    """A subclass of a toy-text environment inherits its table, whatever its own `step` does."""
    inherited = any(kind.__module__.startswith("gymnasium.envs.") for kind in type(core).__mro__)
    if inherited and author(core, "step") is None:
        warnings.warn(
            f"{type(core).__name__} has its own `step`, but the MDP is read from the table P "
            "alone. Make any change to rewards or moves in P, or learn it with fastml.rl.",
            stacklevel=4,
        )


def wrappers_of(env: Any) -> list:
    """From the outside in."""
    wrappers = []
    while env is not env.unwrapped and hasattr(env, "env"):
        wrappers.append(env)
        env = env.env
    return wrappers


def author(env: Any, method: str) -> str | None:
    """The class of Gymnasium's that defines the method; None if the user's code does."""
    function = getattr(env, method, None)
    if (getattr(function, "__module__", None) or "").partition(".")[0] not in ("gymnasium", "gym"):
        return None
    return getattr(function, "__qualname__", "").partition(".")[0]
