"""Reading tokens one at a time, and drawing the next."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from fastml.nn import Network, Stream
from fastml.nn._memory import Context
from fastml.sequence._vocabulary import Vocabulary


class TokenStream:
    """Feeds a `LanguageModel` one token at a time."""

    def __init__(
        self, network: Network, tokens: Vocabulary, prompt: Any, context: Context | None = None
    ) -> None:
        self._stream = Stream(network._logits, context=context)
        self._tokens = tokens
        tokens.refuse_spelling(prompt, "The prompt")
        self.reset()
        for token in prompt:
            self._read(tokens.code(token, "The prompt"))

    @property
    def probabilities(self) -> np.ndarray:
        """Of the next token, in the order of the model's `vocabulary_`."""
        return softmax(self._logits)

    def step(self, token: Any) -> np.ndarray:
        """Read one more token, and return the `probabilities` of the next."""
        self._read(self._tokens.code(token, "The step"))
        return self.probabilities

    def reset(self) -> None:
        """Begin a new sequence."""
        self._stream.reset()
        self._read(self._tokens.marker)

    def __copy__(self) -> "TokenStream":
        twin = object.__new__(TokenStream)
        twin.__dict__.update(self.__dict__, _stream=copy.copy(self._stream))
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("A stream cannot be pickled; save the model and the tokens it has read.")

    def __deepcopy__(self, memo: dict) -> "TokenStream":
        return self.__copy__()

    def _read(self, code: Any) -> None:
        self._logits = self._stream.step(code)


class Sampler(NamedTuple):
    temperature: float
    top_k: int | None
    top_p: float | None

    def draw(self, logits: np.ndarray, rng: np.random.Generator) -> int:
        """The largest of logits / T + Gumbel noise is a draw from softmax(logits / T)."""
        keys = logits + self.temperature * rng.gumbel(size=len(logits))
        if not self.temperature or not (self.top_k or self.top_p):
            return int(keys.argmax())
        likeliest = np.argsort(-logits, kind="stable")[: self.top_k]
        if self.top_p:
            with np.errstate(over="ignore"):
                scaled = (logits[likeliest].astype(float) - logits.max()) / self.temperature
            totals = np.cumsum(np.exp(scaled))
            likeliest = likeliest[: np.searchsorted(totals, self.top_p * totals[-1]) + 1]
        return int(likeliest[keys[likeliest].argmax()])
