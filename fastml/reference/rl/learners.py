"""What the agents with a network share. `dqn` and `policy_search` have the agents themselves.

Each is a learner: it is told every observation in turn, and answers with an action. `settings`
holds the estimator's parameters, with the fit's `steps` and the `key` of its random numbers.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.network import Network
from fastml.reference.nn.optimizers import Descent

MOST_DEVIATIONS = 10


class Adam(SimpleNamespace):
    """A description for `Descent`."""

    beta_1, beta_2, epsilon, weight_decay, clip_norm, schedule = 0.9, 0.999, 1e-8, 0, None, None


def converse(learner: "Learner", env: Any, key: int, row: Callable = np.atleast_1d) -> list[float]:
    """Play the fit's steps, and return each finished episode's sum of rewards.

    `env.reset(key)` gives an observation; `env.step(action)` gives the next, the reward,
    terminated and truncated. `row` turns an observation into a row of numbers.
    """
    returns: list[float] = []
    episode = 0
    while learner.steps < learner.settings.steps:
        x, total, ended = row(env.reset(int(streams.draw(key, episode)))), 0.0, False
        learner.watch(x)
        while not ended and learner.steps < learner.settings.steps:
            observation, reward, terminated, truncated = env.step(learner.act(x))
            x, total, ended = row(observation), total + reward, terminated or truncated
            learner.watch(x)
            learner.count(reward)
            learner.record(x, reward, terminated, ended)
        returns += [total] * ended
        episode += not learner.repeats
    learner.finish()
    return returns


class Learner:
    """`available` is None, or (states, actions) booleans where a row is a state's number."""

    repeats = False  # whether the next episode is to have the last one's random numbers
    act: Callable[[np.ndarray], int]
    record: Callable[[np.ndarray, float, bool, bool], None]

    def __init__(
        self, network: Network, settings: Any, standardize: bool, available: Any = None
    ) -> None:
        self.network, self.settings = network, settings
        self.standardize, self.available = standardize, available
        self.descent = Descent(Adam(), network.weights)
        self.steps = self.seen = self.payments = 0
        self.paid = self.unit = 0.0
        self.mean = self.squares = self.gain = np.zeros(())

    def watch(self, x: np.ndarray) -> None:
        """Welford's running mean and variance. A constant feature has a gain of zero."""
        if self.standardize:
            self.seen += 1
            change = x - self.mean
            self.mean = self.mean + change / self.seen
            self.squares = self.squares + change * (x - self.mean)
            self.gain = np.sqrt(self.seen / np.where(self.squares > 0, self.squares, np.inf))

    def count(self, reward: float) -> None:
        self.steps += 1
        self.paid += abs(reward)
        self.payments += reward != 0

    def per_unit(self) -> float:
        """Values are learned in a unit that the first update after a reward fixes for good."""
        if not self.unit and self.payments:
            self.unit = self.paid / self.payments
        return 1 / (self.unit or 1)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        if self.standardize:
            return ((X - self.mean) * self.gain).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return X

    def masked(self, scores: np.ndarray, X: np.ndarray) -> np.ndarray:
        if self.available is None:
            return scores
        return np.where(self.available[X[:, 0].astype(int)], scores, -np.inf)

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.masked(self.network.forward(self.inputs(X)), X)

    def uniform(self, counter: Any) -> np.ndarray:
        return streams.uniform(streams.draw(self.settings.key, self.steps), counter)

    def rate(self, steps: int) -> float:
        """Adam's step size falls in a line with the `steps` taken in the environment."""
        return self.settings.learning_rate * (1 - steps / self.settings.steps)

    def descend(self, descent: Descent, steps: int, gradients: dict, used: dict) -> None:
        descent.optimizer.learning_rate = self.rate(steps)
        descent.step(gradients, used)

    def finish(self) -> None:
        """Leave the answer in `network`."""
