"""Agents with a network: deep Q-learning, REINFORCE and evolution strategies.

Each is a learner: it is told every observation in turn, and answers with an action. `settings`
holds the estimator's parameters, with the fit's `steps` and the `key` of its random numbers.
"""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.network import Network
from fastml.reference.optimizers import Descent

MOST_DEVIATIONS = 10
BASELINE_BATCH = 64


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


class DeepQ(Learner):
    """Regresses Q(s, a) on the rewards that followed, plus a lagging copy's value of the rest.

    A transition goes on collecting rewards, up to `lookahead` of them, for as long as the actions
    after its first are greedy. A time limit stops it too, but only termination zeroes the rest.
    """

    def __init__(self, network: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, settings, *options)
        self.target = copy.deepcopy(network)
        self.replay: dict[str, np.ndarray] = {}
        self.growing: list[int] = []
        self.run: list[int] = []  # the latest random action, as often as it has been repeated

    def act(self, x: np.ndarray) -> int:
        s, q = self.settings, self.scores(x[None])[0]
        chance = s.epsilon + (1 - s.epsilon) * max(1 - self.steps / s.exploration_steps, 0)
        explore, choice, persist = self.uniform([0, 1, 2])
        candidates = np.flatnonzero(q > -np.inf if explore < chance else q == q.max())
        again = s.persistent and explore < chance and persist * (len(self.run) + 1) < len(self.run)
        if again and self.run[0] in candidates:
            action = self.run[0]
        else:
            action, self.run = int(candidates[int(choice * len(candidates))]), []
        if explore < chance:
            self.run.append(action)

        purposeful = explore >= chance and self.unit  # until there is a unit, all values are zero
        slot, earlier = self.steps % s.buffer_size, self.growing if purposeful else []
        self.growing = [*earlier, slot][-min(s.lookahead, s.buffer_size) :]
        new = {"before": x, "after": x, "action": action, "reward": 0.0, "factor": 1.0}
        for name, value in new.items():
            if name not in self.replay:
                self.replay[name] = np.repeat([value], s.buffer_size, axis=0)
            self.replay[name][slot] = value
        return action

    def record(self, x: np.ndarray, reward: float, terminated: bool, ended: bool) -> None:
        s, replay = self.settings, self.replay
        for slot in self.growing:
            replay["reward"][slot] += replay["factor"][slot] * reward
            replay["factor"][slot] *= 0 if terminated else s.discount
            replay["after"][slot] = x
        if ended:
            self.growing, self.run = [], []
        if self.steps > s.warmup_steps and self.steps % s.train_every == 0:
            self.learn()
            if self.descent.steps % s.target_every == 0:
                self.target = copy.deepcopy(self.network)

    def learn(self) -> None:
        s, rows = self.settings, np.arange(self.settings.batch_size)
        slots = (self.uniform(3 + rows) * min(self.steps, s.buffer_size)).astype(int)
        before, after, action, reward, factor = (column[slots] for column in self.replay.values())
        later = self.target.forward(self.inputs(after))
        best = (self.scores(after) if s.double else self.masked(later, after)).argmax(axis=1)
        goal = reward * self.per_unit() + factor * later[rows, best]

        q, backward = self.network.differentiate(self.inputs(before))
        gradient = np.zeros_like(q)
        gradient[rows, action] = (q[rows, action] - goal) / len(rows)
        self.descend(self.descent, self.steps - 1, *backward(gradient))

    def finish(self) -> None:
        last = max(int(name.partition(".")[0]) for name in self.network.weights)
        for name, weight in self.network.weights.items():
            weight *= self.unit if name.startswith(f"{last}.") else 1


class Reinforce(Learner):
    """Ascends the mean over a batch of advantage * log chance(action) + entropy bonus.

    A step's advantage is the discounted return from it, less the baseline's guess, standardised
    over the batch. Where a time limit or the batch's end hides the rest of an episode, the
    baseline stands in for it.
    """

    def __init__(self, network: Network, baseline: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, settings, *options)
        self.baseline, self.baseline_descent = baseline, Descent(Adam(), baseline.weights)
        self.choices: list[tuple[np.ndarray, int]] = []
        self.outcomes: list[tuple[float, float | None]] = []

    def act(self, x: np.ndarray) -> int:
        chances = np.exp(_log_softmax(self.scores(x[None]))[0])
        action = int(np.searchsorted(chances.cumsum(), self.uniform(0), side="right"))
        self.choices.append((x, min(action, np.flatnonzero(chances)[-1])))
        return self.choices[-1][1]

    def values(self, X: np.ndarray) -> np.ndarray:
        return self.baseline.forward(self.inputs(X))[:, 0]

    def record(self, x: np.ndarray, reward: float, terminated: bool, ended: bool) -> None:
        full = len(self.choices) == self.settings.batch_size
        rest = 0.0 if terminated else self.values(x[None])[0] if ended or full else None
        self.outcomes.append((reward, rest))
        if full:
            self.learn()
            self.choices, self.outcomes = [], []

    def learn(self) -> None:
        s, count, per_unit = self.settings, len(self.choices), self.per_unit()
        X, actions = map(np.array, zip(*self.choices, strict=True))
        returns, ahead = np.empty(count), 0.0
        for t, (reward, rest) in reversed(list(enumerate(self.outcomes))):
            returns[t] = ahead = reward * per_unit + s.discount * (ahead if rest is None else rest)
        advantages = returns - self.values(X)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1)

        scores, backward = self.network.differentiate(self.inputs(X))
        bonus = s.entropy * (1 - (self.steps - count) / s.steps)
        gradient = policy_gradient(self.masked(scores, X), actions, advantages, bonus)
        self.descend(self.descent, self.steps - count, *backward(gradient))

        parts = -(-count // BASELINE_BATCH)
        for part in range(parts):
            guesses, backward = self.baseline.differentiate(self.inputs(X[part::parts]))
            errors = guesses - returns[part::parts, None]
            self.descend(self.baseline_descent, self.steps - count, *backward(errors / len(errors)))


def policy_gradient(
    scores: np.ndarray, actions: np.ndarray, advantages: np.ndarray, bonus: float
) -> np.ndarray:
    """Of -mean(advantage * log chance(action) + bonus * entropy), by the scores."""
    logs = _log_softmax(scores)
    chances, logs = np.exp(logs), np.where(logs > -np.inf, logs, 0)
    entropy = -(chances * logs).sum(axis=1, keepdims=True)
    taken = actions[:, None] == np.arange(scores.shape[1])
    gradient = advantages[:, None] * (chances - taken) + bonus * chances * (logs + entropy)
    return gradient / len(scores)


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


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
