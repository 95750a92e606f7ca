"""Bandit policies. Each scores the arms of many runs, from (runs, arms) counts and mean rewards."""

from collections.abc import Callable
from typing import Any

import numpy as np

Scorer = Callable[[np.ndarray, np.ndarray, int, Any], np.ndarray]


def epsilon_greedy(epsilon: float, schedule: Callable = lambda step: 1) -> Scorer:
    def score(counts: np.ndarray, values: np.ndarray, step: int, rng: Any) -> np.ndarray:
        explores = rng.random(len(values)) < epsilon * schedule(step)
        return np.where(explores[:, None], 0, values)

    return score


def upper_bound(exploration: float) -> Scorer:
    def score(counts: np.ndarray, values: np.ndarray, step: int, rng: Any) -> np.ndarray:
        bonus = exploration * np.sqrt(np.log(max(step, 1))) * np.sqrt(1 / np.maximum(counts, 1))
        return np.where(counts > 0, values + bonus, np.inf)

    return score


def beta_posterior(successes: float, failures: float) -> Scorer:
    def score(counts: np.ndarray, values: np.ndarray, step: int, rng: Any) -> np.ndarray:
        return rng.beta(successes + counts * values, failures + counts * (1 - values))

    return score


def normal_posterior(noise: float) -> Scorer:
    def score(counts: np.ndarray, values: np.ndarray, step: int, rng: Any) -> np.ndarray:
        error = noise / np.sqrt(np.maximum(counts, 1)) * rng.standard_normal(values.shape)
        return np.where(counts > 0, values + error, np.inf)

    return score


def choose(scores: np.ndarray, rng: Any) -> np.ndarray:
    """Each run's best arm, with ties broken at random."""
    best, luck = scores.argmax(1), rng.random(len(scores))
    tops = scores == scores[np.arange(len(scores)), best, None]
    if np.count_nonzero(tops) == len(scores):
        return best
    ties = tops.cumsum(1)
    return (ties > (luck * ties[:, -1])[:, None]).argmax(1)


def play(
    score: Scorer,
    means: np.ndarray,
    steps: int,
    rng: Any,
    std: np.ndarray | None = None,
    step_size: float | None = None,
    initial_value: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The regret after each step (runs, steps), and the pulls of each arm (runs, arms).

    `means` is (runs, arms). Rewards are Bernoulli, or Gaussian if the arms have a `std`.
    """
    runs = len(means)
    counts, values = np.zeros(means.shape), np.full(means.shape, float(initial_value))
    rows, earned = np.arange(runs), np.empty((steps, runs))
    for step in range(steps):
        arms = choose(score(counts, values, step, rng), rng)
        pulled = rows, arms
        mean = earned[step] = means[pulled]
        if std is None:
            rewards = rng.random(runs) < mean
        else:
            rewards = mean + std[arms] * rng.standard_normal(runs)
        counts[pulled] += 1
        values[pulled] += (step_size or 1 / counts[pulled]) * (rewards - values[pulled])
    return (means.max(1) - earned).cumsum(0).T, counts
