"""Layers that disturb their input in training, and pass it on in prediction."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

from fastml._fitting.arguments import require_counts, require_number
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, show
from fastml.nn.layers.shaping import on_flat_rows


@dataclass(frozen=True, repr=False)
class _Random(Operation):
    _random = _keeps_columns = True


@dataclass(frozen=True, repr=False)
class Dropout(_Random):
    """In training, zeroes each value with probability `rate` and scales up the rest to match."""

    rate: float

    def __post_init__(self) -> None:
        require_number(self, "rate", at_least=0, below=1)

    def _build(self, graph: Builder, x: Value) -> Value:
        return graph.add(self, x) if self.rate else x

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "Dropout", _stream(node), self.rate


@dataclass(frozen=True, repr=False)
class GaussianNoise(_Random):
    """In training, adds normal noise of standard deviation `std` to each value."""

    std: float

    def __post_init__(self) -> None:
        require_number(self, "std", at_least=0)

    def _build(self, graph: Builder, x: Value) -> Value:
        return graph.add(self, x) if self.std else x

    def _operations(self, shape: Shape) -> int:
        return 200 * math.prod(shape)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "GaussianNoise", _stream(node), self.std


@dataclass(frozen=True, repr=False)
class RandomFlip(Layer):
    """In training, mirrors each image left to right with probability 1/2.

    An image is (height, width, channels) or (height, width).
    """

    _any_length = False

    def _build(self, graph: Builder, x: Value) -> Value:
        return on_flat_rows(graph, _Augmentation("Flip", _image(x.shape)), x)


@dataclass(frozen=True, repr=False)
class RandomShift(Layer):
    """In training, moves each image by its own draw, and fills the gap with zeros.

    Parameters
    ----------
    pixels : int or (rows, columns)
        Each move is a whole number from -pixels to pixels, down and across.
    """

    pixels: int | tuple[int, int]

    _any_length = False

    def __post_init__(self) -> None:
        counts = require_counts(self, "pixels", at_least=0)
        if isinstance(self.pixels, list | tuple):
            if len(counts) != 2:
                raise ValueError(f"RandomShift has pixels={counts}; give a number, or two.")
            object.__setattr__(self, "pixels", counts)

    def _build(self, graph: Builder, x: Value) -> Value:
        image = _image(x.shape)
        most = self.pixels if isinstance(self.pixels, tuple) else (int(self.pixels),) * 2
        if most[0] >= image[0] or most[1] >= image[1]:
            raise ShapeError(
                f"moves by up to {show(most)} pixels, but its images are {show(image[:2])}, so "
                "nothing might be left of one."
            )
        return on_flat_rows(graph, _Augmentation("Shift", image, (most,)), x)


@dataclass(frozen=True, repr=False)
class _Augmentation(_Random):
    kernel: str
    image: Shape
    settings: tuple = ()

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return self.kernel, _stream(node), self.image, *self.settings


def _image(shape: Shape) -> Shape:
    if len(shape) not in (2, 3):
        raise ShapeError(
            f"takes samples of height x width x channels, but its input is {show(shape)}; fold "
            "flat rows with input_shape=(28, 28, 1) or Reshape."
        )
    return (*shape, 1)[:3]


def _stream(node: Node) -> int:
    """The number of its random stream: its position, or for a nested layer a hash of its path."""
    return int(node.path) if node.path.isdecimal() else 2**32 + zlib.crc32(node.path.encode())
