"""Networks and observations in the forms that the agents' kernels take."""

from typing import Any, NamedTuple

import numpy as np

from fastml import nn
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rl.learners import Row
from fastml.kernels.rl.worlds import words
from fastml.nn.graph.binding import Capacity, TrainingState, bind
from fastml.nn.graph.passes import Purpose, lower
from fastml.runtime.memory import aligned_zeros

ADAM = nn.Adam()._update_rule()


class RowLayout(NamedTuple):
    """A step as one float64 row: its features, a byte for each option, and the action's numbers."""

    features: int
    options: int  # 0 without masks
    action: int
    numbered: bool

    @property
    def size(self) -> int:
        return self.features + words(self.options) + self.action

    def split(self, rows: np.ndarray) -> Row:
        """Views of the three parts, along the last axis."""
        mask = rows.view(bool)[..., 8 * self.features :][..., : self.options]
        return Row(rows[..., : self.features], mask, rows[..., -self.action :], self.numbered)

    def new_row(self) -> Row:
        return self.split(aligned_zeros(self.size, np.float64))


def program(
    network: nn.Network,
    capacity: int,
    weights: Panels | None = None,
    *,
    purpose: Purpose = Purpose.PREDICTION,
    state: TrainingState | None = None,
    clip_norm: float | None = None,
    threads: int = 1,
) -> Any:
    """For batches of at most `capacity`, on its own weights or on others.

    With a `state`, its backward pass takes a step of Adam.
    """
    predicts = purpose is Purpose.PREDICTION
    graph = network._predictor.lowered if predicts else lower(network._graph, purpose)
    weights = weights or network._weights
    bound = bind(graph, weights, Capacity(capacity), state, threads)
    return compiled.load("agents", network.dtype).Network(
        bound, last_layer(network, weights), ADAM, clip_norm
    )


def last_layer(network: nn.Network, weights: Panels | None = None) -> np.ndarray:
    """A view of its weights, by which the output can be scaled."""
    last = next(node for node in reversed(network._graph.nodes) if node.weights)
    weights = weights or network._weights
    return weights.flat[-sum(weights.packed(name).size for name in last.weights) :]
