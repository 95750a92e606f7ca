"""What the agents with a network share: its layers, its input, and the run of a learner."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from fastml import nn
from fastml._fitting.alerts import warn
from fastml._fitting.progress import Pacer, Progress
from fastml._storage import needed, optional
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rl import worlds
from fastml.kernels.rl.learners import converse
from fastml.nn._data import network_dtype
from fastml.nn.graph.binding import Capacity, TrainingState, bind
from fastml.nn.graph.passes import Purpose, lower
from fastml.nn.layers.embedding import MOST_TOKENS
from fastml.rl._agent import Agent
from fastml.rl._environments import Environment
from fastml.runtime.streams import draw

WORLD_STREAM, LEARNER_STREAM, WEIGHT_STREAM, BASELINE_STREAM = range(4)
_MOST_DEVIATIONS = 10  # as in the kernels' Observer
_SHOWN_EPISODES = 20
ADAM = nn.Adam()._update_rule()


class NeuralAgent(Agent):
    """An agent whose `network_` gives each action a score, the greatest being the best."""

    _parameter_constraints: ClassVar[dict] = {
        **Agent._parameter_constraints,
        "hidden_layer_sizes": ["array-like", Interval(Integral, 1, None, closed="left")],
        "activation": [StrOptions({"relu", "tanh", "sigmoid"})],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "dtype": "no_validation",  # left to Network
    }
    hidden_layer_sizes: int | Sequence[int]
    activation: str
    dtype: Any
    network_: nn.Network
    _stores = (
        *needed("network_ available_:sa observation_mean_:d observation_gain_:d"),
        *optional("n_updates_"),
    )

    @property
    def policy_(self) -> np.ndarray:
        """The number of the best action in each state, if observations are discrete."""
        return self._greedy(self._all_states("policy_"))

    def _all_states(self, attribute: str) -> np.ndarray:
        self._require_fitted()
        if not self.spaces_.discrete:
            raise AttributeError(f"{attribute} is a table, but there are {self.spaces_}.")
        return np.arange(self.spaces_.n_states)

    @property
    def _numbered(self) -> bool:
        """Whether the network reads a state's number, and not a row of features."""
        return len(self.spaces_.sizes) == 1

    @property
    def _width(self) -> int:
        return 1 if self._numbered else self.spaces_.n_features

    @property
    def _learners(self) -> Any:
        return compiled.load("agents", self.network_.dtype)

    def _begin(self, environment: Environment, key: int) -> tuple[Any, np.ndarray]:
        """Set up the untrained agent. Returns the kernels' Observer and the moments it keeps."""
        if self._numbered and self.spaces_.n_states > MOST_TOKENS:
            raise ValueError(
                f"{type(self).__name__} takes at most {MOST_TOKENS} numbered states, but there "
                f"are {self.spaces_}. Describe a state by a vector of features."
            )
        hidden = self.hidden_layer_sizes
        sizes = [hidden] if isinstance(hidden, int | np.integer) else list(hidden)
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes={hidden!r} must be whole numbers of at least 1.")
        self.network_ = self._new_network(sizes, self.spaces_.n_actions, draw(key, WEIGHT_STREAM))
        self.available_ = environment.available.copy() if len(environment.available) else None
        moments = np.zeros((3, self._width))
        return self._observer(moments), moments

    def _new_network(self, hidden: Sequence[int], outputs: int, key: int) -> nn.Network:
        """Its outputs start at zero, so that no action is preferred by chance."""
        sizes, activations = [*hidden, outputs], [*[self.activation] * len(hidden), None]
        layers: list[nn.Layer] = list(map(nn.Dense, sizes, activations))
        if self._numbered:  # a dense layer on one-hot rows, at a cost that ignores their length
            table = [nn.Embedding(self.spaces_.n_states, sizes[0]), nn.Flatten()]
            layers[:1] = [*table, nn.Activation(self.activation)] if hidden else table
        rng = np.random.default_rng(key)
        network = nn.Network(layers, self._width, dtype=network_dtype(self.dtype), random_state=rng)
        *inner, last = (node for node in network._graph.nodes if node.weights)
        for name, weight in last.weights.items():
            network._weights[name] = np.zeros(weight.shape)
        # With biases of zero, the mean observation would leave every hidden unit silent.
        for node in inner:
            if isinstance(node.operation, nn.Dense):
                bound = 1 / math.sqrt(node.shape[-1])
                biases = rng.uniform(-bound, bound, node.output.shape)
                network._weights[f"{node.path}.bias"] = biases
        return network

    def _observer(self, moments: np.ndarray) -> Any:
        kept = None if self.spaces_.discrete else moments
        return self._learners.Observer(self._width, self.spaces_.n_actions, kept, self.available_)

    def _train(
        self,
        learner: Any,
        moments: np.ndarray,
        environment: Environment,
        key: int,
        phases: Sequence[tuple[int, float]],
    ) -> None:
        """Run each phase, given as its steps and a guess at the learner's seconds for one."""
        instance, steps = environment.instance(draw(key, WORLD_STREAM)), sum(n for n, _ in phases)
        # The user's step may be far slower than the guess, so the first call is short.
        stepping = environment.seconds_per_step * (1 if environment.simulator else 100)
        with Progress(self.verbose, steps, "step") as progress:
            for count, seconds in phases:
                for part in Pacer(seconds + stepping).slices(count):
                    instance.run(self._converse, part.stop - part.start, learner)
                    progress.advance(part.stop - part.start)
                    if self.verbose and len(latest := instance.returns()[-_SHOWN_EPISODES:]):
                        progress.show(mean_return=latest.mean())
        learner.finish()
        if not (np.isfinite(self.network_._weights.flat).all() and np.isfinite(moments).all()):
            raise self._diverged()
        self.returns_, self.n_updates_ = instance.returns(), learner.updates
        self.observation_mean_ = self.observation_gain_ = None
        if not self.spaces_.discrete:
            self.observation_mean_, self.observation_gain_ = moments[:2].copy()

    def _warn_if_idle(self, steps: int, cure: str) -> None:
        if not self.n_updates_:
            warn(
                f"{type(self).__name__} has learned nothing: {steps} steps were too few for one "
                f"update. Take more steps, or {cure}.",
                ConvergenceWarning,
            )

    def _converse(self, world: worlds.World, steps: int, learner: Any) -> None:
        if not converse(world, steps, learner.handle, np.zeros(self._width)):
            raise self._diverged()

    def _diverged(self) -> FloatingPointError:
        return FloatingPointError(
            f"{type(self).__name__} diverged: its network overflowed {self.network_.dtype}. "
            "Lower learning_rate, or bring rewards and observations to a moderate size."
        )

    def _checked_network(self) -> nn.Network:
        """`network_`, once it and `available_` suit the spaces, by which kernels index them."""
        network, spaces, available = self.network_, self.spaces_, self.available_
        graph, states = network._graph, spaces.n_states if self._numbered else 0
        found = graph.input_shape, graph.output_shape, graph.vocabulary
        if (
            graph.ragged
            or len(graph.tokens) != bool(states)
            or found != ((self._width,), (spaces.n_actions,), states)
        ):
            raise ValueError(f"network_ was not made for {spaces}; fit again.")
        if available is not None and not (
            isinstance(available, np.ndarray)
            and (available.dtype, available.shape) == (bool, (states, spaces.n_actions))
        ):
            raise ValueError(
                "available_ must be None, or an array of booleans with a row for each numbered "
                f"state and a column for each action; there are {spaces}."
            )
        return network

    def _scores(self, encoded: np.ndarray) -> np.ndarray:
        """The network's outputs, with -inf for the actions that are unavailable."""
        network = self._checked_network()
        if not len(encoded):
            return np.empty((0, self.spaces_.n_actions), network.dtype)
        if self._numbered:
            rows = encoded[:, None].astype(network.dtype)
        elif self.spaces_.discrete:
            rows = self.spaces_.features(encoded, network.dtype)
        else:
            with np.errstate(over="ignore"):
                rows = (encoded - self.observation_mean_) * self.observation_gain_
            rows = rows.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).astype(network.dtype)
        scores = network._predictor(rows, self.n_jobs)
        if self.available_ is not None:
            scores[~self.available_[encoded]] = -np.inf
        return scores

    def _greedy(self, encoded: np.ndarray) -> np.ndarray:
        return self._scores(encoded).argmax(axis=1)

    def _play(self, world: worlds.World, steps: int) -> None:
        actor, moments = program(self._checked_network(), 1), np.zeros((3, self._width))
        if not self.spaces_.discrete:
            moments[:2] = self.observation_mean_, self.observation_gain_
        self._converse(world, steps, self._learners.Greedy(self._observer(moments), actor))


def program(network: nn.Network, capacity: int, weights: Panels | None = None) -> Any:
    """The forward pass on batches of at most `capacity`, with its own weights or with others."""
    graph = lower(network._graph, Purpose.PREDICTION)
    return _for_agents(bind(graph, weights or network._weights, Capacity(capacity)), network)


def trainer(network: nn.Network, capacity: int) -> Any:
    """A program whose backward pass takes a step of Adam."""
    weights = network._weights
    state = TrainingState(None, weights.zeros_like(), weights.zeros_like())
    graph = lower(network._graph, Purpose.TRAINING)
    return _for_agents(bind(graph, weights, Capacity(capacity), state), network)


def _for_agents(program: Any, network: nn.Network) -> Any:
    return compiled.load("agents", network.dtype).Network(program)
