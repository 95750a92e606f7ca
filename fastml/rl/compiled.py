"""Environments written as Numba functions."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numba import njit
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from fastml._fitting.arguments import require_count
from fastml.kernels.rl.adapter import Adapter, Layout, adapter
from fastml.kernels.truncation import FLOATS_CURE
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
    n_actions : int
        Actions are 0, ..., `n_actions - 1`.
    n_states : int, optional
        If given, observations are the integers 0, ..., `n_states - 1`; otherwise vectors.
    observe : callable, optional
        `observe(state) -> observation`: what the agent sees. By default, the state.
    max_steps : int, optional
        Episodes are truncated after so many steps.

    Notes
    -----
    Functions that are not compiled yet are compiled here, with bounds checks.
    """

    def __init__(
        self,
        reset: Callable,
        step: Callable,
        n_actions: int,
        n_states: int | None = None,
        *,
        observe: Callable | None = None,
        max_steps: int | None = None,
    ) -> None:
        self.n_actions, self.n_states, self.max_steps = n_actions, n_states, max_steps
        require_count(self, "n_actions")
        for optional in ("n_states", "max_steps"):
            if getattr(self, optional) is not None:
                require_count(self, optional)
        self.reset, self.step = _compiled(reset, "reset"), _compiled(step, "step")
        self.observe = None if observe is None else _compiled(observe, "observe")

        state = _probe(self.reset, "reset(rng)", np.random.default_rng(0))
        state = state.astype(np.float64 if state.dtype.kind == "f" else np.int64)
        seen = state if self.observe is None else _probe(self.observe, "observe(state)", state[()])
        if n_states is None:
            self._spaces = Spaces(int(n_actions), (seen.size,))
        elif seen.size == 1:
            self._spaces = Spaces.numbered(n_states, n_actions)
        else:
            raise ValueError(
                f"With n_states={n_states} an observation is one integer, but the first is {seen}. "
                "Give an `observe` function that numbers the states."
            )
        width = seen.size if n_states is None else 0
        self._layout = Layout(width, state.size, state.ndim == 0, state.dtype.type)
        self._hidden_size = 2 * state.size
        self._adapter()

    def __repr__(self) -> str:
        return f"<CompiledEnv with {self._spaces}>"

    def _adapter(self) -> Adapter:
        try:
            return adapter(self.reset, self.step, self.observe, self._layout)
        except (NumbaError, TypeError, AttributeError) as error:  # the last for `integers += 0.5`
            cure = f" {FLOATS_CURE}" if self._layout.dtype is np.int64 else ""
            raise TypeError(
                "Numba could not compile step(state, action, rng), which must return "
                f"(next_state, reward, terminated). Its own message is above.{cure}"
            ) from error

    def _driver(self, now: Any, observation: np.ndarray) -> "_Driver":
        return _Driver(self._adapter(), now)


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
    values = np.asarray(result)
    if values.ndim > 1 or not values.size or values.dtype.kind not in "biuf":
        raise TypeError(
            f"{usage} must return a number, or a tuple or 1-D array of numbers, but returned "
            f"{result!r}."
        )
    return values


def cart_pole(max_steps: int | None = 500) -> CompiledEnv:
    """The pole on a cart of Barto, Sutton and Anderson, as in Gymnasium's CartPole-v1.

    The state is the cart's position and velocity and the pole's angle and angular velocity.
    Action 0 pushes left and action 1 right. Each step pays 1, until the pole leans by 12 degrees
    or the cart leaves the track.
    """
    return CompiledEnv(*_cart_pole_functions(), n_actions=2, max_steps=max_steps)


@cache
def _cart_pole_functions() -> tuple[Any, Any]:
    gravity, push, seconds = 9.8, 10.0, 0.02
    pole_mass, total_mass, half_length = 0.1, 1.1, 0.5
    track, lean = 2.4, math.radians(12)

    @njit
    def reset(rng: np.random.Generator) -> tuple:
        def near_zero() -> float:
            return 0.1 * rng.random() - 0.05

        return near_zero(), near_zero(), near_zero(), near_zero()

    @njit
    def step(state: np.ndarray, action: int, rng: np.random.Generator) -> tuple:
        x, speed, angle, spin = state
        sin, cos = math.sin(angle), math.cos(angle)
        moment = pole_mass * half_length / total_mass
        drive = (push if action else -push) / total_mass + moment * spin**2 * sin
        inertia = half_length * (4 / 3 - pole_mass / total_mass * cos**2)
        turning = (gravity * sin - cos * drive) / inertia
        x, speed = x + seconds * speed, speed + seconds * (drive - moment * turning * cos)
        angle, spin = angle + seconds * spin, spin + seconds * turning
        return (x, speed, angle, spin), 1.0, abs(x) > track or abs(angle) > lean

    return reset, step
