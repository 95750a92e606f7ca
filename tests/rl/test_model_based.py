import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastml import mdp, rl
from fastml.reference.rl import model_based as twin
from fastml.rl import ModelBased, model_based
from fastml.rl._environments import open_environment
from fastml.runtime.streams import draw, key_from
from tests.checks import peak_bytes
from tests.rl.environments import Still, random_mdp


@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 4)),
    rows=st.integers(1, 150),
    smoothing=st.sampled_from([0, 0.01, 1, 5]),
    discount=st.sampled_from([0, 0.5, 0.99]),
    unseen_reward=st.sampled_from([0, -3]),
    seed=st.integers(0, 99),
)
def test_a_log_gives_the_plan_of_the_dense_model(
    shape, rows, smoothing, discount, unseen_reward, seed
):
    rng, (S, A) = np.random.default_rng(seed), shape
    states, actions, following = (rng.integers(n, size=rows) for n in (S, A, S))
    columns = states, actions, rng.normal(size=rows), following, rng.random(rows) < 0.2
    agent = ModelBased(discount, smoothing=smoothing, unseen_reward=unseen_reward)
    agent.fit_log(*columns, n_states=S, n_actions=A)
    T, R = twin.estimate(list(zip(*columns, strict=True)), shape, smoothing, unseen_reward)
    q = twin.plan(T, R, discount)
    assert abs(agent.q_ - q).max() <= agent.error_bound_ + 1e-10 < 1e-5
    np.testing.assert_allclose(q[np.arange(S), agent.policy_], q.max(axis=1), atol=1e-5)


def test_the_default_estimate_adds_one_to_each_count():
    log = [(0, 0, 1.0, 1), (0, 0, 2.0, 1), (0, 0, 6.0, 2), (1, 1, 5.0, 0)]
    agent = ModelBased().fit_log(log)
    np.testing.assert_allclose(agent.transition_probabilities(0, 0), [1 / 6, 3 / 6, 2 / 6])
    np.testing.assert_allclose(agent.transition_probabilities(2, 1), 1 / 3)
    assert agent.rewards_.tolist() == [[3, 0], [0, 5], [0, 0]]
    agent.set_params(smoothing=0).fit_log(log)
    np.testing.assert_allclose(agent.transition_probabilities(0, 0), [0, 2 / 3, 1 / 3])


def test_interaction_matches_its_twin(monkeypatch):
    monkeypatch.setattr(model_based, "MIN_STEPS_PER_PLAN", 400)
    m, key = random_mdp(0), key_from(5)
    agent = ModelBased(epsilon=0.3, smoothing=1, random_state=5).fit(m, 400, max_steps=6)
    world, q = open_environment(m, 6).instance(), np.where(m.available, 0, -np.inf)
    log = twin.explore(world, draw(key, 0), 400, q, lambda t: 0.3, draw(key, 1))
    logged = clone(agent).fit_log(log, env=m)
    assert (agent.transition_counts_ != logged.transition_counts_).nnz == 0
    T, R = twin.estimate(log, q.shape, 1)
    np.testing.assert_allclose(agent.q_, twin.plan(T, R + q, m.discount), atol=1e-5)


def test_it_approaches_the_true_values():
    m = random_mdp(1)
    agent = ModelBased(random_state=0).fit(m, 500_000)
    np.testing.assert_allclose(agent.q_, mdp.solve(m).q, atol=0.1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: TimeLimit(Still(), 5),
        lambda: mdp.MDP(np.ones((1, 1, 1)), [1.0], 0.9),
        lambda: rl.CompiledEnv(lambda rng: 0, lambda s, a, rng: (0, 1.0, False), 1, 1),
    ],
)
def test_a_time_limit_is_not_an_ending(make):
    agent = ModelBased(0.9).fit(make(), 500, max_steps=5)
    assert agent.q_[0, 0] == pytest.approx(10, abs=1e-5)
    assert agent.returns_.tolist() == [5] * 100


@pytest.mark.parametrize(
    ("name", "least"), [("FrozenLake-v1", 0.7), ("CliffWalking-v1", -13), ("Taxi-v4", 7.5)]
)
def test_a_fading_correction_learns_the_toy_tasks(name, least):
    m = mdp.MDP.from_gymnasium(gym.make(name), 0.99)
    agent = ModelBased(smoothing="auto", random_state=0).fit(m)
    assert rl.evaluate(agent, m, 2000, 0).mean() >= least


def test_discount_of_one():
    agent = ModelBased(1, smoothing=0, random_state=0).fit(gym.make("CliffWalking-v1"), 10_000)
    assert agent.q_[36].max() == pytest.approx(-13, abs=1e-3)


def test_memory_follows_the_transitions_seen():
    rng, states = np.random.default_rng(0), 1_000_000
    log = rng.integers(states, size=500), rng.integers(2, size=500), rng.random(500)
    log += (rng.integers(states, size=500),)
    agent = ModelBased(0.9, smoothing=1).fit_log(*log, n_states=states)  # compiles
    assert peak_bytes(lambda: agent.fit_log(*log, n_states=states)) < 10 * agent.q_.nbytes
    state, action, reward, _ = (column[0] for column in log)
    future = agent.transition_probabilities(state, action) @ agent.q_.max(axis=1)
    assert agent.q_[state, action] == pytest.approx(reward + 0.9 * future, abs=1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_rewards_of_any_size(scale):
    agent = ModelBased(0.9).fit_log([(0, 0, scale, 0), (0, 1, 2 * scale, 0)])
    np.testing.assert_allclose(agent.q_, [[19 * scale, 20 * scale]], rtol=1e-6)


def test_a_frame_of_names():
    rows = [("worn", "run", 1, "worn"), ("worn", "fix", -1, "new"), ("new", "run", 5, "new")]
    frame = pd.DataFrame(rows * 20, columns=["state", "action", "reward", "next_state"])
    agent = pickle.loads(pickle.dumps(ModelBased(unseen_reward=-9).fit_log(frame.iloc[:, ::-1])))
    assert agent.predict(["worn", "new"]).tolist() == ["fix", "run"]
    np.testing.assert_allclose(agent.transition_probabilities("worn", "fix"), [21 / 22, 1 / 22])


def test_the_clock_changes_nothing(monkeypatch):
    first = ModelBased(random_state=0).fit(random_mdp(2), 5000)
    monkeypatch.setattr("fastml.runtime.cost.LONGEST_CALL", 1e-4)
    np.testing.assert_array_equal(clone(first).fit(random_mdp(2), 5000).q_, first.q_)


def test_a_failed_fit_changes_nothing():
    agent = ModelBased().fit_log([(0, 0, 1.0, 0)])
    before = pickle.dumps(agent)
    with pytest.raises(ValueError, match="needs discrete observations"):
        agent.fit(gym.make("CartPole-v1"))
    with pytest.raises(FloatingPointError, match="Scale"):
        agent.fit_log([(0, 0, 1e308, 1)] * 2)
    with pytest.raises(ValueError, match="too many"):
        agent.fit_log([(0, 0, 1.0, 3 * 10**9)])
    assert pickle.dumps(agent) == before


def test_bad_input():
    with pytest.raises(ValueError, match="smoothing"):
        ModelBased(smoothing=-1).fit(random_mdp(0))
    with pytest.raises(ValueError, match="estimated model has unbounded values"):
        ModelBased(1).fit_log([(0, 0, 1.0, 0)])
    with pytest.raises(NotFittedError):
        ModelBased().transition_probabilities(0, 0)
    with pytest.raises(ValueError, match="one state and one action"):
        ModelBased().fit_log([(0, 0, 1.0, 1)]).transition_probabilities([0, 1], 0)


def test_an_action_named_by_text_and_a_number():
    actions = [("go", 1), ("go", 2)]
    m = mdp.MDP([np.eye(2)] * 2, np.eye(2), 0.9, states="ab", actions=actions)
    agent = ModelBased(smoothing=0, random_state=0).fit(m, 500)
    assert [agent.transition_probabilities("a", a).tolist() for a in actions] == [[1, 0], [0, 1]]
