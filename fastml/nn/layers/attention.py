"""Self-attention, positions, and the transformer's block."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._fitting.alerts import warn
from fastml._fitting.arguments import require_choice, require_count, require_number
from fastml.kernels.nn import bfloat16
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, has_steps, show
from fastml.nn.graph.weights import Weight
from fastml.nn.layers.containers import Residual
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.embedding import INITIAL_STD
from fastml.nn.layers.noise import Dropout
from fastml.nn.layers.normalization import LayerNorm

_USUAL_STEPS = 64  # stands in for the length of a sequence, in the cost of one step
_KEEP_STEPS = "embed any tokens first, pool only after it, and give cells return_sequences=True"


@dataclass(frozen=True, repr=False)
class SelfAttention(Layer):
    """Lets each step of a sequence read the others, as `torch.nn.MultiheadAttention` does.

    Its layer 0 is a `Dense` that makes the queries, keys and values, side by side. Layer 1 mixes
    each head's values by softmax(queries @ keys.T / sqrt(head's width)), and layer 2 is a `Dense`
    of the input's width.

    Parameters
    ----------
    heads : int
        It must divide the input's width.
    causal : bool
        Each step reads only itself and those before it.
    """

    heads: int
    causal: bool = False

    _sequential = True

    def __post_init__(self) -> None:
        require_count(self, "heads")
        require_choice(self, "causal", (False, True))

    def _build(self, graph: Builder, x: Value) -> Value:
        width = _width(x.shape, self.heads)
        return graph.chain([Dense(3 * width), Heads(self.heads, self.causal), Dense(width)], x)


@dataclass(frozen=True, repr=False)
class Heads(Operation):
    """From each step's queries, keys and values to its mixture of the values."""

    heads: int
    causal: bool

    _attends = True

    @property
    def _causal(self) -> bool:  # type: ignore[override]
        return self.causal

    def _output_shape(self, shape: Shape) -> Shape:
        return shape[0], shape[1] // 3

    def _operations(self, shape: Shape) -> int:
        return 2 * math.prod(shape) * (_USUAL_STEPS if has_steps(shape) else shape[0])

    def _rounds(self, node: Node) -> bool:
        return bfloat16.repays_head(node.shape[1] // 3 // int(self.heads))

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "SelfAttention", int(self.heads), self.causal

    def _export(self, site: Export, x: str) -> str:
        g, depth = site.graph, site.input_shape[1] // 3 // int(self.heads)
        parts = g.several("Split", 3, g("Reshape", x, [0, 0, -1, depth]), axis=2)
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        q, k, v = (g("Transpose", part, perm=o) for part, o in zip(parts, orders, strict=True))
        scores = g("Mul", g("MatMul", q, k), depth**-0.5)
        if self.causal:
            steps = _steps(g, x)
            scores = g("Where", g("Less", g("Unsqueeze", steps, [1]), steps), -np.inf, scores)
        mixed = g("MatMul", g("Softmax", scores, axis=-1), v)
        return g.reshape(g("Transpose", mixed, perm=[0, 2, 1, 3]), site.output_shape)


@dataclass(frozen=True, repr=False)
class PositionEmbedding(Operation):
    """Adds a learnt vector to each step, the row of `weight` for its position.

    Parameters
    ----------
    max_length : int
        The most steps in a sequence.
    slide : int or None
        How many of its oldest steps a stream or a `LanguageModel` forgets when it has `max_length`
        and gets another. It then reads the rest again. None is half of them.
    """

    max_length: int
    slide: int | None = None

    _sequential = _attends = True

    def __post_init__(self) -> None:
        require_count(self, "max_length")
        if self.slide is not None:
            require_count(self, "slide")
            require_number(self, "slide", at_most=self.max_length)

    def _output_shape(self, shape: Shape) -> Shape:
        _width(shape)
        if shape[0] > self.max_length:
            raise ShapeError(f"has max_length={self.max_length}, but its input is {show(shape)}.")
        return shape

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        size = int(self.max_length), shape[-1]
        return {"weight": Weight(size, lambda rng, size: rng.normal(0, INITIAL_STD, size), True)}

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("PositionEmbedding",)

    def _export(self, site: Export, x: str) -> str:
        g = site.graph
        return g("Add", x, g("Gather", site.weights["weight"], _steps(g, x)))


@dataclass(frozen=True, repr=False)
class TransformerBlock(Layer):
    """`SelfAttention` and then two `Dense` layers with GELU, each in a `Residual`.

    Parameters
    ----------
    heads : int
    hidden : int or None
        The units between the two `Dense` layers. None is 4 times the input's width.
    causal : bool
    dropout : float
        The rate of a `Dropout` at the end of each `Residual`'s layers.
    norm_first : bool
        Each `Residual` begins with a `LayerNorm`, as in GPT. If False, one follows it, as in BERT.
    epsilon : float
        That of the `LayerNorm`s.
    """

    heads: int
    hidden: int | None = None
    causal: bool = False
    dropout: float = 0
    norm_first: bool = True
    epsilon: float = 1e-5

    _sequential = True

    def __post_init__(self) -> None:
        require_count(self, "heads")
        if self.hidden is not None:
            require_count(self, "hidden")
        require_choice(self, "causal", (False, True))
        require_number(self, "dropout", at_least=0, below=1)
        require_choice(self, "norm_first", (False, True))
        require_number(self, "epsilon", above=0)

    def _build(self, graph: Builder, x: Value) -> Value:
        width, norm = _width(x.shape, self.heads), LayerNorm(self.epsilon)
        if width == 1:
            warn("A TransformerBlock's LayerNorm erases a lone feature; put a Dense before it.")
        attention = [SelfAttention(self.heads, self.causal), Dropout(self.dropout)]
        dense = [Dense(self.hidden or 4 * width, "gelu"), Dense(width), Dropout(self.dropout)]
        if self.norm_first:
            return graph.chain([Residual([norm, *attention]), Residual([norm, *dense])], x)
        return graph.chain([Residual(attention), norm, Residual(dense), norm], x)


def _width(shape: Shape, heads: int = 1) -> int:
    if len(shape) != 2:
        cure = "put Reshape((-1, channels)) before it" if len(shape) > 2 else _KEEP_STEPS
        raise ShapeError(f"takes steps x features, but its input is {show(shape)}; {cure}.")
    if shape[1] % heads:
        raise ShapeError(
            f"has heads={heads}, which does not divide the {shape[1]} features of its input. "
            f"Make it a multiple of {heads}, by a Dense, an Embedding or embedding_size."
        )
    return shape[1]


def _steps(g: Any, x: str) -> str:
    """0, 1, 2 and so on, for each step of x."""
    return g("Range", 0, g("Gather", g("Shape", x), 1), 1)
