"""The losses, how each is joined to a network's last activation, and what targets it takes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.arguments import require_number
from fastml._fitting.targets import check_real_targets
from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.passes import last_activation, without_last_node
from fastml.nn.graph.shapes import Shape, show, width_of

NAMES = (
    *("squared_error", "half_squared_error", "absolute_error"),
    *("poisson", "binary_log_loss", "log_loss"),
)
# The activation that a loss applies itself, so that it stays finite where that saturates.
_LINKS = {"binary_log_loss": "sigmoid", "log_loss": "softmax"}
# Probabilities that were rounded to two decimals may miss 1 by this much.
_SLACK_OF_SUM = 0.02


class LossKernel(NamedTuple):
    """A loss as the engine takes it."""

    name: str
    setting: float = 0.0  # its one parameter, or a log loss's label smoothing
    function: Any = None  # a C function for each row


class Loss(ABC):
    """Base of the losses that have a parameter."""

    @abstractmethod
    def _kernel(self, dtype: np.dtype) -> LossKernel: ...


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to `delta`, and linear beyond it, so that outliers count less."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        require_number(self, "delta", above=0)

    def _kernel(self, dtype: np.dtype) -> LossKernel:
        return LossKernel("huber", self.delta)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, whose best prediction lies above a share `q` of the targets."""

    q: float = 0.5

    def __post_init__(self) -> None:
        require_number(self, "q", above=0, below=1)

    def _kernel(self, dtype: np.dtype) -> LossKernel:
        return LossKernel("quantile", self.q)


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Your own loss, which Numba compiles into the training loop.

    Parameters
    ----------
    f : function of (output, target, gradient)
        These are 1-D arrays for one row. It fills `gradient`, which starts as zeros, with the
        derivative of the loss by each output, and returns the loss.
    """

    f: Callable[[np.ndarray, np.ndarray, np.ndarray], float]

    def __post_init__(self) -> None:
        if not hasattr(getattr(self.f, "py_func", self.f), "__code__"):
            raise TypeError(
                f"CustomLoss has f={self.f!r:.60}; give a function f(output, target, gradient)."
            )

    def _kernel(self, dtype: np.dtype) -> LossKernel:
        from fastml.kernels.nn.custom_loss import compile_loss  # only this loss needs Numba

        return LossKernel("custom", function=compile_loss(self.f, dtype))


def require_loss(loss: Any) -> None:
    if not (isinstance(loss, Loss) or (isinstance(loss, str) and loss in NAMES)):
        raise ValueError(
            f"Network has loss={loss!r:.60}; choose one of {', '.join(map(repr, NAMES))}, or give "
            "nn.Huber(delta), nn.Quantile(q) or nn.CustomLoss(f)."
        )


def kernel_of(loss: str | Loss, dtype: np.dtype, smoothing: float = 0.0) -> LossKernel:
    return loss._kernel(dtype) if isinstance(loss, Loss) else LossKernel(loss, smoothing)


def fuse(graph: Graph, loss: str | Loss) -> tuple[Graph, str | Loss]:
    """The graph to train, and its loss. "log_loss" is binary after a sigmoid and on one output."""
    activation = last_activation(graph)
    if loss == "log_loss" and (activation == "sigmoid" or width_of(graph.output_shape) == 1):
        loss = "binary_log_loss"
    if activation and isinstance(loss, str) and activation == _LINKS.get(loss):
        graph = without_last_node(graph)
    return graph, loss


def check_targets(
    y: Any, loss: str | Loss, samples: int, shape: Shape, dtype: np.dtype
) -> np.ndarray:
    """`y` as the engine takes it, for outputs of `shape`."""
    y = check_real_targets(y, samples, np.dtype(np.float64), multi_output=True)
    given, size = y.shape[1:], math.prod(shape)
    if loss == "log_loss":
        if given == shape and are_distributions(y):
            return as_distributions(y, dtype)
        if given != shape[:-1] or not np.isin(y, np.arange(shape[-1])).all():
            raise ValueError(
                f"log_loss on {shape[-1]} outputs takes class numbers from 0 to {shape[-1] - 1}, "
                "or one-hot rows, or rows of probabilities that sum to 1; y holds something else."
            )
        return y.astype(np.int64)
    if given not in (shape, (size,)) and not (width_of(shape) == 1 and given == shape[:-1]):
        raise ValueError(f"y has shape {y.shape}, but each sample's output is {show(shape)}.")
    require_in_range(y, loss)
    return check_real_targets(y, samples, dtype, multi_output=True)


def are_distributions(y: np.ndarray) -> bool:
    return bool(y.min() >= 0 and np.abs(y.sum(axis=-1, dtype=float) - 1).max() <= _SLACK_OF_SUM)


def as_distributions(y: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(y / y.sum(axis=-1, keepdims=True, dtype=float), dtype)


def require_in_range(y: np.ndarray, loss: str | Loss) -> None:
    if loss == "binary_log_loss" and (y.min() < 0 or y.max() > 1):
        raise ValueError(f"A binary log loss takes y in [0, 1], not [{y.min():g}, {y.max():g}].")
    if loss == "poisson" and y.min() < 0:
        raise ValueError(f"The Poisson loss takes y of at least 0, but y holds {y.min():g}.")
