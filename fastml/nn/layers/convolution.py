"""Convolutional layers, and LeNet."""

import math
from dataclasses import dataclass
from typing import Any

from fastml._fitting.arguments import require_choice, require_count
from fastml.kernels.nn.patches import Patches, Window
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Layer
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape
from fastml.nn.graph.weights import INITIALIZERS, Weight, filled, random_matrix
from fastml.nn.layers.activation import ACTIVATIONS, activated
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.pooling import MaxPool2D, Pooling
from fastml.nn.layers.shaping import Flatten
from fastml.nn.layers.sliding import Sliding


@dataclass(frozen=True, repr=False)
class Convolution(Sliding):
    filters: int
    size: int | tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    padding: str | int | tuple[int, ...] = "valid"
    activation: str | None = None
    init: str | None = None

    _window_name, _applies_activation = "filter", True

    def __post_init__(self) -> None:
        require_count(self, "filters")
        self._check_sizes("size", "stride")
        if isinstance(self.padding, str):
            require_choice(self, "padding", ("valid", "same"))
        else:
            self._check_sizes("padding", at_least=0)
        require_choice(self, "activation", ACTIVATIONS)
        require_choice(self, "init", INITIALIZERS)

    def _build(self, graph: Builder, x: Value) -> Value:
        return activated(graph, graph.add(self, x), self.activation)

    def _window(self, shape: Shape) -> Window:
        return self._slide(shape, self.size, self.stride, self.padding)

    def _output_shape(self, shape: Shape) -> Shape:
        return (*self._window(shape).output[-self._axes :], int(self.filters))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        bank = (*self._window(shape).size[-self._axes :], self._channels(shape), int(self.filters))
        return {"weight": random_matrix(bank, self.init, self.activation), "bias": filled(bank[-1])}

    def _operations(self, shape: Shape) -> int:
        window = self._window(shape)
        return 2 * math.prod(
            (*window.output, *window.size, self._channels(shape), int(self.filters))
        )

    def _pools(self, node: Node) -> bool:
        """Whether its kernel can also do the work of this node, which reads its output."""
        pool = node.operation
        if not isinstance(pool, Pooling):
            return False
        return pool._axes == self._axes and pool._picks_from_disjoint_windows()

    def _rows(self, shape: Shape, width: int | None) -> Shape:
        """A row for each pixel or one for each sample, whichever saves a copy."""
        pixels = (*self._window(shape).image, self._channels(shape))
        return pixels if width == pixels[-1] else (math.prod(pixels),)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        window, channels = self._window(node.shape), self._channels(node.shape)
        if node.pooling is None:
            return "Convolution", Patches(window, channels), None
        pool: Any = node.pooling.operation
        return (
            "Convolution",
            Patches(window, channels, pool._window(node.pooling.shape)),
            pool._kind,
        )

    def _export(self, site: Export, x: str) -> str:
        window, weight = self._window(site.input_shape), site.weights["weight"]
        filters = weight.reshape(*window.size, *weight.shape[-2:]).transpose(3, 2, 0, 1)
        operands = self._to_onnx_maps(site, x), filters, site.weights["bias"]
        pads = [*window.before, *window.after]
        maps = site.graph("Conv", *operands, strides=window.stride, pads=pads)
        return self._from_onnx_maps(site, maps)


class Conv2D(Convolution):
    """A bank of filters over samples shaped (height, width, channels) or (height, width).

    As in other libraries the filters are not flipped. `weight` is (height, width, in, out).

    Parameters
    ----------
    filters : int
    size, stride : int or (height, width)
    padding : "valid", "same", int or (height, width)
        No zeros; as many as make the output ceil(input / stride) long, an odd one going at the
        end; or so many on both sides.
    activation, init
        As in `Dense`.
    """

    _axes = 2


class Conv1D(Convolution):
    """`Conv2D` along the steps of samples shaped (steps, channels). `weight` is (size, in, out)."""

    _axes = 1


def lenet() -> list[Layer]:
    """The hidden layers of LeNet-5, with ReLU and max pooling, for images of about 28 x 28."""
    return [
        Conv2D(6, 5, padding="same", activation="relu"),
        MaxPool2D(2),
        Conv2D(16, 5, activation="relu"),
        MaxPool2D(2),
        Flatten(),
        Dense(120, activation="relu"),
        Dense(84, activation="relu"),
    ]
