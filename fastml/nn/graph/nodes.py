"""A network as a flat list of nodes, each of which reads named values and makes one."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from fastml.nn.graph.shapes import Shape, has_steps
from fastml.nn.graph.weights import Weight
from fastml.runtime import cost

if TYPE_CHECKING:
    from fastml.nn.graph.layer import Layer, Operation


class Value(NamedTuple):
    """What an input or a node holds for each sample."""

    name: str
    shape: Shape
    steps: str = "X"  # the input whose sequences it follows, if it has steps
    columns: tuple[str, ...] | None = None  # the names along its last axis
    # If it only repeats values of X, the place of each in a flattened sample or step.
    origins: np.ndarray | None = None


class Node(NamedTuple):
    operation: "Operation"
    path: str  # of the layer that made it, such as "2.shortcut.0"
    inputs: tuple[Value, ...]
    output: Value
    shape: Shape  # of its first input as the layer sees it, however a pass lays that out
    weights: dict[str, Weight]  # by full name, such as "0.bias"
    training: bool = True  # in training it may draw noise, and use the batch's statistics
    state_at: int = 0  # where its part of a sample's recurrent state begins
    # What has been fused into it, in the order in which that is done.
    norm: "Node | None" = None  # a `BatchNorm` with fixed statistics
    adds: bool = False  # its last input is not for the operation, but is added to the result
    pooling: "Node | None" = None
    activation: str | None = None
    measures: bool = False  # it takes the sums for the `BatchNorm` after it

    @property
    def title(self) -> str:
        return f"{type(self.operation).__name__} (layer {self.path})"

    @property
    def operations(self) -> int:
        own = self.operation._operations(self.shape)
        return own + (self.pooling.operations if self.pooling else 0)


class Stage(NamedTuple):
    """A layer as the user wrote it, which may have made any number of nodes."""

    path: str
    depth: int
    layer: "Layer"
    input_shape: Shape
    output_shape: Shape


class Tokens(NamedTuple):
    """Values of X that an `Embedding` reads."""

    places: np.ndarray | None  # in a flattened sample or step; None for all
    vocabulary: int
    path: str


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes are in the order in which they run. The first input is X."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    output: Value
    stages: tuple[Stage, ...]
    tokens: tuple[Tokens, ...]
    takes_pixels: bool = False  # a published image model reads X as it is
    # These two are set by passes.
    differentiable: frozenset[str] = frozenset()  # the values that need a gradient
    sparse: bool = False  # X stays a sparse matrix

    @cached_property
    def input_shape(self) -> Shape:
        return self.inputs[0].shape

    @cached_property
    def output_shape(self) -> Shape:
        return self.output.shape

    @cached_property
    def ragged(self) -> bool:
        """Whether X's samples are sequences of any lengths."""
        return has_steps(self.input_shape)

    @cached_property
    def stepwise(self) -> bool:
        """Whether there is an output at every step of those."""
        return has_steps(self.output_shape)

    @cached_property
    def prompted(self) -> bool:
        return len(self.inputs) > 1

    @cached_property
    def readers(self) -> Counter[str]:
        """How many there are of each value. The graph's caller is one of its output."""
        read = (value.name for node in self.nodes for value in node.inputs)
        return Counter([*read, self.output.name])

    @cached_property
    def forked(self) -> frozenset[str]:
        """The values whose gradient no reader writes: addends, and those with several readers."""
        added = {node.inputs[-1].name for node in self.nodes if node.adds}
        return self.differentiable & (added | {name for name, n in self.readers.items() if n > 1})

    @cached_property
    def causal(self) -> bool:
        return all(node.operation._causal for node in self.nodes)

    @cached_property
    def attends(self) -> bool:
        return any(node.operation._attends for node in self.nodes)

    @cached_property
    def positions(self) -> Node | None:
        """The `PositionEmbedding` that limits the length of X's sequences."""
        nodes = (node for node in self.nodes if hasattr(node.operation, "max_length"))
        own = [node for node in nodes if has_steps(node.shape)]
        return min(own, key=lambda node: cast(Any, node.operation).max_length, default=None)

    @cached_property
    def state_size(self) -> int:
        return sum(node.operation._state_size() for node in self.nodes)

    @cached_property
    def vocabulary(self) -> int:
        """How many tokens it knows if all of X is tokens, and otherwise 0."""
        return min((read.vocabulary for read in self.tokens if read.places is None), default=0)

    @cached_property
    def weights(self) -> dict[str, Weight]:
        return {name: weight for node in self.nodes for name, weight in node.weights.items()}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {name: weight.shape for name, weight in self.weights.items()}

    @cached_property
    def weight_count(self) -> int:
        """Of those that every batch reads."""
        return sum(math.prod(w.shape) for w in self.weights.values() if w.storage == "Parameter")

    @cached_property
    def operations(self) -> int:
        return sum(node.operations for node in self.nodes)

    @cached_property
    def forward_seconds(self) -> float:
        """For one sample or, if `ragged`, one step."""
        return cost.seconds(products=self.operations / 2, steps=1)

    @cached_property
    def entry_seconds(self) -> float:
        """What each stored value of a sparse X adds to that."""
        widths = [w.shape[-1] for w in self.weights.values() if w.storage == "LaggingTable"]
        return cost.seconds(lookups=4 * len(widths), streamed=4 * sum(widths))

    def step_seconds(self, samples: float, entries: float = 0) -> float:
        """For training on so many samples or steps. A sparse entry's row has steps to make up."""
        updates = cost.seconds(values=self.weight_count / 2)
        return 3 * samples * self.forward_seconds + updates + 10 * entries * self.entry_seconds

    def require_causal(self, purpose: str) -> None:
        for node in self.nodes:
            if not node.operation._causal:
                who, cure = node.title, ""
                if node.operation._attends:
                    who, cure = f"The attention in layer {node.path}", " Give it causal=True."
                raise ValueError(f"{who} reads later steps, so the network cannot {purpose}.{cure}")
