"""Names that are numbers are never taken for positions, nor positions for names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastml import mdp, plot, rl


def staying(actions, states=None):
    """Two states in which action number a is worth 10 (a + 1)."""
    stay = np.eye(2)[:, None].repeat(len(actions), 1)
    rewards = [np.arange(1, len(actions) + 1)] * 2
    return mdp.MDP(stay, rewards, 0.9, states=states, actions=actions)


@pytest.mark.parametrize("form", [list, tuple, pd.Series, np.ndarray.tolist, np.float64])
@pytest.mark.parametrize("actions", [[1, 2, 3], [2, 0, 1], [1.0, 2.0, 3.0]])
@pytest.mark.parametrize("use", [mdp.evaluate_policy, mdp.simulate])
def test_a_policy_with_two_readings_is_refused(form, actions, use):
    m = staying(actions)
    with pytest.raises(ValueError, match="action of that name or action number 2"):
        use(m, form(mdp.solve(m).policy))


@pytest.mark.parametrize(
    ("actions", "policy", "values"),
    [
        ([1, 2, 3], np.array([2, 2]), [30, 30]),
        ([1, 2, 3], {0: 2, 1: 2}, [20, 20]),
        ([1, 2, 3], [3, 2], [30, 20]),
        ([1, 2, 3], [0, 2], [10, 30]),
        ([0, 1, 2], [2, 1], [30, 20]),
        ([0, 1, 5], [1, 0], [20, 10]),
        ([10, 20, 30], [2, 1], [30, 20]),
        ([True, False], [True, False], [10, 20]),
        ([0.5, 1.0, 2.0], [1.0, 1.0], [20, 20]),
    ],
)
def test_a_policy_with_one_reading(actions, policy, values):
    assert_allclose(mdp.evaluate_policy(staying(actions), policy), values)


def test_an_agent_predicts_names_and_keeps_numbers():
    m = staying([3, 1, 2], states=[1, 0])
    agent = rl.QLearning(random_state=0).fit(m, 20_000, max_steps=10)
    for policy in agent.policy_, agent.predict(list(m.states)):
        assert_allclose(mdp.evaluate_policy(m, policy), [30, 30])


def test_start_and_terminal_go_by_name_in_any_form():
    for one in 1, np.int64(1), np.array(1):
        m = mdp.MDP(np.eye(3)[:, None], [0] * 3, 0.9, None, np.array([2]), one, states=[1, 2, 3])
        assert (m.start.tolist(), m.terminal.tolist()) == ([1, 0, 0], [False, True, False])


def test_an_agent_from_a_log_is_drawn_by_its_names():
    from matplotlib.figure import Figure

    m = mdp.MDP(np.eye(2)[:, None].repeat(2, 1), [0, 0], 0, states="ba", actions=["up", "down"])
    log = [("b", "up", 5, "b"), ("b", "down", 0, "b"), ("a", "up", 0, "a"), ("a", "down", 1, "a")]
    agent = rl.ModelBased(discount=0).fit_log(log)
    ax = plot.grid_world(m, agent, shape=(1, 2), ax=Figure().subplots())
    assert_allclose(ax.images[0].get_array(), [[5, 1]])
    assert np.sign(ax.collections[0].V).tolist() == [-1, 1]
