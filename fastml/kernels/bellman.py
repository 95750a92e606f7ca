"""Bellman sweeps: v(s) = max over a of r(s, a) + discount * sum over s' of p(s'|s, a) v(s').

A sweep is bound by reading the transitions, so `iterate` avoids reading most of them. A sweep
moves the gap between two action values by no more than the spread of the changes in the sweep
before. Until those spreads add up to a state's lead, its best action is therefore still the best,
and only that row is read, from a compact copy (Hastings and van Nunen's test).

`fastml.reference.bellman` makes the same iterates without skipping anything.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.barrier import Seat, barrier_wait
from fastml.kernels.jit import helper, kernel
from fastml.kernels.transitions import Table, expectation, span


class Greedy(NamedTuple):
    """A copy of each state's best row, with the discount multiplied in. Empty if none is kept."""

    rows: np.ndarray  # (states,), which row it is; -1 at first
    rewards: np.ndarray  # (states,)
    starts: np.ndarray  # (states + 1,): a state has room for its longest row
    ends: np.ndarray  # (states,)
    successors: Any  # None for a dense table
    weights: np.ndarray


class Iteration(NamedTuple):
    discount: float
    least: float  # the smallest sum of a row, times the discount
    most: float  # and the largest
    goal: float  # for the spread of a sweep's changes
    sweeps: int
    in_place: bool
    caution: float  # the share of each spread that is held against the leads; 1 is exact


@helper
def action_value(table: Table, row: int, discount: float, values: np.ndarray) -> float:
    reward = table.rewards[row]
    if reward == -np.inf:
        return reward
    first, end = span(table.starts, row)
    future = expectation(table.successors, table.probabilities, first, end, values)
    return reward + discount * future


@kernel
def back_up(
    table: Table,
    discount: float,
    values: np.ndarray,
    q: np.ndarray,
    best: np.ndarray,
    policy: np.ndarray,
    first: int,
    end: int,
) -> None:
    """For the states first..end: every row's value, the best of them, and its first row."""
    for state in range(np.uint64(first), np.uint64(end)):
        choice, stop = span(table.first_rows, state)
        top, terminal = -np.inf, table.terminal[state]
        for row in range(choice, stop):
            q[row] = value = (
                table.rewards[row] if terminal else action_value(table, row, discount, values)
            )
            choice, top = row if value > top else choice, max(top, value)
        best[state], policy[state] = top, choice


@kernel
def iterate(
    table: Table,
    greedy: Greedy,
    how: Iteration,
    values: np.ndarray,
    leads: np.ndarray,
    changes: np.ndarray,
    bounds: np.ndarray,
    seat: Seat,
    spent: float,
) -> tuple[int, float, float, float]:
    """Sweep from `values[0]` until the goal, each member taking the states between its `bounds`.

    Sweeps write to the two rows of `values` in turn or, in place, run up and down the first.
    `spent` is the sum of the spreads so far, and `leads` what it may reach before each state must
    weigh its actions again. `changes` (2, threads, 2) is scratch. Returns the sweeps made, the
    least and the greatest discounted change of the last, and the new `spent`.
    """
    first, end = bounds[seat.rank], bounds[seat.rank + 1]
    sweep, lower, upper = 0, -np.inf, np.inf
    while sweep < how.sweeps and upper - lower > how.goal:
        odd = sweep & 1
        old, new = (values[0], values[0]) if how.in_place else (values[odd], values[1 - odd])
        low, high = np.inf, -np.inf
        origin, step = (end - 1, -1) if how.in_place and odd else (first, 1)
        for done in range(end - first):
            state = np.uint64(origin + step * done)
            if leads[state] > spent:
                begin, stop = np.uint64(greedy.starts[state]), np.uint64(greedy.ends[state])
                future = expectation(greedy.successors, greedy.weights, begin, stop, old)
                value = greedy.rewards[state] + future
            else:
                value, row, lead = _weigh_actions(table, state, how.discount, old)
                if len(greedy.rows):
                    leads[state] = spent + lead
                    if greedy.rows[state] != row:
                        _keep(table, table.successors, greedy, state, row, how.discount)
            change, new[state] = value - old[state], value
            low, high = min(low, change), max(high, change)

        changes[odd, seat.rank, 0], changes[odd, seat.rank, 1] = low, high
        barrier_wait(seat.barrier)
        for rank in range(seat.threads):
            low, high = min(low, changes[odd, rank, 0]), max(high, changes[odd, rank, 1])
        lower, upper = min(how.least * low, how.most * low), max(how.least * high, how.most * high)
        spent += how.caution * (upper - lower)
        sweep += 1
    return sweep, lower, upper, spent


@helper
def _weigh_actions(
    table: Table, state: int, discount: float, values: np.ndarray
) -> tuple[float, np.int64, float]:
    """The best value, its row, and its lead over the next best."""
    choice, stop = span(table.first_rows, state)
    top, second, terminal = -np.inf, -np.inf, table.terminal[state]
    for row in range(choice, stop):
        value = table.rewards[row] if terminal else action_value(table, row, discount, values)
        choice = row if value > top else choice
        top, second = max(top, value), max(second, min(top, value))
    return top, np.int64(choice), top - second


@helper
def _keep(
    table: Table, successors: Any, greedy: Greedy, state: int, row: int, discount: float
) -> None:
    first, end = span(table.starts, row)
    at = np.uint64(greedy.starts[state])
    for k in range(first, first if table.terminal[state] else end):
        greedy.weights[at] = discount * table.probabilities[k]
        if successors is not None:
            greedy.successors[at] = successors[k]
        at += np.uint64(1)
    greedy.rows[state], greedy.rewards[state], greedy.ends[state] = row, table.rewards[row], at
