"""Environments written as Numba functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numba import njit
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from fastml._fitting.arguments import require_count, require_counts
from fastml.kernels.rl.adapter import Adapter, Layout, adapter
from fastml.kernels.rl.worlds import World
from fastml.kernels.truncation import FLOATS_CURE
from fastml.rl._controls import Controls
from fastml.rl._masks import checked_masks
from fastml.rl._spaces import Spaces


class CompiledEnv:
    """An environment that agents run wholly in compiled code.

    A state is a number, or a tuple or 1-D array of numbers. `step` and `observe` receive the
    latter as an array: of int64 if `reset` returns only integers, and otherwise of float64.
    `step` may change that array and return it; storing a fraction among integers is an error.
    `rng` is a `numpy.random.Generator` that follows the agent's `random_state`; draw from nothing
    else.

    Parameters
    ----------
    reset : callable
        `reset(rng) -> state`.
    step : callable
        `step(state, action, rng) -> (next_state, reward, terminated)`.
    n_actions : int or sequence of int
        Actions are 0, ..., `n_actions - 1`. With a sequence, an action is an int64 array of one
        such choice for each entry.
    n_states : int, optional
        If given, observations are the integers 0, ..., `n_states - 1`; otherwise vectors.
    observe : callable, optional
        `observe(state) -> observation`: what the agent sees. By default, the state.
    max_steps : int, optional
        Episodes are truncated after so many steps.
    action_bounds : (low, high)
        In place of `n_actions`, for real actions. With two numbers an action is a float, and with
        1-D arrays it is a float64 array. Bounds may be infinite.
    action_mask : callable, optional
        `action_mask(state) -> booleans`: a tuple or array that says which actions may be taken.
        For an action of several choices, it has their options end to end.

    Notes
    -----
    Functions that are not compiled yet are compiled here, with bounds checks.
    """

    action_mask: Any = None

    def __init__(
        self,
        reset: Callable,
        step: Callable,
        n_actions: int | Sequence[int] | None = None,
        n_states: int | None = None,
        *,
        observe: Callable | None = None,
        max_steps: int | None = None,
        action_bounds: tuple[Any, Any] | None = None,
        action_mask: Callable | None = None,
    ) -> None:
        self.n_actions, self.n_states, self.max_steps = n_actions, n_states, max_steps
        self.action_bounds = action_bounds
        count, controls = self._actions()
        for optional in ("n_states", "max_steps"):
            if getattr(self, optional) is not None:
                require_count(self, optional)
        self.reset, self.step = _compiled(reset, "reset"), _compiled(step, "step")
        self.observe = None if observe is None else _compiled(observe, "observe")

        state = _probe(self.reset, "reset(rng)", np.random.default_rng(0))
        state = state.astype(np.float64 if state.dtype.kind == "f" else np.int64)
        seen = state if self.observe is None else _probe(self.observe, "observe(state)", state[()])
        if n_states is None:
            self._spaces = Spaces(count, (seen.size,))
        elif seen.size == 1:
            self._spaces = Spaces.numbered(n_states, count)
        else:
            raise ValueError(
                f"With n_states={n_states} an observation is one integer, but the first is {seen}. "
                "Give an `observe` function that numbers the states."
            )
        self._spaces = replace(self._spaces, controls=controls)
        if action_mask is not None:
            self.action_mask = _compiled(action_mask, "action_mask")
            first = _probe(self.action_mask, "action_mask(state)", state[()])
            checked_masks(first, self._spaces, 1, "The mask from action_mask")
        self._layout = Layout(
            width=seen.size if n_states is None else 0,
            size=state.size,
            scalar=state.ndim == 0,
            dtype=state.dtype.type,
            controls=controls.size if controls else 0,
            scalar_action=bool(controls and not controls.shape),
            action_dtype=np.int64 if self._spaces.choices else np.float64,
            mask=0 if action_mask is None else count,
        )
        self._hidden_size = 2 * state.size + self._layout.controls
        self._adapter()

    def _actions(self) -> tuple[int, Controls | None]:
        if (self.n_actions is None) == (self.action_bounds is None):
            raise TypeError(
                "Give either n_actions, for choices, or action_bounds=(low, high), for reals."
            )
        if self.action_bounds is not None:
            controls = Controls.between(self.action_bounds)
            return controls.size, controls
        if not (counts := require_counts(self, "n_actions")):
            raise ValueError("CompiledEnv has an empty n_actions; give at least one count.")
        several = isinstance(self.n_actions, list | tuple)
        return sum(counts), Controls.choosing(np.array(counts)) if several else None

    def __repr__(self) -> str:
        return f"<CompiledEnv with {self._spaces}>"

    def _adapter(self) -> Adapter:
        try:
            return adapter(self.reset, self.step, self.observe, self.action_mask, self._layout)
        except (NumbaError, TypeError, AttributeError) as error:  # the last for `integers += 0.5`
            cure = f" {FLOATS_CURE}" if self._layout.dtype is np.int64 else ""
            raise TypeError(
                "Numba could not compile step(state, action, rng), which must return "
                f"(next_state, reward, terminated). Its own message is above.{cure}"
            ) from error

    def _driver(self, world: World) -> "_Driver":
        return _Driver(self._adapter(), world.now)


class _Driver:
    def __init__(self, adapter: Adapter, now: Any) -> None:
        self._adapter, self._now, self.address = adapter, now, adapter.function.address

    def reraise(self) -> NoReturn:
        """No exception passes through C, so the failed call is made again from Python."""
        self._adapter.advance(self._now.base.ctypes.data)
        raise RuntimeError(
            "The environment raised an error, but not when the step was repeated to show it. "
            "Draw its random numbers from `rng` alone."
        )


def _compiled(function: Callable, name: str) -> Any:
    if is_jitted(function):
        return function
    if not hasattr(function, "__code__") or hasattr(function, "__self__"):
        raise TypeError(f"{name} must be a function that Numba can compile, but is {function!r}.")
    return njit(boundscheck=True)(function)


def _probe(function: Any, usage: str, argument: Any) -> np.ndarray:
    try:
        result = function(argument)
    except (NumbaError, TypeError) as error:
        raise TypeError(f"Numba could not compile {usage}. Its own message is above.") from error
    nested = isinstance(result, tuple) and any(map(np.ndim, result))
    values = np.asarray(None if nested else result)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "biuf":
        raise TypeError(
            f"{usage} must return a number, or a tuple or 1-D array of numbers, but returned "
            f"{result!r}."
        )
    return values
