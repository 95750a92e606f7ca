"""What a policy's outputs say about its actions. Each method takes a batch, except `sample`."""

from collections.abc import Sequence

import numpy as np

from fastml.reference import streams

LEAST_LOG_STD, MOST_LOG_STD = -10, 2


class Categorical:
    """Independent choices, each by the softmax of its own scores. A forbidden one scores -inf."""

    def __init__(self, sizes: Sequence[int] = ()) -> None:
        """Without `sizes`, all scores are those of one choice."""
        self.starts = np.cumsum([0, *sizes[:-1]])

    def parts(self, scores: np.ndarray) -> list[np.ndarray]:
        """Each choice's log chances."""
        shifted = [z - z.max(1, keepdims=True) for z in np.split(scores, self.starts[1:], axis=1)]
        return [z - np.log(np.exp(z).sum(1, keepdims=True)) for z in shifted]

    def best(self, scores: np.ndarray) -> np.ndarray:
        return np.column_stack([logs.argmax(axis=1) for logs in self.parts(scores)])

    def sample(self, scores: np.ndarray, key: np.ndarray) -> np.ndarray:
        action = []
        for number, logs in enumerate(self.parts(scores[None])):
            chances = np.exp(logs[0])
            chosen = np.searchsorted(chances.cumsum(), streams.uniform(key, number), side="right")
            action.append(min(chosen, np.flatnonzero(chances)[-1]))
        return np.array(action)

    def log_chance(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.take_along_axis(np.hstack(self.parts(scores)), self.starts + actions, 1).sum(1)

    def gradient(
        self, scores: np.ndarray, actions: np.ndarray, weights: np.ndarray, bonus: float
    ) -> np.ndarray:
        """Of -mean(weight * log chance(action) + bonus * entropy), by the scores."""
        gradients = []
        for logs, chosen in zip(self.parts(scores), actions.T, strict=True):
            chances, logs = np.exp(logs), np.where(logs > -np.inf, logs, 0)
            entropy = -(chances * logs).sum(axis=1, keepdims=True)
            taken = chosen[:, None] == np.arange(logs.shape[1])
            gradients.append(
                weights[:, None] * (chances - taken) + bonus * chances * (logs + entropy)
            )
        return np.hstack(gradients) / len(scores)


class Gaussian:
    """The outputs are the means, and then the logarithms of the standard deviations."""

    def parts(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, those logarithms within their bounds, and whether they were within."""
        means, logs = np.split(outputs, 2, axis=-1)
        free = (logs > LEAST_LOG_STD) & (logs < MOST_LOG_STD)
        return means, logs.clip(LEAST_LOG_STD, MOST_LOG_STD), free

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return self.parts(outputs)[0]

    def sample(self, outputs: np.ndarray, key: np.ndarray) -> np.ndarray:
        means, logs, _ = self.parts(outputs)
        return means + np.exp(logs) * streams.normal(key[None], len(means))[0]

    def log_chance(self, outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        means, logs, _ = self.parts(outputs)
        z = (actions - means) / np.exp(logs)
        return -(z**2 / 2 + logs + np.log(2 * np.pi) / 2).sum(axis=1)

    def gradient(
        self, outputs: np.ndarray, actions: np.ndarray, weights: np.ndarray, bonus: float
    ) -> np.ndarray:
        """As `Categorical`'s. The entropy is the sum of the logarithms, plus a constant."""
        (means, logs, free), weights = self.parts(outputs), weights[:, None]
        z = (actions - means) / np.exp(logs)
        by_logs = (weights * (1 - z**2) - bonus) * free
        return np.hstack([-weights * z / np.exp(logs), by_logs]) / len(outputs)


class SquashedGaussian:
    """A `Gaussian` whose numbers are then bent into their bounds.

    With `sides` of 2 that is by tanh. With 1 or -1 a number has one bound, below or above, at its
    entry of `edges`, and a softplus pushes it away from there. With 0 it has none.
    """

    def __init__(self, sides: np.ndarray, edges: np.ndarray) -> None:
        self.both, self.side, self.edges = sides == 2, sides * (sides != 2), edges
        self.gaussian = Gaussian()

    def bend(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The actions, the logarithms of their slopes, and the slopes of those."""
        push = np.logaddexp(0, self.side * (self.edges - u)) * abs(self.side)
        return (
            np.where(self.both, np.tanh(u), u + self.side * push),
            np.where(self.both, 2 * (np.log(2) - np.logaddexp(u, -u)), -push),
            np.where(self.both, -2 * np.tanh(u), -self.side * np.expm1(-push)),
        )

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return self.bend(self.gaussian.best(outputs))[0]

    def sample(self, outputs: np.ndarray, key: np.ndarray) -> np.ndarray:
        return self.bend(self.gaussian.sample(outputs, key))[0]

    def squash(self, outputs: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions that this noise gives, and their log densities."""
        means, logs, _ = self.gaussian.parts(outputs)
        actions, log_slopes, _ = self.bend(u := means + np.exp(logs) * noise)
        return actions, self.gaussian.log_chance(outputs, u) - log_slopes.sum(axis=1)

    def pull_back(
        self, outputs: np.ndarray, noise: np.ndarray, by_actions: np.ndarray, weight: float
    ) -> np.ndarray:
        """The gradient of weight * log density, plus a loss whose gradient is `by_actions`."""
        means, logs, free = self.gaussian.parts(outputs)
        _, log_slopes, curvatures = self.bend(means + np.exp(logs) * noise)
        by_means = by_actions * np.exp(log_slopes) - weight * curvatures
        return np.hstack([by_means, (by_means * np.exp(logs) * noise - weight) * free])
