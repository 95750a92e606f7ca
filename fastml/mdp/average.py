"""The best mean reward a step, in a process that never ends."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastml.mdp._arguments import check_arguments
from fastml.mdp._graph import Graph
from fastml.mdp._problem import Problem
from fastml.mdp._sweeps import Backup, back_up
from fastml.mdp.model import MDP
from fastml.mdp.solvers import ConvergenceWarning, solved

# A correction looks so many steps ahead. That should be far more than the process needs to mix,
# and no more, since its values are as many times the error that it corrects.
_HORIZONS = 1e6, 1e8, 1e10, 1e12


@dataclass(frozen=True, eq=False)
class AverageSolution:
    """What `average_reward` found.

    Attributes
    ----------
    gain : float
        The best mean reward a step.
    values : ndarray of shape (S,)
        How much more a start in each state earns in all than a start in the first.
    q : ndarray of shape (S, A)
        Likewise for each first action; -inf where it is unavailable.
    policy : ndarray of shape (S,)
        The number of a best action.
    iterations : int
        Sweeps over the states, plus policies evaluated.
    error_bound : float
        `gain`, the true optimum and what `policy` earns are within this of each other.
    """

    gain: float
    values: np.ndarray
    q: np.ndarray
    policy: np.ndarray
    iterations: int
    error_bound: float


def average_reward(m: MDP, tol: float = 1e-6, *, n_jobs: int | None = None) -> AverageSolution:
    """The policy with the best mean reward a step, to within `tol`. The discount is ignored.

    Episodes must never end, and the best mean must be the same from every state.
    """
    problem = _endless(m, check_arguments(m, n_jobs, tol=tol))
    # Whatever the values, the gain lies between the least and the greatest change that one sweep
    # makes to them (Odoni's bounds). So corrections need not be trusted, only narrow that range.
    best, iterations = back_up(problem, np.zeros(m.n_states), n_jobs), 1
    for horizon in _HORIZONS:
        while (width := np.ptp(_changes(best))) > max(tol - _noise(problem, best), 0):
            values, more = _corrected(problem, best, horizon, tol, n_jobs)
            trial, iterations = back_up(problem, values, n_jobs), iterations + more + 1
            if _bound(problem, trial) < _bound(problem, best):
                best = trial
            if not np.ptp(_changes(best)) < width / 2:
                _refuse_unequal_gains(m, problem, trial)
                break

    if (bound := _bound(problem, best)) > tol:
        message = (
            f"The error bound is {bound:.3g}, which exceeds tol={tol:g}. Rounding allows no "
            "better for a process with such large rewards or that mixes so slowly; raise tol."
        )
        warnings.warn(message, ConvergenceWarning, 2)
    gain, policy = _gain(best), best.policy - problem.first_rows[:-1]
    q = (best.q - gain).reshape(m.n_states, m.n_actions)
    return AverageSolution(gain, best.before, q, policy, iterations, bound)


def _endless(m: MDP, given: Problem) -> Problem:
    """The problem without a discount, and with rows that sum to 1 but for float64's rounding."""
    if (ending := given.ending & (given.rewards > -np.inf)).any():
        raise ValueError(
            f"The episode can end in {m._describe(ending.argmax())}, but a mean reward needs a "
            "process that goes on for ever. Lead back to the start from there, or use mdp.solve."
        )
    rows, (least, most) = given.rows, given.survey[:2]
    if max(1 - least, most - 1) > given.rounding(np.ones(1)):
        rows = given.sparse_rows()
        rows.data /= np.repeat(rows.sum(axis=1), np.diff(rows.indptr))
        rows = rows if sp.issparse(given.rows) else rows.toarray()
    return Problem(rows, given.rewards, given.terminal, 1.0, averaging=given.averaging)


def _corrected(
    problem: Problem, backup: Backup, horizon: float, tol: float, n_jobs: int | None
) -> tuple[np.ndarray, int]:
    """Better values, by iterative refinement: a discounted problem that pays the residuals."""
    residuals = backup.q - problem.by_row(backup.before) - _gain(backup)
    horizon = min(horizon, 0.01 / problem.rounding(np.ones(1)))  # or it is 1 when rounded
    discounted = Problem(problem.rows, residuals, problem.terminal, 1 - 1 / horizon)
    answer = solved(discounted, horizon * tol / 4, n_jobs)
    return backup.before + (answer.values - answer.values[0]), answer.iterations


def _changes(backup: Backup) -> np.ndarray:
    return backup.values - backup.before


def _gain(backup: Backup) -> float:
    changes = _changes(backup)
    return float(changes.min() / 2 + changes.max() / 2)


def _noise(problem: Problem, backup: Backup) -> float:
    """What rounding, in the sweep and in the rows' sums, may hide at both ends of the range."""
    return 6 * problem.rounding(backup.before, backup.values)


def _bound(problem: Problem, backup: Backup) -> float:
    bound = float(np.ptp(_changes(backup))) + _noise(problem, backup)
    if not math.isfinite(bound):
        raise FloatingPointError("The values overflow; scale the rewards down.")
    return bound


def _refuse_unequal_gains(m: MDP, problem: Problem, backup: Backup) -> None:
    """The same bounds hold within any set of states that cannot be left."""
    changes, graph = _changes(backup), Graph(problem)
    rich, poor = int(changes.argmax()), int(changes.argmin())
    at_least = changes[graph.reachable(rich, backup.policy)].min()
    at_most = changes[graph.reachable(poor, np.flatnonzero(graph.available))].max()
    if at_least - at_most > _noise(problem, backup):
        raise ValueError(
            f"The best mean reward depends on the start: it is at least {at_least:.6g} from "
            f"{m._states.describe(rich)}, and at most {at_most:.6g} from "
            f"{m._states.describe(poor)}. Solve those parts apart, or use mdp.solve."
        )
