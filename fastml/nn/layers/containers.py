"""Layers that hold other layers."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from fastml._fitting.arguments import require_choice
from fastml.nn.graph.builder import Builder, require_features
from fastml.nn.graph.layer import Export, Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import ShapeError, has_features, show
from fastml.nn.layers.activation import ACTIVATIONS, activated

# Far beyond any network in use, and so little that a model's file keeps within its own limit.
MAX_NESTING = 10
MAX_LAYERS = 10_000  # in one container. Reusing a layer at every level would double them each time.

_MERGES = ("concat", "add", "multiply")


@dataclass(frozen=True, repr=False)
class Container(Layer):
    def _check_size(self) -> None:
        depth, count = self._size
        if depth > MAX_NESTING:
            raise ValueError(
                f"{type(self).__name__} nests layers {depth} deep, and the limit is {MAX_NESTING}. "
                "Put blocks one after the other in a list, and not inside each other."
            )
        if count > MAX_LAYERS:
            raise ValueError(
                f"{type(self).__name__} holds {count} layers, and the limit is {MAX_LAYERS}."
            )

    @cached_property
    def _size(self) -> tuple[int, int]:
        """How deep it nests, and how many layers it is."""
        sizes = [getattr(child, "_size", (0, 1)) for child in self._children()]
        return 1 + max((depth for depth, _ in sizes), default=0), 1 + sum(n for _, n in sizes)

    def _listed(self, field: str, layers: Any) -> tuple[Layer, ...]:
        listed = isinstance(layers, list | tuple)
        strangers = [item for item in layers if not isinstance(item, Layer)] if listed else [layers]
        if strangers:
            raise TypeError(
                f"{type(self).__name__} takes {field} as a list of layers, such as "
                f"[nn.Dense(8)], but found {reprlib.repr(strangers[0])}."
            )
        return tuple(layers)


@dataclass(frozen=True, repr=False)
class Residual(Container):
    """`activation(shortcut(x) + layers(x))`.

    Parameters
    ----------
    layers : list of layers
    shortcut : list of layers
        Empty passes x on. If `layers` change the shape, these must change it alike.
    activation : str or None
    """

    layers: Sequence[Layer]
    shortcut: Sequence[Layer] = ()
    activation: str | None = None

    def __post_init__(self) -> None:
        for field in ("layers", "shortcut"):
            object.__setattr__(self, field, self._listed(field, getattr(self, field)))
        require_choice(self, "activation", ACTIVATIONS)
        self._check_size()

    def _children(self) -> tuple[Layer, ...]:
        return (*self.layers, *self.shortcut)

    def _mapped(self, function: Callable[[Layer], Layer]) -> Layer:
        layers, shortcut = mapped(function, self.layers), mapped(function, self.shortcut)
        return Residual(layers, shortcut, self.activation)

    def _build(self, graph: Builder, x: Value) -> Value:
        y, shortcut = graph.chain(self.layers, x), graph.chain(self.shortcut, x, "shortcut")
        if show(y.shape) != show(shortcut.shape):
            raise ShapeError(
                f"adds its layers' output of {show(y.shape)} to its shortcut's of "
                f"{show(shortcut.shape)}. Make them alike, as with shortcut=[nn.Dense(...)]."
            )
        return activated(graph, graph.add(Merge("add"), y, shortcut), self.activation)


@dataclass(frozen=True, repr=False)
class Parallel(Container):
    """Runs several branches on the same input, and merges their outputs.

    Parameters
    ----------
    branches : list of lists of layers
        An empty list passes x on.
    merge : {"concat", "add", "multiply"}
        "concat" joins the outputs along their last axis. The other two need equal shapes.
    """

    branches: Sequence[Sequence[Layer]]
    merge: str = "concat"

    def __post_init__(self) -> None:
        if not isinstance(self.branches, list | tuple):
            raise TypeError("Parallel takes a list of branches, such as [[nn.Dense(8)], []].")
        if not self.branches:
            raise ValueError("Parallel has no branches; give at least one list of layers.")
        branches = tuple(self._listed("each branch", branch) for branch in self.branches)
        object.__setattr__(self, "branches", branches)
        require_choice(self, "merge", _MERGES)
        self._check_size()

    def _children(self) -> tuple[Layer, ...]:
        return tuple(layer for branch in self.branches for layer in branch)

    def _mapped(self, function: Callable[[Layer], Layer]) -> Layer:
        return Parallel([mapped(function, branch) for branch in self.branches], self.merge)

    def _build(self, graph: Builder, x: Value) -> Value:
        ends = [graph.chain(branch, x, str(at)) for at, branch in enumerate(self.branches)]
        if len(ends) == 1:
            return ends[0]
        joined, first = self.merge == "concat", ends[0].shape
        compared = slice(-1 if joined else None)
        for at, (_, shape, *_) in enumerate(ends[1:], 1):
            alike = show(shape[compared]) == show(first[compared])
            if not alike or has_features(shape) != has_features(first):
                rule = "agree in all but their last axis" if joined else "be alike"
                raise ShapeError(
                    f"cannot {self.merge} the output of branch 0, which is {show(first)}, and that "
                    f"of branch {at}, which is {show(shape)}; they must {rule}."
                )
        require_features(first)
        shape = (*first[:-1], sum(end.shape[-1] for end in ends)) if joined else first
        return graph.add(Merge(self.merge), *ends, shape=shape)


@dataclass(frozen=True, repr=False)
class Merge(Operation):
    kind: str

    _applies_activation = True

    def _moved(self, *inputs: np.ndarray) -> np.ndarray | None:
        return np.concatenate(inputs, -1) if self.kind == "concat" else None

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "Merge", self.kind

    def _exports_maps(self) -> bool:
        return True

    def _export(self, site: Export, x: str) -> str:
        if self.kind == "concat":
            return site.graph("Concat", x, *site.others, axis=1 if site.as_maps else -1)
        return reduce(partial(site.graph, "Add" if self.kind == "add" else "Mul"), site.others, x)


def mapped(function: Callable[[Layer], Layer], layers: Iterable[Any]) -> tuple[Layer, ...]:
    """What is no layer stays, for the builder to refuse."""
    return tuple(layer._mapped(function) if isinstance(layer, Layer) else layer for layer in layers)
