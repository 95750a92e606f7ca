"""Optimal values and policies over an infinite horizon."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from fastml.mdp import _episodic
from fastml.mdp._acceleration import Accelerator
from fastml.mdp._arguments import check_arguments
from fastml.mdp._bounds import certified
from fastml.mdp._policy_iteration import Unbounded, iterate_policies, sweep_while_it_pays
from fastml.mdp._problem import TINY, Answer, Problem
from fastml.mdp._sweeps import Sweeper, back_up
from fastml.mdp.model import MDP

_MAX_POLICIES = 10_000

# About how many policies it takes to finish what sweeps have begun.
_POLICIES_TO_FINISH = 10

# Without a discount nothing says when sweeps will settle, so `value_iteration` limits them.
_MAX_UNDISCOUNTED_SWEEPS = 1000


class ConvergenceWarning(UserWarning):
    """A result's `error_bound` is greater than the `tol` that was asked for."""


@dataclass(frozen=True, eq=False)
class Solution:
    """What a solver found.

    Attributes
    ----------
    values : ndarray of shape (S,)
    q : ndarray of shape (S, A)
        -inf where an action is unavailable.
    policy : ndarray of shape (S,)
        The number of a best action.
    iterations : int
        Sweeps over the states, plus policies evaluated.
    error_bound : float
        No entry of `values` or `q` is further than this from the optimum, except that an entry of
        `q` which dwarfs the values is also rounded at its own size.
    """

    values: np.ndarray
    q: np.ndarray
    policy: np.ndarray
    iterations: int
    error_bound: float


def solve(m: MDP, tol: float = 1e-6, *, n_jobs: int | None = None) -> Solution:
    """Solve to within `tol` by the fastest method at hand.

    That is value iteration while it converges briskly; then Gauss-Seidel modified policy
    iteration with extrapolation; and policy iteration if even that is slow. Where each state leads
    only to nearby numbers, as in a queue, policy iteration comes first.
    """
    problem = check_arguments(m, n_jobs, tol=tol)
    return _reported(m, tol, partial(solved, problem, tol, n_jobs))


def value_iteration(
    m: MDP,
    tol: float = 1e-6,
    asynchronous: bool = False,
    *,
    max_iter: int = 1_000_000,
    n_jobs: int | None = None,
) -> Solution:
    """Sweep until the values are within `tol`, or warn after `max_iter` sweeps.

    `asynchronous` sweeps update one vector in place, so that their last digits depend on the
    threads' timing. With a discount of 1, sweeps prove nothing, and policy iteration finishes.
    """
    problem = check_arguments(m, n_jobs, tol=tol, max_iter=max_iter)
    max_iter = int(max_iter)
    how: dict[str, Any] = {"tol": tol, "in_place": bool(asynchronous), "n_jobs": n_jobs}
    if problem.discount < 1:
        return _reported(m, tol, partial(_iterated, problem, max_iter=max_iter, **how), max_iter)
    estimate = partial(_undiscounted_sweeps, sweeps=min(max_iter, _MAX_UNDISCOUNTED_SWEEPS), **how)
    return _reported(m, tol, partial(_episodic.solve, problem, estimate, _MAX_POLICIES, n_jobs))


def policy_iteration(
    m: MDP, tol: float = 1e-6, *, max_iter: int = _MAX_POLICIES, n_jobs: int | None = None
) -> Solution:
    """Evaluate a policy as exactly as rounding allows, and improve it, until it stays the same.

    It warns if the error may then exceed `tol`.
    """
    problem = check_arguments(m, n_jobs, tol=tol, max_iter=max_iter)
    return _reported(m, tol, partial(by_policies, problem, max_iter, n_jobs), max_iter)


def solved(problem: Problem, tol: float, n_jobs: int | None) -> Answer:
    if problem.discount == 1:
        return _episodic.solve(problem, partial(_swept, n_jobs=n_jobs), _MAX_POLICIES, n_jobs)
    if problem.band:
        return _in_turns(problem, tol, n_jobs)
    # An action's value averages its successors', so it seldom moves by the whole range of their
    # changes. The first attempt counts on that, and weighs fewer actions again.
    daring = 1 / (1 + math.sqrt(problem.rows.size / len(problem.rewards)))
    goal, start, sweeps = tol * (1 - problem.contraction[1]), None, 0
    for caution in daring, 1.0:
        values, more = _swept(problem, n_jobs, goal, start, caution)
        answer = certified(problem, back_up(problem, values, n_jobs), sweeps + more + 1)
        if answer.error_bound <= tol:
            return answer
        start, sweeps = answer.values, answer.iterations
    outcome = iterate_policies(problem, answer.policy, answer.values, _MAX_POLICIES, n_jobs)
    polished = certified(problem, outcome.backup, answer.iterations + outcome.iterations)
    return min(answer, polished, key=lambda answer: answer.error_bound)


def _in_turns(problem: Problem, tol: float, n_jobs: int | None) -> Answer:
    """Where policies are cheap to evaluate, a few mostly do. But along a corridor each may bring
    good news only one state further, which sweeps do at once. So the two take ever longer turns."""
    backup, done = back_up(problem, problem.survey.best_rewards, n_jobs), 1
    for turn in count():
        policies = _MAX_POLICIES if problem.n_states <= TINY else 3 << turn
        outcome = iterate_policies(problem, backup.policy, backup.values, policies, n_jobs)
        answer = certified(problem, outcome.backup, done := done + outcome.iterations)
        if answer.error_bound <= tol or outcome.iterations < policies or policies >= _MAX_POLICIES:
            break
        accelerator = Accelerator(problem, answer.values, 0.0, n_jobs)
        accelerator.run(2 << turn)
        backup, done = (
            back_up(problem, accelerator.values, n_jobs),
            done + accelerator.sweeper.sweeps,
        )
    return answer


def by_policies(problem: Problem, max_iter: int, n_jobs: int | None) -> Answer:
    if problem.discount == 1:
        return _episodic.solve(problem, None, max_iter, n_jobs)
    start = back_up(problem, np.zeros(problem.n_states), n_jobs)
    outcome = iterate_policies(problem, start.policy, start.values, max_iter, n_jobs)
    return certified(problem, outcome.backup, outcome.iterations)


def _swept(
    problem: Problem,
    n_jobs: int | None,
    goal: float = 0.0,
    start: np.ndarray | None = None,
    caution: float = 1.0,
) -> tuple[np.ndarray, int]:
    start = problem.survey.best_rewards if start is None else start
    accelerator = Accelerator(problem, start, goal, n_jobs, caution)

    def chain() -> Problem:
        return problem.following(back_up(problem, accelerator.values, n_jobs).policy)

    sweep_while_it_pays(accelerator, chain, _POLICIES_TO_FINISH)
    return accelerator.values, accelerator.sweeper.sweeps


def _iterated(
    problem: Problem, tol: float, in_place: bool, max_iter: int, n_jobs: int | None
) -> Answer:
    sweeper = Sweeper(problem, problem.survey.best_rewards, n_jobs)
    rate, width, stalled = problem.contraction[1], math.inf, 0
    while (left := max_iter - 1 - sweeper.sweeps) > 0:  # the certificate's sweep is the last
        noise = problem.rounding(sweeper.values)
        goal = max(tol * (1 - rate) - 2 * noise, noise / 8)
        sweeps = min(left, sweeper.most_per_call, max(sweeper.sweeps, 64))
        lower, upper = sweeper.iterate(sweeps, goal, in_place)
        # In exact arithmetic, the width would have fallen by a factor e in 1 / (1 - rate) sweeps.
        stalled = 0 if upper - lower < width else stalled + sweeps
        width = min(width, upper - lower)
        if not upper - lower > goal or (stalled and stalled * (1 - rate) > 1):
            answer = certified(
                problem, back_up(problem, sweeper.values, n_jobs), sweeper.sweeps + 1
            )
            if answer.error_bound <= tol or not in_place:
                return answer
            in_place = False  # racing threads may have passed over a better action
            sweeper.restart(answer.values)
    return certified(problem, back_up(problem, sweeper.values, n_jobs), sweeper.sweeps + 1)


def _undiscounted_sweeps(
    problem: Problem, tol: float, in_place: bool, sweeps: int, n_jobs: int | None
) -> tuple[np.ndarray, int]:
    sweeper = Sweeper(problem, problem.survey.best_rewards, n_jobs)
    while (left := sweeps - sweeper.sweeps) > 0:
        lower, upper = sweeper.iterate(min(left, sweeper.most_per_call), tol, in_place)
        if upper - lower <= tol:
            return sweeper.values, sweeper.sweeps
    values, more = _swept(problem, n_jobs, start=sweeper.values)
    return values, sweeper.sweeps + more


def _reported(
    m: MDP, tol: float, method: Callable[[], Answer], max_iter: int | None = None
) -> Solution:
    values, q, rows, iterations, bound = vouched(m, tol, method, max_iter, stacklevel=4)
    policy = rows - np.arange(m.n_states) * m.n_actions
    return Solution(values, q.reshape(m.n_states, m.n_actions), policy, iterations, bound)


def vouched(
    m: MDP, tol: float, method: Callable[[], Answer], max_iter: int | None, stacklevel: int
) -> Answer:
    """The method's answer, with a warning if it may be less exact than `tol`."""
    excess = m._planned.survey.most_mass - 1
    if m.discount < 1 <= m._planned.contraction[1]:
        raise ValueError(
            f"discount={m.discount!r} cannot be told from 1 when probabilities are rounded, and "
            f"sum to as much as {1 + excess!r}. Use a smaller discount, or 1 if episodes end."
        )
    try:
        answer = method()
    except Unbounded as error:
        cause = "rewards can be collected there for ever"
        if error.sign < 0:
            cause = "the episode never ends from there, and the rewards never stop"
        raise ValueError(
            f"With a discount of 1, the value of {m._states.describe(error.state)} is unbounded or "
            f"undefined: {cause}. Use a smaller discount, or give the episode a way to end."
        ) from None
    if answer.error_bound > tol:
        cure = "Rounding allows no better for values of this size and horizon; raise tol."
        if answer.iterations == max_iter:
            cure = f"It stopped at max_iter={max_iter}; raise that, or use mdp.solve."
        elif answer.error_bound == math.inf:
            cure = (
                "The rewards of some cycle cancel, or episodes are too long to count; "
                "use a smaller discount."
            )
            if excess > m._planned.rounding(np.ones(1)):
                cure += f" Rows also sum to as much as {1 + excess!r}; rescale them in float64."
        message = f"The error bound is {answer.error_bound:.3g}, which exceeds tol={tol:g}. {cure}"
        warnings.warn(message, ConvergenceWarning, stacklevel)
    return answer
