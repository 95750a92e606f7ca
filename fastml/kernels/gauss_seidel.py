"""Gauss-Seidel sweeps of a sparse MDP that give the same bits on any number of threads.

The states are cut into fixed blocks. Within its block a state sees the new values of the states
swept before it; everywhere else it sees the old ones. Sweeps run up and down in turn, so news
crosses a block in one of them whichever way it flows. A state's chance of staying where it is is
solved for, which settles an absorbing state at once.

`fastml.reference.bellman.gauss_seidel` is the twin.
"""

from typing import NamedTuple

import numpy as np

from fastml.kernels.barrier import Seat, barrier_wait
from fastml.kernels.bellman import Greedy
from fastml.kernels.jit import helper, kernel
from fastml.kernels.simd import fma, opaque
from fastml.kernels.transitions import Table, span

# Undiscounted, an action that only stays would divide by zero, or by a rounding error.
_LEAST_LEAVING = 1e-12


class _View(NamedTuple):
    """Offsets into the two vectors of values. The states first..first + count have new ones."""

    old: np.uint64
    new: np.uint64
    first: np.uint64
    count: np.uint64


@kernel
def relax(
    table: Table,
    greedy: Greedy,
    discount: float,
    values: np.ndarray,
    blocks: np.ndarray,
    seat: Seat,
    following: int,
) -> float:
    """Make `following` sweeps with the rows in `greedy`, and then two that choose those anew.

    `values` is two vectors end to end, and `following` is even: the first vector has both the
    start and the result. Returns the largest change that this member made in the last sweep.
    """
    states, count = len(table.terminal), len(blocks) - 1
    largest = 0.0
    for sweep in range(following + 2):
        down, largest = sweep & 1, 0.0
        old, new = np.uint64(down * states), np.uint64((1 - down) * states)
        choosing = sweep >= following or not len(greedy.rows)
        for block in range(
            count * seat.rank // seat.threads, count * (seat.rank + 1) // seat.threads
        ):
            first, end = blocks[block], blocks[block + 1]
            for done in range(end - first):
                state = np.uint64(end - 1 - done if down else first + done)
                view = _View(old, new, np.uint64(end - done if down else first), np.uint64(done))
                if choosing:
                    value = _choose(table, greedy, state, discount, values, view)
                    largest = max(largest, abs(value - values[old + state]))
                else:
                    value = greedy.rewards[state]
                    k, stop = np.uint64(greedy.starts[state]), np.uint64(greedy.ends[state])
                    while k < stop:
                        value = fma(
                            greedy.weights[k], _latest(values, view, greedy.successors[k]), value
                        )
                        k = opaque(k + np.uint64(1))
                values[new + state] = value
        barrier_wait(seat.barrier)
    return largest


@helper
def _latest(values: np.ndarray, view: _View, state: int) -> float:
    at = np.uint64(state)  # one unsigned comparison tests both ends of the range
    return values[at + (view.new if at - view.first < view.count else view.old)]


@helper
def _choose(
    table: Table, greedy: Greedy, state: int, discount: float, values: np.ndarray, view: _View
) -> float:
    """The state's best value. Its row goes to `greedy`, less the entries that stay."""
    choice, stop = span(table.first_rows, state)
    top, top_scale, terminal = -np.inf, 1.0, table.terminal[state]
    for row in range(choice, stop):
        value, scale = table.rewards[row], 1.0
        if value > -np.inf and not terminal:
            future, staying = 0.0, 0.0
            k, end = span(table.starts, row)
            while k < end:
                chance, successor = table.probabilities[k], table.successors[k]
                if successor == state:
                    staying += chance
                else:
                    future = fma(chance, _latest(values, view, successor), future)
                k = opaque(k + np.uint64(1))
            value += discount * future
            if staying:
                scale = 1 / max(1 - discount * staying, _LEAST_LEAVING)
                value *= scale
        choice, top_scale = (row, scale) if value > top else (choice, top_scale)
        top = max(top, value)

    if len(greedy.rows) and greedy.rows[state] != np.int64(choice):
        first, end = span(table.starts, choice)
        at = np.uint64(greedy.starts[state])
        for k in range(first, first if terminal else end):
            greedy.successors[at] = table.successors[k]
            greedy.weights[at] = top_scale * discount * table.probabilities[k]
            at += np.uint64(table.successors[k] != state)
        greedy.rows[state], greedy.ends[state] = choice, at
        greedy.rewards[state] = top_scale * table.rewards[choice]
    return top
