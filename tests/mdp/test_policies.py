import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml import mdp
from fastml.reference.mdp import simulation
from fastml.runtime.streams import key_from
from tests.mdp.problems import Tables


def uniform(tables):
    available = -np.inf < tables.R
    return available / available.sum(axis=1, keepdims=True)


@given(seed=st.integers(0, 2**32), states=st.sampled_from([1, 7, 230]), sparse=st.booleans())
def test_evaluation_is_the_linear_solve(seed, states, sparse):
    tables = Tables.random(seed, states, 3, 5)
    m, policy = tables.model(0.95, sparse), uniform(tables)
    P = 0.95 * np.einsum("sa,sat->st", policy, tables.going)
    r = (policy * np.nan_to_num(tables.R, neginf=0)).sum(axis=1)
    exact = np.linalg.solve(np.eye(states) - P, r)
    assert_allclose(mdp.evaluate_policy(m, policy), exact, atol=1e-10)
    assert_allclose(mdp.evaluate_policy(m, policy, horizon=2), r + P @ r, atol=1e-12)


def test_policies_by_name():
    world = mdp.grid_world("..+", slip=0)
    for policy in (["right"] * 3, {(0, 0): "right", (0, 1): "right"}, [1, 1, 0]):
        assert_allclose(mdp.evaluate_policy(world, policy), [0.92, 0.96, 1])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([1, 4, 1], r"4 for state \(0, 1\)"),
        ([1, 1], r"shape \(2,\)"),
        (["east"] * 3, "'east', which is no action"),
        ({(0, 0): "right"}, r"no action for state \(0, 1\)"),
        (np.full((3, 4), 0.2), "sum to 0.8"),
        (["left"] * 3, "never ends"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(ValueError, match=message):
        mdp.evaluate_policy(mdp.grid_world("..+", slip=0), policy)


def test_simulated_returns_average_to_the_values():
    tables = Tables.random(0, 12, 3, 4)
    m, policy = tables.model(0.9), uniform(tables)
    returns = mdp.simulate(m, policy, 30, 20_000, random_state=0).returns
    expected = mdp.evaluate_policy(m, policy, horizon=30).mean()
    assert returns.mean() == pytest.approx(expected, abs=4 * returns.std() / 20_000**0.5)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_simulation_agrees_with_its_twin(n_jobs, eager_threads):
    tables = Tables.random(1, 12, 3, 4)
    m, policy = tables.model(0.9), uniform(tables)
    runs = mdp.simulate(m, policy, 15, 7, random_state=5, n_jobs=n_jobs)
    for episode, length in enumerate(runs.lengths):
        seen = [part[episode, :length] for part in (runs.states, runs.actions, runs.rewards)]
        twin = simulation.play(m._simulator(), policy, 15, key_from(5), episode)
        assert_array_equal(np.transpose(seen), twin)
