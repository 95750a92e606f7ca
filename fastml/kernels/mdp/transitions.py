"""An MDP as the planning kernels read it."""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel, summing
from fastml.kernels.simd import fma, opaque, prefetch

# Hardware prefetch stops at every page, so each row asks for the entry this far beyond its own.
_ENTRIES_AHEAD = 256
# Of a run of entries that is out of sequence, so many are requested; the hardware then takes over.
_ENTRIES_REQUESTED = 128
_ENTRIES_PER_LINE = 8

_ONE, _TWO, _THREE, _FOUR = np.arange(1, 5, dtype=np.uint64)


class TransitionTable(NamedTuple):
    """A row for each action of each state, and an entry for each of a row's successors.

    The indices are unsigned, which spares Numba its check for negative ones. A row whose
    probabilities sum to less than 1 ends the episode with the rest.
    """

    first_rows: np.ndarray  # (states + 1,)
    starts: np.ndarray  # (rows + 1,), each row's first entry
    successors: Any  # (entries,), or None if each row has an entry for every state
    probabilities: np.ndarray  # (entries,), float32 or float64
    rewards: np.ndarray  # (rows,); -inf marks an unavailable action, whose entries are never read
    terminal: np.ndarray  # (states,); a terminal state's entries are never read either


@helper
def span(starts: np.ndarray, index: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(starts[np.uint64(index)]), np.uint64(starts[np.uint64(index) + np.uint64(1)])


@helper
def expectation(
    successors: Any, probabilities: np.ndarray, first: int, end: int, values: np.ndarray
) -> float:
    """The sum over the entries first..end of a probability times its successor's value."""
    if successors is None:
        return _dot(probabilities[first:end], values)
    # Unrolled by hand. Rows are so short that the set-up of LLVM's own loops would dominate.
    total, k = 0.0, first
    while k + _THREE < end:
        for j in range(4):
            at = k + np.uint64(j)
            total = fma(probabilities[at], values[successors[at]], total)
        k = opaque(k + _FOUR)
    if k < end:
        total = fma(probabilities[k], values[successors[k]], total)
        if k + _ONE < end:
            total = fma(probabilities[k + _ONE], values[successors[k + _ONE]], total)
            if k + _TWO < end:
                total = fma(probabilities[k + _TWO], values[successors[k + _TWO]], total)
    return total


@summing
def _dot(probabilities: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for k in range(len(probabilities)):
        total += probabilities[k] * values[k]
    return total


@helper
def fetch_ahead(successors: Any, probabilities: np.ndarray, entry: int) -> None:
    """Prefetch for a reader that takes the rows in order, and has come to this entry."""
    _fetch(successors, probabilities, np.int64(entry) + _ENTRIES_AHEAD)


@helper
def fetch_entries(successors: Any, probabilities: np.ndarray, first: int, end: int) -> None:
    at, stop = np.int64(first), min(np.int64(end), np.int64(first) + _ENTRIES_REQUESTED)
    while at < stop + _ENTRIES_PER_LINE - 1:
        _fetch(successors, probabilities, at)
        at = opaque(at + _ENTRIES_PER_LINE)


@helper
def _fetch(successors: Any, probabilities: np.ndarray, entry: int) -> None:
    prefetch(probabilities, entry)
    if successors is not None:
        prefetch(successors, entry)


@kernel
def survey(
    table: TransitionTable, best: np.ndarray, longest: np.ndarray, first: int, end: int
) -> tuple[float, float]:
    """Each of these states' best reward and longest row, and the extreme sums of rows that count.

    A row with an entry that is negative or NaN has the sum inf.
    """
    least, most = np.inf, -np.inf
    for state in range(first, end):
        top, length = -np.inf, np.uint64(0)
        first_row, end_row = span(table.first_rows, state)
        for row in range(first_row, end_row):
            begin, stop = span(table.starts, row)
            fetch_ahead(None, table.probabilities, begin)
            top, length = max(top, table.rewards[row]), max(length, stop - begin)
            if table.rewards[row] > -np.inf and not table.terminal[np.uint64(state)]:
                total = _mass(table.successors, table.probabilities, begin, stop)
                least, most = min(least, total), max(most, total)
        best[np.uint64(state)], longest[np.uint64(state)] = top, length
    return least, most


@helper
def _mass(successors: Any, probabilities: np.ndarray, first: int, end: int) -> float:
    if successors is None:
        return _dense_mass(probabilities[first:end])
    total, lowest, k = 0.0, 0.0, first
    while k < end:
        total, lowest = total + probabilities[k], min(lowest, probabilities[k])
        k = opaque(k + _ONE)
    return total if lowest >= 0 and total >= 0 else np.inf


@summing
def _dense_mass(probabilities: np.ndarray) -> float:
    total, faults = 0.0, 0
    for k in range(len(probabilities)):
        total += probabilities[k]
        faults += not probabilities[k] >= 0
    return np.inf if faults else total
