"""Which samples a network takes, and their passage into the form that its graph reads."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fastml._fitting.columns import column_name
from fastml._fitting.inputs import Matrix
from fastml.nn._advice import warn_if_not_bytes
from fastml.nn._sequences import Sequences, dense
from fastml.nn.graph.builder import build
from fastml.nn.graph.layer import Layer, first_leaf, walk
from fastml.nn.graph.nodes import Graph, Tokens
from fastml.nn.graph.shapes import STEPS, Shape, show
from fastml.nn.graph.summary import summary
from fastml.nn.layers.embedding import Embedding
from fastml.nn.layers.pooling import GlobalPooling
from fastml.nn.layers.shaping import Columns
from fastml.nn.layers.transfer import Pretrained


def check_input_shape(shape: Any) -> tuple[Any, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    free = len(sizes) in (1, 2) and sizes[0] is None
    message = f"input_shape={shape!r} must be whole numbers of at least 1, or (None, features)."
    for size in sizes[free:]:
        if isinstance(size, bool) or not isinstance(size, Integral):
            raise TypeError(message)
        if int(size) < 1:
            raise ValueError(message)
    return (None,) * free + tuple(map(int, sizes[free:]))


def reads_sequences(layers: Sequence[Layer]) -> bool:
    every = list(walk(layers))
    pools = any(isinstance(layer, GlobalPooling) for layer in every)
    return (
        isinstance(first_leaf(layers), Embedding)
        or any(layer._sequential for layer in every)
        or (pools and all(layer._any_length for layer in every))
    )


def planned_shape(layers: Sequence[Layer], shape: tuple[Any, ...]) -> Shape:
    """The input's shape, with its steps left free if these layers read sequences and allow it."""
    free = shape[0] is None or (
        reads_sequences(layers)
        and all(layer._any_length for layer in walk(layers))
        and (len(shape) == 2 or (len(shape) == 1 and isinstance(first_leaf(layers), Embedding)))
    )
    return (STEPS, *shape[1:]) if free else shape


def needs_names(layers: Sequence[Layer]) -> bool:
    """Whether the names of X's columns matter to these layers."""
    return bool(names_in(layers)) or any(isinstance(layer, Pretrained) for layer in walk(layers))


def names_in(layers: Sequence[Layer]) -> list[str]:
    chosen = (item for layer in walk(layers) if isinstance(layer, Columns) for item in layer._items)
    return [item for item in dict.fromkeys(chosen) if isinstance(item, str)]


def preview(layers: Sequence[Layer], shape: tuple[Any, ...]) -> str:
    """A summary without data. Where the named columns will be changes no shape."""
    names = names_in(layers)
    columns = (names + [""] * shape[-1])[: shape[-1]] if names and shape[-1] else None
    return summary(build(layers, planned_shape(layers, shape), columns))


def admit(X: Matrix, graph: Graph, input_shape: tuple[Any, ...], name: str) -> Matrix:
    """Checked samples as `Sequences` if the graph is ragged, and otherwise as a matrix."""
    if graph.ragged:
        X = _as_steps(X, graph, input_shape, name)
        require_positions(X, graph, name)
    else:
        if type(X) is Sequences:
            X = _stacked(X, graph, name)
        given, shape = X.shape[1:], graph.input_shape
        if given != shape and given != (math.prod(shape),) and _squeezed(given) != _squeezed(shape):
            raise _mismatch(given, graph, name)
        if graph.takes_pixels:
            warn_if_not_bytes(X, name)
    for tokens in graph.tokens:
        _require_tokens(X, tokens, graph, name)
    if graph.prompted and getattr(X, "prompts", None) is None:
        raise ValueError("This network has a decoder; use its estimator's fit.")
    return X


def require_positions(X: Sequences, graph: Graph, name: str) -> None:
    if (node := graph.positions) is None:
        return
    layer: Any = node.operation
    if (too_long := X.lengths > layer.max_length).any():
        i = too_long.argmax()
        raise ValueError(
            f"Sequence {i} of {name} has {X.lengths[i]} steps, but {node.title} has "
            f"max_length={layer.max_length}; cut it, or raise max_length."
        )


def _require_tokens(X: Matrix, tokens: Tokens, graph: Graph, name: str) -> None:
    rows, places = X.values if graph.ragged else X, tokens.places
    if places is None:
        values = dense(rows, name).reshape(len(rows), -1)
    else:
        values = rows.reshape(rows.shape[0], -1)[:, places]
        values = values if type(values) is np.ndarray else values.toarray()
    foreign = (
        (values < 0) | (values >= np.float64(tokens.vocabulary)) | (values != np.trunc(values))
    )
    if not foreign.any():
        return
    row, at = np.unravel_index(foreign.argmax(), foreign.shape)
    where = f"at {X.place(row)}" if graph.ragged else f"at step {at} of sequence {row}"
    whose = ""
    if places is not None:
        column = f"in column {column_name(graph.inputs[0].columns, places[at])}"
        where = f"{column} {where}" if graph.ragged else f"{column} of row {row}"
        whose = f" of Embedding (layer {tokens.path})"
    raise ValueError(
        f"{name} has the token {values[row, at]:.9g} {where}, but the vocabulary{whose} is the "
        f"whole numbers from 0 to {tokens.vocabulary - 1}."
    )


def _as_steps(X: Matrix, graph: Graph, input_shape: tuple[Any, ...], name: str) -> Sequences:
    if type(X) is not Sequences:
        X = Sequences.of_array(dense(X, name))
    steps, features = input_shape[0], math.prod(input_shape[1:])
    if _squeezed(X.values.shape[1:]) == _squeezed((features,)):
        return X
    if steps and X.shape[1:] == (steps * features,):
        return Sequences.of_array(X.values.reshape(-1, steps, features))
    raise _mismatch((X.shape[1] or STEPS, *X.shape[2:]), graph, name)


def _stacked(X: Sequences, graph: Graph, name: str) -> Matrix:
    if X.shape[1] is None:
        other = (X.lengths != X.lengths[0]).argmax()
        raise ValueError(
            f"Sequence {other} of {name} has {X.lengths[other]} steps and sequence 0 has "
            f"{X.lengths[0]}, but this network takes samples of {show(graph.input_shape)} only."
        )
    return X.values.reshape(X.shape)


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _mismatch(given: Shape, graph: Graph, name: str) -> ValueError:
    reader = f"{type(graph.stages[0].layer).__name__} (layer 0)" if graph.stages else "the network"
    return ValueError(
        f"{name} has samples of shape {show(given)}, but {reader} takes {show(graph.input_shape)}."
    )
