"""Max, min and average pooling."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from fastml.kernels.nn.patches import Window
from fastml.nn.graph.layer import Export, Operation
from fastml.nn.graph.nodes import Node
from fastml.nn.graph.shapes import Shape, ShapeError, show
from fastml.nn.layers.sliding import Sliding


@dataclass(frozen=True, repr=False)
class Pooling(Sliding):
    size: int | tuple[int, ...]
    stride: int | tuple[int, ...] | None = None
    padding: str | int | tuple[int, ...] = 0

    _window_name, _applies_activation = "window", True
    _kind: ClassVar[str]

    def __post_init__(self) -> None:
        self._check_sizes("size", *(() if self.stride is None else ("stride",)))
        self._check_padding(self.padding)
        if not isinstance(self.padding, str):
            axes = zip(self._pair(self.padding, 0), self._pair(self.size, 1), strict=True)
            if any(padding >= size for padding, size in axes):
                raise ValueError(
                    f"{type(self).__name__} has padding={self.padding}, so a window of "
                    f"size={self.size} could hold nothing else; pad by less than the size."
                )

    def _window(self, shape: Shape) -> Window:
        return self._slide(shape, self.size, self.stride or self.size, self.padding)

    def _picks_from_disjoint_windows(self, of_axes: int) -> bool:
        axes = zip(self._pair(self.size, 1), self._pair(self.stride or self.size, 1), strict=True)
        picks = self._kind != "average" and self.padding in (0, "valid")
        return picks and self._axes == of_axes and all(size <= stride for size, stride in axes)

    def _output_shape(self, shape: Shape) -> Shape:
        return (*self._window(shape).output[-self._axes :], self._channels(shape))

    def _operations(self, shape: Shape) -> int:
        return 8 * math.prod(self._output_shape(shape)) * math.prod(self._pair(self.size, 1))

    def _rows(self, shape: Shape, width: int | None) -> Shape:
        return self._pixels(shape)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        window = self._window(node.shape)
        divisor = 0 if self.padding == "same" else math.prod(window.size)
        upright = window.transposed() if window.padded[0] == 1 else window
        return "Pooling", self._kind, upright, divisor

    def _export(self, site: Export, x: str) -> str:
        g, window = site.graph, self._window(site.input_shape)
        options: dict[str, Any] = {"kernel_shape": window.size, "strides": window.stride}
        options["pads"] = [*window.before, *window.after]
        if self._kind == "average":
            options["count_include_pad"] = int(self.padding != "same")
        if self._kind == "min":
            return g("Neg", g("MaxPool", g("Neg", x), **options))
        return g(f"{self._kind.title()}Pool", x, **options)


class MaxPool2D(Pooling):
    """The largest value in each window, channel by channel.

    Rows and columns that fill no window are dropped. In a tie, the first takes the gradient.

    Parameters
    ----------
    size : int or (height, width)
    stride : int, (height, width) or None
        None is `size`. A smaller stride makes windows overlap.
    padding : int, (height, width), "valid" or "same"
        As in `Conv2D`, and less than `size`. The padding never wins.
    """

    _axes, _kind = 2, "max"


class MinPool2D(Pooling):
    """The smallest value in each window; otherwise as `MaxPool2D`."""

    _axes, _kind = 2, "min"


class AvgPool2D(Pooling):
    """The mean of each window; otherwise as `MaxPool2D`.

    A counted `padding` adds zeros to the mean, as in PyTorch. "same" leaves its padding out of the
    mean, as in TensorFlow.
    """

    _axes, _kind = 2, "average"


class MaxPool1D(Pooling):
    """`MaxPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "max"


class MinPool1D(Pooling):
    """`MinPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "min"


class AvgPool1D(Pooling):
    """`AvgPool2D` along the steps of samples shaped (steps, channels)."""

    _axes, _kind = 1, "average"


@dataclass(frozen=True, repr=False)
class GlobalPooling(Operation):
    _causal = False
    _kind: ClassVar[str]

    def _output_shape(self, shape: Shape) -> Shape:
        if len(shape) < 2:
            raise ShapeError(
                f"pools over all axes but the last, but its input is {show(shape)}, with no other."
            )
        return shape[-1:]

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "GlobalPooling", self._kind

    def _export(self, site: Export, x: str) -> str:
        operator = "ReduceMax" if self._kind == "max" else "ReduceMean"
        return site.graph(operator, x, axes=list(range(1, len(site.input_shape))), keepdims=0)


class GlobalAvgPool(GlobalPooling):
    """Each channel's mean over all other axes: an image's pixels, or any number of steps."""

    _kind = "average"


class GlobalMaxPool(GlobalPooling):
    """Each channel's largest value over all other axes. In a tie, the first takes the gradient."""

    _kind = "max"
