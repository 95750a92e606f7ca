"""The Bellman kernels on the thread team."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastml.kernels.barrier import KernelMember
from fastml.kernels.mdp import bellman, gauss_seidel
from fastml.kernels.mdp.bellman import Greedy, Iteration
from fastml.mdp._problem import Problem
from fastml.runtime import team

# The best rows are copied if that takes at most this share of the transitions' memory, or is small.
_MAX_COPIED_SHARE = 0.35
_SMALL_BYTES = 1 << 24

# More blocks feed more threads, but news needs a sweep to cross each. These numbers decide the
# bits of a result, so they take no notice of the machine.
_LEAST_BLOCK_WORK = 300_000
_MAX_BLOCKS = 128
_WORK_PER_CALL = 100_000_000  # solvers judge their progress, and see Ctrl-C, between calls


class Backup(NamedTuple):
    """One synchronous sweep from the values `before`."""

    before: np.ndarray
    q: np.ndarray  # of each row
    values: np.ndarray
    policy: np.ndarray  # each state's best row


def back_up(problem: Problem, values: np.ndarray, n_jobs: int | None) -> Backup:
    result = Backup(
        values, np.empty(len(problem.rewards)), np.empty(len(values)), np.empty(len(values), int)
    )
    problem.in_shares(bellman.back_up, (problem.discount, *result), n_jobs)
    if not np.isfinite(result.values).all():
        raise FloatingPointError("The values overflow; scale the rewards down.")
    return result


class Sweeper:
    """Sweeps a vector of values, keeping each state's best row from one call to the next."""

    def __init__(self, problem: Problem, values: np.ndarray, n_jobs: int | None) -> None:
        self.problem, self._n_jobs, self._table = problem, n_jobs, problem.table
        self.sweeps = 0
        self.most_per_call = 2 * max(1, _WORK_PER_CALL // problem.sweep_work)
        self._greedy = _room_for_best_rows(problem)
        self._both, self._leads = np.empty((2, len(values))), np.empty(len(values))
        self._relaxing = False
        self.restart(values)

    @property
    def values(self) -> np.ndarray:
        return self._both[0]

    def restart(self, values: np.ndarray) -> None:
        self._both[0] = values
        self._spent: float | None = None

    def iterate(
        self, sweeps: int, goal: float, in_place: bool = False, caution: float = 1.0
    ) -> tuple[float, float]:
        """Value iteration, until the range of a sweep's discounted changes is as narrow as `goal`.

        Returns that range.
        """
        if self._spent is None or self._relaxing:
            self._leads[:], self._greedy.rows[:], self._spent = -np.inf, -1, 0.0
        self._relaxing, problem = False, self.problem
        least, most = (0.0, problem.discount) if in_place else problem.contraction
        how = Iteration(problem.discount, least, most, float(goal), int(sweeps), in_place, caution)
        threads = self._threads(sweeps)
        bounds = problem.bounds(threads)
        shared = self._both, self._leads, np.empty((2, threads, 2)), bounds

        def sweep(member: team.Member) -> tuple[int, float, float, float]:
            due = np.empty(bounds[member.rank + 1] - bounds[member.rank] + 1, np.uint64)
            own = due, KernelMember.of(member), self._spent
            return bellman.iterate(self._table, self._greedy, how, *shared, *own)

        made, lower, upper, self._spent = team.run(sweep, threads)[0]
        self.sweeps += made
        if made % 2 and not in_place:
            self._both[0] = self._both[1]
        return lower, upper

    def relax(self, following: int) -> float:
        """Gauss-Seidel sweeps: some that follow the best rows, and two that choose them.

        Returns the largest change of the last.
        """
        if not self._relaxing:  # the two kinds of sweep keep rows in different forms
            self._greedy.rows[:], self._relaxing, following = -1, True, 0
        problem, sweeps = self.problem, following + 2
        work = self._greedy, problem.discount, self._both.reshape(-1), self._blocks
        threads = self._threads(sweeps)
        self.sweeps += sweeps
        return max(
            team.run(
                lambda member: gauss_seidel.relax(
                    self._table, *work, KernelMember.of(member), following
                ),
                min(threads, len(self._blocks) - 1),
            )
        )

    def _threads(self, sweeps: int) -> int:
        seconds = sweeps * self.problem.sweep_seconds / 2  # most sweeps read only the best rows
        return team.uncrowded(team.threads_for(self._n_jobs, seconds, sweeps))

    @cached_property
    def _blocks(self) -> np.ndarray:
        most = int(np.clip(self.problem.sweep_work / _LEAST_BLOCK_WORK, 1, _MAX_BLOCKS))
        return self.problem.bounds(1 << most.bit_length() - 1)


def _room_for_best_rows(problem: Problem) -> Greedy:
    table, states = problem.table, problem.n_states
    starts = np.zeros(states + 1, table.starts.dtype)
    np.cumsum(problem.survey.longest_rows, dtype=starts.dtype, out=starts[1:])
    index_bytes = 0 if table.successors is None else table.successors.itemsize
    entries = int(starts[-1])
    given = problem.rows.size * (table.probabilities.itemsize + index_bytes)
    if entries * (8 + index_bytes) > max(_MAX_COPIED_SHARE * given, _SMALL_BYTES):
        states = entries = 0
    successors = None if table.successors is None else np.empty(entries, table.successors.dtype)
    ends = np.empty(states, starts.dtype)
    return Greedy(
        np.empty(states, int), np.empty(states), starts, ends, successors, np.empty(entries)
    )
