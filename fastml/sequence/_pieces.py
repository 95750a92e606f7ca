"""A language model's texts, cut into the samples that it trains on or scores."""

from collections.abc import Iterator

import numpy as np

from fastml.nn._data import Examples
from fastml.nn._memory import Context
from fastml.nn._sequences import Sequences

# A prompt is read from the start marker and an empty memory. To learn what to do there, a model of
# a long text must begin so again and again: once in so many windows.
WINDOWS_PER_START = 8
_SCORED_AT_ONCE = 1 << 20  # steps


def cut(codes: Sequences, longest: int) -> np.ndarray:
    """The lengths of pieces of at most `longest` steps."""
    counts = -(-codes.lengths // longest)
    lengths = np.full(counts.sum(), longest)
    lengths[np.cumsum(counts) - 1] = codes.lengths - (counts - 1) * longest
    return lengths


def examples_of(
    codes: Sequences, marker: int, lengths: np.ndarray, window: int, restarts: slice = slice(0)
) -> Examples:
    """Each token is the target of the one before it. Weights make the mean loss a token's.

    The pieces `restarts` begin with the marker, as texts do. Where there are several texts, only
    their own first tokens say what follows the marker.
    """
    pieces = Sequences.of(_inputs(codes, marker), lengths)
    tokens = lengths / -(-lengths // window)  # in a window of each piece, on average
    weights, starts = np.repeat(1 / tokens, lengths), pieces.firsts[restarts]
    if len(codes.lengths) > 1:
        weights[np.setdiff1d(starts, codes.firsts)] = 0
    pieces.values[starts] = marker
    examples = Examples.of(pieces, codes.values.astype(np.int64))
    return examples._replace(sample_weight=tokens, step_weight=weights)


def as_streamed(codes: Sequences, marker: int, context: Context) -> Iterator[tuple[Examples, int]]:
    """The windows that a stream goes through, some at a time, with how many tokens they score.

    Each scores those that it is the first to hold. Weights make their mean loss a token's.
    """
    inputs, (length, slide) = _inputs(codes, marker), context
    counts = 1 + -(-np.maximum(codes.lengths - length, 0) // slide)
    text = np.repeat(np.arange(len(counts)), counts)
    starts = slide * (np.arange(len(text)) - np.repeat(np.cumsum(counts) - counts, counts))
    lengths = np.minimum(codes.lengths[text] - starts, length)
    windows = Sequences(inputs, codes.firsts[text] + starts, lengths)
    known = np.where(starts, length - slide, 0)
    for some in np.array_split(
        np.arange(len(text)), min(-(-lengths.sum() // _SCORED_AT_ONCE), len(text))
    ):
        rows = windows.steps_of(some)
        own = Sequences.of(inputs[rows], lengths[some])
        new = np.arange(len(rows)) >= np.repeat(own.firsts + known[some], own.lengths)
        examples = Examples.of(own, codes.values[rows].astype(np.int64))
        yield examples._replace(step_weight=new * (len(some) / new.sum())), int(new.sum())


def _inputs(codes: Sequences, marker: int) -> np.ndarray:
    before = np.roll(codes.values, 1)
    before[codes.firsts] = marker
    return before
