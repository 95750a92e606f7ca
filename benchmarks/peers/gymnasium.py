"""A Python loop over Gymnasium, on lists, which are faster than NumPy for rows this short."""

import math
import random

import gymnasium
import numpy as np

from fastml.bench.race import Contender
from fastml.rl._schedules import FINAL_EPSILON
from fastml.rl.q_learning import DEFAULT_LEARNING_RATE


def contenders(workload, data):
    env = gymnasium.make("FrozenLake8x8-v1", disable_env_checker=True)
    return {
        "a Python loop": Contender(
            lambda: q_learning(env, data.steps, data.model.discount),
            lambda q: workload.score(data, np.array(q)),
        )
    }


def q_learning(env, steps, discount):
    """With the schedules that are fastml's defaults."""
    actions, rng = range(env.action_space.n), random.Random(0)
    power, delay = DEFAULT_LEARNING_RATE.power, DEFAULT_LEARNING_RATE.delay
    q = [[0.0] * len(actions) for _ in range(env.observation_space.n)]
    visits = [[0] * len(actions) for _ in q]
    state, _ = env.reset(seed=0)
    for t in range(steps):
        row, best = q[state], max(q[state])
        epsilon = FINAL_EPSILON + (1 - FINAL_EPSILON) * (1 + math.cos(math.pi * t / steps)) / 2
        action = rng.choice(
            actions if rng.random() < epsilon else [a for a in actions if row[a] == best]
        )
        following, reward, terminated, truncated, _ = env.step(action)
        target = reward if terminated else reward + discount * max(q[following])
        row[action] += (1 + visits[state][action] / delay) ** -power * (target - row[action])
        visits[state][action] += 1
        state = env.reset()[0] if terminated or truncated else following
    return q
