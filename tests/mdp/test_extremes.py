"""The bound at the limits of floating point, against exact fractions."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from gymnasium.spaces import Discrete

from fastml import mdp
from tests.mdp.problems import SOLVERS

every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)

# A bet whose mean rounds to 0, but is about 0.03.
CHANCES, STAKES = [0.1, 0.9], [9e15, -1e15]
MEAN = sum(Fraction(chance) * int(stake) for chance, stake in zip(CHANCES, STAKES, strict=True))


def error(value, exact):
    return abs(Fraction(value) - exact)


@every_solver
@pytest.mark.parametrize("discount", [0.7, 1])
def test_rewards_that_underflow(solver, discount):
    m = mdp.MDP([[[0.375, 0.625]], [[0, 1]]], [-1e-320, 0], discount, terminal=[1])
    solution, exact = solver(m), Fraction(-1e-320) / (1 - Fraction(discount) * Fraction(3, 8))
    assert 0 < error(solution.values[0], exact) <= solution.error_bound < 1e-300


@every_solver
@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_rewards_by_transition_that_cancel(solver, discount, form):
    P, R = form([[0, *CHANCES], [0, 1, 0], [0, 0, 1]]), [[0, *STAKES], [0] * 3, [0] * 3]
    m = mdp.MDP(P, R, discount, terminal=[1, 2])
    with pytest.warns(mdp.ConvergenceWarning, match="Rounding"):
        solution = solver(m)
    assert 0 < error(solution.values[0], MEAN) <= solution.error_bound < 100
    plan = mdp.finite_horizon(m, 2)
    assert error(plan.values[2, 0], MEAN) <= plan.error_bound


def test_outcomes_that_cancel():
    table = [[[(chance, 0, stake, True) for chance, stake in zip(CHANCES, STAKES, strict=True)]]]
    env = SimpleNamespace(observation_space=Discrete(1), action_space=Discrete(1), spec=None)
    env.unwrapped = SimpleNamespace(P=table)
    solution = mdp.solve(mdp.MDP.from_gymnasium(env, 0.9), tol=100)
    assert 0 < error(solution.values[0], MEAN) <= solution.error_bound


def test_a_mixed_policy_whose_rewards_cancel():
    with pytest.warns(mdp.ConvergenceWarning, match="Rounding"):
        mdp.evaluate_policy(mdp.MDP([[[1], [1]]], [STAKES], 0.5), [CHANCES])


@every_solver
@pytest.mark.parametrize("rewards", [[[0.1, -1e15]], [[[0.1], [-1e15]]]])
def test_a_huge_penalty_spoils_only_its_own_last_digits(solver, rewards):
    solution, value = solver(mdp.MDP([[[1], [1]]], rewards, 0.5)), 2 * Fraction(0.1)
    assert error(solution.values[0], value) <= solution.error_bound <= 1e-6
    assert error(solution.q[0, 1], value / 2 - 10**15) <= np.spacing(1e15)


@every_solver
@pytest.mark.parametrize(("dtype", "discount"), [(np.float32, 1 - 1e-8), (float, 1 - 2**-53)])
def test_a_discount_that_rounding_undoes_is_refused(solver, dtype, discount):
    m = mdp.MDP(np.full((3, 3), 1 / 3, dtype), [1, 2, 3], discount)
    with pytest.raises(ValueError, match="cannot be told from 1"):
        solver(m)
    assert mdp.finite_horizon(m, 2).values[2, 0] == pytest.approx(3)


def test_rows_that_gain_more_than_ends_are_named():
    m = mdp.MDP([[[1 + 1e-7, 1e-8]], [[0, 1]]], [-1, 0], 1, terminal=[1])
    with pytest.warns(mdp.ConvergenceWarning, match="sum to as much as 1.0000001"):
        assert mdp.solve(m).error_bound == np.inf
