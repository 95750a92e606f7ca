"""Workloads of the agents with a network."""

import math
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml import rl
from fastml.bench.inputs import Source
from fastml.bench.limits import Limit, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.reference.nn.network import Network
from fastml.reference.rl import dqn, learners, policy_search
from fastml.rl._environments import open_environment
from fastml.rl._neural import WORLD_STREAM
from fastml.runtime.streams import draw, key_from

_TEST_EPISODES = 20


class Task(NamedTuple):
    env: Any
    steps: int


@dataclass(frozen=True)
class CartPole:
    """Gymnasium's CartPole-v1, unless `compiled`. Without Gymnasium, the compiled one stands in."""

    steps: int
    compiled: bool = False

    def __call__(self, source: Source) -> Task:
        steps = source.rows(self.steps)
        if self.compiled or not find_spec("gymnasium"):
            return Task(rl.cart_pole(), steps)
        import gymnasium

        return Task(gymnasium.make("CartPole-v1"), steps)


@dataclass(frozen=True)
class Learning(Workload):
    """A fit of `agent`. Seeds move a return by a factor, so its logarithm is the score."""

    measure: ClassVar[str] = "log2 of the return"

    agent: Any

    def prepared(self, data: Task) -> Any:
        agent = clone(self.agent).set_params(random_state=0)
        if isinstance(agent, rl.DQN):  # so that nearly every step has its update
            agent.set_params(warmup_steps=data.steps // 50)
        return agent

    def score(self, act: Any) -> float:
        """For any function from an observation of the cart-pole to an action."""
        instance, steps = open_environment(rl.cart_pole()).instance(), 0
        for episode in range(_TEST_EPISODES):
            observation, ended = instance.reset(draw(0, episode)), [False]
            while not any(ended):
                observation, _, *ended = instance.step(act(observation))
                steps += 1
        return math.log2(steps / _TEST_EPISODES)

    def ours(self, data: Task, n_jobs: int | None) -> Contender:
        agent = self.prepared(data).set_params(n_jobs=n_jobs)
        return Contender(lambda: agent.fit(*data), lambda fitted: self.score(fitted.predict))

    def reference(self, data: Task) -> Contender:
        def run() -> learners.Learner:
            learner, environment = twin(self.prepared(data), *data), open_environment(data.env)
            learners.converse(learner, environment.instance(), draw(key_from(0), WORLD_STREAM))
            return learner

        return Contender(run, lambda fitted: self.score(lambda x: fitted.scores(x[None]).argmax()))

    def limit(self, data: Task) -> Limit:
        """The products of the network that acts. The environment's own time is not counted."""
        agent = self.prepared(data)
        first, *rest = 2 * np.multiply(
            (4, *agent.hidden_layer_sizes), (*agent.hidden_layer_sizes, 2)
        )
        forward, backward = first + sum(rest), first + 2 * sum(rest)
        if isinstance(agent, rl.DQN):
            rows = agent.batch_size * (data.steps - agent.warmup_steps) // agent.train_every
            learning = rows * ((2 + agent.double) * forward + backward)
        else:
            learning = data.steps * (forward + backward) * (agent.method == "reinforce")
        return fma_peak(float(data.steps * forward + learning))


def twin(agent: Any, env: Any, steps: int) -> learners.Learner:
    """The reference's learner, with the settings and first weights of the agent's own fit."""
    agent, key, environment = clone(agent), key_from(agent.random_state), open_environment(env)
    agent.spaces_ = environment.spaces
    agent._begin(environment, key)

    def copied(network: Any) -> Network:
        return Network(network.layers, network.get_weights(), network.loss)

    rest = agent._settings(environment, steps, key), not agent.spaces_.discrete, agent.available_
    if isinstance(agent, rl.DQN):
        return dqn.DeepQ(copied(agent.network_), *rest)
    if agent.method == "evolution":
        return policy_search.Evolution(copied(agent.network_), *rest)
    return policy_search.Reinforce(copied(agent.network_), copied(agent._new_baseline(key)), *rest)


def _dqn(name: str, steps: int, agent: rl.DQN, target: float = 1) -> Learning:
    return Learning(name, CartPole(steps), agent, targets={"stable_baselines": target}, spread=2)


WORKLOADS = [
    _dqn("dqn", 10_000, rl.DQN((64, 64), batch_size=64, train_every=1), target=8),
    _dqn("dqn_odd", 5000, rl.DQN((45, 77), batch_size=7)),
    _dqn("dqn_batch_500", 5000, rl.DQN((256, 256), batch_size=500, train_every=4)),
    Learning("dqn_compiled", CartPole(10_000, compiled=True), rl.DQN(), spread=2),
    Learning("reinforce", CartPole(50_000, compiled=True), rl.PolicySearch(), spread=1),
    Learning(
        "evolution", CartPole(50_000, compiled=True), rl.PolicySearch(method="evolution"), spread=1
    ),
]

DEMOS: list[Workload] = []
