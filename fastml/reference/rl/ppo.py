"""Proximal policy optimisation, on copies of an environment as in `learners.converse`."""

from typing import Any, NamedTuple

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.network import Network
from fastml.reference.nn.optimizers import Descent
from fastml.reference.rl.learners import OUTGROWN, Adam, Observer, scale_output

MOST_LOG_RATIO = 20


class Step(NamedTuple):
    x: np.ndarray
    action: np.ndarray
    log_chance: float
    reward: float
    reached: np.ndarray
    terminated: bool
    last: bool  # of its episode, or of its copy's part of the rollout


class Copy:
    """An environment with the keys of its episodes and of its actions."""

    def __init__(self, env: Any, episodes_key: int, actions_key: int) -> None:
        self.env, self.episodes_key, self.actions_key = env, episodes_key, actions_key
        self.steps = self.episodes = 0
        self.x: Any = None
        self.total = 0.0

    def gather(self, agent: "Proximal", count: int) -> list[Step]:
        steps = []
        for t in range(count):
            if self.x is None:
                self.x = self.env.reset(int(streams.draw(self.episodes_key, self.episodes)))
                self.episodes, self.total = self.episodes + 1, 0.0
            outputs, key = agent.scores(self.x[None]), streams.draw(self.actions_key, self.steps)
            action = agent.distribution.sample(outputs[0], key)
            log_chance = agent.distribution.log_chance(outputs, action[None])[0]
            reached, reward, terminated, truncated = self.env.step(action)
            ended = terminated or truncated
            last = ended or t == count - 1
            steps.append(Step(self.x, action, log_chance, reward, reached, terminated, last))
            self.x, self.steps, self.total = reached, self.steps + 1, self.total + reward
            if ended:
                self.x = None
                agent.returns.append(self.total)
        return steps


class Proximal(Observer):
    """After each rollout, ascends mean(min(r A, clip(r, 1 - c, 1 + c) A)) + entropy bonus.

    r is an action's chance over its chance when it was taken, and A its advantage. The critic is
    regressed on the same estimate plus its own old value, in a unit that follows the returns.
    """

    def __init__(
        self, network: Network, critic: Network, distribution: Any, settings: Any, *options: Any
    ) -> None:
        super().__init__(network, *options)
        self.critic, self.distribution, self.settings = critic, distribution, settings
        self.optimizer, self.unit = Adam(clip_norm=settings.clip_norm), 2.0**-300
        self.descents = [Descent(self.optimizer, each.weights) for each in (network, critic)]
        self.returns: list[float] = []

    def fit(self, copies: list[Copy], order_key: int) -> None:
        """Step t belongs to copy t % n."""
        s = self.settings
        for start in range(0, s.steps, s.rollout_steps):
            goal, rollout = min(start + s.rollout_steps, s.steps), []
            for at, copy in enumerate(copies):
                rollout += copy.gather(self, len(range(at, goal, len(copies))) - copy.steps)
            self.optimizer.learning_rate = s.learning_rate * (1 - start / s.steps)
            self.learn(rollout, streams.draw(order_key, start))

    def learn(self, rollout: list[Step], key: np.ndarray) -> None:
        s = self.settings
        X, actions, old_logs, *_ = map(np.array, zip(*rollout, strict=True))
        for x in X:
            self.watch(x)
        if (size := np.sqrt(np.mean(self.estimate(rollout, 1)[0] ** 2))) > OUTGROWN:
            self.unit *= size
            scale_output(self.critic, 1 / size)
        targets, advantages = self.estimate(rollout, s.gae_lambda)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1)

        for epoch in range(s.epochs):
            order = streams.shuffled(np.arange(len(X)), int(streams.draw(key, epoch)))
            for batch in np.split(order, range(s.batch_size, len(X), s.batch_size)):
                outputs, backward = self.network.differentiate(self.inputs(X[batch]))
                outputs = self.masked(outputs, X[batch])
                logs = self.distribution.log_chance(outputs, actions[batch])
                ratios = np.exp(np.minimum(logs - old_logs[batch], MOST_LOG_RATIO))
                weights = clipped_weights(ratios, advantages[batch], s.clip_range)
                gradient = self.distribution.gradient(outputs, actions[batch], weights, s.entropy)
                self.descents[0].step(*backward(gradient))

                values, backward = self.critic.differentiate(self.inputs(X[batch]))
                self.descents[1].step(*backward((values - targets[batch, None]) / len(batch)))

    def estimate(self, rollout: list[Step], decay: float) -> tuple[np.ndarray, np.ndarray]:
        """Targets and generalised advantages. Only termination makes the state reached worth 0."""
        X, _, _, rewards, reached, terminated, last = map(np.array, zip(*rollout, strict=True))
        values, later = (self.critic.forward(self.inputs(rows))[:, 0] for rows in (X, reached))
        errors = (
            rewards.astype(float) / self.unit
            + self.settings.discount * np.where(terminated, 0, later)
            - values
        )
        advantages, ahead = np.empty(len(X)), 0.0
        for t in reversed(range(len(X))):
            ahead = errors[t] + (0 if last[t] else self.settings.discount * decay * ahead)
            advantages[t] = ahead
        return advantages + values, advantages


def clipped_weights(ratios: np.ndarray, advantages: np.ndarray, clip_range: float) -> np.ndarray:
    """The slope of each step's objective by its log chance: zero where the clipped term is less."""
    gone_far = np.where(advantages > 0, ratios - 1, 1 - ratios) > clip_range
    return np.where(gone_far, 0, ratios * advantages)
