"""Model-based learning: count, estimate a dense model, and solve it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml.reference.streams import draw, uniform


def explore(
    world: Any, episodes_key: int, steps: int, q: np.ndarray, epsilon: Callable, key: int
) -> list[tuple]:
    """A log of epsilon-greedy steps on `q`. Episode i has the key draw(episodes_key, i)."""
    log, episodes, state = [], 0, None
    for t, (chance, pick) in enumerate(uniform(key, np.arange(2 * steps)).reshape(steps, 2)):
        if state is None:
            state, episodes = world.reset(draw(episodes_key, episodes)), episodes + 1
        values = q[state]
        choices = np.flatnonzero(values > -np.inf if chance < epsilon(t) else values == max(values))
        action = choices[int(pick * len(choices))]
        following, reward, terminated, truncated = world.step(action)
        log.append((state, action, reward, following, terminated))
        state = None if terminated or truncated else following
    return log


def estimate(
    log: list[tuple], shape: tuple[int, int], smoothing: float, unseen_reward: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """T (S, A, S), without the chance that the episode ends, and R (S, A)."""
    n_states = shape[0]
    visits, earnings, going = np.zeros(shape), np.zeros(shape), np.zeros((*shape, n_states))
    ended_in = np.zeros(n_states, bool)
    for state, action, reward, following, terminated in log:
        visits[state, action] += 1
        earnings[state, action] += reward
        going[state, action, following] += not terminated
        ended_in[following] |= bool(terminated)

    seen = visits > 0
    T, R = np.full(going.shape, 1 / n_states), np.full(shape, float(unseen_reward))
    T[seen] = (going[seen] + smoothing) / (visits[seen, None] + smoothing * n_states)
    R[seen] = earnings[seen] / visits[seen]
    terminal = ended_in & ~seen.any(axis=1)
    T[terminal] = R[terminal] = 0
    return T, R


def plan(T: np.ndarray, R: np.ndarray, discount: float) -> np.ndarray:
    """Q, by policy iteration. A reward of -inf marks an unavailable action."""
    states, policy = np.arange(len(R)), R.argmax(axis=1)
    while True:
        chain = np.eye(len(R)) - discount * T[states, policy]
        q = R + discount * T @ np.linalg.solve(chain, R[states, policy])
        better = q.max(axis=1) > q[states, policy] + 1e-12 * abs(q.max(axis=1)).max()
        if not better.any():
            return q
        policy[better] = q.argmax(axis=1)[better]
