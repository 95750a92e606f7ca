"""Gauss-Seidel sweeps of a sparse MDP that give the same bits on any number of threads.

The states are cut into fixed blocks. Within its block a state sees the new values of the states
swept before it; everywhere else it sees the old ones. Sweeps run up and down in turn, so news
crosses a block in one of them whichever way it flows. A state's chance of staying where it is is
solved for, which settles an absorbing state at once.

`fastml.reference.mdp.bellman.gauss_seidel` is the twin.
"""

import numpy as np

from fastml.kernels.barrier import KernelMember, barrier_wait
from fastml.kernels.jit import helper, kernel
from fastml.kernels.mdp.bellman import Greedy, follow
from fastml.kernels.mdp.transitions import TransitionTable, span
from fastml.kernels.simd import fma, opaque

# Undiscounted, an action that only stays would divide by zero, or by a rounding error.
_LEAST_LEAVING = 1e-12


@kernel
def relax(
    table: TransitionTable,
    greedy: Greedy,
    discount: float,
    values: np.ndarray,
    blocks: np.ndarray,
    member: KernelMember,
    following: int,
) -> float:
    """Make `following` sweeps with the rows in `greedy`, and then two that choose those anew.

    `values` is two vectors end to end: the one that is swept in place, and room for the copy that
    other blocks read. Returns the largest change that this member made in the last sweep.
    """
    states, count = len(table.terminal), len(blocks) - 1
    own, last = count * member.rank // member.threads, count * (member.rank + 1) // member.threads
    largest = 0.0
    for sweep in range(following + 2):
        _copy(values[blocks[own] : blocks[last]], values[states + blocks[own] :])
        barrier_wait(member.address)
        down, largest = sweep & 1, 0.0
        if sweep >= following or not len(greedy.rows):
            for block in range(own, last):
                first, end = blocks[block], blocks[block + 1]
                for done in range(end - first):
                    state = _turn(first, end, done, down)
                    value = _choose(table, greedy, state, discount, values, (first, end))
                    largest, values[state] = max(largest, abs(value - values[state])), value
        else:
            # Each state waits for the one before it, so two blocks take turns.
            for block in range(own, last, 2):
                first, middle, end = blocks[block], blocks[block + 1], blocks[min(block + 2, last)]
                for done in range(max(middle - first, end - middle)):
                    if done < middle - first:
                        state = _turn(first, middle, done, down)
                        values[state] = follow(greedy, state, values)
                    if done < end - middle:
                        state = _turn(middle, end, done, down)
                        values[state] = follow(greedy, state, values)
        barrier_wait(member.address)
    return largest


@helper
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@helper
def _turn(first: int, end: int, done: int, down: int) -> np.uint64:
    return np.uint64(end - 1 - done if down else first + done)


@helper
def _place(table: TransitionTable, block: tuple[int, int], state: int) -> np.uint64:
    """Where a state of the block reads this state's value."""
    at, (first, end) = np.int64(state), block
    inside = np.uint64(at - first) < np.uint64(end - first)  # one comparison tests both ends
    return np.uint64(at if inside else at + len(table.terminal))


@helper
def _choose(
    table: TransitionTable,
    greedy: Greedy,
    state: int,
    discount: float,
    values: np.ndarray,
    block: tuple[int, int],
) -> float:
    """The state's best value. Its row goes to `greedy`, as places, less the entries that stay."""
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
                    future = fma(chance, values[_place(table, block, successor)], future)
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
            greedy.successors[at] = _place(table, block, table.successors[k])
            greedy.weights[at] = top_scale * discount * table.probabilities[k]
            at += np.uint64(table.successors[k] != state)
        greedy.rows[state], greedy.ends[state] = choice, at
        greedy.rewards[state] = top_scale * table.rewards[choice]
    return top
