"""What a layer description must say about itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fastml.nn._assembly import Assembly

# Of one sample. The last axis holds the features or channels.
Shape = tuple[int, ...]


class _Axis(IntEnum):
    STEPS = 1


# A first axis of any length. It counts as 1, so sizes and costs come out for one step.
STEPS = _Axis.STEPS

ACTIVATIONS = (None, "identity", "relu", "sigmoid", "tanh", "softmax", "step")
INITIALIZERS = (None, "gaussian", "glorot", "he")


class Weight(NamedTuple):
    """One array that a layer owns."""

    shape: tuple[int, ...]
    # Given a generator and the shape, or that of a block of a large matrix: its first values.
    initial: Callable[[np.random.Generator, Shape], np.ndarray | float]
    decays: bool = False
    trainable: bool = True
    lazy: bool = False  # a step updates only the rows that it used


class ShapeError(ValueError):
    """Raised with the end of a sentence; the network puts the layer's name before it."""


@dataclass(frozen=True, repr=False)
class Layer(ABC):
    """Base of the layers, which are immutable descriptions: a `Network` holds the weights."""

    _sequential: ClassVar[bool] = False  # it marks its network as one that reads sequences
    _any_length: ClassVar[bool] = True  # it can take STEPS
    _causal: ClassVar[bool] = True  # its output at a step depends on no later step
    _reads_prompts: ClassVar[bool] = False

    def _output_shape(self, shape: Shape) -> Shape:
        """Raises ShapeError if the layer cannot take `shape`."""
        return shape

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return {}

    def _operations(self, shape: Shape) -> int:
        """Roughly the floating-point operations of one sample's forward pass."""
        return 8 * math.prod(shape)

    def _state_size(self) -> int:
        """How many values it carries from step to step."""
        return 0

    def _vocabulary(self) -> int:
        """How many tokens it knows, if its input is tokens."""
        return 0

    def _at_every_step(self) -> "Layer":
        """Its like that keeps the axis of steps."""
        return self

    @abstractmethod
    def _assemble(self, assembly: "Assembly") -> None:
        """Append this layer's kernels."""

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        given = (f"{field.name}={value!r}" for field, value in values if value != field.default)
        return f"{type(self).__name__}({', '.join(given)})"


def random_matrix(shape: tuple[int, ...], init: str | None, activation: str | None) -> Weight:
    """A weight shaped (..., inputs, outputs). By default He's suits ReLU and Glorot's the rest."""
    fan_in = math.prod(shape[:-1])
    fan_out = math.prod(shape[:-2]) * shape[-1]
    init = init or ("he" if activation == "relu" else "glorot")

    def initial(rng: np.random.Generator, size: Shape) -> np.ndarray:
        if init == "glorot":
            limit = math.sqrt(6 / (fan_in + fan_out))
            return rng.uniform(-limit, limit, size)
        return rng.normal(0, math.sqrt((2 if init == "he" else 1) / fan_in), size)

    return Weight(shape, initial, decays=True)


def filled(size: int, value: float = 0.0, *, trainable: bool = True) -> Weight:
    return Weight((size,), lambda *_: value, trainable=trainable)


def show(shape: Shape) -> str:
    return "x".join("*" if size is STEPS else str(size) for size in shape)
