"""Deep Q-learning."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_reads
from fastml._storage import optional
from fastml.nn import Network
from fastml.rl._neural import COUNT, SHARE, NeuralAgent
from fastml.rl._neural_run import LEARNER_STREAM
from fastml.rl._programs import last_layer, program
from fastml.rl._replay import ReplayRun
from fastml.rl._run import Job
from fastml.runtime.streams import draw


class _Settings(NamedTuple):
    key: int
    first_step: int
    steps: int
    actions: int
    discount: float
    learning_rate: float
    batch_size: int
    buffer_size: int
    warmup_steps: int
    train_every: int
    target_every: int
    lookahead: int
    double: bool
    epsilon: float
    persistent: bool
    exploration_steps: float


@atomic_reads
class DQN(NeuralAgent):
    """A network that learns each action's value from replayed experience (Mnih et al., 2015).

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
    discount : float in [0, 1] or None
        None means an MDP's own, and otherwise 0.99.
    learning_rate : float
        Adam's first step size. It falls in a line to zero over each call of `fit` or `partial_fit`.
    batch_size : int
        Transitions in an update, which descends their mean squared error.
    buffer_size : int
        Batches are drawn from so many of the latest transitions.
    warmup_steps : int
        Steps before the first update.
    train_every : int
        Steps from one update to the next.
    target_every : int
        Updates from one copy of the network, which values the states reached, to the next.
    lookahead : int
        The most rewards that a transition sums before the copy's value stands in for the rest.
        It always stops before an exploratory action. 1 is the original algorithm.
    double : bool
        Whether the network chooses the action that the copy values (van Hasselt et al., 2016).
    epsilon : float in [0, 1]
    exploration_fraction : float in [0, 1]
        The chance of a random action falls in a line from 1 to `epsilon` over this share of the
        fit, and stays there.
    persistent : bool
        Repeats a random action for several steps, which helps where progress needs momentum
        (Dabney et al., 2021).
    activation : {"relu", "tanh", "sigmoid"}
    dtype : {"float32", "float64"}
    n_jobs : int or None
        The most threads for predicting a batch. Learning takes one.
    random_state : int, RandomState, Generator or None
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    network_ : nn.Network
        Gives the values of the actions.
    q_ : ndarray of shape (n_states, n_actions)
    policy_ : ndarray of shape (n_states,)
        Both only if observations are discrete.
    returns_ : ndarray
        The sum of rewards of each episode that ended during the fit.
    n_steps_, n_updates_ : int
        The steps in the environment and those of the optimiser, over all calls.
    replay_ : dict of arrays
        The stored transitions, for `partial_fit`. Delete it to make the agent's file small.
    observation_mean_, observation_gain_ : ndarray of shape (n_features,), or None if discrete
        The network reads `(observation - mean) * gain`, clipped to [-10, 10].
    available_ : booleans of shape (n_states, n_actions), or None if all actions always are
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        **dict.fromkeys(("batch_size", "buffer_size", "lookahead"), COUNT),
        **dict.fromkeys(("train_every", "target_every"), COUNT),
        **dict.fromkeys(("epsilon", "exploration_fraction"), SHARE),
        "warmup_steps": [Interval(Integral, 0, None, closed="left")],
        "double": ["boolean"],
        "persistent": ["boolean"],
    }
    _stores = optional("replay_")

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64, 64),
        *,
        discount: float | None = None,
        learning_rate: float = 1e-3,
        batch_size: int = 64,
        buffer_size: int = 1_000_000,
        warmup_steps: int = 1000,
        train_every: int = 1,
        target_every: int = 100,
        lookahead: int = 3,
        double: bool = True,
        epsilon: float = 0.05,
        exploration_fraction: float = 0.2,
        persistent: bool = True,
        activation: str = "relu",
        dtype: Any = "float32",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def q_values(self, observation: Any, mask: Any = None) -> np.ndarray:
        """Each action's value, -inf if it is unavailable, for one observation or for a batch."""
        encoded, masks, single = self._read(observation, mask)
        values = self._scores(encoded, masks)
        return values[0] if single else values

    @property
    def q_(self) -> np.ndarray:
        return self._scores(self._all_states("q_"))

    def _start(self, job: Job) -> "_Run":
        return _Run(self, job)


class _Run(ReplayRun):
    """`network` has values in the learner's unit of reward, and the agent's has the user's."""

    def __init__(self, agent: DQN, job: Job) -> None:
        super().__init__(agent, job)
        own = {name: value for name, value in vars(agent).items() if name in _Settings._fields}
        own["discount"] = agent._discount(job.environment.discount)
        own["warmup_steps"] = self.warmup_steps
        self.settings = _Settings(
            key=draw(job.key, LEARNER_STREAM),
            first_step=job.first_step,
            steps=job.steps,
            actions=agent.spaces_.n_actions,
            exploration_steps=max(agent.exploration_fraction * (job.first_step + job.steps), 1),
            **own,
        )
        network, size = self.network, int(agent.batch_size)
        self.update_seconds = network._graph.step_seconds(2 * size)
        weights, lagging = network._weights, network._weights.copy()
        trainer = self.trainer("values", network, size)
        programs = program(network, size), trainer, program(network, size, lagging)
        parts = self.observer, self.settings, self.replay, *programs, weights.flat, lagging.flat
        learner = self.kernels.DeepQ(*parts)
        if job.earlier:  # an agent of the first release has not kept its unit
            learner.unit = 1
        self.adopt(learner, trainer)
        _rescale(network, 1 / (learner.unit or 1))
        lagging.assign(weights.flat)
        self.kept("lagging values", lagging)

    def _answer(self) -> Network:
        return _rescale(super()._answer(), self.learner.unit or 1)


def _rescale(network: Network, factor: float) -> Network:
    with np.errstate(all="ignore"):
        last_layer(network)[:] *= factor
    return network
