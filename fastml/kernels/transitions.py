"""An MDP as the planning kernels read it."""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import kernel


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


@kernel
def row_sums(table: Table, first: int, end: int, sums: np.ndarray) -> None:
    """The sum of each row of the states first..end, or NaN if it has a negative entry."""
    for row in range(table.first_rows[first], table.first_rows[end]):
        total, negative = 0.0, False
        for k in range(np.uint64(table.starts[row]), np.uint64(table.starts[row + 1])):
            total += table.probabilities[k]
            negative |= table.probabilities[k] < 0
        sums[row] = np.nan if negative else total
