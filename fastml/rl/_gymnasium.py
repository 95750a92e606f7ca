"""Gymnasium's spaces, and the callback through which a kernel drives its environments."""

import ctypes
import math
import operator
import sys
from collections.abc import Generator
from typing import Any, NoReturn

import numpy as np

from fastml.kernels.rl.worlds import RESET, RUNNING, TERMINATED, TRUNCATED
from fastml.rl._spaces import Spaces

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)


def is_environment(env: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # whoever has an environment has imported it
    return gymnasium is not None and isinstance(env, gymnasium.Env)


def spaces_of(env: Any) -> Spaces:
    from gymnasium import spaces

    seen, acts = env.observation_space, env.action_space
    if not isinstance(acts, spaces.Discrete):
        raise ValueError(
            f"The action space {acts} is not supported; agents choose among Discrete actions. "
            "Map a few such actions to it with gymnasium.ActionWrapper."
        )
    shape: tuple[int, ...] = seen.shape
    if isinstance(seen, spaces.Box):
        parts = []
    elif isinstance(seen, spaces.Discrete):
        parts = [(seen.n, seen.start)]
    elif isinstance(seen, spaces.MultiDiscrete):
        parts = list(zip(seen.nvec.flat, seen.start.flat, strict=True))
    elif isinstance(seen, spaces.MultiBinary):
        parts = [(2, 0)] * math.prod(shape)
    elif isinstance(seen, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in seen):
        parts, shape = [(space.n, space.start) for space in seen], (len(seen),)
    else:
        raise ValueError(
            f"The observation space {seen} is not supported; use Box, Discrete, MultiDiscrete, "
            "MultiBinary or a Tuple of Discrete. gymnasium.wrappers.FlattenObservation makes a Box."
        )
    sizes, starts = (tuple(int(part[i]) for part in parts) for i in range(2))
    if math.prod(sizes) >= 2**62:
        raise ValueError(
            f"The observation space {seen} has too many states to number. Present it as a Box."
        )
    return Spaces(int(acts.n), tuple(map(int, shape)), sizes, starts, int(acts.start))


class Driver:
    """Lets a kernel reset and step `env`, and keeps what that raises for after the kernel."""

    def __init__(self, env: Any, spaces: Spaces, now: Any, observation: np.ndarray) -> None:
        self._errors: list[BaseException] = []
        server = _serve(env, spaces, now, observation, self._errors)
        next(server)
        self._callback = _CALLBACK(server.send)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value

    def reraise(self) -> NoReturn:
        raise self._errors[0]


def _serve(
    env: Any, spaces: Spaces, now: Any, observation: np.ndarray, errors: list[BaseException]
) -> Generator[None, int, None]:
    """A generator, because it resumes inside its `try`.

    A Ctrl-C that came during compiled code is raised on entry to Python. In a function that is
    before any `try`, and ctypes would swallow it.
    """
    try:
        while True:
            yield
            action, status = int(now["action"]), RUNNING
            if action == RESET:
                seen, _ = env.reset(seed=int(now["key"]) >> 32)  # many take 32 bits only
            else:
                seen, reward, terminated, truncated, _ = env.step(action + spaces.first_action)
                now["reward"] = float(reward)
                status = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
            if spaces.sizes:
                now["state"] = _state(seen, spaces, env)
            elif np.shape(seen) == spaces.shape:
                observation[:] = np.asarray(seen).ravel()
            else:
                raise _outside(seen, env)
            now["status"] = status
    except GeneratorExit:
        raise
    except BaseException as error:
        errors.append(error)
    yield


def _state(seen: Any, spaces: Spaces, env: Any) -> int:
    parts = seen.flat if isinstance(seen, np.ndarray) else seen if spaces.shape else (seen,)
    state = 0
    try:
        for part, size, start in zip(parts, spaces.sizes, spaces.starts, strict=True):
            number = operator.index(int(part) if part == int(part) else part) - start
            if not 0 <= number < size:
                raise ValueError
            state = state * size + number
    except (TypeError, ValueError, OverflowError):
        raise _outside(seen, env) from None
    return state


def _outside(seen: Any, env: Any) -> ValueError:
    return ValueError(
        f"The environment returned the observation {seen!r}, which is out of range of its "
        f"space {env.observation_space}; correct the one or the other."
    )
