"""Soft actor-critic, as a learner of `fastml.reference.rl.learners`."""

import copy
from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.network import Network
from fastml.reference.nn.optimizers import Descent
from fastml.reference.rl.distributions import SquashedGaussian
from fastml.reference.rl.learners import Adam, Learner


class SoftActorCritic(Learner):
    """A state's soft value is the mean over the policy's actions of Q - temperature * log density.

    Two critics regress Q(s, a) on the reward plus the next state's soft value, with the lesser of
    their lagging copies for Q. The policy ascends the soft value under the lesser critic. The
    temperature falls while the policy's entropy is above its target.
    """

    def __init__(
        self,
        network: Network,
        critics: list[Network],
        bends: tuple[np.ndarray, np.ndarray],
        settings: Any,
        *options: Any,
    ) -> None:
        super().__init__(network, settings, *options)
        self.critics, self.lagging = critics, copy.deepcopy(critics)
        self.distribution, self.size = SquashedGaussian(*bends), len(bends[0])
        self.critic_descents = [Descent(Adam(), critic.weights) for critic in critics]
        self.log_temperature = np.zeros(1, network.dtype)
        self.tuning = Descent(Adam(), {"log": self.log_temperature})
        self.valuers = [*self.critics, *self.lagging]
        self.replay: dict[int, tuple] = {}

    def act(self, x: np.ndarray) -> np.ndarray:
        key = streams.draw(self.stream(), 0)
        if self.steps < self.settings.warmup_steps:
            action = 2 * streams.uniform(key, np.arange(self.size)) - 1
        else:
            action = self.distribution.sample(self.scores(x[None])[0], key)
        self.pending = x, action
        return action

    def record(self, x: np.ndarray, reward: float, terminated: bool, ended: bool) -> None:
        s = self.settings
        factor = 0 if terminated else s.discount
        self.replay[(self.steps - 1) % s.buffer_size] = *self.pending, reward, factor, x
        if self.steps > s.warmup_steps and self.steps % s.train_every == 0:
            self.learn()

    def learn(self) -> None:
        s, rows, per_unit = self.settings, np.arange(self.settings.batch_size), self.per_unit()
        batch = [
            self.replay[slot] for slot in (self.uniform(3 + rows) * len(self.replay)).astype(int)
        ]
        before, actions, rewards, factors, after = map(np.array, zip(*batch, strict=True))
        before, after = self.inputs(before), self.inputs(after)
        noise = streams.normal(streams.draw(streams.draw(self.stream(), 1), rows), 2 * self.size)
        later_noise, noise = np.split(noise, 2, axis=1)
        fixed = s.temperature is not None
        temperature = s.temperature * per_unit if fixed else np.exp(self.log_temperature[0])

        later, logs = self.distribution.squash(self.network.forward(after), later_noise)
        values = _values(self.lagging, np.hstack([after, later])).min(axis=0) - temperature * logs
        self.fit_critics(np.hstack([before, actions]), rewards * per_unit + factors * values)

        outputs, backward = self.network.differentiate(before)
        fresh, logs = self.distribution.squash(outputs, noise)
        judged = np.hstack([before, fresh])
        lesser = _values(self.critics, judged).argmin(axis=0)[:, None]
        by_input = sum(
            c.backward(judged, -1.0 * (lesser == at))[0] for at, c in enumerate(self.critics)
        )
        by_actions = np.asarray(by_input)[:, -self.size :]
        gradient = self.distribution.pull_back(outputs, noise, by_actions, temperature) / len(rows)
        self.descend(self.descent, self.steps - 1, *backward(gradient))
        if not fixed:
            excess = np.array([-logs.mean() - s.target_entropy])
            self.descend(self.tuning, self.steps - 1, {"log": excess}, {})

    def fit_critics(self, X: np.ndarray, goals: np.ndarray) -> None:
        for critic, old, descent in zip(
            self.critics, self.lagging, self.critic_descents, strict=True
        ):
            values, backward = critic.differentiate(X)
            self.descend(descent, self.steps - 1, *backward((values - goals[:, None]) / len(X)))
            for name, weight in old.weights.items():
                weight += self.settings.tau * (critic.weights[name] - weight)


def _values(critics: list[Network], X: np.ndarray) -> np.ndarray:
    return np.array([critic.forward(X)[:, 0] for critic in critics])
