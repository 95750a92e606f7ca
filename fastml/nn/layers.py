"""The dense, elementwise and reshaping layers."""

import math
from dataclasses import dataclass

from fastml._fitting.arguments import require_choice, require_count, require_counts, require_number
from fastml.nn._assembly import Assembly
from fastml.nn._layer import (
    ACTIVATIONS,
    INITIALIZERS,
    Layer,
    Shape,
    ShapeError,
    Weight,
    filled,
    random_matrix,
    show,
)


@dataclass(frozen=True, repr=False)
class Dense(Layer):
    """`activation(x @ weight + bias)`, along the last axis.

    Parameters
    ----------
    units : int
    activation : {None, "identity", "relu", "sigmoid", "tanh", "softmax", "step"}
    init : {None, "gaussian", "glorot", "he"}
        Normal with variance 1 / fan-in; uniform with variance 2 / (fan-in + fan-out); or normal
        with variance 2 / fan-in. None means "he" for ReLU and "glorot" otherwise.
    """

    units: int
    activation: str | None = None
    init: str | None = None

    def __post_init__(self) -> None:
        require_count(self, "units")
        require_choice(self, "activation", ACTIVATIONS)
        require_choice(self, "init", INITIALIZERS)

    def _output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], int(self.units))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        weight = random_matrix((shape[-1], int(self.units)), self.init, self.activation)
        return {"weight": weight, "bias": filled(int(self.units))}

    def _operations(self, shape: Shape) -> int:
        return 2 * math.prod(shape) * int(self.units)

    def _assemble(self, assembly: Assembly) -> None:
        assembly.add("Dense", activation=fused_activation(assembly, self.activation))


@dataclass(frozen=True, repr=False)
class Activation(Layer):
    """An activation on its own, as after `BatchNorm`. "step" is 1 above zero and has no slope."""

    name: str

    def __post_init__(self) -> None:
        require_choice(self, "name", ACTIVATIONS)

    def _assemble(self, assembly: Assembly) -> None:
        if self.name == "softmax":
            assembly.add("Softmax")
        elif self.name not in (None, "identity"):
            assembly.add("Activation", activation=self.name)


def fused_activation(assembly: Assembly, own: str | None = None) -> str | None:
    """A layer's `own` activation or, if it has none, that of an `Activation` right after it."""
    after = assembly.next_layer
    if own in (None, "identity") and isinstance(after, Activation):
        assembly.fuse_next()
        return after.name
    return own


@dataclass(frozen=True, repr=False)
class Dropout(Layer):
    """In training, zeroes each value with probability `rate` and scales up the rest to match."""

    rate: float

    def __post_init__(self) -> None:
        require_number(self, "rate", at_least=0, below=1)

    def _assemble(self, assembly: Assembly) -> None:
        if assembly.training and self.rate:
            assembly.add("Dropout", assembly.position, self.rate)


@dataclass(frozen=True, repr=False)
class GaussianNoise(Layer):
    """In training, adds normal noise of standard deviation `std` to each value."""

    std: float

    def __post_init__(self) -> None:
        require_number(self, "std", at_least=0)

    def _operations(self, shape: Shape) -> int:
        return 200 * math.prod(shape)

    def _assemble(self, assembly: Assembly) -> None:
        if assembly.training and self.std:
            assembly.add("GaussianNoise", assembly.position, self.std)


@dataclass(frozen=True, repr=False)
class BatchNorm(Layer):
    """Standardises each channel over the batch, then applies a learnt `weight` and `bias`.

    Prediction uses `running_mean` and `running_variance`, which each training step moves by
    `momentum` towards the batch's mean and unbiased variance. For the first 1 / `momentum` steps
    they are plain means of the batches so far, so they owe nothing to their initial values.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5

    def __post_init__(self) -> None:
        require_number(self, "momentum", above=0, at_most=1)
        require_number(self, "epsilon", above=0)

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return {
            "weight": filled(shape[-1], 1.0),
            "bias": filled(shape[-1]),
            "running_mean": filled(shape[-1], trainable=False),
            "running_variance": filled(shape[-1], 1.0, trainable=False),
        }

    def _assemble(self, assembly: Assembly) -> None:
        assembly.add(
            "BatchNorm", self.momentum, self.epsilon, activation=fused_activation(assembly)
        )


@dataclass(frozen=True, repr=False)
class Flatten(Layer):
    """Lays each sample out as one row, the last axis changing fastest."""

    _any_length = False

    def _output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def _assemble(self, assembly: Assembly) -> None:
        """The next kernel reads the same values in its own shape."""


@dataclass(frozen=True, repr=False)
class Reshape(Layer):
    """Gives each sample another `shape`, in which one size may be -1 for "the rest"."""

    shape: tuple[int, ...]

    _any_length = False

    def __post_init__(self) -> None:
        sizes = require_counts(self, "shape", at_least=-1)
        if not sizes or 0 in sizes or sizes.count(-1) > 1:
            raise ValueError(f"Reshape has shape={sizes}; give positive sizes and at most one -1.")
        object.__setattr__(self, "shape", sizes)

    def _output_shape(self, shape: Shape) -> Shape:
        rest = math.prod(shape) // abs(math.prod(self.shape))
        result = tuple(rest if size == -1 else size for size in self.shape)
        if math.prod(result) != math.prod(shape):
            raise ShapeError(f"cannot make {show(self.shape)} from its input of {show(shape)}.")
        return result

    def _assemble(self, assembly: Assembly) -> None:
        """The next kernel reads the same values in its own shape."""
