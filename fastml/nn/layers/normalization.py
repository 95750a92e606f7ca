"""Layers that shift and scale their input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._fitting.arguments import require_number
from fastml.nn.graph.builder import Builder, require_features
from fastml.nn.graph.layer import Export, Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, has_steps, show
from fastml.nn.graph.weights import Weight, filled
from fastml.nn.layers.shaping import on_flat_rows

_WHOLE_VECTOR = 16  # channels. Rows of fewer would leave most lanes idle.


@dataclass(frozen=True, repr=False)
class BatchNorm(Operation):
    """Standardises each channel over the batch, then applies a learnt `weight` and `bias`.

    Prediction uses `running_mean` and `running_variance`, which each training step moves by
    `momentum` towards the batch's mean and unbiased variance. For the first 1 / `momentum` steps
    they are plain means of the batches so far, so they owe nothing to their initial values.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5

    _keeps_columns = _applies_activation = _takes_addend = True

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

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        untrained = node.weights[f"{node.path}.running_mean"].given is None
        return "BatchNorm", self.momentum, self.epsilon, node.training, untrained

    def _exports_maps(self) -> bool:
        return True

    def _export(self, site: Export, x: str) -> str:
        g, weights = site.graph, site.weights
        if site.as_maps:  # runtimes fold this operator into a convolution
            return g("BatchNormalization", x, *weights.values(), epsilon=float(self.epsilon))
        gain = weights["weight"] / np.sqrt(weights["running_variance"] + self.epsilon)
        return g("Add", g("Mul", g("Sub", x, weights["running_mean"]), gain), weights["bias"])


@dataclass(frozen=True, repr=False)
class LayerNorm(Operation):
    """Standardises each sample along its last axis, then applies a learnt `weight` and `bias`."""

    epsilon: float = 1e-5

    _keeps_columns = _applies_activation = True

    def __post_init__(self) -> None:
        require_number(self, "epsilon", above=0)

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return {"weight": filled(shape[-1], 1.0), "bias": filled(shape[-1])}

    def _operations(self, shape: Shape) -> int:
        return 24 * math.prod(shape)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "LayerNorm", self.epsilon

    def _export(self, site: Export, x: str) -> str:
        g, weights = site.graph, site.weights
        centred = g("Sub", x, g("ReduceMean", x, axes=[-1]))
        variance = g("ReduceMean", g("Mul", centred, centred), axes=[-1])
        z = g("Div", centred, g("Sqrt", g("Add", variance, float(self.epsilon))))
        return g("Add", g("Mul", z, weights["weight"]), weights["bias"])


@dataclass(frozen=True, repr=False)
class Rescale(Layer):
    """`x * scale + offset`. Each is a number, or has one for each channel of the last axis.

    `Rescale(1 / 255)` lets a network read images as bytes.
    """

    scale: float | Sequence[float]
    offset: float | Sequence[float] = 0

    def __post_init__(self) -> None:
        for field in ("scale", "offset"):
            given = np.asarray(value := getattr(self, field))
            message = f"Rescale has {field}={value!r:.60}; give a finite number, or a list of them."
            if given.dtype.kind not in "fiu":
                raise TypeError(message)
            if given.ndim > 1 or not (given.size and np.isfinite(given).all()):
                raise ValueError(message)
            object.__setattr__(self, field, tuple(given.tolist()) if given.ndim else given.item())

    def _build(self, graph: Builder, x: Value) -> Value:
        require_features(x.shape)
        for field in ("scale", "offset"):
            if (count := np.size(getattr(self, field))) not in (1, x.shape[-1]):
                raise ShapeError(
                    f"has a {field} for {count} channels, but its input is {show(x.shape)}."
                )
        affine = _Affine(self)
        if has_steps(x.shape) or x.shape[-1] >= _WHOLE_VECTOR:
            return graph.add(affine, x)
        return on_flat_rows(graph, affine, x)


@dataclass(frozen=True, repr=False)
class _Affine(Operation):
    """A `Rescale`, on rows that hold the channels of one position or of several."""

    layer: Rescale

    _keeps_columns = _applies_activation = True

    def _along(self, shape: Shape) -> list[np.ndarray]:
        both = self.layer.scale, self.layer.offset
        return [np.resize(np.asarray(values, float), shape[-1]) for values in both]

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "Rescale", *self._along(node.shape)

    def _export(self, site: Export, x: str) -> str:
        scale, offset = self._along(site.input_shape)
        return site.graph("Add", site.graph("Mul", x, scale), offset)
