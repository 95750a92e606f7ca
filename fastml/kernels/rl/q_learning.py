"""Q-learning, from interaction and from a log. `fastml.reference.rl.q_learning` is the twin.

Double Q-learning keeps two tables, and plain Q-learning is the same rule with one. A Q of -inf
marks an unavailable action. Step t uses the draws 3t, 3t + 1 and 3t + 2, so a run can be cut into
calls anywhere.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel
from fastml.kernels.rl.worlds import FAULT, TERMINATED, World, permits, ready, step
from fastml.kernels.streams import uniform

# A schedule is tabulated at the counts n for which n + 1 has at most this many bits after its
# leading one: exactly up to 511, and then at least every 0.4%. The place of n is then the top of
# the float n + 1, and the few entries in use stay in L1.
GRID_BITS = 8
_SHIFT = 52 - GRID_BITS
_FIRST = 1023 << GRID_BITS  # the top of 1.0
_LOWEST = np.finfo(np.float64).min


class Learner(NamedTuple):
    q: np.ndarray  # (tables, S, A)
    visits: np.ndarray  # (tables, S, A), the updates so far
    rates: np.ndarray  # the step size, on the grid of an entry's updates
    epsilons: np.ndarray  # on the grid of steps
    discount: float
    key: np.uint64
    first_step: int = 0  # how many it had taken before it met this world


def grid(count: int) -> np.ndarray:
    """Where to tabulate a schedule, so that it covers the counts below `count`."""
    places = np.arange(_FIRST, (np.float64(count).view(np.int64) >> _SHIFT) + 1)
    return (places << _SHIFT).view(np.float64).astype(np.int64) - 1


@kernel
def interact(world: World, steps: int, learner: Learner) -> bool:
    """Take epsilon-greedy steps and learn from each. False if a value overflowed."""
    now = world.now
    for t in range(learner.first_step + now.steps, learner.first_step + now.steps + steps):
        if not ready(world):
            break
        state = now.state
        explore = uniform(learner.key, 3 * t) < scheduled(learner.epsilons, t)
        u = uniform(learner.key, 3 * t + 1)
        if explore and not (len(world.available) or now.masked):
            action = int(u * world.n_actions)
        else:
            action = choose(learner.q, state, world.mask, explore, u)
        status = step(world, action)
        if status == FAULT:
            break
        ended = status == TERMINATED
        if not _update(learner, t, state, action, now.reward, now.state, ended, world.mask):
            return False
    return True


@kernel
def replay(log: Any, order: np.ndarray, first: int, end: int, learner: Learner) -> bool:
    """Make the updates first..end, in passes over the log. False if a value overflowed.

    `order` is shuffled as it is read, by one Fisher-Yates swap a step.
    """
    states, actions, rewards, following, ends = log
    i = first % len(order)
    for t in range(first, end):
        j = i + int(uniform(learner.key, 3 * t) * (len(order) - i))
        row = order[j]
        order[i], order[j] = row, order[i]
        i = i + 1 if i + 1 < len(order) else 0
        if not _update(
            learner, t, states[row], actions[row], rewards[row], following[row], ends[row], None
        ):
            return False
    return True


@helper
def scheduled(table: np.ndarray, count: int) -> float:
    return table[np.uint64((np.float64(count + 1).view(np.int64) >> _SHIFT) - _FIRST)]


@helper
def choose(q: np.ndarray, state: int, mask: Any, explore: bool, u: float) -> int:
    """Any available action if exploring, and otherwise any of the best, with equal chances.

    Each step waits for this choice, so the usual case, with no tie, takes a single pass.
    """
    one, other = q[0, np.uint64(state)], q[len(q) - 1, np.uint64(state)]
    best, second, action = -np.inf, -np.inf, 0
    for a in range(len(one)):
        value = _worth(one, other, mask, a)
        lesser, action = (best, a) if value > best else (value, action)
        second = lesser if lesser > second else second
        best = value if value > best else best
    if best > second and not explore:
        return action

    bar, count = _LOWEST if explore else best, 0
    for a in range(len(one)):
        count += _worth(one, other, mask, a) >= bar
    skip, action = int(u * count), 0
    for a in range(len(one)):
        skip -= _worth(one, other, mask, a) >= bar
        action += skip >= 0
    return action


@helper
def _worth(one: np.ndarray, other: np.ndarray, mask: Any, action: int) -> float:
    """-inf if it may not be taken. Where there is a mask, that has the last word."""
    value = 0.5 * one[action] + 0.5 * other[action]
    if mask is None:
        return value
    return max(value, _LOWEST) if mask[action] else -np.inf


@helper
def _update(
    learner: Learner,
    t: int,
    state: int,
    action: int,
    reward: float,
    following: int,
    ended: bool,
    mask: Any,
) -> bool:
    q, last = learner.q, len(learner.q) - 1
    k = np.uint64(last > 0 and uniform(learner.key, 3 * t + 2) < 0.5)
    chooser, judge = q[k, np.uint64(following)], q[np.uint64(last) - k, np.uint64(following)]
    best, value = chooser[0] if permits(mask, 0) else -np.inf, judge[0]
    for a in range(1, len(chooser)):
        candidate, worth = chooser[a] if permits(mask, a) else -np.inf, judge[a]
        best, value = (candidate, worth) if candidate > best else (best, value)
    target = reward + (0.0 if ended else learner.discount * value)
    entry = k, np.uint64(state), np.uint64(action)
    q[entry] += scheduled(learner.rates, learner.visits[entry]) * (target - q[entry])
    learner.visits[entry] += 1
    return np.isfinite(q[entry])
