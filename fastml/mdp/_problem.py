"""What the solvers solve: an MDP without its names, or one derived from it."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.jit import frozen
from fastml.kernels.transitions import Table, row_sums
from fastml.runtime import team

_SECONDS_PER_ENTRY = 1e-9
_SECONDS_PER_ROW = 2e-9


class Problem:
    """Rows of transitions with their rewards, some for each state.

    Parameters
    ----------
    rows : ndarray or csr_array of shape (rows, states)
    rewards : ndarray with an item for each row, -inf where it is unavailable
    terminal : ndarray of shape (states,)
    discount : float
    ending : booleans of shape (rows,), optional
        The rows that sum to less than 1 because the episode may end, rather than by rounding.
    first_rows : ndarray of shape (states + 1,), optional
        By default all states have equally many rows.
    """

    def __init__(
        self,
        rows: Any,
        rewards: np.ndarray,
        terminal: np.ndarray,
        discount: float,
        ending: np.ndarray | None = None,
        first_rows: np.ndarray | None = None,
    ) -> None:
        self.rows, self.rewards, self.terminal = rows, rewards.ravel(), terminal
        self.discount, self._ending = discount, ending
        count, self.n_states = rows.shape
        if first_rows is None:
            first_rows = np.arange(0, count + 1, count // self.n_states)
        self.first_rows = first_rows

    @property
    def table(self) -> Table:
        if sp.issparse(self.rows):
            starts, successors = _unsigned(self.rows.indptr), _unsigned(self.rows.indices)
            probabilities = self.rows.data
        else:
            starts, successors = _unsigned(np.arange(0, self.rows.size + 1, self.n_states)), None
            probabilities = self.rows.ravel()
        rest = map(frozen, (probabilities, self.rewards, self.terminal))
        return Table(frozen(self.first_rows), starts, successors, *rest)

    @property
    def owners(self) -> np.ndarray:
        """The state of each row."""
        return self.by_row(np.arange(self.n_states))

    @property
    def live(self) -> np.ndarray:
        """The rows whose entries count."""
        return (self.rewards > -np.inf) & ~self.by_row(self.terminal)

    @property
    def ending(self) -> np.ndarray:
        """The rows after which the episode may end."""
        final = self.by_row(self.terminal)
        return final if self._ending is None else final | self._ending

    @property
    def sweep_seconds(self) -> float:
        return _SECONDS_PER_ENTRY * self.rows.size + _SECONDS_PER_ROW * len(self.rewards)

    @cached_property
    def masses(self) -> tuple[float, float]:
        """The least and the greatest sum of a live row."""
        sums, live = self.row_sums(), self.live
        sums = sums if live.all() else sums[live]
        return (sums.min(), sums.max()) if sums.size else (1.0, 1.0)

    @cached_property
    def longest_row(self) -> int:
        return int(np.diff(self.rows.indptr).max()) if sp.issparse(self.rows) else self.n_states

    def by_row(self, of_states: np.ndarray) -> np.ndarray:
        return np.repeat(of_states, np.diff(self.first_rows))

    def row_sums(self) -> np.ndarray:
        """NaN for a row with a negative entry."""
        table, sums = self.table, np.empty(len(self.rewards))

        def sum_share(member: team.Member) -> None:
            share = member.share(self.n_states)
            row_sums(table, share.start, share.stop, sums)

        team.run(sum_share, team.threads_for(None, self.sweep_seconds))
        return sums

    def sparse_rows(self) -> sp.csr_array:
        """A copy that holds only the entries which count."""
        rows = sp.csr_array(self.rows, dtype=float, copy=True)
        rows.data[np.repeat(~self.live, np.diff(rows.indptr))] = 0
        rows.eliminate_zeros()
        return rows


def _unsigned(indices: np.ndarray) -> np.ndarray:
    return frozen(indices.view(f"u{indices.itemsize}"))
