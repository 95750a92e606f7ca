"""Q-learning (Watkins) and Double Q-learning (van Hasselt).

`q` and `visits` are (tables, S, A), with two tables for Double Q-learning, and are changed in
place. A Q of -inf marks an unavailable action. `rate` maps the number of an entry's earlier
updates to a step size, and `epsilon` maps the number of a step to the chance of exploring.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml.reference.streams import draw, uniform


class Learner(NamedTuple):
    q: np.ndarray
    visits: np.ndarray
    rate: Callable[[int], float]
    epsilon: Callable[[int], float]
    discount: float
    key: int


def interact(world: Any, key: int, steps: int, learner: Learner) -> np.ndarray:
    """Learn in `world`, whose episode i has the key draw(key, i). Gives the episodes' returns.

    `world.allowed()` is the mask of the actions that may be taken now.
    """
    returns: list[float] = []
    state, total = None, 0.0
    for t, (chance, pick, coin) in enumerate(_draws(learner, steps)):
        if state is None:
            state, total = world.reset(draw(key, len(returns))), 0.0
        values = 0.5 * learner.q[0, state] + 0.5 * learner.q[-1, state]
        values = np.where(world.allowed(), values, -np.inf)
        choices = values > -np.inf if chance < learner.epsilon(t) else values == values.max()
        candidates = choices.nonzero()[0]
        action = candidates[int(pick * len(candidates))]

        following, reward, terminated, truncated = world.step(action)
        update(learner, coin, state, action, reward, following, terminated, world.allowed())
        state, total = following, total + reward
        if terminated or truncated:
            state = None
            returns.append(total)
    return np.array(returns)


def replay(log: tuple, epochs: int, learner: Learner) -> None:
    """Learn from the columns (states, actions, rewards, next states, terminated), shuffled."""
    rows = list(zip(*log, strict=True))
    for t, (pick, _, coin) in enumerate(_draws(learner, epochs * len(rows))):
        i = t % len(rows)
        j = i + int(pick * (len(rows) - i))
        rows[i], rows[j] = rows[j], rows[i]
        update(learner, coin, *rows[i])


def update(
    learner: Learner,
    coin: float,
    state: int,
    action: int,
    reward: float,
    following: int,
    terminated: bool,
    allowed: Any = True,
) -> None:
    """The table that learns chooses the next action, and the other one says what it is worth.

    Only termination ends the sum of rewards: the state at which a time limit struck has its value.
    """
    q, visits = learner.q, learner.visits
    k = int(len(q) == 2 and coin < 0.5)
    best = np.where(allowed, q[k, following], -np.inf).argmax()
    value = 0 if terminated else q[-1 - k, following, best]
    entry = k, state, action
    q[entry] += learner.rate(visits[entry]) * (reward + learner.discount * value - q[entry])
    visits[entry] += 1


def _draws(learner: Learner, steps: int) -> list:
    return uniform(learner.key, np.arange(3 * steps)).reshape(steps, 3).tolist()
