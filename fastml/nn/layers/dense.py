"""The fully connected layer."""

import math
from dataclasses import dataclass
from typing import Any

from fastml._fitting.arguments import require_choice, require_count
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape
from fastml.nn.graph.weights import INITIALIZERS, Weight, filled, random_matrix
from fastml.nn.layers.activation import ACTIVATIONS, activated


@dataclass(frozen=True, repr=False)
class Dense(Operation):
    """`activation(x @ weight + bias)`, along the last axis.

    Parameters
    ----------
    units : int
    activation : str or None
        Any name that `Activation` takes.
    init : {None, "gaussian", "glorot", "he"}
        Normal with variance 1 / fan-in; uniform with variance 2 / (fan-in + fan-out); or normal
        with variance 2 / fan-in. None means "he" for ReLU and "glorot" otherwise.
    """

    units: int
    activation: str | None = None
    init: str | None = None

    _applies_activation = _takes_addend = _linear = True

    def __post_init__(self) -> None:
        require_count(self, "units")
        require_choice(self, "activation", ACTIVATIONS)
        require_choice(self, "init", INITIALIZERS)

    def _build(self, graph: Builder, x: Value) -> Value:
        return activated(graph, graph.add(self, x), self.activation)

    def _output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], int(self.units))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        weight = random_matrix((shape[-1], int(self.units)), self.init, self.activation)
        return {"weight": weight, "bias": filled(int(self.units))}

    def _operations(self, shape: Shape) -> int:
        return 2 * math.prod(shape) * int(self.units)

    def _rounds(self, node: Node) -> bool:
        return True

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("Dense",)

    def _export(self, site: Export, x: str) -> str:
        g = site.graph
        return g("Add", g("MatMul", x, site.weights["weight"]), site.weights["bias"])


class SparseDense(Dense):
    """What a pass makes of a `Dense` layer that reads a sparse X."""

    def _operations(self, shape: Shape) -> int:
        """Besides those for each entry."""
        return int(self.units)

    def _rounds(self, node: Node) -> bool:
        return False

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("SparseDense",)
