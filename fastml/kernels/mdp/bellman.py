"""Bellman sweeps: v(s) = max over a of r(s, a) + discount * sum over s' of p(s'|s, a) v(s').

A sweep is bound by reading the transitions, so `iterate` avoids reading most of them. A sweep
moves the gap between two action values by no more than the spread of the changes in the sweep
before. Until those spreads add up to a state's lead, its best action is therefore still the best,
and only that row is read, from a compact copy (Hastings and van Nunen's test). The other
states are due to weigh their actions again. They lie scattered, so a sweep lists them first, and
requests their rows before it needs them.

`fastml.reference.mdp.bellman` makes the same iterates without skipping anything.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.barrier import KernelMember, barrier_wait
from fastml.kernels.jit import helper, kernel
from fastml.kernels.mdp.transitions import (
    TransitionTable,
    expectation,
    fetch_ahead,
    fetch_entries,
    span,
)
from fastml.kernels.simd import prefetch

# Finding a due state's entries takes three loads in turn, each made so many due states early.
_STATES_AHEAD = 4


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
def action_value(
    table: TransitionTable, state: int, row: int, discount: float, values: np.ndarray
) -> float:
    reward = table.rewards[row]
    if reward == -np.inf or table.terminal[state]:
        return reward
    first, end = span(table.starts, row)
    future = expectation(table.successors, table.probabilities, first, end, values)
    return reward + discount * future


@helper
def follow(greedy: Greedy, state: int, values: np.ndarray) -> float:
    """The value of the row that a state has kept."""
    first, end = np.uint64(greedy.starts[state]), np.uint64(greedy.ends[state])
    fetch_ahead(greedy.successors, greedy.weights, first)
    future = expectation(greedy.successors, greedy.weights, first, end, values)
    return greedy.rewards[state] + future


@kernel
def back_up(
    table: TransitionTable,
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
        top = -np.inf
        for row in range(choice, stop):
            fetch_ahead(table.successors, table.probabilities, table.starts[row])
            q[row] = value = action_value(table, state, row, discount, values)
            choice, top = row if value > top else choice, max(top, value)
        best[state], policy[state] = top, choice


@kernel
def iterate(
    table: TransitionTable,
    greedy: Greedy,
    how: Iteration,
    values: np.ndarray,
    leads: np.ndarray,
    changes: np.ndarray,
    bounds: np.ndarray,
    due: np.ndarray,
    member: KernelMember,
    spent: float,
) -> tuple[int, float, float, float]:
    """Sweep from `values[0]` until the goal, each member taking the states between its `bounds`.

    Sweeps write to the two rows of `values` in turn or, in place, run up and down the first.
    `spent` is the sum of the spreads so far, and `leads` what it may reach before each state must
    weigh its actions again. `changes` (2, threads, 2) is the team's scratch, and `due` (its states
    + 1,) a member's own. Returns the sweeps made, the least and the greatest discounted change of
    the last, and the new `spent`.
    """
    first, end = bounds[member.rank], bounds[member.rank + 1]
    sweep, lower, upper = 0, -np.inf, np.inf
    while sweep < how.sweeps and upper - lower > how.goal:
        odd = sweep & 1
        old, new = (values[0], values[0]) if how.in_place else (values[odd], values[1 - odd])
        origin, step = (end - 1, -1) if how.in_place and odd else (first, 1)
        count = _list_due(leads, spent, origin, step, end - first, due)
        low, high, state = np.inf, -np.inf, np.uint64(origin)
        for k in range(count + 1):
            while state != due[k]:
                value = follow(greedy, state, old)
                change, new[state] = value - old[state], value
                low, high, state = min(low, change), max(high, change), state + np.uint64(step)
            if k == count:
                break
            if k + 3 * _STATES_AHEAD < count:
                _request(table, greedy, due[k:])
            value, row, lead = _weigh_actions(table, state, how.discount, old)
            if len(greedy.rows):
                leads[state] = spent + lead
                if greedy.rows[state] != row:
                    _keep(table, table.successors, greedy, state, row, how.discount)
            change, new[state] = value - old[state], value
            low, high, state = min(low, change), max(high, change), state + np.uint64(step)

        changes[odd, member.rank, 0], changes[odd, member.rank, 1] = low, high
        barrier_wait(member.address)
        for rank in range(member.threads):
            low, high = min(low, changes[odd, rank, 0]), max(high, changes[odd, rank, 1])
        lower, upper = min(how.least * low, how.most * low), max(how.least * high, how.most * high)
        spent += how.caution * (upper - lower)
        sweep += 1
    return sweep, lower, upper, spent


@helper
def _list_due(
    leads: np.ndarray, spent: float, origin: int, step: int, states: int, due: np.ndarray
) -> np.int64:
    """List and count the due states, in the sweep's order. The first state beyond it follows."""
    count = np.uint64(0)
    for done in range(states):
        due[count] = state = np.uint64(origin + step * done)
        count += np.uint64(not leads[state] > spent)
    due[count] = origin + step * states
    return np.int64(count)


@helper
def _request(table: TransitionTable, greedy: Greedy, upcoming: np.ndarray) -> None:
    near, middle = upcoming[_STATES_AHEAD], upcoming[2 * _STATES_AHEAD]
    prefetch(table.first_rows, upcoming[3 * _STATES_AHEAD])
    prefetch(table.starts, table.first_rows[middle])
    prefetch(table.rewards, table.first_rows[middle])
    prefetch(table.terminal, middle)
    prefetch(greedy.rows, middle)
    row, stop = span(table.first_rows, near)
    fetch_entries(table.successors, table.probabilities, table.starts[row], table.starts[stop])


@helper
def _weigh_actions(
    table: TransitionTable, state: int, discount: float, values: np.ndarray
) -> tuple[float, np.int64, float]:
    """The best value, its row, and its lead over the next best."""
    choice, stop = span(table.first_rows, state)
    top, second = -np.inf, -np.inf
    for row in range(choice, stop):
        value = action_value(table, state, row, discount, values)
        choice = row if value > top else choice
        top, second = max(top, value), max(second, min(top, value))
    return top, np.int64(choice), top - second


@helper
def _keep(
    table: TransitionTable, successors: Any, greedy: Greedy, state: int, row: int, discount: float
) -> None:
    first, end = span(table.starts, row)
    at = np.uint64(greedy.starts[state])
    for k in range(first, first if table.terminal[state] else end):
        greedy.weights[at] = discount * table.probabilities[k]
        if successors is not None:
            greedy.successors[at] = successors[k]
        at += np.uint64(1)
    greedy.rows[state], greedy.rewards[state], greedy.ends[state] = row, table.rewards[row], at
