"""Optimal values and policies over a finite horizon."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.mdp._arguments import check_arguments, check_terminal_values
from fastml.mdp._sweeps import back_up
from fastml.mdp.model import MDP


@dataclass(frozen=True, eq=False)
class FiniteSolution:
    """What `finite_horizon` found. Row h of each array is for h steps to go.

    Attributes
    ----------
    values : ndarray of shape (horizon + 1, S)
    q : ndarray of shape (horizon + 1, S, A)
    policy : ndarray of shape (horizon + 1, S)
        With no step to go, the first available action.
    iterations : int
    error_bound : float
        The most that rounding has added to any entry of `values`.
    """

    values: np.ndarray
    q: np.ndarray
    policy: np.ndarray
    iterations: int
    error_bound: float


def finite_horizon(
    m: MDP, horizon: int, terminal_values: Any = None, *, n_jobs: int | None = None
) -> FiniteSolution:
    """Backward induction from `terminal_values`: what each state is worth when the time is up.

    They are an array, a series or a dict by state, and by default zero.
    """
    problem = check_arguments(m, n_jobs, horizon=horizon)
    horizon = int(horizon)
    q = np.empty((horizon + 1, m.n_states, m.n_actions))
    values, policy = np.zeros(q.shape[:2]), np.empty(q.shape[:2], np.int64)
    values[0], policy[0] = check_terminal_values(m, terminal_values), m.available.argmax(axis=1)
    q[0] = np.where(m.available, values[0, :, None], -np.inf)
    error = bound = 0.0
    for h in range(1, horizon + 1):
        _, q[h].reshape(-1)[:], values[h], policy[h] = back_up(problem, values[h - 1], n_jobs)
        error = problem.contraction[1] * error + problem.rounding(values[h - 1 : h + 1])
        bound = max(bound, error)
    policy[1:] -= problem.first_rows[:-1]
    return FiniteSolution(values, q, policy, horizon, bound)
