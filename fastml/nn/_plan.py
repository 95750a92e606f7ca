"""A list of layers checked against an input shape: every shape, weight and cost."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from fastml.nn._layer import Layer, Shape, ShapeError, Weight, show

# Of one core, for choosing a number of threads and the length of a first call.
_OPERATIONS_PER_SECOND = 7e10
_UPDATES_PER_SECOND = 2e9


class Stage(NamedTuple):
    position: int
    layer: Layer
    input_shape: Shape
    output_shape: Shape
    weights: dict[str, Weight]  # by full name, such as "0.bias"


class Plan:
    def __init__(self, layers: Iterable[Layer], input_shape: Shape) -> None:
        self.stages: list[Stage] = []
        self.input_shape = shape = input_shape
        for position, layer in enumerate(layers):
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"Layer {position} is {layer!r}; use those of fastml.nn, as in nn.Dense(8)."
                )
            try:
                output_shape = layer._output_shape(shape)
            except ShapeError as error:
                raise ValueError(f"{type(layer).__name__} (layer {position}) {error}") from None
            weights = {f"{position}.{name}": w for name, w in layer._weights(shape).items()}
            self.stages.append(Stage(position, layer, shape, output_shape, weights))
            shape = output_shape
        self.output_shape = shape
        self.weights = {name: w for stage in self.stages for name, w in stage.weights.items()}
        self.shapes = {name: weight.shape for name, weight in self.weights.items()}

        operations = sum(stage.layer._operations(stage.input_shape) for stage in self.stages)
        self.forward_seconds = (operations + 1000) / _OPERATIONS_PER_SECOND
        self.update_seconds = sum(map(math.prod, self.shapes.values())) / _UPDATES_PER_SECOND

    def require_samples(self, given: Shape, name: str = "X") -> None:
        """Samples must have the input's shape, but for axes of size 1, or be flat rows."""
        shape = self.input_shape
        if given == shape or given == (math.prod(shape),):
            return
        if [size for size in given if size != 1] != [size for size in shape if size != 1]:
            raise ValueError(
                f"{name} has samples of shape {show(given)}, but "
                f"{type(self.stages[0].layer).__name__} (layer 0) takes {show(shape)}."
            )

    def step_seconds(self, samples: int) -> float:
        return 3 * samples * self.forward_seconds + self.update_seconds

    def summary(self) -> str:
        rows = [("Layer", "Output", "Parameters"), ("input", show(self.input_shape), "")]
        total = 0
        for stage in self.stages:
            count = sum(math.prod(w.shape) for w in stage.weights.values() if w.trainable)
            rows.append((f"{stage.position} {stage.layer}", show(stage.output_shape), f"{count:,}"))
            total += count
        rows.append(("total", "", f"{total:,}"))
        names, shapes, counts = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{a:<{names}}  {b:>{shapes}}  {c:>{counts}}".rstrip() for a, b, c in rows)
