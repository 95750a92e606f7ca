"""The arrays that a layer owns, and their first values."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from fastml.nn.graph.shapes import Shape

INITIALIZERS = (None, "gaussian", "glorot", "he")


class Weight(NamedTuple):
    shape: tuple[int, ...]
    # Given a generator and the shape, or that of a block of a large matrix: its first values.
    initial: Callable[[np.random.Generator, Shape], np.ndarray | float]
    decays: bool = False
    trainable: bool = True
    # The engine's class for it. A step touches only a few rows of the two kinds of table.
    storage: Literal["Parameter", "Table", "LaggingTable"] = "Parameter"
    given: Callable[[], np.ndarray] | None = None  # in place of `initial`, as from another model


def random_matrix(
    shape: tuple[int, ...], init: str | None, activation: str | None, groups: int = 1
) -> Weight:
    """A weight shaped (..., inputs, outputs). By default He's suits ReLU and Glorot's the rest."""
    fan_in = math.prod(shape[:-1])
    fan_out = math.prod(shape[:-2]) * shape[-1] // groups
    init = init or ("he" if activation == "relu" else "glorot")

    def initial(rng: np.random.Generator, size: Shape) -> np.ndarray:
        if init == "glorot":
            limit = math.sqrt(6 / (fan_in + fan_out))
            return rng.uniform(-limit, limit, size)
        return rng.normal(0, math.sqrt((2 if init == "he" else 1) / fan_in), size)

    return Weight(shape, initial, decays=True)


def filled(size: int, value: float = 0.0, *, trainable: bool = True) -> Weight:
    return Weight((size,), lambda *_: value, trainable=trainable)
