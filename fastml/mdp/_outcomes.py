"""What each transition pays, and the table from which transitions are sampled."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.layout import copied
from fastml.kernels.mdp.simulation import Simulator, accumulate
from fastml.mdp._inputs import matrix
from fastml.mdp._problem import Averaging


def expected_rewards(given: Any, rows: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """New (S, A) rewards and, if they were given by transition, those of each entry of `rows`."""
    pairs, states = rows.shape
    shape, rewards = (states, pairs // states), matrix(given, "rewards")
    if rewards.shape == (states,):
        return np.repeat(rewards.astype(float), shape[1]).reshape(shape), None
    if rewards.shape in (shape, (pairs,)):
        dense = rewards.toarray() if sp.issparse(rewards) else rewards
        return copied(dense, float).reshape(shape), None
    if rewards.shape not in (rows.shape, (*shape, states)):
        raise ValueError(
            f"rewards has shape {rewards.shape}, but must be {shape} for each state and action, "
            f"{shape[:1]} for each state, or {(*shape, states)} or {rows.shape} by transition."
        )

    rewards = rewards.reshape(rows.shape)
    with np.errstate(all="ignore"):  # the model reports what is not finite
        if sp.issparse(rows):
            owners = np.repeat(np.arange(pairs), np.diff(rows.indptr))
            paid = rewards[owners, rows.indices] if rows.nnz else 0
            paid = np.where(rows.data != 0, paid, np.float64(0))
            terms = np.nan_to_num(rows.data) * paid
            return np.bincount(owners, terms, pairs).astype(float).reshape(shape), paid
        dense = rewards.toarray() if sp.issparse(rewards) else rewards
        paid = np.where(rows != 0, dense, np.float64(0))
        return np.einsum("ij,ij->i", np.nan_to_num(rows), paid).reshape(shape), paid.ravel()


def averaging(rows: Any, entry_rewards: np.ndarray | None, rewards: np.ndarray) -> Averaging:
    """How `rewards` came from `entry_rewards`, if they did."""
    if entry_rewards is None:
        return Averaging()
    with np.errstate(all="ignore"):  # the rows of unavailable actions may hold anything
        if sp.issparse(rows):
            sizes = np.nan_to_num(rows.data) * entry_rewards
            weighted = sp.csr_array((abs(sizes), rows.indices, rows.indptr), rows.shape)
            terms, magnitudes = np.diff(rows.indptr).max(), weighted @ np.ones(rows.shape[1])
        else:
            sizes = np.nan_to_num(rows) * entry_rewards.reshape(rows.shape)
            terms, magnitudes = rows.shape[1], np.abs(sizes, out=sizes).sum(axis=1)
    return Averaging.of(terms + 1, rewards.ravel(), magnitudes)


def simulator(
    rows: Any,
    entry_rewards: np.ndarray | None,
    ends: np.ndarray | None,
    rewards: np.ndarray,
    terminal: np.ndarray,
    start: np.ndarray,
) -> Simulator:
    """Terminal states and unavailable actions get one outcome, which stays and ends."""
    actions, available = rewards.shape[1], rewards > -np.inf
    live = (available & ~terminal[:, None]).ravel()
    if sp.issparse(rows):
        owners = np.repeat(np.arange(len(live)), np.diff(rows.indptr))
        entries = np.flatnonzero(live[owners] & (rows.data > 0))
        owners, successors, chances = owners[entries], rows.indices[entries], rows.data[entries]
    else:
        entries = np.flatnonzero(live[:, None] & (rows > 0))
        (owners, successors), chances = np.divmod(entries, len(terminal)), rows.ravel()[entries]
    idle = np.flatnonzero(~live)
    places = np.searchsorted(owners, idle)

    def merged(of_live: np.ndarray, of_idle: Any, dtype: type) -> np.ndarray:
        return np.insert(of_live.astype(dtype, copy=False), places, of_idle)

    starts = np.searchsorted(merged(owners, idle, np.int64), np.arange(len(live) + 1))
    cumulative = merged(chances, 1, float)
    accumulate(starts, cumulative, cumulative)
    paid = rewards.ravel()[owners] if entry_rewards is None else entry_rewards[entries]
    return Simulator(
        available,
        (sums := start.cumsum()) / sums[-1],
        starts,
        cumulative,
        merged(successors, idle // actions, np.int64),
        merged(paid, rewards.ravel()[idle], float),
        merged(np.zeros(len(entries)) if ends is None else ends[entries], True, bool),
    )
