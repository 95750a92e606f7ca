"""REINFORCE and evolution strategies, as learners of `fastml.reference.rl.learners`."""

from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.network import Network
from fastml.reference.nn.optimizers import Descent
from fastml.reference.rl.distributions import Categorical
from fastml.reference.rl.learners import Adam, Learner

BASELINE_BATCH = 64


class Reinforce(Learner):
    """Ascends the mean over a batch of advantage * log chance(action) + entropy bonus.

    A step's advantage is the discounted return from it, less the baseline's guess, standardised
    over the batch. Where a time limit or the batch's end hides the rest of an episode, the
    baseline stands in for it.
    """

    def __init__(self, network: Network, baseline: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, settings, *options)
        self.baseline, self.baseline_descent = baseline, Descent(Adam(), baseline.weights)
        self.distribution, self.valuers = Categorical(), [baseline]
        self.choices: list[tuple[np.ndarray, np.ndarray]] = []
        self.outcomes: list[tuple[float, float | None]] = []

    def act(self, x: np.ndarray) -> np.ndarray:
        self.choices.append((x, self.distribution.sample(self.scores(x[None])[0], self.stream())))
        return self.choices[-1][1]

    def values(self, X: np.ndarray) -> np.ndarray:
        return self.baseline.forward(self.inputs(X))[:, 0]

    def record(self, x: np.ndarray, reward: float, terminated: bool, ended: bool) -> None:
        full = len(self.choices) == self.settings.batch_size
        rest = 0.0 if terminated else self.unit * self.values(x[None])[0] if ended or full else None
        self.outcomes.append((reward, rest))
        if full:
            self.learn()
            self.choices, self.outcomes = [], []

    def learn(self) -> None:
        s, count, per_unit = self.settings, len(self.choices), self.per_unit()
        X, actions = map(np.array, zip(*self.choices, strict=True))
        returns, ahead = np.empty(count), 0.0
        for t, (reward, rest) in reversed(list(enumerate(self.outcomes))):
            returns[t] = ahead = reward * per_unit + s.discount * (
                ahead if rest is None else rest * per_unit
            )
        advantages = returns - self.values(X)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1)

        scores, backward = self.network.differentiate(self.inputs(X))
        bonus = s.entropy * (1 - (self.steps - count) / s.steps)
        gradient = self.distribution.gradient(self.masked(scores, X), actions, advantages, bonus)
        self.descend(self.descent, self.steps - count, *backward(gradient))

        parts = -(-count // BASELINE_BATCH)
        for part in range(parts):
            guesses, backward = self.baseline.differentiate(self.inputs(X[part::parts]))
            errors = guesses - returns[part::parts, None]
            self.descend(self.baseline_descent, self.steps - count, *backward(errors / len(errors)))


class Evolution(Learner):
    """Plays greedily with the weights origin + shift + sigma * noise, then with the opposite noise.

    After `population` episodes the shift decays, and moves along each pair's noise by how far the
    first of the pair outranks the second in discounted return.
    """

    def __init__(self, network: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, settings, *options)
        self.origin = np.concatenate([weight.ravel() for weight in network.weights.values()])
        self.shift = np.zeros_like(self.origin)
        self.descent, self.began = Descent(Adam(), {"shift": self.shift}), 0
        self.noise: list[np.ndarray] = []
        self.returns: list[float] = []
        self.perturb()

    def perturb(self) -> None:
        self.repeats = len(self.returns) % 2 == 1
        if not self.repeats:
            key = streams.draw(self.settings.key, [self.steps])
            self.noise.append(streams.normal(key, len(self.shift))[0])
        self.adopt(self.shift + (-1) ** self.repeats * self.settings.sigma * self.noise[-1])
        self.returns.append(0.0)
        self.factor = 1.0

    def adopt(self, shift: np.ndarray) -> None:
        values = self.origin + shift
        for weight in self.network.weights.values():
            weight.flat[:], values = values[: weight.size], values[weight.size :]

    def act(self, x: np.ndarray) -> int:
        return int(self.scores(x[None]).argmax())

    def record(self, x: np.ndarray, reward: float, terminated: bool, ended: bool) -> None:
        self.returns[-1] += self.factor * reward
        self.factor *= self.settings.discount
        if ended:
            if len(self.returns) == self.settings.population:
                self.learn()
            self.perturb()

    def learn(self) -> None:
        ranks = np.sign(np.subtract.outer(self.returns, self.returns)).mean(axis=1)
        gradient = (ranks[1::2] - ranks[::2]) @ np.array(self.noise) / len(ranks)
        self.shift *= 1 - self.rate(self.began) * self.settings.weight_decay
        self.descend(self.descent, self.began, {"shift": gradient}, {})
        self.noise, self.returns, self.began = [], [], self.steps

    def finish(self) -> None:
        self.adopt(self.shift)
