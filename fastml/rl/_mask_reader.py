"""Where a Gymnasium environment keeps its masks."""

import inspect
from typing import Any

import numpy as np

from fastml._fitting.alerts import warn
from fastml.mdp._wrappers import author, wrappers_of
from fastml.rl._masks import as_masks
from fastml.rl._spaces import Spaces

_METHOD, _KEY = "action_masks", "action_mask"


class MaskReader:
    """For one environment or a vector of them. A vector's mask has an entry for each copy."""

    def __init__(self, env: Any, spaces: Spaces) -> None:
        self._spaces, layers = spaces, [*wrappers_of(env), env.unwrapped]
        self._owner = next(filter(_has_method, layers), None)
        self._stale = _stale(layers) or _stale(
            wrappers_of(getattr(env.unwrapped, "envs", [env])[0])
        )
        self._caller = None
        if self._owner is None and hasattr(env, "num_envs") and hasattr(env.unwrapped, "call"):
            having = env.unwrapped.call("has_wrapper_attr", _METHOD)
            if any(having) and not all(having):
                raise ValueError(f"Only some copies of the environment have {_METHOD}(): {having}.")
            self._caller = env.unwrapped if all(having) else None
        asked = self._owner is not None or self._caller is not None
        self._source = f"{_METHOD}()" if asked else f"info[{_KEY!r}]"

    def read(self, info: Any) -> Any:
        """None if there is no mask."""
        if self._caller is not None:
            given = self._caller.call(_METHOD)
        elif self._owner is not None:
            given = getattr(self._owner, _METHOD)
            given = given() if callable(given) else given
        elif (given := info.get(_KEY) if info else None) is not None and f"_{_KEY}" in info:
            given = [
                mask if has else None for mask, has in zip(given, info[f"_{_KEY}"], strict=True)
            ]
        if self._stale and given is not None:
            warn(
                f"The masks from {self._source} are ignored, since {self._stale} changes what the "
                "actions mean. Give that wrapper an action_masks() of its own, or pass masks=False."
            )
            return None
        return given

    def checked(self, mask: Any) -> np.ndarray:
        try:
            return as_masks(mask, self._spaces, 1, f"The mask from {self._source}")
        except ValueError as error:
            raise ValueError(f"{error} To ignore masks, pass masks=False.") from None


def _has_method(layer: Any) -> bool:
    return inspect.getattr_static(layer, _METHOD, None) is not None


def _stale(layers: list) -> str | None:
    """The wrapper that translates actions, unless it or one outside it may translate masks too."""
    for layer in layers:
        if _has_method(layer) or author(layer, "step") is None:
            break
        if author(layer, "step") in ("ActionWrapper", "VectorActionWrapper"):
            return type(layer).__name__
    return None
