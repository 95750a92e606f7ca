"""Deep Q-learning."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_reads
from fastml.nn.training.optimizers import UpdateRule
from fastml.rl._environments import Environment
from fastml.rl._neural import ADAM, LEARNER_STREAM, NeuralAgent, program, trainer
from fastml.runtime.streams import draw

_COUNT = [Interval(Integral, 1, None, closed="left")]
_SHARE = [Interval(Real, 0, 1, closed="both")]


class _Settings(NamedTuple):
    key: int
    steps: int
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
    rule: UpdateRule = ADAM


@atomic_reads
class DQN(NeuralAgent):
    """A network that learns each action's value from replayed experience (Mnih et al., 2015).

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
    discount : float in [0, 1] or None
        None means an MDP's own, and otherwise 0.99.
    learning_rate : float
        Adam's first step size. It falls in a line to zero over the fit.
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
        Whether successive random actions tend to be the same: a run reaches the length n with
        chance 1 / n. That gets further than dithering does (Dabney et al., 2021).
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
    n_updates_ : int
    observation_mean_, observation_gain_ : ndarray of shape (n_features,), or None if discrete
        The network reads `(observation - mean) * gain`, clipped to [-10, 10].
    available_ : booleans of shape (n_states, n_actions), or None if all actions always are
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        **dict.fromkeys(("batch_size", "buffer_size", "lookahead"), _COUNT),
        **dict.fromkeys(("train_every", "target_every"), _COUNT),
        **dict.fromkeys(("epsilon", "exploration_fraction"), _SHARE),
        "warmup_steps": [Interval(Integral, 0, None, closed="left")],
        "double": ["boolean"],
        "persistent": ["boolean"],
    }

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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.discount = discount
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.buffer_size = buffer_size
        self.warmup_steps = warmup_steps
        self.train_every = train_every
        self.target_every = target_every
        self.lookahead = lookahead
        self.double = double
        self.epsilon = epsilon
        self.exploration_fraction = exploration_fraction
        self.persistent = persistent
        self.activation = activation
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def q_values(self, observation: Any) -> np.ndarray:
        """Each action's value, -inf if it is unavailable, for one observation or for a batch."""
        self._require_fitted()
        encoded, single = self.spaces_.encode(observation)
        values = self._scores(encoded)
        return values[0] if single else values

    @property
    def q_(self) -> np.ndarray:
        return self._scores(self._all_states("q_"))

    def _settings(self, environment: Environment, steps: int, key: int) -> _Settings:
        own = {name: value for name, value in vars(self).items() if name in _Settings._fields}
        own["discount"] = self._discount(environment.discount)
        own["buffer_size"] = min(self.buffer_size, steps + 1)
        exploring = max(self.exploration_fraction * steps, 1)
        return _Settings(draw(key, LEARNER_STREAM), steps, exploration_steps=exploring, **own)

    def _learn(self, environment: Environment, steps: int, key: int) -> None:
        observer, moments = self._begin(environment, key)
        network, size = self.network_, int(self.batch_size)
        weights, lagging = network._weights, network._weights.copy()
        programs = program(network, size), trainer(network, size), program(network, size, lagging)
        settings = self._settings(environment, steps, key)
        learner = self._learners.DeepQ(observer, settings, *programs, weights.flat, lagging.flat)

        acting, warmup = network._graph.step_seconds(1), min(self.warmup_steps, steps)
        learning = acting + network._graph.step_seconds(2 * size) / self.train_every
        phases = [(warmup, acting), (steps - warmup, learning)]
        self._train(learner, moments, environment, key, phases)
        self._warn_if_idle(steps, "lower warmup_steps")

        # The values were learned in the learner's unit of reward.
        last = next(node for node in reversed(network._graph.nodes) if node.weights)
        with np.errstate(all="ignore"):
            for name in last.weights:
                weights.packed(name)[:] *= learner.unit
        if not np.isfinite(weights.flat).all():
            raise self._diverged()
