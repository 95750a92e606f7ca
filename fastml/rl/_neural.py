"""What the agents with a network share: its layers, its input, and choosing by its outputs."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.utils._param_validation import Interval, StrOptions

from fastml import nn
from fastml._fitting.alerts import warn
from fastml._storage import needed, optional, private
from fastml.kernels import compiled
from fastml.kernels.rl.learners import converse
from fastml.kernels.rl.worlds import World
from fastml.nn._data import network_dtype
from fastml.nn.layers.embedding import MOST_TOKENS
from fastml.rl._agent import Agent
from fastml.rl._environments import Environment
from fastml.rl._masks import restricted
from fastml.rl._programs import RowLayout, program
from fastml.rl._run import Diverged

MOST_DEVIATIONS = 10  # as in the kernels' Observer

COUNT = [Interval(Integral, 1, None, closed="left")]
SHARE = [Interval(Real, 0, 1, closed="both")]
POSITIVE = [Interval(Real, 0, None, closed="neither")]
NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]


class NeuralAgent(Agent):
    """An agent whose `network_` gives each option a score, the greatest being the best.

    For real actions it gives their signals' means, and then the logarithms of their deviations.
    """

    _parameter_constraints: ClassVar[dict] = {
        **Agent._parameter_constraints,
        "hidden_layer_sizes": ["array-like", *COUNT],
        "activation": [StrOptions({"relu", "tanh", "sigmoid"})],
        "learning_rate": POSITIVE,
        "dtype": "no_validation",  # left to Network
    }
    hidden_layer_sizes: int | Sequence[int]
    activation: str
    dtype: Any
    network_: nn.Network
    available_: np.ndarray | None
    observation_mean_: np.ndarray | None
    observation_gain_: np.ndarray | None
    n_updates_: int
    _stores = (
        *needed("network_ available_:sa observation_mean_:d observation_gain_:d"),
        *optional("n_updates_"),
        private("learner state", "_learner_state", needed=False),
    )
    _squashes = False  # whether the network's means are bent into the bounds, and not clipped

    @property
    def policy_(self) -> np.ndarray:
        """If observations are discrete: the best action's number, or array, in each state."""
        best = self._greedy(self._all_states("policy_"), None)
        return self.spaces_.decode_actions(best) if self.spaces_.controls else best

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
    def _outputs(self) -> int:
        return self.spaces_.n_actions * (1 if self.spaces_.choices else 2)

    @property
    def _hidden(self) -> list[int]:
        hidden = self.hidden_layer_sizes
        sizes = [hidden] if isinstance(hidden, int | np.integer) else list(hidden)
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes={hidden!r} must be whole numbers of at least 1.")
        return list(map(int, sizes))

    def _admit(self, environment: Environment) -> None:
        super()._admit(environment)
        self._require_few_states(environment, MOST_TOKENS)

    def _require_few_states(self, environment: Environment, most: int) -> None:
        if max(environment.spaces.sizes, default=0) > most:
            raise ValueError(
                f"{type(self).__name__} takes at most {most} numbered states, but there "
                f"are {environment.spaces}. Describe a state by a vector of features."
            )

    def _new_network(
        self, hidden: Sequence[int], outputs: int, key: int, extra_inputs: int = 0
    ) -> nn.Network:
        """Its outputs start at zero, so that no action is preferred by chance."""
        sizes, activations = [*hidden, outputs], [*[self.activation] * len(hidden), None]
        layers: list[nn.Layer] = list(map(nn.Dense, sizes, activations))
        if self._numbered:  # a dense layer on one-hot rows, at a cost that ignores their length
            table = [nn.Embedding(self.spaces_.n_states, sizes[0]), nn.Flatten()]
            layers[:1] = [*table, nn.Activation(self.activation)] if hidden else table
        rng, width = np.random.default_rng(key), self._width + extra_inputs
        network = nn.Network(layers, width, dtype=network_dtype(self.dtype), random_state=rng)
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

    def _layout(self, masks: bool) -> RowLayout:
        spaces = self.spaces_
        action = spaces.controls.size if spaces.controls else 1
        return RowLayout(self._width, spaces.n_actions * masks, action, self._numbered)

    def _distribution(self, kernels: Any) -> Any:
        """The kernels' reading of the network's outputs."""
        controls = self.spaces_.controls
        if not controls or controls.discrete:
            return kernels.Categorical(self.spaces_.choices)
        if self._squashes:
            return kernels.SquashedGaussian(*controls.bends)
        return kernels.Gaussian(controls.size)

    def _diverged(self) -> Diverged:
        return Diverged(
            f"{type(self).__name__} diverged: its network overflowed {network_dtype(self.dtype)}. "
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
            or found != ((self._width,), (self._outputs,), states)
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

    def _read(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray | None, bool]:
        read = super()._read(observation, mask)
        if mask is None and self.spaces_.masked and self.available_ is None:
            warn(
                f"This {type(self).__name__} learned with masks, and without one it may choose an "
                "action that is not allowed. Pass mask=..., such as info['action_mask']."
            )
        return read

    def _scores(self, encoded: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """The network's outputs, with -inf for the actions that are unavailable."""
        network = self._checked_network()
        if not len(encoded):
            return np.empty((0, self._outputs), network.dtype)
        if self._numbered:
            rows = encoded[:, None].astype(network.dtype)
        elif self.spaces_.discrete:
            rows = self.spaces_.features(encoded, network.dtype)
        else:
            with np.errstate(over="ignore"):
                rows = (encoded - self.observation_mean_) * self.observation_gain_
            rows = rows.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(network.dtype)
        scores = network._predictor(rows, self.n_jobs)
        if self.available_ is not None:
            scores[~self.available_[encoded]] = -np.inf
        return scores if masks is None else restricted(scores, masks)

    def _by_choice(self, scores: np.ndarray) -> list[np.ndarray]:
        return np.split(scores, np.cumsum(self.spaces_.choices[:-1], dtype=int), axis=1)

    def _chances(self, observation: Any, mask: Any) -> np.ndarray:
        encoded, masks, single = self._read(observation, mask)
        if not self.spaces_.choices:
            raise ValueError(f"Only choices have chances, but there are {self.spaces_.controls}.")
        scores = self._scores(encoded, masks).astype(np.float64)
        chances = np.hstack([softmax(part, axis=1) for part in self._by_choice(scores)])
        return chances[0] if single else chances

    def _greedy(self, encoded: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        scores, controls = self._scores(encoded, masks), self.spaces_.controls
        if not controls:
            return scores.argmax(axis=1)
        if controls.discrete:
            return np.column_stack([part.argmax(axis=1) for part in self._by_choice(scores)])
        means = scores[:, : controls.size].astype(np.float64)
        return controls.squashed(means) if self._squashes else means

    def _play(self, world: World, steps: int) -> None:
        network, layout, moments = (
            self._checked_network(),
            self._layout(world.mask is not None),
            None,
        )
        if not self.spaces_.discrete:
            moments = np.zeros((3, self._width))
            moments[:2] = self.observation_mean_, self.observation_gain_
        kernels = compiled.load("agents", network.dtype)
        observer, distribution = kernels.Observer(layout, moments), self._distribution(kernels)
        player = kernels.Greedy(observer, program(network, 1), distribution, self.available_)
        if not converse(world, steps, player.handle, layout.new_row(), False):
            raise self._diverged()
