"""Activations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._fitting.arguments import require_choice
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape

ACTIVATIONS = (None, "identity", "relu", "sigmoid", "tanh", "softmax", "step", "gelu", "silu")
# These two dip below zero, so their output does not tell what their input was.
SLOPE_NEEDS_INPUT = ("gelu", "silu")
RISING = ("relu", "sigmoid", "tanh")
ONNX_FUNCTIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}


@dataclass(frozen=True, repr=False)
class Activation(Operation):
    """An activation on its own, as after `BatchNorm`.

    Parameters
    ----------
    name : {"relu", "gelu", "silu", "sigmoid", "tanh", "softmax", "step", "identity"}
        "gelu" is x times the normal distribution function of x, and "silu" is x * sigmoid(x).
        "step" is 1 above zero, and has no slope.
    """

    name: str

    _keeps_columns = True

    def __post_init__(self) -> None:
        require_choice(self, "name", ACTIVATIONS)

    def _build(self, graph: Builder, x: Value) -> Value:
        return x if self.name in (None, "identity") else graph.add(self, x)

    def _operations(self, shape: Shape) -> int:
        return 0 if self.name == "relu" else super()._operations(shape)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("Softmax",) if self.name == "softmax" else ("Activation", self.name)

    def _exports_maps(self) -> bool:
        return self.name != "softmax"

    def _export(self, site: Export, x: str) -> str:
        g = site.graph
        match self.name:
            case "sigmoid" | "softmax":
                return getattr(g, self.name)(x)
            case "step":
                return g.cast(g("Greater", x, 0.0), g.real)
            case "silu":
                return g("Mul", x, g.sigmoid(x))
            case "gelu":  # ONNX Runtime has Erf in float32 only
                erf = g.cast(g("Erf", g.cast(g("Mul", x, 0.5**0.5), np.float32)), g.real)
                return g("Mul", g("Mul", x, 0.5), g("Add", erf, 1.0))
        return g(ONNX_FUNCTIONS[self.name], x)


def activated(graph: Builder, x: Value, name: str | None) -> Value:
    """A layer's own activation is a node like any other, until a pass fuses it."""
    return x if name is None else Activation(name)._build(graph, x)
