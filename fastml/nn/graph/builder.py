"""From nested lists of layers to a graph. Every shape is checked here."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml.nn.graph.layer import Layer, Operation, View, walk
from fastml.nn.graph.nodes import Graph, Node, Stage, Tokens, Value
from fastml.nn.graph.shapes import STEPS, Shape, ShapeError, has_features, has_steps, show


class Scope(NamedTuple):
    """Where the layer that is being built stands."""

    path: str = ""
    depth: int = -1
    frozen: bool = False
    thawed: bool = False  # `Frozen` has no effect here


def build(
    layers: Sequence[Layer], shape: Shape, columns: Sequence[str] | None = None, first: int = 0
) -> Graph:
    """`columns` name X's last axis. `first` is the position of the first layer in a longer list."""
    named = columns is not None and has_features(shape) and len(columns) == shape[-1]
    x = Value("X", shape, columns=tuple(columns or ()) if named else None)
    if any(layer._reads_tokens for layer in walk(layers)):
        x = x._replace(origins=np.arange(math.prod(shape)).reshape(shape))
    graph = Builder(x)
    y = graph.chain(layers, x, first=first)
    parts = (*graph.inputs,), (*graph.nodes,), y, (*graph.stages,), (*graph.tokens,)
    return Graph(*parts, graph.takes_pixels)


class Builder:
    """The graph so far, to which each layer in turn adds its nodes."""

    def __init__(self, x: Value) -> None:
        self.inputs, self.scope = [x], Scope()
        self.nodes: list[Node] = []
        self.stages: list[Stage] = []
        self.tokens: list[Tokens] = []
        self.named: dict[str, Value] = {}  # what a layer leaves for a later one to read
        self.takes_pixels = False
        self._state_size = 0
        self._paths_with_weights: set[str] = set()

    def chain(
        self, layers: Iterable[Any], x: Value, label: str = "", first: int = 0, **scope: bool
    ) -> Value:
        """Build layers one after the other, within the present one, and under `label`."""
        outer = self.scope
        prefix = "".join(f"{part}." for part in (outer.path, label) if part)
        for position, layer in enumerate(layers, first):
            path, at = f"{prefix}{position}", len(self.stages)
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"Layer {path} is {layer!r}; use those of fastml.nn, as in nn.Dense(8)."
                )
            self.scope = outer._replace(path=path, depth=outer.depth + 1, **scope)
            try:
                _require_any_length(layer, x.shape)
                y = layer._build(self, x)
            except ShapeError as error:
                raise ValueError(f"{type(layer).__name__} (layer {path}) {error}") from None
            self.stages.insert(at, Stage(path, outer.depth + 1, layer, x.shape, y.shape))
            x = y
        self.scope = outer
        return x

    def add(
        self, operation: Operation, x: Value, *others: Value, shape: Shape | None = None
    ) -> Value:
        """One node. Without `shape`, the operation's own rule gives that of its output."""
        if operation._needs_features:
            require_features(x.shape)
        path, frozen = self.scope.path, self.scope.frozen
        shape = operation._output_shape(x.shape) if shape is None else shape
        weights = {
            f"{path}.{name}": weight._replace(trainable=False) if frozen else weight
            for name, weight in operation._weights(x.shape).items()
        }
        if weights and path in self._paths_with_weights:
            raise RuntimeError(f"Layer {path} adds two nodes with weights; it must `chain` them.")
        self._paths_with_weights.update([path] * bool(weights))
        inputs, columns = (x, *others), x.columns if operation._keeps_columns else None
        origins = None
        if all(value.origins is not None for value in inputs):
            origins = operation._moved(*(np.asarray(value.origins) for value in inputs))
        origins = None if origins is None else origins.reshape(shape)
        y = Value(f"{path}:{len(self.nodes)}", shape, x.steps, columns, origins)
        node = Node(operation, path, inputs, y, x.shape, weights, not frozen, self._state_size)
        self.nodes.append(node)
        self._state_size += operation._state_size()
        return y

    def view(self, x: Value, shape: Shape) -> Value:
        return x if shape == x.shape else self.add(View(), x, shape=shape)

    def new_input(self, name: str) -> Value:
        """Sequences of tokens that come beside X."""
        self.inputs.append(Value(name, (STEPS,), name))
        return self.inputs[-1]

    def read_tokens(self, x: Value, vocabulary: int) -> None:
        """Note that x must hold whole numbers below `vocabulary`, so that X is checked for it."""
        if x.origins is None:
            raise ShapeError(
                "reads tokens, so it must be the first layer, or follow only layers that pass on "
                "values of X as they are, such as Columns and Reshape."
            )
        places = np.unique(x.origins)
        whole = len(places) == math.prod(self.inputs[0].shape)
        self.tokens.append(Tokens(None if whole else places, vocabulary, self.scope.path))

    def start_from(
        self, first_node: int, shapes: dict[str, Shape], values: Callable[[str], np.ndarray]
    ) -> None:
        """Give the present layer's weights their first values, by their names within it."""
        for node in self.nodes[first_node:]:
            for name, weight in node.weights.items():
                inner = name.removeprefix(f"{self.scope.path}.")
                if weight.shape != shapes[inner]:
                    raise ShapeError(
                        f"has a weight {inner!r} of {show(shapes[inner])}, but its input needs one "
                        f"of {show(weight.shape)}."
                    )
                node.weights[name] = weight._replace(given=partial(values, inner))


def require_features(shape: Shape) -> None:
    if has_features(shape):
        return
    if shape:
        raise ShapeError("needs features at each step; give the input a last axis, or embed it.")
    raise ShapeError("needs an axis of features, but gets a single number; use Columns([i]).")


def _require_any_length(layer: Layer, shape: Shape) -> None:
    if has_steps(shape) and not layer._any_length:
        raise ShapeError(
            "needs sequences of one length. For one answer a sequence, end with a global pool, or "
            "a recurrent layer that has return_sequences=False; for one a step, use SequenceTagger "
            "or SequenceRegressor without this layer."
        )
