"""Layers that rearrange a sample's values, or choose among them."""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastml._fitting.arguments import require_counts
from fastml.nn.graph.builder import Builder, require_features
from fastml.nn.graph.layer import Export, Layer, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, show


@dataclass(frozen=True, repr=False)
class Flatten(Layer):
    """Lays each sample out as one row, the last axis changing fastest."""

    _any_length = False

    def _build(self, graph: Builder, x: Value) -> Value:
        return graph.view(x, (math.prod(x.shape),))


@dataclass(frozen=True, repr=False)
class Reshape(Layer):
    """Gives each sample another `shape`, in which one size may be -1 for "the rest"."""

    shape: tuple[int, ...]

    _any_length = False

    def __post_init__(self) -> None:
        sizes = require_counts(self, "shape", at_least=-1)
        if not sizes or 0 in sizes or sizes.count(-1) > 1:
            raise ValueError(f"Reshape has shape={sizes}; give positive sizes and at most one -1.")
        object.__setattr__(self, "shape", sizes)

    def _build(self, graph: Builder, x: Value) -> Value:
        rest = math.prod(x.shape) // abs(math.prod(self.shape))
        result = tuple(rest if size == -1 else size for size in self.shape)
        if math.prod(result) != math.prod(x.shape):
            raise ShapeError(f"cannot make {show(self.shape)} from its input of {show(x.shape)}.")
        return graph.view(x, result)


@dataclass(frozen=True, repr=False)
class Columns(Layer):
    """`x[..., which]`. A list keeps the last axis, and one column drops it.

    Parameters
    ----------
    which : int or str, or a list or range of those
        Numbers are positions. Names are those of the frame that the model is fitted on.
    """

    which: Any

    def __post_init__(self) -> None:
        which = self.which
        several = isinstance(which, Iterable) and not isinstance(which, str | Set)
        items = list(which) if several else [which]
        if not all(isinstance(item, str) or _is_position(item) for item in items):
            raise TypeError(
                f"Columns has which={which!r:.60}; give a position or a name, or a list or range."
            )
        if not items:
            raise ValueError("Columns has an empty list; give at least one column.")
        items = [str(item) if isinstance(item, str) else int(item) for item in items]
        object.__setattr__(self, "which", tuple(items) if several else items[0])

    @property
    def _items(self) -> tuple[int | str, ...]:
        return self.which if isinstance(self.which, tuple) else (self.which,)

    def _build(self, graph: Builder, x: Value) -> Value:
        require_features(x.shape)
        places = tuple(_place(item, x) for item in self._items)
        y = graph.add(_Selection(places), x)
        if isinstance(self.which, int | str):
            return graph.view(y, y.shape[:-1])
        return y._replace(columns=x.columns and tuple(x.columns[place] for place in places))


@dataclass(frozen=True, repr=False)
class _Selection(Operation):
    places: tuple[int, ...]

    def _output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], len(self.places))

    def _operations(self, shape: Shape) -> int:
        return 32 * math.prod(self._output_shape(shape))

    def _moved(self, *inputs: np.ndarray) -> np.ndarray:
        return inputs[0][..., self.places]

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return "Select", self.places

    def _export(self, site: Export, x: str) -> str:
        return site.graph("Gather", x, self.places, axis=-1)


def on_flat_rows(graph: Builder, operation: Operation, x: Value) -> Value:
    """Run it with one row for each sample, as images are gathered and convolutions read them."""
    y = graph.add(operation, graph.view(x, (math.prod(x.shape),)))
    return graph.view(y, x.shape)._replace(columns=x.columns)


def _is_position(item: Any) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool)


def _place(item: int | str, x: Value) -> int:
    if not isinstance(item, str):
        if not -x.shape[-1] <= item < x.shape[-1]:
            raise ShapeError(f"takes column {item}, but its input is {show(x.shape)}.")
        return item % x.shape[-1]
    if x.columns is None:
        raise ShapeError(
            f"takes the column {item!r}, but those of its input have no names. Fit on a frame and "
            "put it before any layer that mixes the columns, or give it positions."
        )
    if (count := x.columns.count(item)) != 1:
        raise ShapeError(
            f"takes the column {item!r}, but its input has {count or 'none'} of that name, among "
            f"{list(x.columns[:20])}."
        )
    return x.columns.index(item)
