"""The geometry that convolution and pooling share."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from fastml._fitting.arguments import require_choice, require_counts
from fastml.kernels.nn.patches import Pair, Window
from fastml.nn.graph.layer import Operation
from fastml.nn.graph.shapes import Shape, ShapeError, show

# More than fits in memory, and few enough that no 64-bit offset into a batch can wrap around.
_MAX_PADDED_VALUES = 1 << 40


@dataclass(frozen=True, repr=False)
class Sliding(Operation):
    """A layer whose window slides along `_axes` axes of a channels-last sample."""

    _any_length = _exports_float64 = False
    _axes: ClassVar[int]
    _window_name: ClassVar[str]

    @abstractmethod
    def _window(self, shape: Shape) -> Window: ...

    def _pixels(self, shape: Shape) -> Shape:
        """Its input as an image. A signal is one of one row."""
        return (*self._window(shape).image, self._channels(shape))

    def _check_sizes(self, *fields: str, at_least: int = 1) -> None:
        """Each field is a count, or one for each axis."""
        for field in fields:
            counts = require_counts(self, field, at_least)
            if isinstance(getattr(self, field), list | tuple):
                if len(counts) != self._axes:
                    raise ValueError(
                        f"{type(self).__name__} has {field}={counts}; "
                        f"give a number, or one for each of its {self._axes} axes."
                    )
                object.__setattr__(self, field, counts)

    def _check_padding(self, padding: Any) -> None:
        if isinstance(padding, str):
            require_choice(self, "padding", ("valid", "same"))
        else:
            self._check_sizes("padding", at_least=0)

    def _pair(self, value: Any, rest: int) -> Pair:
        """A value for rows and columns. A signal has one row, which takes `rest`."""
        counts = value if isinstance(value, tuple) else (int(value),) * self._axes
        return counts[0] if self._axes == 2 else rest, counts[-1]

    def _channels(self, shape: Shape) -> int:
        if len(shape) == self._axes + 1:
            return shape[-1]
        if len(shape) == self._axes == 2:
            return 1
        wanted = "height x width x channels" if self._axes == 2 else "steps x channels"
        example = "(28, 28, 1)" if self._axes == 2 else f"({shape[0]}, 1)"
        cure = f"; fold flat rows with input_shape={example} or Reshape" if len(shape) == 1 else ""
        raise ShapeError(f"takes samples of {wanted}, but its input is {show(shape)}{cure}.")

    def _slide(self, shape: Shape, size: Any, stride: Any, padding: Any) -> Window:
        channels = self._channels(shape)
        image = self._pair(shape[: self._axes], 1)
        size, stride = self._pair(size, 1), self._pair(stride, 1)
        if padding == "same":
            height, width = (
                max((-(-extent // step) - 1) * step + span - extent, 0)
                for extent, span, step in zip(image, size, stride, strict=True)
            )
            before, after = (height // 2, width // 2), (-(-height // 2), -(-width // 2))
        else:
            before = after = self._pair(0 if padding == "valid" else padding, 0)
        window = Window(image, size, stride, before, after)
        # Any stride past the edge gives one window, and this one keeps the offsets in 64 bits.
        down, across = map(min, stride, (max(1, extent) for extent in window.padded))
        window = window._replace(stride=(down, across))
        padded = show(window.padded[-self._axes :])
        if math.prod(window.padded) * channels > _MAX_PADDED_VALUES:
            raise ShapeError(f"pads its input to {padded}, which no memory holds; pad it less.")
        if min(window.output) < 1:
            extent = show(image[-self._axes :])
            if window.padded != image:
                extent += f" ({padded} when padded)"
            cure = "pad it or pool less"
            if shape[0] <= 4 < channels:
                cure += ", and check that channels come last"
            raise ShapeError(
                f"has a {show(size[-self._axes :])} {self._window_name} but its input is "
                f"{extent}, with {channels} channel{'s' * (channels > 1)}; {cure}."
            )
        return window
