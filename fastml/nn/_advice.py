"""Warnings about networks that train without an error, but not as their author meant."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._fitting.alerts import warn
from fastml._fitting.schedules import values_at
from fastml.nn.graph.nodes import Graph, Node
from fastml.nn.graph.shapes import STEPS, show
from fastml.nn.layers.activation import Activation
from fastml.nn.layers.convolution import Conv1D, Conv2D

_SAMPLED_STEPS = 33
_LEAST_ONE_HOT_ROWS = 8
_SAMPLED_IMAGES, _LEAST_BRIGHTNESS = 8, 3  # standardised pixels stay below that


def warn_if_output_twice(graph: Graph) -> None:
    """The last layer is the estimator's own output layer. Other libraries have the user add it."""
    hidden = (node for node in reversed(graph.nodes) if node.path != graph.nodes[-1].path)
    last = next((n for n in hidden if n.weights or _function(n) or len(n.inputs) > 1), None)
    if last is None:
        return
    function, alike = _function(last), last.output.shape[-1] == graph.output_shape[-1]
    if function == "softmax" or (function == _function(graph.nodes[-1]) == "sigmoid" and alike):
        warn(
            f"Layer {last.path} ends in a {function}, like an output layer, but the estimator "
            "adds its own after it, which then learns poorly. Give the hidden layers only."
        )


def warn_if_channels_first(graph: Graph) -> None:
    """By the shape of the input, if the first layer with weights is a convolution."""
    first = next((node.operation for node in graph.nodes if node.weights), None)
    shape = graph.input_shape
    if isinstance(first, Conv2D) and len(shape) == 3:
        odd, cure = shape[0] in (1, 3, 4) and min(shape[1:]) >= 8, "0, 2, 3, 1"
    elif isinstance(first, Conv1D) and len(shape) == 2 and shape[0] is not STEPS:
        odd, cure = shape[0] <= 3 and shape[1] >= 32, "0, 2, 1"
    else:
        return
    if odd:
        warn(
            f"Samples of shape {show(shape)} are read as having {shape[-1]} channels, since "
            f"channels come last. If they come first, as in PyTorch, pass X.transpose({cure})."
        )


def warn_if_not_bytes(X: Any, name: str) -> None:
    """A published image model scales pixels itself, so it sees scaled ones as nearly black."""
    sample = X[:: -(-X.shape[0] // _SAMPLED_IMAGES)]
    if X.dtype.kind == "f" and 0 < sample.max() < _LEAST_BRIGHTNESS:
        warn(
            f"The pretrained model takes pixels from 0 to 255, but those of {name} run from "
            f"{sample.min():.3g} to {sample.max():.3g}. Give it the images unscaled."
        )


def warn_if_one_hot(y: np.ndarray) -> None:
    """For a 0/1 matrix of targets."""
    if len(y) >= _LEAST_ONE_HOT_ROWS and (y.sum(axis=1) == 1).all():
        warn(
            "Every row of y has exactly one 1, but a matrix is read as multi-label targets, so a "
            "prediction may have none or several. For one class a row, pass y.argmax(axis=1)."
        )


def warn_if_idle(schedule: Callable | None, first: int, stop: int) -> None:
    """A fit took the steps from `first` to `stop` of a schedule that may have run out long before.

    It has if they all had no rate, or if the later half of all its steps adds up to under a
    hundredth of a full one. 1 / t, which never runs out, stays far above that. It also has
    if the last nine tenths stood still at under a hundredth.
    """
    if schedule is None or stop - first < 1:
        return
    spans = (0, stop - 1), (stop // 2, stop - 1), (first, stop - 1), (stop // 10, stop - 1)
    steps = np.concatenate([np.linspace(*span, _SAMPLED_STEPS) for span in spans]).astype(np.int64)
    factors = values_at("The schedule", schedule, steps).reshape(len(spans), -1)
    peak, late, own, most = factors.max(axis=1)
    resting = most == factors[-1].min() and most < peak / 100
    if peak > 0 and (own == 0 or late * stop < peak / 100 or resting):
        warn(
            f"Most of this fit had no learning rate: it took steps {first} to {stop} of "
            f"{schedule!r}. A schedule counts batches, not epochs; stretch it over {stop} steps.",
            ConvergenceWarning,
        )


def _function(node: Node) -> str | None:
    return node.operation.name if isinstance(node.operation, Activation) else None
