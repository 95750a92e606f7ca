"""Turns a plan into a compiled program: a chain of kernels with their working memory."""

import math
from typing import Any

from fastml.kernels import compiled
from fastml.kernels.panels import Panels
from fastml.nn._layer import Shape
from fastml.nn._plan import Plan, Stage


class Assembly:
    """The program so far. Each layer in turn appends its kernels.

    `state` is None for prediction. For training it holds the gradients and the two moments of
    the optimiser, each of which may be None.
    """

    _stage: Stage

    def __init__(
        self,
        plan: Plan,
        weights: Panels,
        capacity: int,
        state: tuple[Panels | None, Panels | None, Panels | None] | None = None,
    ) -> None:
        self.training = state is not None
        self._engine = compiled.load("engine", weights.dtype)
        self._arrays = (weights, *(state or ()))
        self._capacity = capacity
        self._kernels: list[Any] = []
        self._trainable: list[Any] = []
        self._batch = self._tensor = self._new_tensor(plan.input_shape, differentiable=False)
        for stage in plan.stages:
            self._stage = stage
            stage.layer._assemble(self)

    @property
    def position(self) -> int:
        return self._stage.position

    @property
    def output_shape(self) -> Shape:
        return self._stage.output_shape

    def add(self, kernel: str, *settings: Any, activation: str | None = None) -> None:
        """Append `kernel(source, output, *the layer's weights, *settings)`."""
        parameters = [self._parameter(name) for name in self._stage.weights]
        fused = None if activation == "softmax" else activation
        self._append(kernel, self.output_shape, parameters, settings, fused)
        if activation == "softmax":
            self.add_activation(activation)

    def add_activation(self, name: str | None) -> None:
        if name == "softmax":
            self._append("Softmax", self.output_shape)
        elif name not in (None, "identity"):
            self._append("Activation", self.output_shape, activation=name)

    def reshape(self, shape: Shape) -> None:
        if shape[-1] != self._tensor.width:
            self._append("Reshape", shape)

    def program(self, threads: int = 1) -> Any:
        return self._engine.Program(self._batch, self._kernels, self._trainable, threads)

    def _append(
        self,
        kernel: str,
        shape: Shape,
        parameters: list[Any] | None = None,
        settings: tuple[Any, ...] = (),
        activation: str | None = None,
    ) -> None:
        differentiable = self.training and (bool(parameters) or self._tensor.differentiable)
        source, self._tensor = self._tensor, self._new_tensor(shape, differentiable, activation)
        build = getattr(self._engine, kernel)
        self._kernels.append(build(source, self._tensor, *(parameters or ()), *settings))

    def _new_tensor(self, shape: Shape, differentiable: bool, activation: str | None = None) -> Any:
        positions = math.prod(shape[:-1])
        return self._engine.Tensor(self._capacity, positions, shape[-1], differentiable, activation)

    def _parameter(self, name: str) -> Any:
        weight = self._stage.weights[name]
        arrays = (None if panels is None else panels.packed(name) for panels in self._arrays)
        rows, columns = math.prod(weight.shape[:-1]), weight.shape[-1]
        parameter = self._engine.Parameter(rows, columns, weight.decays, *arrays)
        if weight.trainable:
            self._trainable.append(parameter)
        return parameter
