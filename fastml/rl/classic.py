"""Two classic problems of control, as compiled environments."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from fastml.rl.compiled import CompiledEnv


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


def pendulum(max_steps: int | None = 200) -> CompiledEnv:
    """A pendulum to swing up and balance with a weak motor, as in Gymnasium's Pendulum-v1.

    The observation is the cosine and sine of its angle from upright, and its angular velocity.
    The action is an array of one torque, from -2 to 2. Each step costs the squared angle, plus a
    little for speed and torque. Only the time limit ends an episode.
    """
    reset, step, observe = _pendulum_functions()
    torque = np.array([2], np.float32)
    return CompiledEnv(
        reset, step, observe=observe, max_steps=max_steps, action_bounds=(-torque, torque)
    )


@cache
def _pendulum_functions() -> tuple[Any, Any, Any]:
    gravity, seconds, fastest = 10.0, 0.05, 8.0  # a rod of unit mass and length

    @njit
    def reset(rng: np.random.Generator) -> tuple:
        return math.pi * (2 * rng.random() - 1), 2 * rng.random() - 1

    @njit
    def step(state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> tuple:
        (angle, spin), torque = state, action[0]
        lean = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = lean**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin += seconds * 3 * (gravity / 2 * math.sin(angle) + torque)
        spin = min(max(spin, -fastest), fastest)
        return (angle + seconds * spin, spin), -cost, False

    @njit
    def observe(state: np.ndarray) -> tuple:
        return math.cos(state[0]), math.sin(state[0]), state[1]

    return reset, step, observe
