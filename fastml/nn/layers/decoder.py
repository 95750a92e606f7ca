"""The layers by which a decoder reads its encoder's output, the memory."""

from dataclasses import dataclass
from typing import Any

from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import ShapeError
from fastml.nn.layers.embedding import Embedding
from fastml.nn.layers.pooling import GlobalAvgPool


@dataclass(frozen=True, repr=False)
class Prompt(Layer):
    """Ends the encoder: its step t is the mean of the memory plus the vector of a token.

    The tokens are the `prompts` of the network's input. In training they are the true outputs,
    one step late.
    """

    vocabulary: int

    def _build(self, graph: Builder, x: Value) -> Value:
        graph.named["memory"] = x
        mean = graph.add(GlobalAvgPool(), x) if len(x.shape) > 1 else x
        vectors = graph.add(Embedding(self.vocabulary, x.shape[-1]), graph.new_input("prompts"))
        return graph.add(AddToSteps(), vectors, mean)


@dataclass(frozen=True, repr=False)
class AddToSteps(Operation):
    """Adds its second input to every step of its first."""

    _causal = False

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("AddToSteps",)


@dataclass(frozen=True, repr=False)
class Attention(Operation):
    """Adds to each step a mean of the memory's steps, weighted by their likeness to it.

    It comes after a `Prompt`, and its input has the memory's width.
    """

    def _build(self, graph: Builder, x: Value) -> Value:
        memory = graph.named.get("memory")
        if memory is None or memory.shape[-1] != x.shape[-1]:
            raise ShapeError("needs a Prompt before it, whose input is as wide as its own.")
        return graph.add(self, x, memory)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("Attention",)
