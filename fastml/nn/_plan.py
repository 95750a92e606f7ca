"""A list of layers checked against an input shape: every shape, weight and cost."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from fastml.nn._layer import STEPS, Layer, Shape, ShapeError, Weight, show
from fastml.runtime import cost


class Stage(NamedTuple):
    position: int
    layer: Layer
    input_shape: Shape
    output_shape: Shape
    weights: dict[str, Weight]  # by full name, such as "0.bias"


class Plan:
    """`first` is the position of the first layer, where these are the end of a longer list."""

    def __init__(self, layers: Iterable[Layer], input_shape: Shape, first: int = 0) -> None:
        self.stages: list[Stage] = []
        self.input_shape = shape = input_shape
        for position, layer in enumerate(layers, first):
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"Layer {position} is {layer!r}; use those of fastml.nn, as in nn.Dense(8)."
                )
            try:
                _require_suited(layer, position, shape)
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
        self.forward_seconds = cost.seconds(products=operations / 2, steps=1)
        updates = sum(math.prod(w.shape) for w in self.weights.values() if not w.lazy)
        self.update_seconds = cost.seconds(values=updates / 2)
        # Each weight serves a sample about once, so a few samples wait for the weights to be read.
        self.bound_by_weights = operations < 3 * updates
        self.weight_count = updates

        layers = [stage.layer for stage in self.stages]
        self.ragged = input_shape[0] is STEPS
        self.sequential = self.ragged or reads_sequences(layers)
        self.causal = all(layer._causal for layer in layers)
        self.prompted = any(layer._reads_prompts for layer in layers)
        self.state_size = sum(layer._state_size() for layer in layers)
        self.vocabulary = layers[0]._vocabulary() if layers else 0

    def require_causal(self, purpose: str) -> None:
        for stage in self.stages:
            if not stage.layer._causal:
                raise ValueError(
                    f"{type(stage.layer).__name__} (layer {stage.position}) reads later steps, "
                    f"so the network cannot {purpose}."
                )

    def step_seconds(self, samples: float) -> float:
        """For a batch of so many samples or, if `ragged`, of so many steps."""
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


def reads_sequences(layers: Iterable[Layer]) -> bool:
    return any(getattr(layer, "_sequential", False) for layer in layers)


def _require_suited(layer: Layer, position: int, shape: Shape) -> None:
    if position and layer._vocabulary():
        raise ShapeError("reads tokens, so it must be the first layer.")
    if shape[-1] is STEPS and not layer._vocabulary():
        raise ShapeError("needs features at each step; give the input a last axis, or embed it.")
    if shape[0] is STEPS and not layer._any_length:
        raise ShapeError(
            "needs sequences of one length. For one answer a sequence, end with a recurrent layer "
            "that has return_sequences=False; for one a step, use SequenceTagger or "
            "SequenceRegressor without this layer."
        )
