"""What a given policy is worth, exactly and by simulation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml._fitting.progress import Pacer
from fastml.kernels.mdp.simulation import Episodes, play
from fastml.mdp._arguments import check_arguments, check_policy, check_terminal_values
from fastml.mdp._sweeps import back_up
from fastml.mdp.model import MDP
from fastml.mdp.solvers import by_policies, vouched
from fastml.runtime import cost, team
from fastml.runtime.streams import key_from


@dataclass(frozen=True, eq=False)
class Trajectories:
    """What `simulate` saw, a row for each episode. Past its end, numbers are -1 and rewards 0.

    Attributes
    ----------
    states : ndarray of shape (episodes, steps + 1)
    actions, rewards : ndarray of shape (episodes, steps)
    lengths : ndarray of shape (episodes,)
    returns : ndarray of shape (episodes,)
        The discounted sums of the rewards.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    returns: np.ndarray


def evaluate_policy(
    m: MDP,
    policy: Any,
    horizon: int | None = None,
    *,
    terminal_values: Any = None,
    tol: float = 1e-6,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Each state's expected discounted return, over `horizon` steps or for ever.

    `policy` is a solution, an action for each state, or (S, A) probabilities. With a horizon it
    may be `finite_horizon`'s, whose row h is for h steps to go, and `terminal_values` are as there.
    The values are as exact as rounding allows, with a warning if that may be worse than `tol`.

    An array of integers holds the actions' numbers, and a dict their names. A list may hold either,
    and is refused if the actions' names are numbers that give it two meanings.
    """
    problem = check_arguments(
        m, n_jobs, tol=tol, **({} if horizon is None else {"horizon": horizon})
    )
    policy, first_rows = check_policy(m, policy, horizon), problem.first_rows[:-1]
    if horizon is None and terminal_values is not None:
        raise ValueError("terminal_values need a horizon, at whose end they are paid.")
    values = check_terminal_values(m, terminal_values)
    if policy.dtype.kind == "f":
        chain = problem.mixing(policy.ravel())
    elif policy.ndim == 1:
        chain = problem.following(first_rows + policy)
    else:
        for actions in policy[1:][:horizon]:
            values = back_up(problem, values, n_jobs).q[first_rows + actions]
        return values

    if horizon is None:
        return vouched(m, tol, partial(by_policies, chain, 1, n_jobs), None, stacklevel=3).values
    for _ in range(horizon):
        values = back_up(chain, values, n_jobs).values
    return values


def simulate(
    m: MDP,
    policy: Any,
    steps: int = 100,
    episodes: int = 1,
    random_state: Any = None,
    *,
    n_jobs: int | None = None,
) -> Trajectories:
    """Play episodes of at most `steps` steps from `m.start`, by any `evaluate_policy` policy."""
    check_arguments(m, n_jobs, steps=steps, episodes=episodes)
    steps, episodes = int(steps), int(episodes)
    policy, key = check_policy(m, policy, steps), np.uint64(key_from(random_state))
    if policy.dtype.kind == "f":
        sums = policy.cumsum(axis=1)
        rule = np.empty((0, 0), np.int64), (sums / sums[:, -1:]).ravel()
    else:
        rule = (policy[None] if policy.ndim == 1 else policy[steps:0:-1].copy()), np.empty(0)
    shape, simulator = (episodes, steps), m._simulator()
    states = np.full((episodes, steps + 1), -1)
    out = Episodes(states, np.full(shape, -1), np.zeros(shape), np.zeros(episodes, np.int64))

    def play_share(part: range, member: team.Member) -> None:
        own = part[member.share(len(part))]
        play(simulator, *rule, key, out, own.start, own.stop)

    seconds = cost.seconds(steps=steps + 1)
    for part in Pacer(seconds).slices(episodes):
        count = part.stop - part.start
        threads = min(team.threads_for(n_jobs, count * seconds), count)
        team.run(partial(play_share, range(episodes)[part]), threads)
    with np.errstate(under="ignore"):
        return Trajectories(*out, np.einsum("et,t->e", out.rewards, m.discount ** np.arange(steps)))
