"""Convolutional layers, and LeNet."""

import math
from dataclasses import dataclass, replace
from typing import Any

from fastml._fitting.arguments import require_choice, require_count
from fastml.kernels.nn import strategies
from fastml.kernels.nn.patches import Patches, Window
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Layer
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, show
from fastml.nn.graph.weights import INITIALIZERS, Weight, filled, random_matrix
from fastml.nn.layers.activation import ACTIVATIONS, activated
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.pooling import AvgPool1D, AvgPool2D, MaxPool2D, Pooling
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
    groups: int = 1
    bias: bool = True

    _window_name = "filter"
    _applies_activation = _takes_addend = _linear = True

    def __post_init__(self) -> None:
        require_count(self, "filters")
        self._check_sizes("size", "stride")
        self._check_padding(self.padding)
        require_choice(self, "activation", ACTIVATIONS)
        require_choice(self, "init", INITIALIZERS)
        require_count(self, "groups")
        require_choice(self, "bias", (False, True))
        if self.filters % self.groups:
            raise ValueError(
                f"{type(self).__name__} has groups={self.groups}, which does not divide its "
                f"{self.filters} filters."
            )

    def _build(self, graph: Builder, x: Value) -> Value:
        return activated(graph, graph.add(self, x), self.activation)

    def _window(self, shape: Shape) -> Window:
        return self._slide(shape, self.size, self.stride, self.padding)

    def _depth(self, shape: Shape) -> int:
        """The channels that each filter reads."""
        depth, rest = divmod(self._channels(shape), int(self.groups))
        if rest:
            raise ShapeError(
                f"has groups={self.groups}, which does not divide the {self._channels(shape)} "
                f"channels of its input of {show(shape)}."
            )
        return depth

    def _output_shape(self, shape: Shape) -> Shape:
        return (*self._window(shape).output[-self._axes :], int(self.filters))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        bank = (*self._window(shape).size[-self._axes :], self._depth(shape), int(self.filters))
        weight = random_matrix(bank, self.init, self.activation, int(self.groups))
        return {"weight": weight} | ({"bias": filled(bank[-1])} if self.bias else {})

    def _operations(self, shape: Shape) -> int:
        window, each = self._window(shape), 2 * self._depth(shape) * int(self.filters)
        if self._strategy(shape) == "Winograd":
            return each * strategies.winograd_products(window)
        return each * math.prod((*window.output, *window.size))

    def _strategy(self, shape: Shape) -> str:
        sizes = self._channels(shape), int(self.filters), int(self.groups)
        return strategies.choose(self._window(shape), *sizes)

    def _rounds(self, node: Node) -> bool:
        return self._strategy(node.shape) in ("Dense", "Direct")

    def _unstrided(self) -> tuple[Pooling, "Convolution"] | None:
        """If it skips pixels and reads one at a time: a layer that picks those, and the rest."""
        plain = self._pair(self.size, 1) == (1, 1) and self.padding in (0, "valid", "same")
        if not plain or self.groups > 1 or self._pair(self.stride, 1) == (1, 1):
            return None
        picking = AvgPool2D if self._axes == 2 else AvgPool1D
        return picking(1, self.stride), replace(self, stride=1)

    def _pools(self, own: Node, node: Node) -> bool:
        """Whether its kernel can also do the work of this node, which reads its output."""
        pool, strategy = node.operation, self._strategy(own.shape)
        if not (isinstance(pool, Pooling) and pool._picks_from_disjoint_windows(self._axes)):
            return False
        if strategy == "Winograd" and own.training:
            sizes = (
                self._channels(own.shape),
                int(self.filters),
                math.prod(pool._pair(pool.size, 1)),
            )
            return strategies.pooling_beats_winograd(self._window(own.shape), *sizes)
        return strategy in ("Direct", "Narrow")

    def _rows(self, shape: Shape, width: int | None) -> Shape:
        """A row for each pixel, or for each sample if that saves a copy and its strategy can."""
        pixels = self._pixels(shape)
        in_place = self._strategy(shape) in ("Winograd", "Dense")
        return pixels if in_place or width == pixels[-1] else (math.prod(pixels),)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        window, channels = self._window(node.shape), self._channels(node.shape)
        strategy, no_bias = self._strategy(node.shape), () if self.bias else (None,)
        if node.pooling:
            pool: Any = node.pooling.operation
            patches = Patches(window, channels, pool._window(node.pooling.shape))
            name = strategy if strategy == "Narrow" else "PooledDirect"
            return name, *no_bias, patches, pool._kind
        if strategy == "Dense":
            return strategy, *no_bias
        return strategy, *no_bias, window if strategy == "Winograd" else Patches(window, channels)

    def _export(self, site: Export, x: str) -> str:
        window, weight = self._window(site.input_shape), site.weights["weight"]
        filters = weight.reshape(*window.size, *weight.shape[-2:]).transpose(3, 2, 0, 1)
        bias = [site.weights["bias"]] if self.bias else []
        options = {"strides": window.stride, "pads": [*window.before, *window.after]}
        return site.graph("Conv", x, filters, *bias, group=int(self.groups), **options)


class Conv2D(Convolution):
    """A bank of filters over samples shaped (height, width, channels) or (height, width).

    As elsewhere, the filters are not flipped. `weight` is (height, width, in / groups, out).

    Parameters
    ----------
    filters : int
    size, stride : int or (height, width)
    padding : "valid", "same", int or (height, width)
        No zeros; as many as make the output ceil(input / stride) long, an odd one going at the
        end; or so many on both sides.
    activation, init
        As in `Dense`.
    groups : int
        Cuts the channels and the filters into so many equal groups, each filter reading only the
        channels of its own. One group for each channel makes a depthwise convolution.
    bias : bool
        False leaves the bias out, as is usual before `BatchNorm`.
    """

    _axes = 2


class Conv1D(Convolution):
    """`Conv2D` along the steps of (steps, channels). `weight` is (size, in / groups, out)."""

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
