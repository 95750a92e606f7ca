"""Sampling an MDP by inverting cumulative probabilities. `u` is uniform in [0, 1)."""

from typing import Any

import numpy as np

from fastml.reference.streams import draw, uniform


def pick(cumulative: np.ndarray, u: Any) -> int:
    return int(np.searchsorted(cumulative, u, side="right"))


def first_state(simulator: Any, u: Any) -> int:
    return pick(simulator.start, u)


def transition(simulator: Any, state: int, action: int, u: Any) -> tuple[int, float, bool]:
    row = state * simulator.available.shape[1] + action
    first, end = simulator.starts[row : row + 2]
    k = first + pick(simulator.cumulative[first:end], u)
    return simulator.successors[k], simulator.rewards[k], simulator.ends[k]


def play(simulator: Any, policy: np.ndarray, steps: int, key: int, episode: int) -> list[tuple]:
    """One episode's (state, action, reward) under the (S, A) probabilities `policy`."""
    u = uniform(draw(key, episode), np.arange(2 * steps + 1))
    state, history = first_state(simulator, u[0]), []
    for t in range(steps):
        action = pick(policy[state].cumsum(), u[2 * t + 1])
        successor, reward, ended = transition(simulator, state, action, u[2 * t + 2])
        history.append((state, action, reward))
        if ended:
            break
        state = successor
    return history
