"""Gymnasium's spaces, and the callback through which a kernel drives its environments."""

import ctypes
import math
import operator
import sys
from collections.abc import Generator, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from fastml.kernels.rl.worlds import RESET, RUNNING, TERMINATED, TRUNCATED, World
from fastml.rl._controls import Controls
from fastml.rl._mask_reader import MaskReader
from fastml.rl._parts import MOST_STATES, Part, is_numbered, joined
from fastml.rl._spaces import Spaces

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)


def is_environment(env: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")  # whoever has an environment has imported it
    return gymnasium is not None and isinstance(env, gymnasium.Env)


def is_vector(env: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and isinstance(env, gymnasium.vector.VectorEnv)


def spaces_of(seen: Any, acts: Any) -> Spaces:
    return replace(_of_observations(seen), **_of_actions(acts))


def _of_actions(acts: Any) -> dict[str, Any]:
    from gymnasium import spaces

    if isinstance(acts, spaces.Discrete):
        return {"n_actions": int(acts.n), "first_action": int(acts.start)}
    if isinstance(acts, spaces.Box):
        controls = Controls.between((acts.low, acts.high), acts.dtype)
    elif isinstance(acts, spaces.MultiDiscrete):
        controls = Controls.choosing(acts.nvec, acts.start, acts.dtype)
    elif isinstance(acts, spaces.MultiBinary):
        controls = Controls.choosing(np.full(acts.shape, 2), 0, acts.dtype)
    else:
        raise ValueError(
            f"The action space {acts} is not supported; use Discrete, MultiDiscrete, MultiBinary "
            "or Box. Map one of those to it with gymnasium.ActionWrapper."
        )
    return {"n_actions": sum(controls.choices) or controls.size, "controls": controls}


def _of_observations(seen: Any) -> Spaces:
    from gymnasium import spaces

    if isinstance(seen, spaces.Dict):
        if not (parts := tuple(_parts_of(seen))):
            raise ValueError(f"The observation space {seen} is empty.")
        if not is_numbered(parts):
            return Spaces(0, (sum(part.n_features for part in parts),), parts=parts)
    elif isinstance(seen, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in seen):
        parts = tuple(_parts_of(seen))
    else:
        parts = (_part(seen, ()),)
    sizes, starts = (sum((getattr(p, name) for p in parts), ()) for name in ("sizes", "starts"))
    shape = (len(sizes),) if seen.shape is None else parts[0].shape
    if math.prod(sizes) >= MOST_STATES:
        return Spaces(0, (sum(sizes),), parts=(Part((), shape, sizes, starts),))
    return Spaces(0, shape, sizes, starts, parts=parts if isinstance(seen, spaces.Dict) else ())


def _parts_of(space: Any, path: tuple = ()) -> Iterator[Part]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):  # sorted, so that the order of a space's keys never matters
        for key in sorted(space.spaces, key=str):
            yield from _parts_of(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for at, inner in enumerate(space):
            yield from _parts_of(inner, (*path, at))
    else:
        yield _part(space, path)


def _part(space: Any, path: tuple) -> Part:
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        sizes, starts = [], []
    elif isinstance(space, spaces.Discrete):
        sizes, starts = [space.n], [space.start]
    elif isinstance(space, spaces.MultiDiscrete):
        sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
    elif isinstance(space, spaces.MultiBinary):
        sizes, starts = [2] * math.prod(space.shape), [0] * math.prod(space.shape)
    else:
        raise ValueError(
            f"The observation space {space} is not supported; use Box, Discrete, MultiDiscrete, "
            "MultiBinary, a Tuple of Discrete, or a Dict of any of those. "
            "gymnasium.wrappers.FlattenObservation makes a Box."
        )
    return Part(path, *(tuple(map(int, each)) for each in (space.shape, sizes, starts)))


class Driver:
    """Lets a kernel reset and step `env`, and keeps what that raises for after the kernel."""

    def __init__(self, env: Any, spaces: Spaces, world: World) -> None:
        self._outcome = SimpleNamespace(seen=None, error=None)  # the server must not hold `self`
        server = _serve(env, spaces, world, self._outcome)
        next(server)
        self._callback = _CALLBACK(server.send)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value

    @property
    def seen(self) -> Any:
        """The last observation, as the environment gave it."""
        return self._outcome.seen

    def reraise(self) -> NoReturn:
        raise self._outcome.error


def _serve(env: Any, spaces: Spaces, world: World, outcome: Any) -> Generator[None, int, None]:
    """A generator, because it resumes inside its `try`.

    A Ctrl-C that came during compiled code is raised on entry to Python. In a function that is
    before any `try`, and ctypes would swallow it.
    """
    now, controls, mask, masking = world.now, spaces.controls, world.mask, False
    masks = None if mask is None else MaskReader(env, spaces)
    try:
        while True:
            yield
            action, status = int(now["action"]), RUNNING
            if action == RESET:
                seen, info = env.reset(seed=int(now["key"]) >> 32)  # many take 32 bits only
            else:
                seen, reward, terminated, truncated, info = env.step(
                    controls.action(world.controls) if controls else action + spaces.first_action
                )
                now["reward"] = reward if isinstance(reward, float) else _number(reward)
                status = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
            outcome.seen = seen
            _show(seen, spaces, world, env)
            if masks and status != TERMINATED:
                if (given := masks.read(info)) is not None:
                    mask[:], masking = masks.checked(given), True
                elif masking:
                    mask[:], masking = True, False
            now["status"] = status
    except GeneratorExit:
        raise
    except BaseException as error:
        outcome.error = error
    yield


def _number(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise ValueError(
            f"The environment returned the reward {reward!r}; give one number."
        ) from None


def _show(seen: Any, spaces: Spaces, world: World, env: Any) -> None:
    if spaces.parts:
        seen = joined(spaces.parts, seen)
    if spaces.sizes:
        world.now["state"] = _state(seen, spaces, env)
    elif np.shape(seen) == spaces.shape:
        world.observation[:] = np.asarray(seen).ravel()
    else:
        raise _outside(seen, env)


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
