"""Layers that reuse what another model has learnt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from fastml._fitting.alerts import warn
from fastml._fitting.arguments import require_choice, require_count, require_number
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Layer, View, walk
from fastml.nn.graph.nodes import Value
from fastml.nn.graph.shapes import ShapeError, has_steps, show, width_of
from fastml.nn.layers.containers import Container, mapped
from fastml.nn.layers.decoder import Prompt
from fastml.nn.layers.normalization import Rescale
from fastml.nn.layers.shaping import Columns


@dataclass(frozen=True, repr=False)
class Frozen(Container):
    """Runs `layers` as in prediction. Their weights and statistics never change.

    Gradients still pass through them, to any layers before.
    """

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", self._listed("layers", self.layers))
        self._check_size()

    def _children(self) -> tuple[Layer, ...]:
        return tuple(self.layers)

    def _mapped(self, function: Callable[[Layer], Layer]) -> Layer:
        return Frozen(mapped(function, self.layers))

    def _build(self, graph: Builder, x: Value) -> Value:
        return graph.chain(self.layers, x, frozen=graph.scope.frozen or not graph.scope.thawed)


@dataclass(frozen=True, repr=False, eq=False)
class Pretrained(Container):
    """The layers of a fitted or published model, which start from its weights and go on learning.

    Parameters
    ----------
    source : Network, fitted network estimator, str or path
        The layer keeps a copy of a model's network, so neither changes the other. A str is a
        folder, or else a name on the Hugging Face Hub such as "timm/resnet18.a1_in1k". Such an
        image model takes RGB from 0 to 255, channels last, and its last layer is its classifier.
        A BERT encoder takes tokens from `TextEncoder.tokenize`, and gives a vector for each.
    until : int or None
        Take `layers[:until]`. -1 leaves out an estimator's output layer.
    unfreeze : bool
        Let the layers learn that were `Frozen` in the source.
    """

    source: Any
    until: int | None = None
    unfreeze: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", _network_of(self.source))
        if self.until is not None:
            count = len(self.source.layers)
            require_count(self, "until", at_least=-count)
            require_number(self, "until", at_most=count)
        require_choice(self, "unfreeze", (False, True))
        if not self._children():
            raise ValueError(f"Pretrained has until={self.until}, which leaves no layer.")
        if any(isinstance(layer, Prompt) for layer in self._children()):
            raise ValueError("Pretrained cannot take a decoder; set until to end with the encoder.")
        self._check_size()

    def _children(self) -> tuple[Layer, ...]:
        return self.source.layers[: self.until]

    def _mapped(self, function: Callable[[Layer], Layer]) -> Layer:
        layers = mapped(function, self._children())
        same = layers == self._children()
        return self if same else Pretrained(self.source._with(layers), None, self.unfreeze)

    def _build(self, graph: Builder, x: Value) -> Value:
        source, first = self.source, len(graph.nodes)
        x, shape = self._in_its_order(graph, x), source._graph.input_shape
        if x.shape == (math.prod(shape),) and not (has_steps(shape) or has_steps(x.shape)):
            x = graph.view(x, shape)
        if source.origin and len(shape) == 3:
            _check_images(graph, x, shape[-1])
        y = graph.chain(self._children(), x, thawed=graph.scope.thawed or self.unfreeze)
        try:
            graph.start_from(first, source._graph.shapes, source._weights.__getitem__)
        except ShapeError as error:
            given = f"was fitted on samples of {show(shape)}, but its input is {show(x.shape)}"
            raise ShapeError(f"{given}: it {error}") from None
        return y

    def _in_its_order(self, graph: Builder, x: Value) -> Value:
        """Columns are matched by name, unless the input has none of those that the source had."""
        names = self.source.columns
        if names and x.columns and x.columns != names and set(names) & set(x.columns):
            if missing := [name for name in names if name not in x.columns]:
                raise ShapeError(
                    f"was fitted with the columns {missing[:20]}, which its input lacks."
                )
            return Columns(names)._build(graph, x)
        if names and len(names) == width_of(x.shape):
            return x._replace(columns=names)
        if names and not x.columns and any(isinstance(layer, Columns) for layer in walk([self])):
            raise ShapeError(
                f"was fitted on {len(names)} columns, but its input is {show(x.shape)}."
            )
        return x

    def _arguments(self) -> dict[str, str]:
        origin, fitted = self.source.origin, f"<{len(self.source.layers)} fitted layers>"
        return super()._arguments() | {"source": repr(origin) if origin else fitted}

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Pretrained)
            and self._description == other._description
            and all(
                np.array_equal(self.source._weights[name], other.source._weights[name])
                for name in self.source._graph.shapes
            )
        )

    def __hash__(self) -> int:
        return hash(self._description)

    def __deepcopy__(self, memo: dict) -> "Pretrained":
        """It never changes, so the clones in a search need no copy of the weights."""
        return self

    @property
    def _description(self) -> tuple:
        source = self.source
        return (
            source.layers,
            source.input_shape,
            source.columns,
            source.tokens,
            self.until,
            self.unfreeze,
        )


def _check_images(graph: Builder, x: Value, channels: int) -> None:
    """For a published image model, which scales pixels itself."""
    if len(x.shape) != 3 or x.shape[-1] != channels:
        cure = "convert them to RGB, or fold flat rows with input_shape"
        if len(x.shape) == 3 and x.shape[0] == channels:
            cure = "if channels come first, as in PyTorch, pass X.transpose(0, 2, 3, 1)"
        raise ShapeError(
            f"takes images of height x width x {channels}, but its input is {show(x.shape)}; "
            f"{cure}."
        )
    before = (stage.layer for stage in graph.stages)
    if any(isinstance(layer, Rescale) and np.max(layer.scale) < 0.1 for layer in before):
        warn("The pretrained model takes pixels from 0 to 255; leave out the Rescale before it.")
    operations = (node.operation for node in graph.nodes)
    graph.takes_pixels |= all(each._random or isinstance(each, View) for each in operations)


def _network_of(source: Any) -> Any:
    if isinstance(source, str | PathLike):
        from fastml.nn import published  # which builds on all the layers

        return published.load(source)
    if not hasattr(source, "_as_source"):
        raise TypeError(
            "Pretrained takes a Network, a fitted network estimator, a hub name or a folder, not a "
            f"{type(source).__name__}. From a pipeline, pass its last step, and from a "
            "TextEncoder its network_."
        )
    return source._as_source()
