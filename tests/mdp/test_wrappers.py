"""Gymnasium's wrappers are applied or refused, and never passed over."""

from itertools import count

import gymnasium as gym
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from fastml import mdp, rl

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def lake(**options):
    return gym.make("FrozenLake-v1", is_slippery=False, **options)


def start_value(env):
    return mdp.solve(mdp.MDP.from_gymnasium(env, 0.9), 1e-9).values[0]


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Relocated(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.s = 14
        return 14, {}


class Costly(wrappers.TimeLimit):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1, *rest


class Labelled(gym.Wrapper):
    label = "changes nothing"


def test_rewards_are_transformed_from_the_inside_out():
    env = wrappers.TransformReward(lake(), lambda reward: 20 * reward - 1)
    five_steps = sum(0.9**step for step in range(5))
    assert start_value(env) == pytest.approx(19 * 0.9**5 - five_steps)
    assert start_value(wrappers.ClipReward(env, -0.5, 10)) == pytest.approx(
        10 * 0.9**5 - five_steps / 2
    )
    m = mdp.MDP.from_gymnasium(env, 0.9)
    assert mdp.simulate(m, mdp.solve(m), 6).rewards.tolist() == [[-1] * 5 + [19]]


def test_wrappers_that_change_nothing_are_accepted():
    env = Labelled(wrappers.Autoreset(wrappers.RecordEpisodeStatistics(lake())))
    for kind in env, env.unwrapped, lake(render_mode="ansi_list"):
        assert start_value(kind) == pytest.approx(0.9**5)


@pytest.mark.parametrize(
    "wrap",
    [
        Doubled,
        Relocated,
        wrappers.NormalizeReward,
        lambda env: Costly(env, 10),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        lambda env: wrappers.TransformObservation(env, lambda s: 15 - s, env.observation_space),
    ],
)
def test_other_wrappers_are_refused_at_any_depth(wrap):
    env = wrap(lake())
    with pytest.raises(ValueError, match=f"wrapper {type(env).__name__} may change"):
        start_value(wrappers.TimeLimit(env, 50))


def test_a_reward_that_varies_is_refused():
    calls = count()
    with pytest.raises(ValueError, match="a table needs one number"):
        start_value(wrappers.TransformReward(lake(), lambda reward: reward + next(calls)))


def test_a_subclass_with_its_own_step_warns():
    class Taxed(FrozenLakeEnv):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - 1, *rest

    with pytest.warns(UserWarning, match="Taxed has its own `step`") as caught:
        start_value(Taxed())
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("inner", "outer"), [(3, 50), (50, 3)])
def test_the_shortest_time_limit_holds(inner, outer):
    env = wrappers.TimeLimit(
        gym.make("FrozenLake-v1", desc=["SFFFFG"], max_episode_steps=inner), outer
    )
    m = mdp.MDP.from_gymnasium(env, 0.9)
    assert m.max_steps == 3
    for kind in env, m:
        assert len(rl.QLearning(random_state=0).fit(kind, 30).returns_) == 10
