"""What the agents with a network share. The modules beside this have the agents themselves.

Most are learners, told each observation in turn and answering with an action. `settings`
holds the estimator's parameters, with the fit's `steps` and the `key` of its random numbers.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.network import Network
from fastml.reference.nn.optimizers import Descent

MOST_DEVIATIONS = 10
OUTGROWN = 32


class Adam(SimpleNamespace):
    """A description for `Descent`."""

    beta_1, beta_2, epsilon, weight_decay, clip_norm, schedule = 0.9, 0.999, 1e-8, 0, None, None


def converse(learner: "Learner", env: Any, key: int) -> list[float]:
    """Play the fit's steps, and return each finished episode's sum of rewards.

    `env.reset(key)` gives an observation as a row; `env.step(action)` gives the next, the reward,
    terminated and truncated.
    """
    returns: list[float] = []
    episode = 0
    while learner.steps < learner.settings.steps:
        x, total, ended = env.reset(int(streams.draw(key, episode))), 0.0, False
        learner.watch(x)
        while not ended and learner.steps < learner.settings.steps:
            x, reward, terminated, truncated = env.step(learner.act(x))
            total, ended = total + reward, terminated or truncated
            learner.watch(x)
            learner.count(reward)
            learner.record(x, reward, terminated, ended)
        returns += [total] * ended
        episode += not learner.repeats
    learner.finish()
    return returns


def scale_output(network: Network, factor: float) -> None:
    last = max(int(name.partition(".")[0]) for name in network.weights)
    for name, weight in network.weights.items():
        weight *= factor if name.startswith(f"{last}.") else 1


class Observer:
    """Reads rows of `width` features, which may be followed by a mask of ones and zeros."""

    def __init__(self, network: Network, width: int, standardize: bool) -> None:
        self.network, self.width, self.standardize, self.seen = network, width, standardize, 0
        self.mean = self.squares = self.gain = np.zeros(())

    def watch(self, row: np.ndarray) -> None:
        """Welford's running mean and variance. A constant feature has a gain of zero."""
        if self.standardize:
            self.seen += 1
            change = row[: self.width] - self.mean
            self.mean = self.mean + change / self.seen
            self.squares = self.squares + change * (row[: self.width] - self.mean)
            self.gain = np.sqrt(self.seen / np.where(self.squares > 0, self.squares, np.inf))

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        X = rows[:, : self.width]
        if self.standardize:
            return ((X - self.mean) * self.gain).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return X

    def masked(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        masks = rows[:, self.width :]
        return np.where(masks, scores, -np.inf) if masks.size else scores

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.masked(self.network.forward(self.inputs(rows)), rows)


class Learner(Observer):
    repeats = False  # whether the next episode is to have the last one's random numbers
    valuers: Sequence[Network] = ()  # the networks that give values
    act: Callable[[np.ndarray], Any]
    record: Callable[[np.ndarray, float, bool, bool], None]

    def __init__(self, network: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, *options)
        self.settings, self.descent = settings, Descent(Adam(), network.weights)
        self.steps = self.payments = 0
        self.paid = self.unit = 0.0

    def count(self, reward: float) -> None:
        self.steps += 1
        self.paid += abs(reward)
        self.payments += reward != 0

    def per_unit(self) -> float:
        """Values are learned in a unit: the rewards' mean size when they last outgrew it."""
        if (size := self.paid / max(self.payments, 1)) > OUTGROWN * self.unit:
            for network in self.valuers:
                scale_output(network, self.unit / size)
            self.unit = size
        return 1 / (self.unit or 1)

    def stream(self) -> np.ndarray:
        """The key of this step's random numbers."""
        return streams.draw(self.settings.key, self.steps)

    def uniform(self, counter: Any) -> np.ndarray:
        return streams.uniform(self.stream(), counter)

    def rate(self, steps: int) -> float:
        """Adam's step size falls in a line with the `steps` taken in the environment."""
        return self.settings.learning_rate * (1 - steps / self.settings.steps)

    def descend(self, descent: Descent, steps: int, gradients: dict, used: dict) -> None:
        descent.optimizer.learning_rate = self.rate(steps)
        descent.step(gradients, used)

    def finish(self) -> None:
        """Leave the answer in `network`."""
