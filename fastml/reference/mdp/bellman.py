"""Dynamic programming. P is (S * A, S) with row `s * A + a`, and R is (S, A).

A terminal state's rows of P are zero, and an unavailable action's reward is -inf.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp


def action_values(P: Any, R: np.ndarray, discount: float, values: np.ndarray) -> np.ndarray:
    return R + discount * (P @ values).reshape(R.shape)


def policy_values(P: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
    """Of the chain that a policy makes: the solution of v = rewards + discount P v."""
    return np.linalg.solve(np.eye(len(P)) - discount * P, rewards)


def value_iteration(
    P: Any, R: np.ndarray, discount: float, tol: float, following: int = 0
) -> np.ndarray:
    """The optimal values to within `tol`, where every row of P sums to 1.

    With `following` it is modified policy iteration: after each sweep that chooses the actions
    come so many cheaper ones that keep them.
    """
    states, horizon = np.arange(len(R)), discount / (1 - discount)
    values = R.max(axis=1)
    while True:
        q = action_values(P, R, discount, values)
        policy = q.argmax(axis=1)
        changes, values = q[states, policy] - values, q[states, policy]
        # What all further sweeps add lies between the least and the greatest change, times this.
        lower, upper = horizon * changes.min(), horizon * changes.max()
        if upper - lower <= 2 * tol:
            return values + (lower + upper) / 2
        if following:
            chain, rewards = discount * P[states * R.shape[1] + policy], R[states, policy]
            for _ in range(following):
                values = rewards + chain @ values


def gauss_seidel(
    P: Any, R: np.ndarray, discount: float, values: np.ndarray, blocks: np.ndarray, down: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One sweep's values and policy. `blocks` has each block's first state, and then S."""
    P = sp.csr_array(P).toarray().reshape(*R.shape, -1)
    result, policy = values.copy(), np.zeros(len(R), int)
    for first, end in pairwise(blocks):
        seen = values.copy()
        for s in reversed(range(first, end)) if down else range(first, end):
            seen[s] = 0  # v = r + discount * (staying * v + the rest), solved for v
            q = (R[s] + discount * P[s] @ seen) / (1 - discount * P[s, :, s])
            result[s] = seen[s] = q.max()
            policy[s] = q.argmax()
    return result, policy


def peel(leads_to: np.ndarray, owners: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The `kept` rows that never lead to a state without one. `leads_to` is (rows, S) booleans."""
    while True:
        bare = np.bincount(owners[kept], minlength=leads_to.shape[1]) == 0
        doomed = kept & leads_to[:, bare].any(axis=1)
        if not doomed.any():
            return kept
        kept = kept & ~doomed
