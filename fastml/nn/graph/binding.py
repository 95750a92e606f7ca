"""From a lowered graph to a compiled program: kernels, and the tensors between them."""

import math
from collections.abc import Hashable
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.nn import bfloat16
from fastml.kernels.nn.panels import Panels
from fastml.nn.graph import buffers
from fastml.nn.graph.nodes import Graph, Node, Value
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
    tensors, trained = _Tensors(graph, capacity, weights.dtype), []
    made = {value.name: tensors.new(value) for value in graph.inputs}
    made |= {node.output.name: tensors.new(node.output, node.activation) for node in graph.nodes}
    terms: dict[str, list] = {name: [] for name in graph.forked}

    def read(value: Value, view: buffers.View) -> Any:
        """Each reader of a forked value gets a view with a gradient of its own."""
        if value.name not in terms:
            return made[value.name]
        terms[value.name].append(tensors.new(value, view=view))
        return terms[value.name][-1]

    def parameter(name: str, weight: Weight, rounds: bool = False) -> Any:
        trainable = weight.trainable and state is not None
        arrays = [part and part.packed(name) for part in (weights, *(state or TrainingState()))]
        arrays.append(
            weights.pairs(name) if rounds and bfloat16.repays_weight(weight.shape) else None
        )
        size = math.prod(weight.shape[:-1]), weight.shape[-1]
        stored = getattr(engine, weight.storage)(*size, weight.decays, trainable, *arrays)
        trained.extend([stored] * trainable)
        return stored

    def kernel_of(at: int, node: Node) -> Any:
        name, *settings = node.operation._kernel(node)
        operands = node.inputs[: len(node.inputs) - node.adds]
        sources = [read(value, (at, position)) for position, value in enumerate(operands)]
        output, rounds = made[node.output.name], weights.rounds and node.operation._rounds(node)
        parameters = (parameter(*named, rounds) for named in node.weights.items())
        kernel = getattr(engine, name)(*sources, output, *parameters, *settings)
        if rounds and not node.weights:
            kernel.rounds = True
        if node.norm:
            norm: Any = node.norm.operation
            statistics = starmap(parameter, node.norm.weights.items())
            kernel.norm = engine.FoldedNorm(*statistics, norm.epsilon)
        if node.adds:
            kernel.addend = made[node.inputs[-1].name]
            terms.get(node.inputs[-1].name, []).append(output)
        if node.measures:
            kernel.measure()
        return kernel

    forwards = [kernel_of(at, node) for at, node in enumerate(graph.nodes)]
    output, backwards = read(graph.output, (len(graph.nodes), 0)), []
    for name, kernel in zip(made, [None] * len(graph.inputs) + forwards, strict=True):
        if kernel and name in graph.differentiable:
            backwards.append(kernel)
        if name in terms:
            backwards.append(engine.Fork(made[name], tuple(terms[name])))
    inputs = [made[value.name] for value in graph.inputs]
    return engine.Program(
        inputs, output, forwards, backwards[::-1], trained, threads, weights.rounds
    )


def sample_bytes(graph: Graph, dtype: np.dtype) -> int:
    """About what the values of one sample, or of one step, take in a program."""
    many = 64  # so that a buffer's slack hardly counts
    sizes = buffers.plan_values(graph, _sizes(graph, Capacity(many, many), dtype)).sizes
    return sum(sizes) * dtype.itemsize // many


class _Tensors:
    def __init__(self, graph: Graph, capacity: Capacity, dtype: np.dtype) -> None:
        self._graph, self._samples = graph, capacity.samples
        self._engine, sizes = compiled.load("engine", dtype), _sizes(graph, capacity, dtype)
        self._values = _allocated(buffers.plan_values(graph, sizes), dtype)
        self._gradients = _allocated(buffers.plan_gradients(graph, sizes), dtype)
        counted = graph.inputs if graph.ragged or graph.sparse else ()
        self._steps = {value.name: self._engine.Steps(*capacity) for value in counted}

    def new(
        self, value: Value, activation: str | None = None, view: buffers.View | None = None
    ) -> Any:
        positions, width, counted = _layout(self._graph, value)
        return self._engine.Tensor(
            self._samples,
            positions,
            width,
            self._steps[value.steps] if counted else None,
            self._values[value.name],
            self._gradients.get(view or value.name),
            activation,
        )


def _allocated(plan: buffers.BufferPlan, dtype: np.dtype) -> dict[Hashable, np.ndarray]:
    arrays = [aligned_zeros(size, dtype) for size in plan.sizes]
    return {key: arrays[place] for key, place in plan.places.items()}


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
