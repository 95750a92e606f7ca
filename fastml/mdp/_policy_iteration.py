"""Policy iteration, and the choice between sweeping and factorising that it needs."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgesv
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fastml.kernels.mdp import banded
from fastml.mdp._acceleration import Accelerator
from fastml.mdp._bounds import certified
from fastml.mdp._graph import Graph
from fastml.mdp._problem import Problem
from fastml.mdp._sweeps import Backup, back_up
from fastml.runtime import blas

# Up to this many states, a dense factorisation costs less than a few rounds of sweeps.
_FEW_STATES = 200

# Rounds of sweeps before a factorisation is first considered, and at most.
_FIRST_ROUNDS = 80
_MAX_ROUNDS = 2000

# A factorisation cannot be interrupted, and its memory grows with its time.
_MAX_FACTOR_WORK = 3e10  # about half a minute

# An improvement this many times the errors of evaluation is beyond doubt.
_CERTAIN = 1e6


class Unbounded(Exception):
    """Without a discount, the value of `state` is +inf or, if `sign` is negative, not finite."""

    def __init__(self, state: int | np.integer, sign: int) -> None:
        self.state, self.sign = int(state), sign


class Outcome(NamedTuple):
    backup: Backup
    iterations: int


def sweep_while_it_pays(
    accelerator: Accelerator, chain: Callable[[], Problem], factorizations: int
) -> bool:
    """Sweep for as long as so many factorisations of `chain()` would take.

    Returns whether those are needed and feasible. Whichever way is better, this wastes at most as
    much again.
    """
    if accelerator.run(0 if len(accelerator.values) <= _FEW_STATES else _FIRST_ROUNDS):
        return False
    work = _factor_work(chain())
    feasible = work <= _MAX_FACTOR_WORK
    rounds = min(int(factorizations * work / accelerator.round_work), _MAX_ROUNDS)
    return not accelerator.run(rounds if feasible else _MAX_ROUNDS) and feasible


def iterate_policies(
    problem: Problem,
    policy: np.ndarray,
    values: np.ndarray,
    max_iter: int,
    n_jobs: int | None,
    graph: Graph | None = None,
    residual: float = 0.0,
) -> Outcome:
    """Improve the rows `policy`, evaluating each to `residual` or as far as rounding allows.

    With the `graph` of an undiscounted problem, the policy must end every episode, and goes on
    doing so.
    """
    direct, seen = problem.n_states <= _FEW_STATES, set()
    while True:
        seen.add(hash(policy.tobytes()))
        if problem.band:
            values = _solved_in_band(problem, policy, *problem.band)
        else:
            values, direct = _evaluated(problem.following(policy), values, direct, residual, n_jobs)

        backup = back_up(problem, values, n_jobs)
        gains = backup.values - backup.q[policy]
        error = abs(backup.q[policy] - values).max() + problem.rounding(values)
        improved = np.where(gains > 2 * error, backup.policy, policy)
        if graph is not None and (improved != policy).any():
            trapped = graph.trapped(improved)
            if (circling := trapped & (gains > _CERTAIN * error)).any():
                circling &= graph.recurrent(improved)
            if circling.any():  # a cycle that beats ending has a positive mean reward
                raise Unbounded(circling.argmax(), +1)
            improved[trapped] = policy[trapped]
        if len(seen) == max_iter or hash(improved.tobytes()) in seen:
            return Outcome(backup._replace(policy=policy), len(seen))
        policy = improved


def _evaluated(
    chain: Problem, values: np.ndarray, direct: bool, residual: float, n_jobs: int | None
) -> tuple[np.ndarray, bool]:
    """Its values, from these, and whether it took a factorisation, as `direct` does at once."""
    if not direct:
        accelerator = Accelerator(chain, values, residual, n_jobs)
        direct = sweep_while_it_pays(accelerator, lambda: chain, 1)
        values = certified(chain, back_up(chain, accelerator.values, n_jobs), 0).values
    return _solved(chain, values) if direct else values, direct


def _solved_in_band(problem: Problem, policy: np.ndarray, down: int, up: int) -> np.ndarray:
    band, values = np.empty((problem.n_states, down + 1 + up)), np.empty(problem.n_states)
    banded.evaluate(problem.table, policy, problem.discount, down, band, values)
    return values


def _solved(chain: Problem, fallback: np.ndarray) -> np.ndarray:
    """The solution of v = r + discount P v, or the `fallback` if rounding makes that singular."""
    states, values = chain.n_states, fallback
    with blas.single_threaded(), suppress(RuntimeError):
        if sp.issparse(chain.rows) and states > _FEW_STATES:
            system = sp.eye_array(states) - chain.discount * chain.sparse_rows()
            # The diagonal dominates, so no pivoting need spoil the sparse ordering.
            values = splu(system.tocsc(), diag_pivot_thresh=0).solve(chain.rewards)
        else:
            rows = chain.rows.toarray() if sp.issparse(chain.rows) else chain.rows
            going = np.where(chain.terminal[:, None], np.float64(0), rows)
            *_, solution, singular = dgesv(np.eye(states) - chain.discount * going, chain.rewards)
            values = fallback if singular else solution
    return values


def _factor_work(chain: Problem) -> float:
    """A guess in the unit of `sweep_work`, from the dense block that elimination would leave."""
    states = chain.n_states
    if not sp.issparse(chain.rows) or states <= _FEW_STATES:
        return 0.03 * states**3
    links = chain.sparse_rows()
    links = (links + links.T).tocsr()
    hubs = np.diff(links.indptr) > 10 * states**0.5  # they are eliminated last, and spread nothing
    links = links[~hubs][:, ~hubs].tocoo()
    width = int(hubs.sum())
    if links.nnz:
        places = np.argsort(reverse_cuthill_mckee(links.tocsr(), symmetric_mode=True))
        width += int(abs(places[links.row] - places[links.col]).max())
    return 5 * min(width, states / 4) ** 3 + 300 * chain.rows.size
