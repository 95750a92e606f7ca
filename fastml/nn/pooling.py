"""Max, min and average pooling."""

import math
from dataclasses import dataclass
from typing import ClassVar

from fastml.kernels.nn.patches import Window
from fastml.nn._assembly import Assembly
from fastml.nn._layer import Shape
from fastml.nn._sliding import Sliding


@dataclass(frozen=True, repr=False)
class _Pool(Sliding):
    size: int | tuple[int, ...]
    stride: int | tuple[int, ...] | None = None

    _window_name = "window"
    _kind: ClassVar[str]

    def __post_init__(self) -> None:
        self._check_sizes("size", *(() if self.stride is None else ("stride",)))

    def _window(self, shape: Shape) -> Window:
        return self._slide(shape, self.size, self.stride or self.size)

    def _picks_from_disjoint_windows(self) -> bool:
        axes = zip(self._pair(self.size, 1), self._pair(self.stride or self.size, 1), strict=True)
        return self._kind != "average" and all(size <= stride for size, stride in axes)

    def _output_shape(self, shape: Shape) -> Shape:
        return (*self._window(shape).output[-self._axes :], self._channels(shape))

    def _operations(self, shape: Shape) -> int:
        return 8 * math.prod(self._output_shape(shape)) * math.prod(self._pair(self.size, 1))

    def _assemble(self, assembly: Assembly) -> None:
        window, channels = self._window(assembly.input_shape), self._channels(assembly.input_shape)
        assembly.reshape((*window.image, channels))
        assembly.add("Pooling", self._kind, window.origins(), window.slots())


class MaxPool2D(_Pool):
    """The largest value in each window, channel by channel.

    Rows and columns that fill no window are dropped. In a tie, the first takes the gradient.

    Parameters
    ----------
    size : int or (height, width)
    stride : int, (height, width) or None
        None is `size`. A smaller stride makes windows overlap.
    """

    _axes, _kind = 2, "max"


class MinPool2D(_Pool):
    """The smallest value in each window; otherwise as `MaxPool2D`."""

    _axes, _kind = 2, "min"


class AvgPool2D(_Pool):
    """The mean of each window; otherwise as `MaxPool2D`."""

    _axes, _kind = 2, "average"


class MaxPool1D(_Pool):
    """`MaxPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "max"


class MinPool1D(_Pool):
    """`MinPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "min"


class AvgPool1D(_Pool):
    """`AvgPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "average"
