import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from fastml import mdp
from tests.mdp.problems import Tables


def connected(seed, states, actions, successors):
    """The first action may also step round a ring, so that every state can reach every other."""
    tables = Tables.random(seed, states, actions, successors, terminals=0)
    tables.P[:, 0] = 0.5 * tables.P[:, 0] + 0.5 * np.roll(np.eye(states), 1, axis=1)
    return tables


def gain_by_linear_programming(tables):
    """The least g for which some h has g + h(s) >= r(s, a) + P h."""
    states, actions = np.nonzero(np.isfinite(tables.R))
    slopes = np.c_[-np.ones(len(states)), tables.P[states, actions] - np.eye(len(tables.R))[states]]
    cost = np.r_[1, np.zeros(len(tables.R))]
    return linprog(cost, slopes, -tables.R[states, actions], bounds=(None, None)).fun


def earned(tables, policy):
    """From each state, by the limit of the lazy chain's powers."""
    states = np.arange(len(policy))
    limit = (tables.P[states, policy] + np.eye(len(policy))) / 2
    for _ in range(60):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit @ tables.R[states, policy]


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_the_gain_is_the_linear_programmes(seed, states, actions, successors, sparse):
    tables = connected(seed, states, actions, successors)
    found = mdp.average_reward(tables.model(0.5, sparse), 1e-9)
    assert found.error_bound <= 1e-9
    assert found.gain == pytest.approx(gain_by_linear_programming(tables), abs=1e-7)
    assert_allclose(earned(tables, found.policy), found.gain, rtol=0, atol=1e-9)
    assert_allclose(found.q, tables.R - found.gain + tables.P @ found.values, atol=1e-12)
    assert_allclose(found.q.max(axis=1), found.values, rtol=0, atol=1e-9)
    assert found.values[0] == 0


@pytest.mark.parametrize("tol", [1, 1e-2, 1e-5])
def test_the_bound_holds_when_it_stops_early(tol):
    tables = connected(0, 400, 3, 5)
    found = mdp.average_reward(tables.model(1), tol)
    assert abs(found.gain - gain_by_linear_programming(tables)) <= found.error_bound + 1e-9 < tol
    assert abs(earned(tables, found.policy) - found.gain).max() <= found.error_bound


@pytest.mark.parametrize("states", [2, 7, 3000])
def test_a_periodic_cycle(states):
    rewards = np.random.default_rng(0).normal(size=states)
    cycle = sp.eye_array(states, k=1) + sp.eye_array(states, k=1 - states)
    found = mdp.average_reward(mdp.MDP(cycle, rewards, 0.9), 1e-8)
    assert abs(found.gain - rewards.mean()) <= found.error_bound <= 1e-8
    assert_allclose(found.values[1:], np.cumsum(rewards.mean() - rewards)[:-1], atol=states * 1e-8)


@pytest.mark.parametrize("chance", [1e-3, 1e-7])
def test_two_states_that_seldom_swap(chance):
    P = [[[1 - chance, chance]], [[3 * chance, 1 - 3 * chance]]]
    found = mdp.average_reward(mdp.MDP(P, [1, 0], 1))
    assert abs(found.gain - 0.75) <= found.error_bound <= 1e-6


def test_a_queue_has_its_closed_form():
    """It grows with chance 0.3 and shrinks with 0.4, so its mean length is 3."""
    staying = np.r_[0.7, np.full(998, 0.3), 0.6]
    P = sp.diags_array([np.full(999, 0.4), staying, np.full(999, 0.3)], offsets=[-1, 0, 1])
    found = mdp.average_reward(mdp.MDP(P, -np.arange(1000), 1))
    assert abs(found.gain + 3) <= found.error_bound <= 1e-6


@pytest.mark.parametrize("sparse", [False, True])
def test_rounded_rows_count_as_summing_to_one(sparse):
    tables = connected(1, 300, 3, 9)
    rounded = tables._replace(P=np.float32(tables.P))
    found = mdp.average_reward(rounded.model(0.9, sparse), 1e-10)
    exact = tables._replace(P=rounded.P / rounded.P.sum(axis=2, keepdims=True, dtype=float))
    assert_allclose(earned(exact, found.policy), found.gain, rtol=0, atol=1e-10)


def test_it_pays_any_price_once_for_a_better_mean():
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    found = mdp.average_reward(mdp.MDP(P, [[1, -1e5], [1.01, 1.01]], 0.5))
    assert found.gain == pytest.approx(1.01, abs=1e-6)
    assert found.policy[0] == 1


def test_the_same_bits_on_any_number_of_threads():
    rng, states = np.random.default_rng(0), 40_000
    entries = np.full(8 * states, 0.25), rng.integers(states, size=8 * states)
    P = sp.csr_array((*entries, np.arange(0, 8 * states + 1, 4)), (2 * states, states))
    m = mdp.MDP(P, rng.random((states, 2)), 1)
    one, many = (mdp.average_reward(m, n_jobs=n_jobs) for n_jobs in (1, 5))
    assert one.error_bound <= 1e-6
    assert_array_equal(one.q, many.q)


def test_a_gain_that_depends_on_the_start_is_refused():
    P = np.array([[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]])
    with pytest.raises(ValueError, match="at least 2 from state 'b', and at most 1 from state 'c'"):
        mdp.average_reward(mdp.MDP(P, [0, 2, 1], 1, states="abc"))
    assert mdp.average_reward(mdp.MDP(P, [0, 2, 2], 1)).gain == pytest.approx(2, abs=1e-6)


def test_an_ending_is_refused():
    with pytest.raises(ValueError, match="episode can end in state"):
        mdp.average_reward(mdp.grid_world("S . +"))


def test_a_tolerance_below_rounding_warns():
    with pytest.warns(mdp.ConvergenceWarning, match="exceeds tol=1e-20"):
        found = mdp.average_reward(connected(0, 9, 2, 3).model(1), 1e-20)
    assert found.error_bound < 1e-12
