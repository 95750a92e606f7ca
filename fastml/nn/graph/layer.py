"""What a layer must say about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape
from fastml.nn.graph.weights import Weight

if TYPE_CHECKING:
    from fastml.nn.graph.builder import Builder


@dataclass(frozen=True, repr=False)
class Layer(ABC):
    """Base of the layers, which are immutable descriptions: a `Network` holds the weights."""

    _sequential: ClassVar[bool] = False  # it marks its network as one that reads sequences
    _any_length: ClassVar[bool] = True  # it can take STEPS
    _reads_tokens: ClassVar[bool] = False

    @abstractmethod
    def _build(self, graph: "Builder", x: Value) -> Value:
        """Add this layer's nodes. Raises ShapeError if it cannot take x."""

    def _children(self) -> tuple["Layer", ...]:
        """The layers that it holds, in the order in which they run."""
        return ()

    def _mapped(self, function: Callable[["Layer"], "Layer"]) -> "Layer":
        """With `function` applied to each layer in it that holds no others."""
        return function(self)

    def _at_every_step(self) -> "Layer":
        """The same layer, but one that keeps the axis of steps."""
        return self

    def _arguments(self) -> dict[str, str]:
        """Those that differ from their defaults, as text."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {
            field.name: f"<{value.shape} array>" if isinstance(value, np.ndarray) else repr(value)
            for field, value in values
            if isinstance(value, np.ndarray) or value != field.default
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map('='.join, self._arguments().items()))})"


class Export(NamedTuple):
    """One node's place in an ONNX graph."""

    graph: Any  # a `fastml.export._graph.Graph`
    weights: dict[str, np.ndarray]
    input_shape: Shape
    output_shape: tuple[int | str, ...]  # in ONNX's terms
    others: tuple[str, ...]  # its inputs after the first
    as_maps: bool  # they and its output are (samples, channels, height, width), as ONNX has images


@dataclass(frozen=True, repr=False)
class Operation(Layer):
    """What one node does, and so one kernel. Most layers are just that."""

    _causal: ClassVar[bool] = True  # its output at a step depends on no later step
    _attends: ClassVar[bool] = False  # it needs the earlier steps themselves, and not a state
    _needs_features: ClassVar[bool] = True  # its input must have a last axis besides the steps
    _keeps_columns: ClassVar[bool] = False  # each output stands for the input in its place
    _random: ClassVar[bool] = False  # it does nothing outside training
    _applies_activation: ClassVar[bool] = False  # its kernel can apply the next one
    _takes_addend: ClassVar[bool] = False  # and can add another value before that
    _linear: ClassVar[bool] = False  # its kernel is a `Linear`, which also serves a `BatchNorm`
    _exports_float64: ClassVar[bool] = True  # ONNX Runtime has its operators in that type

    def _build(self, graph: "Builder", x: Value) -> Value:
        return graph.add(self, x)

    def _output_shape(self, shape: Shape) -> Shape:
        return shape

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return {}

    def _operations(self, shape: Shape) -> int:
        """Roughly the floating-point operations of one sample's forward pass."""
        return 8 * math.prod(shape)

    def _rounds(self, node: Node) -> bool:
        """Whether its kernel multiplies in bfloat16 when asked, by the weights that repay it."""
        return False

    def _state_size(self) -> int:
        """How many values it carries from step to step."""
        return 0

    def _moved(self, *inputs: np.ndarray) -> np.ndarray | None:
        """Its output for one sample, in any shape, if it only moves values about."""
        return None

    def _rows(self, shape: Shape, width: int | None) -> Shape:
        """The shape in which its kernel reads an input, which so far lies in rows of `width`."""
        return shape

    @abstractmethod
    def _kernel(self, node: Node) -> tuple[Any, ...]:
        """The name of its class in `src_cython/network/`, and then that's settings."""

    def _exports_maps(self) -> bool:
        """Whether its ONNX form can leave images with their channels first."""
        return False

    def _export(self, site: Export, x: str) -> str:
        """Add its ONNX nodes, and return the name of their output."""
        raise ValueError(f"ONNX export does not cover the layer {type(self).__name__}.")


@dataclass(frozen=True, repr=False)
class View(Operation):
    """The same values in another shape. It gets a kernel only where a reader needs other rows."""

    _needs_features = False

    def _operations(self, shape: Shape) -> int:
        return 0

    def _moved(self, *inputs: np.ndarray) -> np.ndarray:
        return inputs[0]

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("Reshape",)

    def _export(self, site: Export, x: str) -> str:
        return site.graph.reshape(x, site.output_shape)


def walk(layers: Iterable[Any]) -> Iterator[Layer]:
    """Each layer, and then those in it. What is no layer is left for the builder to refuse."""
    for layer in layers:
        if isinstance(layer, Layer):
            yield layer
            yield from walk(layer._children())


def first_leaf(layers: Iterable[Any]) -> Layer | None:
    """The layer that reads X first."""
    return next((layer for layer in walk(layers) if not layer._children()), None)
