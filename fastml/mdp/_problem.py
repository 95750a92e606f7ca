"""What the solvers solve: an MDP without its names, or one derived from it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels.jit import frozen
from fastml.kernels.mdp.banded import reach
from fastml.kernels.mdp.transitions import TransitionTable, survey
from fastml.runtime import cost, team

_UNIT_ROUNDOFF = 2.0**-53
_UNDERFLOW = 2.0**-1074  # what an operation may lose besides, however small its result

# Eliminating within so narrow a band, or among so few states, costs about as much as a few sweeps.
_NARROW_BAND, TINY = 16, 64


class Answer(NamedTuple):
    values: np.ndarray
    q: np.ndarray  # of each row
    policy: np.ndarray  # a row for each state
    iterations: int
    error_bound: float


class Survey(NamedTuple):
    least_mass: float  # the sum of a row that counts
    most_mass: float
    best_rewards: np.ndarray  # of each state
    longest_rows: np.ndarray  # likewise


class Averaging(NamedTuple):
    """How the rewards came from those of outcomes or actions, which decides their rounding."""

    terms: int = 0  # the most in one mean
    cancelled: float = 0.0  # the most by which a mean of magnitudes exceeds that of the mean

    @classmethod
    def of(cls, terms: int, means: np.ndarray, magnitudes: np.ndarray) -> "Averaging":
        finite = np.isfinite(means)
        return cls(int(terms), float((magnitudes[finite] - abs(means[finite])).max(initial=0)))


_EXACT = Averaging()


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
    averaging : Averaging, optional
        By default the rewards are exact.
    """

    def __init__(
        self,
        rows: Any,
        rewards: np.ndarray,
        terminal: np.ndarray,
        discount: float,
        ending: np.ndarray | None = None,
        first_rows: np.ndarray | None = None,
        averaging: Averaging = _EXACT,
    ) -> None:
        self.rows, self.rewards, self.terminal = rows, rewards.ravel(), terminal
        self.discount, self._ending, self.averaging = discount, ending, averaging
        count, self.n_states = rows.shape
        if first_rows is None:
            first_rows = np.arange(0, count + 1, count // self.n_states)
        self.first_rows = first_rows

    @cached_property
    def table(self) -> TransitionTable:
        if sp.issparse(self.rows):
            starts, successors = _unsigned(self.rows.indptr), _unsigned(self.rows.indices)
            probabilities = self.rows.data
        else:
            starts, successors = _unsigned(np.arange(0, self.rows.size + 1, self.n_states)), None
            probabilities = self.rows.ravel()
        rest = map(frozen, (probabilities, self.rewards, self.terminal))
        return TransitionTable(frozen(self.first_rows), starts, successors, *rest)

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
    def sweep_work(self) -> int:
        """In entries read, a row's overhead being that of two."""
        return self.rows.size + 2 * len(self.rewards)

    @property
    def sweep_seconds(self) -> float:
        return cost.seconds(values=self.sweep_work)

    @cached_property
    def survey(self) -> Survey:
        arrays = np.empty(self.n_states), np.empty(self.n_states, self.table.starts.dtype)
        least, most = zip(*self.in_shares(survey, arrays, None), strict=True)
        if max(most) < 0:  # every state is terminal
            return Survey(1.0, 1.0, *arrays)
        return Survey(min(least), max(most), *arrays)

    @cached_property
    def longest_row(self) -> int:
        return int(self.survey.longest_rows.max())

    @cached_property
    def contraction(self) -> tuple[float, float]:
        """The least and the most that a row passes on of a change which all states share."""
        (least, most), slack = self.survey[:2], (self.longest_row + 2) * _UNIT_ROUNDOFF
        least = 0.0 if self.terminal.any() else least
        return self.discount * least * (1 - slack), self.discount * most * (1 + slack)

    @cached_property
    def band(self) -> tuple[int, int] | None:
        """How far down and up a step leads, if that makes any policy cheap to evaluate exactly."""
        if self.discount == 1 or not sp.issparse(self.rows):
            return None
        most = TINY if self.n_states <= TINY else _NARROW_BAND
        down, up = reach(self.table, most)
        return (down, up) if max(down, up) <= most else None

    def rounding(self, *values: np.ndarray) -> float:
        """The most that rounding adds to a sweep between values as large as these."""
        largest = max(float(max(v.max(), -v.min())) for v in values)
        terms, cancelled = self.averaging
        operations = self.longest_row + 6 + 2 * terms  # a best reward is at most twice `largest`
        relative = operations * _UNIT_ROUNDOFF * largest + terms * _UNIT_ROUNDOFF * cancelled
        return relative + operations * _UNDERFLOW

    def paying(self, rewards: np.ndarray) -> "Problem":
        return Problem(
            self.rows, rewards, self.terminal, self.discount, self._ending, self.first_rows
        )

    def following(self, policy: np.ndarray) -> "Problem":
        """The chain in which each state has only the row `policy`."""
        if len(self.rewards) == self.n_states:
            return self
        ending = None if self._ending is None else self._ending[policy]
        rows, rewards = self.rows[policy], self.rewards[policy]
        return Problem(rows, rewards, self.terminal, self.discount, ending, None, self.averaging)

    def mixing(self, chances: np.ndarray) -> "Problem":
        """The chain in which each state takes its rows with these probabilities."""
        taken = np.flatnonzero(chances)
        shape = self.n_states, len(chances)
        mix = sp.csr_array((chances[taken], (self.owners[taken], taken)), shape)
        ending = None if self._ending is None else mix @ self._ending > 0
        rows, rewards = mix @ self.rows, mix @ self.rewards
        added = Averaging.of(np.diff(mix.indptr).max() + 1, rewards, mix @ abs(self.rewards))
        terms, cancelled = self.averaging
        both = Averaging(terms + added.terms, cancelled + added.cancelled)
        return Problem(rows, rewards, self.terminal, self.discount, ending, None, both)

    def bounds(self, parts: int) -> np.ndarray:
        """The first states of so many runs with about equally many entries, and the end."""
        rows = np.arange(parts + 1) * len(self.rewards) // parts
        if sp.issparse(self.rows) and parts > 1:
            starts = self.rows.indptr
            entries = np.arange(1, parts) * self.rows.size // parts
            rows[1:-1] = np.searchsorted(starts, entries.astype(starts.dtype))
        return np.searchsorted(self.first_rows, rows)

    def in_shares(self, kernel: Callable, arguments: tuple, n_jobs: int | None) -> list:
        """Call `kernel(table, *arguments, first, end)` on each thread's share of the states."""
        table, threads = self.table, team.threads_for(n_jobs, self.sweep_seconds)
        if threads == 1:
            return [kernel(table, *arguments, 0, self.n_states)]
        bounds = self.bounds(threads)
        return team.run(
            lambda member: kernel(table, *arguments, *bounds[member.rank :][:2]), threads
        )

    def by_row(self, of_states: np.ndarray) -> np.ndarray:
        return np.repeat(of_states, np.diff(self.first_rows))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "table"}

    def sparse_rows(self, canonical: bool = True) -> sp.csr_array:
        """A copy that holds only the entries which count."""
        rows = sp.csr_array(self.rows, dtype=float, copy=True)
        rows.data[np.repeat(~self.live, np.diff(rows.indptr))] = 0
        if canonical:
            rows.sum_duplicates()
            rows.eliminate_zeros()
        return rows


def _unsigned(indices: np.ndarray) -> np.ndarray:
    return frozen(indices.view(f"u{indices.itemsize}"))
