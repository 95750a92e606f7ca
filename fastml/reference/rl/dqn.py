"""Deep Q-learning, as a learner of `fastml.reference.rl.learners`."""

import copy
from typing import Any

import numpy as np

from fastml.reference.nn.network import Network
from fastml.reference.rl.learners import Learner, scale_output


class DeepQ(Learner):
    """Regresses Q(s, a) on the rewards that followed, plus a lagging copy's value of the rest.

    A transition goes on collecting rewards, up to `lookahead` of them, for as long as the actions
    after its first are greedy. A time limit stops it too, but only termination zeroes the rest.
    """

    def __init__(self, network: Network, settings: Any, *options: Any) -> None:
        super().__init__(network, settings, *options)
        self.target = copy.deepcopy(network)
        self.valuers = [network, self.target]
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
                self.target.weights = copy.deepcopy(self.network.weights)

    def learn(self) -> None:
        s, rows, per_unit = self.settings, np.arange(self.settings.batch_size), self.per_unit()
        slots = (self.uniform(3 + rows) * min(self.steps, s.buffer_size)).astype(int)
        before, after, action, reward, factor = (column[slots] for column in self.replay.values())
        later = self.target.forward(self.inputs(after))
        best = (self.scores(after) if s.double else self.masked(later, after)).argmax(axis=1)
        goal = reward * per_unit + factor * later[rows, best]

        q, backward = self.network.differentiate(self.inputs(before))
        gradient = np.zeros_like(q)
        gradient[rows, action] = (q[rows, action] - goal) / len(rows)
        self.descend(self.descent, self.steps - 1, *backward(gradient))

    def finish(self) -> None:
        scale_output(self.network, self.unit or 1)
