"""Sampling an MDP. `fastml.reference.mdp.simulation` is the twin."""

from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel
from fastml.kernels.streams import draw, uniform


class Simulator(NamedTuple):
    """The outcomes of each state and action, at least one each, in rows `s * A + a`."""

    available: np.ndarray  # (S, A)
    start: np.ndarray  # (S,), cumulative probabilities that end in exactly 1
    starts: np.ndarray  # (S * A + 1,), each row's first outcome
    cumulative: np.ndarray  # (outcomes,), within each row, where they end in exactly 1
    successors: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray


class Episodes(NamedTuple):
    """Arrays of a row for each episode. `states` has a column more than there are steps."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray


@helper
def pick(cumulative: np.ndarray, first: int, end: int, u: float) -> int:
    """The first place in first..end whose cumulative probability exceeds u, without a branch."""
    count = end - first
    while count > 1:
        half = count >> 1
        first += half * (cumulative[np.uint64(first + half - 1)] <= u)
        count -= half
    return first


@helper
def first_state(simulator: Simulator, u: float) -> int:
    return pick(simulator.start, 0, len(simulator.start), u)


@helper
def transition(simulator: Simulator, state: int, action: int, u: float) -> tuple[int, float, bool]:
    """The next state, the reward, and whether the episode has ended."""
    row, starts = state * simulator.available.shape[1] + action, simulator.starts
    k = np.uint64(pick(simulator.cumulative, starts[np.uint64(row)], starts[np.uint64(row + 1)], u))
    return simulator.successors[k], simulator.rewards[k], simulator.ends[k]


@kernel
def accumulate(starts: np.ndarray, probabilities: np.ndarray, cumulative: np.ndarray) -> None:
    """Each row's running sums, over its total."""
    for row in range(len(starts) - 1):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += probabilities[k]
            cumulative[k] = total
        for k in range(starts[row], starts[row + 1]):
            cumulative[k] /= total


@kernel
def play(
    simulator: Simulator,
    actions: np.ndarray,
    chances: np.ndarray,
    key: int,
    out: Episodes,
    first: int,
    end: int,
) -> None:
    """Play the episodes first..end.

    Step t takes `actions[t % len(actions), state]`, unless there are `chances`: (S, A) cumulative
    probabilities, flattened.
    """
    width = simulator.available.shape[1]
    for episode in range(first, end):
        stream = draw(key, episode)
        state = out.states[episode, 0] = first_state(simulator, uniform(stream, 0))
        for t in range(out.actions.shape[1]):
            if len(chances):
                row = state * width
                action = pick(chances, row, row + width, uniform(stream, 2 * t + 1)) - row
            else:
                action = actions[t % len(actions), state]
            state, reward, ended = transition(simulator, state, action, uniform(stream, 2 * t + 2))
            out.states[episode, t + 1], out.actions[episode, t] = state, action
            out.rewards[episode, t], out.lengths[episode] = reward, t + 1
            if ended:
                break
