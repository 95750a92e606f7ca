"""The part of the search for end components that must go one state at a time."""

import numpy as np

from fastml.kernels.jit import kernel


@kernel
def peel(
    starts: np.ndarray,
    leading_to: np.ndarray,
    owners: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Drop from `kept` each row that may lead to a state with no kept row, until there is none.

    `leading_to[starts[s]:starts[s + 1]]` are the rows that may lead to s, and `counts` has each
    state's number of kept rows. `stack` is scratch, as long as `counts`.
    """
    size = 0
    for state in range(len(counts)):
        stack[size] = state
        size += counts[state] == 0
    while size:
        size -= 1
        state = stack[size]
        for row in leading_to[starts[state] : starts[state + 1]]:
            if kept[row]:
                kept[row] = False
                counts[owners[row]] -= 1
                if counts[owners[row]] == 0:
                    stack[size] = owners[row]
                    size += 1
