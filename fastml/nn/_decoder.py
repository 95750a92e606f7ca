"""The layers by which a decoder reads its encoder's output, the memory."""

from dataclasses import dataclass

from fastml.nn._assembly import Assembly
from fastml.nn._layer import STEPS, Layer, Shape, Weight
from fastml.nn.embedding import table


@dataclass(frozen=True, repr=False)
class Prompt(Layer):
    """Ends the encoder: its step t is the mean of the memory plus the vector of a token.

    The tokens are the `prompts` of the network's input. In training they are the true outputs,
    one step late.
    """

    vocabulary: int

    _causal = False
    _reads_prompts = True

    def _output_shape(self, shape: Shape) -> Shape:
        return (STEPS, shape[-1])

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return table(self.vocabulary, shape[-1])

    def _assemble(self, assembly: Assembly) -> None:
        assembly.add("Prompt", assembly.prompts())


@dataclass(frozen=True, repr=False)
class Attention(Layer):
    """Adds to each step a mean of the memory's steps, weighted by their likeness to it.

    It comes after a `Prompt`, and its input has the memory's width.
    """

    def _assemble(self, assembly: Assembly) -> None:
        assembly.add("Attention", assembly.memory)
