"""Convolutional layers, and LeNet."""

import math
from dataclasses import dataclass

from fastml._fitting.arguments import require_choice, require_count
from fastml.kernels.nn.patches import Patches, Window
from fastml.nn._assembly import Assembly
from fastml.nn._layer import ACTIVATIONS, INITIALIZERS, Layer, Shape, Weight, filled, random_matrix
from fastml.nn._sliding import Sliding
from fastml.nn.layers import Dense, Flatten, fused_activation
from fastml.nn.pooling import MaxPool2D, _Pool


@dataclass(frozen=True, repr=False)
class _Conv(Sliding):
    filters: int
    size: int | tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    padding: str | int | tuple[int, ...] = "valid"
    activation: str | None = None
    init: str | None = None

    _window_name = "filter"

    def __post_init__(self) -> None:
        require_count(self, "filters")
        self._check_sizes("size", "stride")
        if isinstance(self.padding, str):
            require_choice(self, "padding", ("valid", "same"))
        else:
            self._check_sizes("padding", at_least=0)
        require_choice(self, "activation", ACTIVATIONS)
        require_choice(self, "init", INITIALIZERS)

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

    def _assemble(self, assembly: Assembly) -> None:
        window, channels = self._window(assembly.input_shape), self._channels(assembly.input_shape)
        maps, activation = assembly.output_shape, fused_activation(assembly, self.activation)
        pool, pooling, kind = assembly.next_layer, None, None
        if (
            isinstance(pool, _Pool)
            and pool._axes == self._axes
            and pool._picks_from_disjoint_windows()
            and activation != "softmax"
        ):
            assembly.fuse_next()
            pooling, kind = pool._window(maps), pool._kind
        # The kernel reads a row for each pixel or one for each sample, whichever saves a copy.
        pixels = (*window.image, channels)
        assembly.reshape(pixels if assembly.width == channels else (math.prod(pixels),))
        assembly.add("Convolution", Patches(window, channels, pooling), kind, activation=activation)


class Conv2D(_Conv):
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


class Conv1D(_Conv):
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
