"""The layer that looks tokens up in a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from fastml._fitting.arguments import require_count, require_number
from fastml.nn.graph.builder import Builder
from fastml.nn.graph.layer import Export, Operation
from fastml.nn.graph.nodes import Node, Value
from fastml.nn.graph.shapes import Shape, ShapeError, show
from fastml.nn.graph.weights import Weight

MOST_TOKENS = 2**24  # tokens travel in the network's own type, and float32 is exact this far
INITIAL_STD = 0.3


@dataclass(frozen=True, repr=False, eq=False)
class Embedding(Operation):
    """Replaces each token, from 0 to `vocabulary` - 1, by its row of `weight`.

    Its input must be whole numbers from X: X itself, or what `Columns` or `Reshape` make of it. A
    training step updates and decays only the rows of the tokens in its batch, so its cost does not
    depend on `vocabulary`.

    Parameters
    ----------
    vocabulary, units : int
    weights : array of shape (vocabulary, units), optional
        The vectors to start from. Inside `Frozen`, they stay as they are.
    """

    vocabulary: int
    units: int
    weights: Any = None

    _reads_tokens, _needs_features = True, False

    def __post_init__(self) -> None:
        require_count(self, "vocabulary")
        require_number(self, "vocabulary", at_most=MOST_TOKENS)
        require_count(self, "units")
        if self.weights is not None:
            vectors = check_array(
                self.weights,
                dtype=(np.float64, np.float32),
                order="C",
                copy=True,
                input_name="weights",
            )
            if vectors.shape != (self.vocabulary, self.units):
                raise ValueError(
                    f"Embedding has weights of shape {vectors.shape}, but its vocabulary and units "
                    f"are {(self.vocabulary, self.units)}."
                )
            vectors.setflags(write=False)
            object.__setattr__(self, "weights", vectors)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Embedding)
            and (self.vocabulary, self.units) == (other.vocabulary, other.units)
            and np.array_equal(self.weights, other.weights)
        )

    def __hash__(self) -> int:
        return hash((self.vocabulary, self.units))

    def _build(self, graph: Builder, x: Value) -> Value:
        graph.read_tokens(x, int(self.vocabulary))
        return graph.add(self, x)

    def _output_shape(self, shape: Shape) -> Shape:
        if shape[1:] not in ((), (1,)):
            raise ShapeError(f"takes one token a step, but its input is {show(shape)}.")
        return (*shape[:1], int(self.units))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        table = Weight(
            (int(self.vocabulary), int(self.units)),
            lambda rng, size: rng.normal(0, INITIAL_STD, size),
            decays=True,
            storage="Table",
            given=None if self.weights is None else lambda: self.weights,
        )
        return {"weight": table}

    def _rows(self, shape: Shape, width: int | None) -> Shape:
        return (*shape[:1], 1)

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return ("Embedding",)

    def _export(self, site: Export, x: str) -> str:
        g = site.graph
        tokens = g.cast(g.reshape(x, site.output_shape[:-1]), np.int64)
        return g("Gather", site.weights["weight"], tokens)
