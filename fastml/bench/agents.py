"""The twins of the agents with a network, set up as the agents' own fits are."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fastml import rl
from fastml.reference.nn.network import Network
from fastml.reference.rl import distributions, dqn, learners, policy_search, ppo, sac
from fastml.rl._neural_run import LEARNER_STREAM, WORLD_STREAM
from fastml.rl._rollouts import ORDER_STREAM
from fastml.runtime.streams import draw


class RowObservations:
    """An environment that shows each observation as a row of features followed by its mask."""

    def __init__(self, run: Any) -> None:
        self._instance, self._spaces = run.environment.instance(), run.environment.spaces
        self._numbered, self._options = run.layout.numbered, run.layout.options

    def reset(self, key: int) -> np.ndarray:
        return self._row(self._instance.reset(key))

    def step(self, action: Any) -> tuple:
        seen, *outcome = self._instance.step(
            action if self._spaces.controls else np.ravel(action)[0]
        )
        return self._row(seen), *outcome

    def _row(self, seen: Any) -> np.ndarray:
        row = [seen] if self._numbered else self._spaces.features(np.array([seen]), float)[0]
        return np.concatenate([row, self._instance.allowed()[: self._options]], dtype=float)


def fit_twin(agent: Any, env: Any, steps: int, max_steps: int | None = None) -> tuple[Any, list]:
    """The reference's learner after the agent's fit, and its episodes' returns."""
    agent = clone(agent)
    job = agent._job(env, steps, max_steps, {})
    run, key, spaces = agent._start(job), job.key, job.environment.spaces
    network, options = _copied(run._answer()), (run.layout.features, not spaces.discrete)
    if isinstance(agent, rl.PPO):
        head = (
            distributions.Categorical(spaces.choices)
            if spaces.choices
            else distributions.Gaussian()
        )
        twin = ppo.Proximal(network, _copied(run.critic), head, run.settings, *options)
        keys = draw(key, WORLD_STREAM), draw(key, LEARNER_STREAM)
        copies = [
            ppo.Copy(RowObservations(run), *(draw(k, at) for k in keys))
            for at in range(run.copy_count)
        ]
        twin.fit(copies, draw(key, ORDER_STREAM))
        return twin, twin.returns

    kind: Any
    parts: list
    if isinstance(agent, rl.SAC):
        kind, parts = sac.SoftActorCritic, [[*map(_copied, run.critics)], spaces.controls.bends]
    elif isinstance(agent, rl.DQN):
        kind, parts = dqn.DeepQ, []
    elif agent.method == "evolution":
        kind, parts = policy_search.Evolution, []
    else:
        kind, parts = policy_search.Reinforce, [_copied(run.critic)]
    learner = kind(network, *parts, run.settings, *options)
    return learner, learners.converse(learner, RowObservations(run), draw(key, WORLD_STREAM))


def _copied(network: Any) -> Network:
    return Network(network.layers, network.get_weights(), network.loss)
