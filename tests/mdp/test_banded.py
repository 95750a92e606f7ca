"""Problems in which every state leads only to states with nearby numbers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastml import mdp
from fastml.reference.mdp import bellman


def banded(states, down, up, seed, actions=3):
    rng, moves = np.random.default_rng(seed), np.subtract.outer(*[np.arange(states)] * 2)
    P = rng.random((states, actions, states)) * ((moves <= down) & (-moves <= up))[:, None]
    return P / P.sum(2, keepdims=True), rng.normal(size=(states, actions))


@pytest.mark.kernel
@given(st.integers(1, 150), st.integers(0, 18), st.integers(0, 18), st.integers(0, 99))
def test_a_policys_values_and_the_optimum(states, down, up, seed):
    (P, R), every = banded(states, down, up, seed), np.arange(states)
    model = mdp.MDP(sp.csr_array(P.reshape(-1, states)), R, 0.999, terminal=[states // 2])
    P[states // 2] = 0
    solution = mdp.solve(model)
    exact = bellman.policy_values(P[every, solution.policy], R[every, solution.policy], 0.999)
    assert_allclose(mdp.evaluate_policy(model, solution), exact, atol=1e-9)
    assert abs(solution.values - exact).max() <= solution.error_bound + 1e-10 < 2e-6
    assert_allclose((R + 0.999 * P @ exact).max(1), exact, atol=1e-6)


def test_a_corridor_takes_few_policies():
    states = np.arange(20_000)
    following = np.clip(states[:, None] + [-1, 1], 0, states[-1]).ravel()
    P = sp.csr_array((np.ones(len(following)), (np.arange(len(following)), following)))
    solution = mdp.solve(mdp.MDP(P, 1.0 * (states == states[-1]), 0.9999))
    assert_allclose(solution.values, 0.9999 ** states[::-1] / (1 - 0.9999), atol=1e-6)
    assert solution.iterations < 100
