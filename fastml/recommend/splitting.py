"""Holds out what each user did last, for scikit-learn's searches and cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from fastml._fitting.arguments import require_count
from fastml._fitting.ids import read_ids
from fastml._fitting.targets import is_missing
from fastml.recommend._ratings import id_columns


class LeaveLastOut(BaseCrossValidator):
    """One split, which tests on each user's last `k` pairs and trains on all the others.

    A user with no more than `k` pairs is only trained on. The pairs are taken to be in the order of
    time, unless their times are passed as `groups`.

    Parameters
    ----------
    k : int, default=1
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, k: int = 1) -> None:
        self.k = k
        require_count(self, "k")

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Always 1."""
        return 1

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The training and the test rows of the pairs X (n, 2), whose first column is the user.

        `groups` holds numbers or dates. Of equal times, the later row counts as the later.
        """
        if sp.issparse(X):
            raise ValueError("LeaveLastOut splits pairs; a sparse matrix has no order in time.")
        users = read_ids(id_columns(BaseEstimator(), X, reset=True)[0], "user").places
        order = np.arange(len(users)) if groups is None else _in_time(groups, len(users))
        order = order[np.argsort(users[order], kind="stable")]
        counts, owners = np.bincount(users), users[order]
        later = counts.cumsum()[owners] - np.arange(len(order)) - 1  # pairs of the same user
        held = np.zeros(len(users), bool)
        held[order] = (later < self.k) & (counts[owners] > self.k)
        if not held.any():
            raise ValueError(f"No user has more than k={self.k} pairs, so none can be held out.")
        yield np.flatnonzero(~held), np.flatnonzero(held)


def _in_time(groups: Any, rows: int) -> np.ndarray:
    times = np.asarray(groups)
    if times.shape != (rows,):
        raise ValueError(f"groups must have a time for each of {rows} pairs, not {times.shape}.")
    boxed = times.dtype.kind == "O"
    if times.dtype.kind in "SU" or (boxed and any(isinstance(time, str) for time in times)):
        raise ValueError("The times in groups are text; convert them, as with pandas.to_datetime.")
    missing = np.fromiter(map(is_missing, times), bool) if boxed else times != times
    if missing.any():
        raise ValueError(f"The time in row {missing.argmax()} of groups is missing; drop the row.")
    return np.argsort(times, kind="stable")
