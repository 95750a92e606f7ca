"""Between the user's texts or tokens and the numbers that an `Embedding` reads."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from fastml._storage import needed, record
from fastml.nn._sequences import Sequences


@dataclass(frozen=True)
class Vocabulary:
    """A token's code is its place in `tokens`. The next number marks a sequence's start or end."""

    tokens: tuple
    form: str  # how the user's sequences came: "text", "array" or "list"

    @classmethod
    def of(cls, sequences: list, name: str, declared: Iterable | None = None) -> "Vocabulary":
        """The `declared` tokens, or else those that occur."""
        found: set = set()
        for i, sequence in enumerate(sequences if declared is None else [declared]):
            which = f"Sequence {i} of {name}" if declared is None else "The vocabulary"
            try:
                new = set(_plain(sequence)) - found
            except TypeError:
                raise ValueError(
                    f"{which} must have one token, not a list, at each step."
                ) from None
            for token in new:
                if not (isinstance(token, str) or (isinstance(token, Real) and token % 1 == 0)):
                    raise ValueError(f"{which} holds {token!r}; a token is text or a whole number.")
            found |= new
        if len({isinstance(token, str) for token in found}) > 1:
            raise ValueError(f"{name} mixes text and numbers; convert its tokens to one type.")
        if all(isinstance(sequence, str) for sequence in sequences):
            return cls(tuple(sorted(found)), "text")
        return cls(tuple(sorted(found)), "array" if hasattr(sequences[0], "dtype") else "list")

    @property
    def marker(self) -> int:
        return len(self.tokens)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {token: code for code, token in enumerate(self.tokens)}

    @cached_property
    def _has_words(self) -> bool:
        words = (isinstance(token, str) and len(token) > 1 for token in self.tokens)
        return self.form != "text" and any(words)

    def refuse_spelling(self, sequence: Any, which: str) -> None:
        """A text is read by characters, which some words would pass for."""
        if self._has_words and isinstance(sequence, str) and sequence:
            raise ValueError(
                f"{which} is the text {sequence[:40]!r}, but the model's tokens are words; "
                "give each sequence as a list of them."
            )

    def code(self, token: Any, holder: str) -> int:
        try:
            return self._codes[token]
        except (KeyError, TypeError):
            raise ValueError(
                f"{holder} has the token {token!r}, which is not in the vocabulary "
                f"({str(self.tokens[:8])[1:-1]}{', ...' * (self.marker > 8)})."
            ) from None

    def phrase(self, tokens: Any, holder: str) -> list[int]:
        """The codes of a token, or of a sequence of them."""
        word = isinstance(tokens, str) and (self._has_words or len(tokens) == 1)
        if word or not _is_sequence(tokens):
            return [self.code(tokens, holder)]
        if not len(tokens):
            raise ValueError(f"{holder} is empty; give a token, a sequence of them, or None.")
        return [self.code(token, f"{holder}, which is one phrase,") for token in _plain(tokens)]

    def encode(self, sequences: list, name: str) -> Sequences:
        """The codes as float32, which is how the engine reads tokens."""
        for i, sequence in enumerate(sequences if self._has_words else ()):
            self.refuse_spelling(sequence, f"Sequence {i} of {name}")
        plain = [*map(_plain, sequences)]
        try:
            codes = np.fromiter(map(self._codes.__getitem__, chain(*plain)), np.float32)
        except (KeyError, TypeError):
            for i, sequence in enumerate(plain):
                for step, token in enumerate(sequence):
                    self.code(token, f"Step {step} of sequence {i} of {name}")
            raise
        return Sequences.of(codes, [*map(len, plain)])

    def decode(self, codes: Iterable[int]) -> Any:
        tokens = [self.tokens[code] for code in codes]
        if self.form == "text":
            return "".join(tokens)
        return np.array(tokens, type(self.tokens[0])) if self.form == "array" else tokens


VOCABULARY = record(Vocabulary, *needed("tokens form"))


def listed(X: Any, name: str) -> list:
    """The sequences in a collection, none of them empty."""
    if not _is_sequence(X) or isinstance(X, str | bytes):
        # Not str(X), for which SciPy would follow a sparse matrix's unchecked indices.
        raise ValueError(
            f"{name} must be a list of texts or of token lists, but is {X!r:.42}. "
            f"For a single sequence, pass [{name}]."
        )
    if hasattr(X, "columns"):
        raise ValueError(f"{name} is a frame; pass the one column that holds the sequences.")
    sequences = list(X)
    if not sequences:
        raise ValueError(f"{name} holds no sequences.")
    for i, sequence in enumerate(sequences):
        if not _is_sequence(sequence):
            raise ValueError(f"Sequence {i} of {name} is {sequence!r}, not a text or token list.")
        if not len(sequence):
            raise ValueError(f"Sequence {i} of {name} is empty; drop it.")
    return sequences


def _is_sequence(X: Any) -> bool:
    ordered = isinstance(X, Sized) and not isinstance(X, set | frozenset | dict)
    return ordered and getattr(X, "ndim", 1) > 0 and not hasattr(X, "nnz")


def _plain(sequence: Any) -> Any:
    """Python's own strings and numbers hash fastest, and print best."""
    return sequence.tolist() if hasattr(sequence, "tolist") else sequence
