"""How a network's last activation and its loss are joined, and what targets each loss takes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastml._fitting.targets import check_real_targets
from fastml.nn._layer import Layer, Shape, show
from fastml.nn.layers import Activation

# The link function that each loss applies itself.
LINKS = {
    "squared_error": None,
    "half_squared_error": None,
    "poisson": "exp",
    "binary_log_loss": "sigmoid",
    "log_loss": "softmax",
}


def fuse(layers: tuple[Layer, ...], loss: str, outputs: int) -> tuple[tuple[Layer, ...], str]:
    """The layers to train, and their loss.

    A last activation that is the loss's link is left to the loss, which stays finite where the
    link saturates. "log_loss" is binary after a sigmoid and on a single output.
    """
    last: Any = layers[-1]
    field = "name" if isinstance(last, Activation) else "activation"
    activation = getattr(last, field, None)
    if loss == "log_loss" and (activation == "sigmoid" or outputs == 1):
        loss = "binary_log_loss"
    if activation is not None and activation == LINKS[loss]:
        layers = (*layers[:-1], replace(last, **{field: "identity"}))
    return layers, loss


def check_targets(y: Any, loss: str, samples: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """`y` as the engine takes it, for outputs of `shape`."""
    y = check_real_targets(y, samples, np.dtype(np.float64), multi_output=True)
    given, size = y.shape[1:], math.prod(shape)
    if loss == "log_loss":
        if given == shape and np.isin(y, (0, 1)).all() and (y.sum(axis=-1) == 1).all():
            y = y.argmax(axis=-1)
        elif given != shape[:-1] or not np.isin(y, np.arange(shape[-1])).all():
            raise ValueError(
                f"log_loss on {shape[-1]} outputs takes class numbers from 0 to {shape[-1] - 1}, "
                "or one-hot rows; y holds something else."
            )
        return y.astype(np.int64)
    if given not in (shape, (size,)) and not (shape[-1] == 1 and given == shape[:-1]):
        raise ValueError(f"y has shape {y.shape}, but each sample's output is {show(shape)}.")
    require_in_range(y, loss)
    return check_real_targets(y, samples, dtype, multi_output=True)


def require_in_range(y: np.ndarray, loss: str) -> None:
    if loss == "binary_log_loss" and (y.min() < 0 or y.max() > 1):
        raise ValueError(f"A binary log loss takes y in [0, 1], not [{y.min():g}, {y.max():g}].")
    if loss == "poisson" and y.min() < 0:
        raise ValueError(f"The Poisson loss takes y of at least 0, but y holds {y.min():g}.")
