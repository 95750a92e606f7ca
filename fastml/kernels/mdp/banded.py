"""A policy's exact values, where every state leads only to states with nearby numbers.

Then I - discount P is a band matrix. Its diagonal dominates, so elimination needs no pivoting, and
fills in nothing outside the band. `fastml.reference.mdp.bellman.policy_values` is the twin.
"""

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.mdp.transitions import TransitionTable, span


@kernel
def reach(table: TransitionTable, most: int) -> tuple[int, int]:
    """How far down and up a sparse table's rows lead. It gives up once either passes `most`."""
    down = up = 0
    for state in range(len(table.terminal)):
        row, stop = span(table.first_rows, state)
        for entry in range(table.starts[row], table.starts[stop]):
            move = int(np.int64(table.successors[entry])) - state
            down, up = max(down, -move), max(up, move)
        if max(down, up) > most:
            break
    return down, up


@kernel
def evaluate(
    table: TransitionTable,
    policy: np.ndarray,
    discount: float,
    down: int,
    band: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill `values` for the rows `policy`. `band` is (states, down + 1 + up) scratch.

    Equation s has its coefficient of state t in band[s, t - s + down]. Each is written, cleared
    of the states before it by the equations above, and scaled so that its own coefficient is 1.
    """
    states, width = band.shape
    for state in range(states):
        own, row = band[state], policy[state]
        for k in range(width):
            own[k] = k == down
        first, end = span(table.starts, row)
        for entry in range(first, first if table.terminal[state] else end):
            place = np.int64(table.successors[entry]) - state + down
            own[np.uint64(place)] -= discount * table.probabilities[entry]
        value = table.rewards[row]
        for k in range(max(down - state, 0), down):
            earlier, factor = np.uint64(state - down + k), own[np.uint64(k)]
            value -= factor * values[earlier]
            for j in range(1, width - down):
                own[np.uint64(k + j)] -= factor * band[earlier, np.uint64(down + j)]
        gain = 1 / own[down]
        values[state] = value * gain
        for k in range(down + 1, width):
            own[np.uint64(k)] *= gain
    for state in range(states - 2, -1, -1):
        value = values[state]
        for j in range(1, min(width - down, states - state)):
            value -= band[state, np.uint64(down + j)] * values[np.uint64(state + j)]
        values[state] = value
