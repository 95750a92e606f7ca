"""Fits the user's layers to a model that reads tokens or answers at every step."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from fastml.nn import Embedding, Layer, Pretrained
from fastml.nn.graph.layer import first_leaf, walk
from fastml.nn.layers.containers import mapped


def at_every_step(layers: Sequence[Any]) -> tuple[Layer, ...]:
    return mapped(lambda layer: layer._at_every_step(), layers)


def embedded(
    layers: Sequence[Layer], vocabulary: Sequence, units: int, markers: int = 0
) -> tuple[Layer, ...]:
    """The layers, led by an embedding of the vocabulary and so many markers.

    Their own, if they begin with one, gives its width and any vectors.
    """
    own, tokens = first_leaf(layers), len(vocabulary)
    rows = tokens + markers
    if not isinstance(own, Embedding):
        return (Embedding(rows, units), *layers)
    pretrained = _pretrained(layers)
    if pretrained and pretrained.source.tokens not in (None, tuple(vocabulary)):
        raise ValueError("The vocabulary must be that of the Pretrained model; leave it out.")
    if pretrained and own.vocabulary == rows:
        return tuple(layers)
    if pretrained or (own.weights is not None and own.vocabulary != tokens):
        start = ", and one for the start" * bool(pretrained and markers)
        raise ValueError(
            f"The Embedding has {own.vocabulary} vectors, but there are {tokens} tokens. It needs "
            f"one for each, in sorted order{start}."
        )
    vectors = None if own.weights is None else np.pad(own.weights, [(0, markers), (0, 0)])
    resized = Embedding(rows, own.units, vectors)
    return mapped(lambda layer: resized if layer is own else layer, layers)


def declared_by(layers: Sequence[Layer] | None, sequences: list) -> Sequence | None:
    """A pretrained embedding's tokens, or the numbers that the user's own has room for."""
    if pretrained := _pretrained(layers or ()):
        return pretrained.source.tokens
    numeric, own = not isinstance(next(iter(sequences[0])), str), first_leaf(layers or ())
    return range(own.vocabulary) if numeric and isinstance(own, Embedding) else None


def _pretrained(layers: Sequence[Layer]) -> Pretrained | None:
    """The one that holds the layer which reads the tokens."""
    around = takewhile(lambda layer: layer._children(), walk(layers))
    return next((layer for layer in around if isinstance(layer, Pretrained)), None)
