"""Fits the user's layers to a model that reads tokens or answers at every step."""

from collections.abc import Sequence
from typing import Any

from fastml.nn import Embedding, Layer


def at_every_step(layers: Sequence[Any]) -> tuple[Layer, ...]:
    """What is no layer stays, for the network to refuse."""
    return tuple(layer._at_every_step() if isinstance(layer, Layer) else layer for layer in layers)


def embedded(layers: Sequence[Layer], tokens: int, units: int) -> tuple[Layer, ...]:
    """The layers after an embedding of so many tokens. Their own, if any, gives its width."""
    if layers and isinstance(layers[0], Embedding):
        units, layers = layers[0].units, layers[1:]
    return (Embedding(tokens, units), *layers)


def declared_by(layers: Sequence[Layer] | None, sequences: list) -> range | None:
    """Numbers before the user's own `Embedding` are its tokens, whether they occur or not."""
    numeric = not isinstance(next(iter(sequences[0])), str)
    own = layers[0] if layers else None
    return range(own.vocabulary) if numeric and isinstance(own, Embedding) else None
