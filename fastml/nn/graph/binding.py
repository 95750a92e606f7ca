"""From a lowered graph to a compiled program: kernels, and the tensors between them."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn.graph import buffers
from fastml.nn.graph.nodes import Graph, Value
from fastml.nn.graph.passes import count_readers
from fastml.nn.graph.shapes import has_steps, width_of
from fastml.nn.graph.weights import Weight
from fastml.runtime.memory import aligned_zeros


class Capacity(NamedTuple):
    """The largest batch."""

    samples: int
    rows: int = 1  # its steps in all if they are sequences, or its entries if it stays sparse


class TrainingState(NamedTuple):
    """Arrays in the weights' layout. Those that a fit does not need are None."""

    gradients: Panels | None = None
    first_moments: Panels | None = None
    second_moments: Panels | None = None


def bind(
    graph: Graph,
    weights: Panels,
    capacity: Capacity,
    state: TrainingState | None = None,
    threads: int = 1,
) -> Any:
    """The engine's `Program`. It shares `weights` and `state`, which is None for prediction."""
    engine = compiled.load("engine", weights.dtype)
    tensors, readers = _Tensors(graph, capacity, weights.dtype), count_readers(graph)
    forwards, backwards, trained = [], [], []
    for_readers: dict[str, list] = {}

    def publish(value: Value, tensor: Any) -> Any:
        """Several readers each get a view with a gradient of its own, and a `Fork` adds those."""
        count = readers[value.name]
        for_readers[value.name] = [tensor] * count
        if count > 1 and value.name in graph.differentiable:
            for_readers[value.name] = [tensors.new(value) for _ in range(count)]
            backwards.append(engine.Fork(tensor, tuple(for_readers[value.name])))
        return tensor

    def parameter(name: str, weight: Weight) -> Any:
        trainable = weight.trainable and state is not None
        arrays = [part and part.packed(name) for part in (weights, *(state or TrainingState()))]
        size = math.prod(weight.shape[:-1]), weight.shape[-1]
        made = getattr(engine, weight.storage)(*size, weight.decays, trainable, *arrays)
        trained.extend([made] * trainable)
        return made

    inputs = [publish(value, tensors.new(value)) for value in graph.inputs]
    for node in graph.nodes:
        name, *settings = node.operation._kernel(node)
        sources = [for_readers[value.name].pop() for value in node.inputs]
        output = tensors.new(node.output, node.activation)
        parameters = [parameter(*item) for item in node.weights.items()]
        forwards.append(getattr(engine, name)(*sources, output, *parameters, *settings))
        if node.output.name in graph.differentiable:
            backwards.append(forwards[-1])
        publish(node.output, output)
    output = for_readers[graph.output.name].pop()
    return engine.Program(inputs, output, forwards, backwards[::-1], trained, threads)


def sample_bytes(graph: Graph, dtype: np.dtype) -> int:
    """About what the values of one sample, or of one step, take in a program."""
    many = 64  # so that a buffer's slack hardly counts
    sizes = buffers.plan(graph, _sizes(graph, Capacity(many, many), dtype))[1]
    return sum(sizes) * dtype.itemsize // many


class _Tensors:
    def __init__(self, graph: Graph, capacity: Capacity, dtype: np.dtype) -> None:
        self._graph, self._samples = graph, capacity.samples
        self._engine = compiled.load("engine", dtype)
        self._places, sizes = buffers.plan(graph, _sizes(graph, capacity, dtype))
        self._buffers = [aligned_zeros(size, dtype) for size in sizes]
        counted = graph.inputs if graph.ragged or graph.sparse else ()
        self._steps = {value.name: self._engine.Steps(*capacity) for value in counted}

    def new(self, value: Value, activation: str | None = None) -> Any:
        positions, width, counted = _layout(self._graph, value)
        return self._engine.Tensor(
            self._samples,
            positions,
            width,
            self._steps[value.steps] if counted else None,
            self._buffers[self._places[value.name]],
            value.name in self._graph.differentiable,
            activation,
        )


def _layout(graph: Graph, value: Value) -> tuple[int, int, bool]:
    """A sample's rows and their width, and whether each batch says how many rows it has."""
    if graph.sparse and value.name == graph.inputs[0].name:
        return 1, 0, True
    return math.prod(value.shape[:-1]), width_of(value.shape), has_steps(value.shape)


def _sizes(graph: Graph, capacity: Capacity, dtype: np.dtype) -> dict[str, int]:
    tensor_size, sizes = compiled.load("engine", dtype).tensor_size, {}
    for value in (*graph.inputs, *(node.output for node in graph.nodes)):
        positions, width, counted = _layout(graph, value)
        rows = capacity.rows if counted else capacity.samples * positions
        sizes[value.name] = tensor_size(rows, width)
    return sizes
