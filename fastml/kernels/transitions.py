"""An MDP as the planning kernels read it."""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel, summing


class Table(NamedTuple):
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
    total = 0.0
    for k in range(first, end):
        total += probabilities[k] * values[successors[k]]
    return total


@summing
def _dot(probabilities: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for k in range(len(probabilities)):
        total += probabilities[k] * values[k]
    return total


@kernel
def row_sums(table: Table, sums: np.ndarray, first: int, end: int) -> None:
    """The sum of each row of the states first..end, or NaN if it has a negative entry."""
    for row in range(table.first_rows[first], table.first_rows[end]):
        total, negative = 0.0, False
        begin, stop = span(table.starts, row)
        for k in range(begin, stop):
            total += table.probabilities[k]
            negative |= table.probabilities[k] < 0
        sums[np.uint64(row)] = np.nan if negative else total
