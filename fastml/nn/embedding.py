"""The layer that looks tokens up in a table."""

from dataclasses import dataclass

from fastml._fitting.arguments import require_count, require_number
from fastml.nn._assembly import Assembly
from fastml.nn._layer import Layer, Shape, ShapeError, Weight, show

MOST_TOKENS = 2**24  # tokens travel in the network's own type, and float32 is exact this far
_INITIAL_STD = 0.3


@dataclass(frozen=True, repr=False)
class Embedding(Layer):
    """Replaces each token, from 0 to `vocabulary` - 1, by its row of `weight`. A first layer only.

    A training step updates and decays only the rows of the tokens in its batch, so its cost does
    not depend on `vocabulary`.
    """

    vocabulary: int
    units: int

    _sequential = True

    def __post_init__(self) -> None:
        require_count(self, "vocabulary")
        require_number(self, "vocabulary", at_most=MOST_TOKENS)
        require_count(self, "units")

    def _vocabulary(self) -> int:
        return int(self.vocabulary)

    def _output_shape(self, shape: Shape) -> Shape:
        if shape[1:] not in ((), (1,)):
            raise ShapeError(f"takes one token a step, but its input is {show(shape)}.")
        return (shape[0], int(self.units))

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return table(self.vocabulary, self.units)

    def _assemble(self, assembly: Assembly) -> None:
        assembly.reshape((assembly.input_shape[0], 1))
        assembly.add("Embedding")


def table(vocabulary: int, units: int) -> dict[str, Weight]:
    shape = (int(vocabulary), int(units))
    return {
        "weight": Weight(
            shape, lambda rng, size: rng.normal(0, _INITIAL_STD, size), True, lazy=True
        )
    }
