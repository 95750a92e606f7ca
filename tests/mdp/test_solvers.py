import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml import mdp
from fastml.bench.inputs import Source
from fastml.bench.planning import Grid, Queue, Random
from fastml.mdp import _sweeps
from tests.mdp.problems import SOLVERS, Tables

every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


def assert_certified(solution, values, q, tol=1e-6):
    available = q > -np.inf
    assert abs(solution.values - values).max() <= solution.error_bound <= tol
    assert abs(solution.q[available] - q[available]).max() <= solution.error_bound
    assert (solution.q[~available] == -np.inf).all()
    assert (q[np.arange(len(q)), solution.policy] >= values - 2 * tol).all()


@every_solver
def test_russell_and_norvigs_world(solver):
    world = mdp.grid_world(["...+", ".#.-", "S..."])
    solution = solver(world)
    assert_allclose(solution.values[:4], [0.812, 0.868, 0.918, 1], atol=5e-4)
    assert [world.actions[a] for a in solution.policy[7:]] == ["up", "left", "left", "left"]
    assert solution.error_bound < 1e-9


@every_solver
@pytest.mark.parametrize("form", [np.array, lambda P: [sp.csr_matrix(block) for block in P]])
def test_forest_management(solver, form):
    P = [[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]
    m = mdp.MDP.from_toolbox(form(P), [[0, 0], [0, 1], [4, 2]], 0.9)
    assert_allclose(solver(m).values, [26.244, 29.484, 33.484], rtol=0, atol=1e-6)


@every_solver
def test_the_values_are_right_and_not_only_the_policy(solver):
    solution = solver(mdp.MDP([[[0.75, 0.25]], [[0.25, 0.75]]], [1, 3], 0.9))
    assert_allclose(solution.values, [18.1818, 21.8182], rtol=0, atol=5e-5)
    discount = Fraction(0.9)
    for value, sign in zip(solution.values, (-1, 1), strict=True):
        exact = 2 / (1 - discount) + sign / (1 - discount / 2)
        assert abs(Fraction(value) - exact) <= solution.error_bound


@every_solver
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 5), st.integers(1, 30)),
    discount=st.sampled_from([0, 0.5, 0.9, 0.99, 0.999]),
    tol=st.sampled_from([1, 1e-3, 1e-7]),
    terminals=st.sampled_from([0, 0.1, 1]),
    sparse=st.booleans(),
)
def test_the_error_never_exceeds_the_bound(solver, seed, shape, discount, tol, terminals, sparse):
    tables = Tables.random(seed, *shape, terminals=terminals)
    assert_certified(solver(tables.model(discount, sparse), tol), *tables.optimum(discount), tol)


@every_solver
@pytest.mark.parametrize(("reach", "discount"), [(None, 0.99), (2, 0.99), (1, 0.999)])
def test_larger_problems_on_threads(solver, reach, discount, eager_threads, monkeypatch):
    monkeypatch.setattr(_sweeps, "_LEAST_BLOCK_WORK", 100)
    tables = Tables.random(0, 301, 3, 4, reach, terminals=0.005)
    assert_certified(solver(tables.model(discount), n_jobs=2), *tables.optimum(discount))


@every_solver
def test_without_room_for_the_best_rows(solver, monkeypatch):
    monkeypatch.setattr(_sweeps, "_SMALL_BYTES", 0)
    tables = Tables.random(1, 250, 2, 4, reach=3, terminals=0)
    assert_certified(solver(tables.model(0.99)), *tables.optimum(0.99))


@every_solver
@given(seed=st.integers(0, 2**32), states=st.integers(2, 30), actions=st.integers(1, 4))
def test_episodic_problems(solver, seed, states, actions):
    P, R, terminal = Tables.random(seed, states, actions, 3)
    terminal[0] = True
    P[:, 0] *= 0.9  # the first action always ends some time; the others may circle, at a cost
    P[:, 0, 0] += 0.1
    tables = Tables(P, np.where(terminal[:, None], R, -abs(R) - 0.01), terminal)
    assert_certified(solver(tables.model(1)), *tables.optimum(1))


@every_solver
def test_a_small_residual_is_not_mistaken_for_convergence(solver):
    leaving = 2.0**-24
    m = mdp.MDP([[[1 - leaving, leaving]], [[0, 1]]], [-leaving, 0], 1, terminal=[False, True])
    solution = solver(m)
    assert abs(solution.values[0] + 1) <= solution.error_bound <= 1e-6


@every_solver
def test_free_cycles_are_left_for_the_goal(solver):
    world = mdp.grid_world(["S....", ".###.", "....+"], step_reward=0, slip=0)
    solution = solver(world)
    assert_allclose(solution.values, 1)
    assert mdp.simulate(world, solution, steps=20).returns[0] == 1


@every_solver
@pytest.mark.parametrize(("reward", "cause"), [(1, "collected there for ever"), (-1, "never ends")])
def test_unbounded_values_are_reported(solver, reward, cause):
    m = mdp.MDP(np.eye(2)[:, None], [0, reward], 1, states=["calm", "loop"])
    with pytest.raises(ValueError, match=f"state 'loop' is unbounded .*{cause}"):
        solver(m)


@every_solver
def test_a_cycle_that_gains_on_balance_is_unbounded(solver):
    P = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
    with pytest.raises(ValueError, match="unbounded"):
        solver(mdp.MDP(P, [[3, 0], [-2, 0], [0, 0]], 1, terminal=[2]))


@every_solver
def test_a_cycle_that_cancels_has_no_certificate(solver):
    P = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
    with pytest.warns(mdp.ConvergenceWarning, match="cancel"):
        solution = solver(mdp.MDP(P, [[1, 0], [-1, 0], [0, 0]], 1, terminal=[2]))
    assert solution.error_bound == np.inf


def test_stopping_short_warns_and_the_bound_still_holds():
    tables = Tables.random(0, 30, 3, 2, reach=1, terminals=0)
    with pytest.warns(mdp.ConvergenceWarning, match="max_iter=5"):
        solution = mdp.value_iteration(tables.model(0.99), max_iter=5)
    assert 1e-6 < abs(solution.values - tables.optimum(0.99)[0]).max() <= solution.error_bound


@every_solver
def test_a_tolerance_below_rounding_warns(solver):
    with pytest.warns(mdp.ConvergenceWarning, match="raise tol"):
        solver(Tables.random(0, 10, 2, 3).model(0.99), 1e-18)


@every_solver
def test_overflow(solver):
    with pytest.raises(FloatingPointError, match="overflow"):
        solver(mdp.MDP([[[1]]], [1e308], 0.99))


@pytest.mark.parametrize("solver", [mdp.solve, mdp.value_iteration, mdp.policy_iteration])
@pytest.mark.parametrize("load", [Random(3000, 3, 5), Grid(60, discount=0.97), Queue(2000, 0.99)])
def test_same_bits_on_any_number_of_threads(solver, load, eager_threads, monkeypatch):
    monkeypatch.setattr(_sweeps, "_LEAST_BLOCK_WORK", 10_000)
    data = load(Source())
    one, *others = (solver(mdp.MDP(data.P, data.R, data.discount), n_jobs=n) for n in (1, 2, 3))
    for other in others:
        assert_array_equal(other.q, one.q)


@given(seed=st.integers(0, 2**32), discount=st.sampled_from([0.7, 1]), horizon=st.integers(0, 6))
def test_finite_horizon(seed, discount, horizon):
    tables = Tables.random(seed, 9, 3, 4)
    last = np.random.default_rng(seed).normal(size=9) if seed % 2 else None
    m, values = tables.model(discount), np.zeros(9) if last is None else last
    solution = mdp.finite_horizon(m, horizon, last)
    assert solution.values.shape == (horizon + 1, 9)
    for h in range(1, horizon + 1):
        q = tables.R + discount * tables.going @ values
        values = q.max(axis=1)
        assert_allclose(solution.q[h], q, atol=1e-12)
        assert_array_equal(solution.policy[h], q.argmax(axis=1))
    assert_allclose(solution.values[horizon], values, atol=1e-12)
    evaluated = mdp.evaluate_policy(m, solution, horizon, terminal_values=last)
    assert_allclose(evaluated, values, atol=1e-12)


def test_terminal_values_go_by_name():
    pd = pytest.importorskip("pandas")
    m = mdp.MDP([[[0, 1]], [[1, 0]]], [1, 2], 0.5, states=["a", "b"])
    for last in [0, 8], {"b": 8}, pd.Series({"b": 8, "a": 0}):
        assert mdp.finite_horizon(m, 1, last).values.tolist() == [[0, 8], [5, 2]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: mdp.solve(m, 0), ValueError, "tol=0"),
        (lambda m: mdp.solve(m, np.nan), ValueError, "tol=nan"),
        (lambda m: mdp.solve(m.rewards), TypeError, "must be an MDP"),
        (lambda m: mdp.finite_horizon(m, -1), ValueError, "horizon=-1"),
        (lambda m: mdp.finite_horizon(m, 1, [[1]]), ValueError, "terminal_values has shape"),
        (lambda m: mdp.finite_horizon(m, 1, {0: np.nan}), ValueError, "has nan for state"),
        (lambda m: mdp.finite_horizon(m, 2.5), TypeError, "horizon=2.5"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(mdp.grid_world(".+"))


def test_scikit_learn_is_not_imported():
    code = "from fastml.mdp import *; import sys; solve(grid_world('.+')); print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
