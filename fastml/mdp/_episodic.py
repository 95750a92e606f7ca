"""Undiscounted problems, where a small residual proves nothing.

Cycles that pay nothing are first merged away. If every other cycle loses, the optimal values are
then the only fixed point, and `certified_error` encloses them.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from fastml.mdp._graph import Graph
from fastml.mdp._policy_iteration import Unbounded, iterate_policies
from fastml.mdp._problem import Answer, Problem
from fastml.mdp._sweeps import Backup, back_up

# The certificate needs the expected lengths of episodes only to this residual.
_LENGTH_RESIDUAL = 1e-2
_MAX_LENGTH_ITERATIONS = 200
_MAX_WIDENINGS = 20


def solve(
    problem: Problem,
    estimate: Callable[[Problem], tuple[np.ndarray, int]] | None,
    max_iter: int,
    n_jobs: int | None,
) -> Answer:
    """By policy iteration, from the greedy policy of an `estimate`'s values if there is one."""
    merger = _Merger(problem)
    merged, graph = merger.problem, merger.graph
    try:
        policy = graph.toward(graph.ending, graph.available)
        if policy.min() < 0:
            raise Unbounded(policy.argmin(), -1)
        values, sweeps = np.zeros(merged.n_states), 0
        if estimate is not None:
            values, sweeps = estimate(merged)
            greedy = back_up(merged, values, n_jobs).policy
            policy = np.where(graph.trapped(greedy), policy, greedy)
        outcome = iterate_policies(merged, policy, values, max_iter, n_jobs, graph)
    except Unbounded as error:
        raise Unbounded(np.argmax(merger.groups == error.state), error.sign) from None
    bound = certified_error(merged, graph, outcome.backup, n_jobs)
    return Answer(*merger.restored(outcome.backup), sweeps + outcome.iterations, bound)


def certified_error(problem: Problem, graph: Graph, backup: Backup, n_jobs: int | None) -> float:
    """A bound on the error of the backup from v, or inf.

    Let w count the steps left under the slowest of the nearly best actions. If no action improves
    on v + e w, then no policy beats it; and if the policy improves on v - e w, it is worth that
    much. This finds the least e for which both hold, and returns the largest e w.
    """
    policy, noise = backup.policy, problem.rounding(backup.before, backup.values)
    gains = backup.q - problem.by_row(backup.before)
    probe = problem.paying(np.where(graph.available, 0.0, -np.inf))
    near = np.zeros(len(gains), bool)
    near[policy] = True
    slowest = backup._replace(before=np.zeros(len(policy)))
    for _ in range(_MAX_WIDENINGS):
        counting = problem.paying(np.where(near, 1.0, -np.inf))
        start = slowest.policy, slowest.before, _MAX_LENGTH_ITERATIONS
        try:
            slowest = iterate_policies(counting, *start, n_jobs, graph, _LENGTH_RESIDUAL).backup
        except Unbounded:  # a cycle of nearly best actions, whose rewards nearly cancel
            break
        steps = slowest.before
        progress = problem.by_row(steps) - back_up(probe, steps, n_jobs).q - problem.rounding(steps)
        if not (steps.min() > 0 and progress[near].min() > 0):
            break
        above = ((gains[near] + noise) / progress[near]).max()
        below = ((noise - gains[policy]) / progress[policy]).max()
        scale = max(above, below)
        others = np.flatnonzero(graph.available & ~near)
        if (gains[others] + noise <= scale * progress[others]).all():
            return float(scale * steps.max() * max(problem.survey.most_mass, 1) + noise)
        near |= gains + noise > -2 * scale * steps.max()
    return math.inf


class _Merger:
    """Makes one state of each set in which an agent can circle for ever at no reward.

    That state has the actions that lead out of the set, and one more that ends at no reward.
    """

    def __init__(self, problem: Problem) -> None:
        graph = self._original = Graph(problem)
        self._inner, labels = graph.end_components(problem.rewards >= 0)
        if (paying := self._inner & (problem.rewards > 0)).any():
            raise Unbounded(graph.owners[paying.argmax()], +1)
        self.problem, self.graph, self.groups = problem, graph, np.arange(problem.n_states)
        if not self._inner.any():
            return

        # Numbered in the order of their first states, which keeps neighbours close for the sweeps.
        firsts = np.unique(labels, return_index=True)[1]
        self.groups, count = np.argsort(np.argsort(firsts))[labels], len(firsts)
        outer = np.flatnonzero(graph.available & ~self._inner)
        circles = np.unique(self.groups[graph.owners[self._inner]])
        owners = np.append(self.groups[graph.owners[outer]], circles)
        order = np.argsort(owners, kind="stable")
        self._sources = np.append(outer, [-1] * len(circles))[order]  # each row's original

        rows, stops = graph.rows[outer], self._sources < 0
        starts = np.append(rows.indptr, [rows.nnz] * len(circles)).astype(rows.indptr.dtype)
        successors = self.groups[rows.indices].astype(rows.indices.dtype)
        self.problem = Problem(
            sp.csr_array((rows.data, successors, starts), (len(order), count))[order],
            np.where(stops, 0, problem.rewards[self._sources]),
            problem.terminal[np.sort(firsts)],
            1.0,
            stops | graph.ending[self._sources],
            np.searchsorted(owners[order], np.arange(count + 1)),
            problem.averaging,
        )
        self.graph = Graph(self.problem)

    def restored(self, backup: Backup) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The original's values, q and policy."""
        if not self._inner.any():
            return backup.values, backup.q, backup.policy
        graph, values, real = self._original, backup.values[self.groups], self._sources >= 0
        q = np.where(self._inner, values[graph.owners], -np.inf)
        q[self._sources[real]] = backup.q[real]

        # All inner actions tie, but only some lead to the way out.
        chosen, exits = self._sources[backup.policy], np.zeros(len(q), bool)
        exits[chosen[chosen >= 0]] = True
        resting = self._inner & (chosen < 0)[self.groups[graph.owners]]
        return values, q, graph.toward(exits | resting, self._inner)
