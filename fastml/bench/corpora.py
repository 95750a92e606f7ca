"""Text for the workloads and examples: public corpora, and generated ones to stand in for them."""

import os
from pathlib import Path

import numpy as np

Tagged = tuple[list[list[str]], list[list[str]]]


def tagged_sentences(split: str) -> Tagged:
    """The "dev" or "test" sentences of UD English EWT as lists of words, and their universal tags.

    They are read from `ud-english-ewt` in the folder that FASTML_DATA names.
    """
    name, origin = (
        f"ud-english-ewt/en_ewt-ud-{split}.conllu",
        "UniversalDependencies/UD_English-EWT",
    )
    words, tags = [], []
    for block in _read(name, f"github.com/{origin}").split("\n\n"):
        lines = (line.split("\t") for line in block.split("\n"))
        # Comments, contractions ("3-4") and elided words ("8.1") have no whole number as an id.
        if rows := [fields for fields in lines if fields[0].isdigit()]:
            words.append([fields[1] for fields in rows])
            tags.append([fields[3] for fields in rows])
    return words, tags


def generated_sentences(count: int, tags: int = 17, words: int = 3000) -> Tagged:
    """Sentences of about 12 words from a hidden Markov model, in which each word has two tags."""
    rng = np.random.default_rng(0)
    lengths = 1 + rng.negative_binomial(1.4, 0.11, count)
    states = np.cumsum(rng.choice([1, 2, 5], lengths.sum())) % tags
    ranks = rng.zipf(1.5, len(states)) % (words // tags)
    tokens = ranks * tags + (states + rng.integers(2, size=len(states))) % tags

    def sentences(values: np.ndarray) -> list[list[str]]:
        return [part.tolist() for part in np.split(values.astype(str), np.cumsum(lengths)[:-1])]

    return sentences(tokens), sentences(states)


def shakespeare() -> str:
    return _read("tinyshakespeare/input.txt", "github.com/karpathy/char-rnn")


def messages() -> list[str]:
    """The texts of UCI's SMS Spam Collection."""
    return [line.partition("\t")[2] for line in _labelled_messages()]


def spam() -> list[bool]:
    """Which of the `messages` are."""
    return [line.startswith("spam") for line in _labelled_messages()]


def _labelled_messages() -> list[str]:
    return _read("sms-spam/SMSSpamCollection", "archive.ics.uci.edu").rstrip("\n").split("\n")


def _read(name: str, origin: str) -> str:
    folder = os.environ.get("FASTML_DATA")
    if not folder or not Path(folder, name).is_file():
        reason = f"{folder} has no {name}" if folder else "FASTML_DATA is not set"
        raise FileNotFoundError(
            f"{reason}; set FASTML_DATA to a folder that holds {name}, from {origin}."
        )
    return Path(folder, name).read_text(encoding="utf-8")
