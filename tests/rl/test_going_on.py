"""`partial_fit`, callbacks and `recover`, for every agent."""

import copy
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastml
from fastml import mdp, rl
from tests.rl.environments import CHOOSERS, Still, random_mdp

AGENTS = CHOOSERS | {"sac": rl.SAC(8, batch_size=8, random_state=0)}


@pytest.fixture(params=AGENTS)
def agent(request):
    return clone(AGENTS[request.param])


@pytest.fixture
def gym_env(agent):
    name = "Pendulum-v1" if isinstance(agent, rl.SAC) else "FrozenLake-v1"
    return gym.make(name, max_episode_steps=30)


@pytest.fixture
def env(agent, gym_env):
    return rl.pendulum(30) if isinstance(agent, rl.SAC) else mdp.MDP.from_gymnasium(gym_env, 0.9)


def learned(agent):
    return agent.network_._weights.flat if hasattr(agent, "network_") else agent.q_, agent.returns_


def test_a_first_partial_fit_is_a_fit_and_a_fit_starts_again(agent, env):
    expected = learned(clone(agent).fit(env, 1500))
    np.testing.assert_equal(learned(agent.partial_fit(env, 1500)), expected)
    np.testing.assert_equal(learned(agent.fit(env, 1500)), expected)


def test_a_saved_agent_goes_on_as_the_original_does(agent, env, tmp_path):
    fastml.save(agent.fit(env, 1500), tmp_path / "agent")
    before, stored, earlier = copy.copy(agent), pickle.dumps(agent), agent.returns_
    agent.partial_fit(env, 1200)
    assert pickle.dumps(before) == stored
    assert agent.n_steps_ == 2700
    assert_array_equal(agent.returns_[: len(earlier)], earlier)
    for twin in fastml.load(tmp_path / "agent"), pickle.loads(stored):
        np.testing.assert_equal(learned(twin.partial_fit(env, 1200)), learned(agent))


@pytest.mark.parametrize("name", CHOOSERS)
def test_short_calls_add_up(name):
    model, agent = random_mdp(1), clone(CHOOSERS[name])
    for _ in range(40):
        agent.partial_fit(model, 1100, max_steps=20)
    q = mdp.solve(model).q
    assert_allclose(q[np.arange(6), agent.policy_], q.max(axis=1), atol=0.25)


def test_short_calls_teach_a_controller():
    agent = rl.SAC((64, 64), random_state=0)
    for _ in range(12):
        agent.partial_fit(rl.pendulum(), 1000)
    assert rl.evaluate(agent, rl.pendulum(), 50, random_state=0).mean() > -200


def test_the_moments_cover_all_calls():
    near, far = (Still(gym.spaces.Box(-9, 9, (1,))) for _ in range(2))
    far.observation = far.observation + 4
    agent = rl.PPO().fit(near, 300).partial_fit(far, 100)
    assert_allclose([agent.observation_mean_, agent.observation_gain_], [[1], [3**-0.5]])


def test_values_keep_their_unit():
    env = gym.wrappers.TimeLimit(Still(rewards=(1e4,)), 5)
    agent = rl.DQN(discount=0.5, random_state=0).fit(env, 4000)
    assert_allclose(agent.partial_fit(env, 20).q_, 2e4, rtol=0.02)


def test_counts_go_on_from_a_log_with_their_endings():
    agent = rl.ModelBased(0.5, smoothing=0).fit_log([(0, 0, 4.0, 0, True)] * 30)
    agent.partial_fit(Still(), 10)
    assert_allclose(agent.q_, (30 * 4 + 10) / 40 / (1 - 0.5 / 4))
    old = fastml.load(Path(__file__).parents[1] / "files" / "version_1" / "ModelBased.fastml")
    del old.spaces_.__dict__["state_names"], old.spaces_.__dict__["action_names"]
    shape = old.spaces_.table_shape()
    with pytest.raises(ValueError, match="did not record which transitions ended"):
        old.partial_fit(mdp.MDP(np.full((*shape, shape[0]), 1 / shape[0]), np.zeros(shape), 0.5))


def test_the_replay_keeps_the_latest_steps_and_may_be_deleted():
    env = rl.CompiledEnv(lambda rng: 0.0, lambda s, a, rng: (s + 1, 0.0, False), 2)
    agent = rl.DQN(4, buffer_size=7, warmup_steps=2).fit(env, 10).partial_fit(env, 3)
    seen = np.roll(agent.replay_["observations"][:, 0], -agent.replay_["oldest"])
    assert_array_equal(seen, [6, 7, 8, 9, 0, 1, 2])
    agent.replay_["actions"] = agent.replay_["actions"] + 2
    with pytest.raises(ValueError, match=r"replay_\[.actions.\] is out of range"):
        agent.partial_fit(env, 3)
    del agent.replay_
    assert agent.partial_fit(env, 5).n_updates_ == 8 + 3 + 3


def test_what_cannot_go_on_is_refused():
    agent = rl.PPO().fit(rl.cart_pole(), 100)
    with pytest.raises(ValueError, match=r"fitted with observations of shape \(4,\)"):
        agent.partial_fit(rl.pendulum())
    with pytest.raises(ValueError, match=r"hidden_layer_sizes.*use fit"):
        agent.set_params(hidden_layer_sizes=8).partial_fit(rl.cart_pole())


def test_a_callback_changes_nothing_even_if_it_uses_the_environment(agent, gym_env, tmp_path):
    shown = []

    def watch(model):
        shown.append((model, pickle.dumps(model)))
        fastml.save(model, tmp_path / "agent")
        return rl.evaluate(model, gym_env, 1)

    expected = learned(clone(agent).fit(gym_env, 1500))
    np.testing.assert_equal(learned(agent.fit(gym_env, 1500, watch, callback_every=400)), expected)
    assert_allclose([model.n_steps_ for model, _ in shown], [415, 815, 1215, 1500], atol=15)
    assert all(pickle.dumps(model) == then for model, then in shown)
    np.testing.assert_equal(learned(shown[-1][0]), expected)


def test_a_callback_stops_the_fit(agent, env):
    agent.fit(env, 20_000, callback=lambda model: model.n_steps_ >= 1200)
    assert agent.n_steps_ == (1280 if isinstance(agent, rl.PPO) else 1200)
    with pytest.raises(TypeError, match="callback is 3"):
        agent.fit(env, 9, 3)


def test_recover_after_the_environments_error(agent, gym_env):
    class Failing(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps > 1300:
                raise FloatingPointError("mine")
            return self.env.step(action)

    with pytest.raises(FloatingPointError, match="mine") as caught:
        agent.fit(Failing(gym_env), 9000)
    assert "agent.recover()" in caught.value.__notes__[0]
    with pytest.raises(NotFittedError):
        agent.predict(0)
    assert agent.recover().n_steps_ == 1300
    assert len(agent.returns_) >= 1300 // 30
    assert agent.partial_fit(gym_env, 1100).n_steps_ >= 2400
    with pytest.raises(ValueError, match="nothing to recover"):
        agent.recover()


def test_recover_after_ctrl_c(agent, env, ctrl_c):
    before = pickle.dumps(agent.fit(env, 1500))
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        agent.partial_fit(env, 10**10)
    assert pickle.dumps(agent) == before
    assert agent.recover().n_steps_ > 1500
    assert len(rl.evaluate(agent.partial_fit(env, 1100), env, 2)) == 2


def test_after_divergence_the_callbacks_copy_is_recovered():
    def step(state, action, rng):
        return state + 1, 1e300 if state > 250 else 1.0, False

    agent = rl.DQN(4, warmup_steps=9)
    with pytest.raises(FloatingPointError):
        agent.fit(rl.CompiledEnv(lambda rng: 0.0, step, 2), 999, callback=id)
    assert agent.recover().n_steps_ == 200
