"""Workloads of the agents with a network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml import rl
from fastml.bench.agents import fit_twin
from fastml.bench.inputs import Source
from fastml.bench.limits import Limit, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload

_TEST_EPISODES = 20
_COMPILED = {"CartPole-v1": rl.cart_pole, "Pendulum-v1": rl.pendulum}


class Task(NamedTuple):
    env: Any
    steps: int


@dataclass(frozen=True)
class Control:
    """Gymnasium's environment, unless `compiled`. Without Gymnasium, the compiled one stands in."""

    name: str
    steps: int
    compiled: bool = False

    def __call__(self, source: Source) -> Task:
        steps = source.rows(self.steps)
        if self.compiled or not find_spec("gymnasium"):
            return Task(_COMPILED[self.name](), steps)
        import gymnasium

        return Task(gymnasium.make(self.name), steps)


@dataclass(frozen=True)
class Learning(Workload):
    """A fit of `agent`. Seeds move a return by a factor, so its logarithm is the score."""

    measure: ClassVar[str] = "log2 of the return's size"

    load: Control
    agent: Any

    def prepared(self, data: Task) -> Any:
        agent = clone(self.agent).set_params(random_state=0)
        if isinstance(agent, rl.DQN):  # so that nearly every step has its update
            agent.set_params(warmup_steps=data.steps // 50)
        return agent

    def score(self, policy: Callable) -> float:
        returns = rl.evaluate(policy, _COMPILED[self.load.name](), _TEST_EPISODES, random_state=0)
        return math.log2(abs(returns.mean()))

    def ours(self, data: Task, n_jobs: int | None) -> Contender:
        agent = self.prepared(data).set_params(n_jobs=n_jobs)
        return Contender(lambda: agent.fit(*data), self.score)

    def reference(self, data: Task) -> Contender:
        def score(twin: Any) -> float:
            controls = _COMPILED[self.load.name]()._spaces.controls

            def policy(x: np.ndarray) -> Any:
                outputs = twin.scores(x[None])
                return (
                    controls.values(twin.distribution.best(outputs))
                    if controls
                    else outputs.argmax()
                )

            return self.score(policy)

        return Contender(lambda: fit_twin(self.prepared(data), *data)[0], score)

    def limit(self, data: Task) -> Limit:
        """The products, as if all networks were the policy. The environment's time is left out."""
        agent, spaces = self.prepared(data), _COMPILED[self.load.name]()._spaces
        sizes = spaces.n_features, *agent.hidden_layer_sizes, 2
        first, *rest = 2 * np.multiply(sizes[:-1], sizes[1:])
        forward, backward = first + sum(rest), first + 2 * sum(rest)
        if isinstance(agent, rl.DQN | rl.SAC):
            rows = agent.batch_size * max(data.steps - agent.warmup_steps, 0) // agent.train_every
            passes = (2 + agent.double, 1) if isinstance(agent, rl.DQN) else (10, 3)
            learning = rows * np.dot(passes, (forward, backward))
        elif isinstance(agent, rl.PPO):
            learning = data.steps * (forward + 2 * agent.epochs * (forward + backward))
        else:
            learning = data.steps * (forward + backward) * (agent.method == "reinforce")
        return fma_peak(float(data.steps * forward + learning))


def _cart_pole(steps: int, compiled: bool = False) -> Control:
    return Control("CartPole-v1", steps, compiled)


def _racing(name: str, task: Control, agent: Any, target: float = 1, **others: float) -> Learning:
    return Learning(name, task, agent, targets={"stable_baselines": target, **others}, spread=2)


WORKLOADS = [
    _racing("dqn", _cart_pole(10_000), rl.DQN((64, 64), batch_size=64, train_every=1), 8),
    _racing("dqn_odd", _cart_pole(5000), rl.DQN((45, 77), batch_size=7)),
    _racing("dqn_batch_500", _cart_pole(5000), rl.DQN((256, 256), batch_size=500, train_every=4)),
    Learning("dqn_compiled", _cart_pole(10_000, compiled=True), rl.DQN(), spread=2),
    Learning("reinforce", _cart_pole(50_000, compiled=True), rl.PolicySearch(), spread=1),
    Learning("evolution", _cart_pole(50_000, True), rl.PolicySearch(method="evolution"), spread=1),
    _racing("ppo", Control("Pendulum-v1", 5 * 2048), rl.PPO(), 12, sbx=2),
    _racing("ppo_compiled", _cart_pole(10 * 2048, compiled=True), rl.PPO(), 50),
    _racing(
        "ppo_odd",
        _cart_pole(20_000),  # enough updates that luck no longer decides the return
        rl.PPO((45, 77), rollout_steps=1000, batch_size=250, epochs=3),
    ),
    _racing("sac", Control("Pendulum-v1", 1100), rl.SAC((64, 64)), 10, sbx=2),
    _racing("sac_wide", Control("Pendulum-v1", 500), rl.SAC(), 2.5),
    _racing("sac_odd", Control("Pendulum-v1", 600), rl.SAC((45, 77), batch_size=7)),
]

DEMOS: list[Workload] = []
