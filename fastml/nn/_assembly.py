"""Turns a plan into a compiled program: a chain of kernels with their working memory."""

import math
from collections import deque
from typing import Any

from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn._layer import STEPS, Layer, Shape
from fastml.nn._plan import Plan


class Assembly:
    """The program so far. Each layer in turn appends its kernels.

    `state` is None for prediction. For training it holds the gradients and the two moments of
    the optimiser, each of which may be None. A batch has at most `capacity` samples and, where
    their lengths differ, `steps` steps in all.

    Values are cut into rows only when a kernel needs them so. `Flatten` and `Reshape` therefore
    add nothing themselves, and the first kernel decides how the batch is gathered.
    """

    def __init__(
        self,
        plan: Plan,
        weights: Panels,
        capacity: int,
        state: tuple[Panels | None, Panels | None, Panels | None] | None = None,
        steps: int = 1,
    ) -> None:
        self.training = state is not None
        self._engine = compiled.load("engine", weights.dtype)
        self._arrays = (weights, *(state or ()))
        self._capacity = capacity
        self._kernels: list[Any] = []
        self._trainable: list[Any] = []
        self._tensor: Any = None
        self.sample_bytes = 0  # in all the tensors' values
        self.state_at = 0  # where the present layer's part of a sample's state begins
        self._steps: Any = self._engine.Steps(capacity, steps) if plan.ragged else None
        self._pending = deque(plan.stages)
        while self._pending:
            stage = self._pending.popleft()
            self.position, self._weights = stage.position, stage.weights
            self.input_shape = self._layout = stage.input_shape
            self.output_shape = stage.output_shape
            stage.layer._assemble(self)
            self.state_at += stage.layer._state_size()
        self._lay_out(plan.output_shape)

    @property
    def width(self) -> int | None:
        """Of the rows that the last kernel wrote."""
        return self._tensor and self._tensor.width

    @property
    def next_layer(self) -> Layer | None:
        return self._pending[0].layer if self._pending else None

    def fuse_next(self) -> None:
        """Let the present layer's kernel do the work of the next layer, which has no weights."""
        self.output_shape = self._pending.popleft().output_shape

    def reshape(self, shape: Shape) -> None:
        """Have the present layer's kernel read its input as `shape`."""
        self._layout = shape

    def prompts(self) -> Any:
        """The tensor of the input's prompts, whose steps all later tensors then have."""
        self.memory = self._tensor
        self._steps = self._engine.Steps(self._capacity, self._steps.capacity)
        self._batch.partner = self._new_tensor((STEPS, 1), differentiable=False)
        return self._batch.partner

    def add(self, kernel: str, *settings: Any, activation: str | None = None, **named: Any) -> None:
        """Append `kernel(source, output, *the layer's weights, *settings, **named)`."""
        self._lay_out(self._layout)
        parameters = [self._parameter(name) for name in self._weights]
        fused = None if activation == "softmax" else activation
        self._append(kernel, self.output_shape, *parameters, *settings, activation=fused, **named)
        if activation == "softmax":
            self._append("Softmax", self.output_shape)

    def program(self, threads: int = 1) -> Any:
        return self._engine.Program(self._batch, self._kernels, self._trainable, threads)

    def _lay_out(self, shape: Shape) -> None:
        if self._tensor is None:
            self._batch = self._tensor = self._new_tensor(shape, differentiable=False)
        elif shape[-1] != self._tensor.width:
            self._append("Reshape", shape)

    def _append(
        self, kernel: str, shape: Shape, *rest: Any, activation: str | None = None, **named: Any
    ) -> None:
        differentiable = self.training and bool(self._trainable)
        source, self._tensor = self._tensor, self._new_tensor(shape, differentiable, activation)
        self._kernels.append(getattr(self._engine, kernel)(source, self._tensor, *rest, **named))

    def _new_tensor(self, shape: Shape, differentiable: bool, activation: str | None = None) -> Any:
        positions, steps = math.prod(shape[:-1]), self._steps if shape[0] is STEPS else None
        tensor = self._engine.Tensor(
            self._capacity, positions, shape[-1], differentiable, activation, steps
        )
        self.sample_bytes += positions * tensor.stride * self._engine.dtype.itemsize
        return tensor

    def _parameter(self, name: str) -> Any:
        weight = self._weights[name]
        arrays = (None if panels is None else panels.packed(name) for panels in self._arrays)
        rows, columns = math.prod(weight.shape[:-1]), weight.shape[-1]
        kind = self._engine.Table if weight.lazy else self._engine.Parameter
        parameter = kind(rows, columns, weight.decays, *arrays)
        if weight.trainable:
            self._trainable.append(parameter)
        return parameter
