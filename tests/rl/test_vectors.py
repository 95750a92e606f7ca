"""PPO on Gymnasium's vector environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

from fastml import rl
from tests.rl.environments import MIXED_BOUNDS, Menu, Target

modes = pytest.mark.parametrize("mode", AutoresetMode)


class Fork(gym.Env):
    """Action 1 pays 2 and ends. Action 0 pays 1 and reaches the state `far`, where time is up.

    Episodes also begin in state 1, from which each step costs.
    """

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, far):
        self.far = far

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, {}

    def step(self, action):
        if self.state:
            return 1, -5.0, False, True, {}
        return self.far, 1.0 + action, bool(action), not action, {}


@modes
@pytest.mark.parametrize("far", [0, 1])
def test_the_last_observation_is_valued_and_not_the_next_episodes_first(mode, far):
    env = SyncVectorEnv([lambda: Fork(far)] * 4, autoreset_mode=mode)
    assert rl.PPO(discount=0.9, rollout_steps=128, random_state=0).fit(env, 6000).predict(0) == far


@modes
def test_no_step_is_lost_or_invented(mode):
    def make():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"), buffer_length=9999)

    env = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    agent = rl.PPO(rollout_steps=100, random_state=0).fit(env, 1000)
    finished = np.concatenate([each.return_queue for each in env.envs])
    assert_array_equal(np.sort(agent.returns_), np.sort(finished))
    under_way = sum(
        each.episode_lengths * (each.unwrapped.steps_beyond_terminated is None) for each in env.envs
    )
    assert 1000 <= agent.n_steps_ == finished.sum() + under_way < 1003


@modes
@pytest.mark.parametrize(
    "make",
    [
        lambda: Menu(5),
        lambda: Menu((3, 4), by_method=True),
        lambda: Menu(
            5, gym.spaces.Dict(a=gym.spaces.Discrete(3), b=gym.spaces.Box(0, 1)), length=1
        ),
        lambda: Target(MIXED_BOUNDS),
        lambda: gym.make("Blackjack-v1"),
        lambda: gym.make("Taxi-v4"),
    ],
)
def test_any_spaces_and_masks(mode, make):
    """The environments themselves assert that each action is allowed."""
    agent = rl.PPO(8, rollout_steps=50, epochs=1, random_state=0)
    agent.fit(SyncVectorEnv([make] * 3, autoreset_mode=mode), 200)
    assert agent.spaces_.masked == (isinstance(make(), Menu) or "Taxi" in str(make()))
    assert np.isfinite(rl.evaluate(agent, make(), 3)).all()


def test_processes_give_what_one_does():
    def fitted(kind):
        env = kind([lambda: Menu(5, by_method=True)] * 2)
        try:
            return rl.PPO(8, rollout_steps=50, random_state=0).fit(env, 200).network_._weights.flat
        finally:
            env.close()

    assert_array_equal(fitted(AsyncVectorEnv), fitted(SyncVectorEnv))


def test_gymnasiums_own_vector_of_cart_poles_is_solved():
    agent = rl.PPO(random_state=0).fit(gym.make_vec("CartPole-v1", 16), 80_000)
    assert_allclose(rl.evaluate(agent, rl.cart_pole(), 20, random_state=0).mean(), 500, atol=25)


def test_refusals():
    env = gym.make_vec("CartPole-v1", 2)
    for call in rl.DQN().fit, rl.QLearning().fit, rl.SAC().fit, lambda env: rl.evaluate(len, env):
        with pytest.raises(TypeError, match="CartPoleVectorEnv is a vector"):
            call(env)
    with pytest.raises(ValueError, match="max_episode_steps"):
        rl.PPO().fit(env, max_steps=5)
    env.metadata = {}
    with pytest.raises(ValueError, match="CartPoleVectorEnv has the autoreset mode None"):
        rl.PPO().fit(env)
