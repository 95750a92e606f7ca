"""Observations from a Dict space."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastml
from fastml import rl
from tests.rl.environments import CHOOSERS, MIXED_BOUNDS, NESTED, Menu, Target

DISCRETE = spaces.Dict(door=spaces.Discrete(3, start=1), keys=spaces.MultiBinary(2))


class Doors(Menu):
    """It pays for naming the door that it shows."""

    def show(self):
        self.seen = super().show()[0]
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.seen["door"] - 1), True, False, {}


@pytest.mark.parametrize("name", CHOOSERS)
def test_every_agent_learns_from_discrete_parts(name):
    agent = clone(CHOOSERS[name]).fit(Doors(3, DISCRETE), 8000)
    assert agent.predict({"keys": [0, 1], "door": 3}) == 2
    assert_array_equal(agent.predict({"door": [2, 1], "keys": [[0, 0], [1, 1]]}), [1, 0])
    assert rl.evaluate(agent, Doors(3, DISCRETE), 30).mean() == 1


@pytest.mark.parametrize("agent", [rl.PPO(8, random_state=0), rl.SAC(8, random_state=0)])
def test_mixed_parts_are_what_gymnasium_flattens_them_to(agent, tmp_path):
    env = Target(MIXED_BOUNDS, NESTED)
    flat = clone(agent).fit(gym.wrappers.FlattenObservation(env), 300)
    fastml.save(agent.fit(env, 300), tmp_path / "agent")
    agent, seen = fastml.load(tmp_path / "agent"), [NESTED.sample() for _ in range(4)]
    expected = flat.predict([spaces.flatten(NESTED, each) for each in seen])
    assert_array_equal(agent.predict(seen), expected)
    assert_array_equal(agent.predict(seen[0]), expected[0])
    batch = gym.vector.utils.create_empty_array(NESTED, 4)
    assert_array_equal(agent.predict(gym.vector.utils.concatenate(NESTED, seen, batch)), expected)
    assert agent.predict([]).shape == (0, 5)


def test_a_frame_is_a_batch():
    space = spaces.Dict(door=spaces.Discrete(3, start=1), hour=spaces.Box(0, 24, (1,)))
    agent = clone(CHOOSERS["ppo"]).fit(Doors(3, space), 4000)
    frame = pd.DataFrame({"hour": [3.5, 20, 9], "door": [3, 1, 2]})
    assert_array_equal(agent.predict(frame), [2, 0, 1])
    assert_array_equal(agent.predict(frame[:1]), [2], strict=True)
    assert agent.predict({"hour": 3.5, "door": 3}) == 2


@pytest.mark.parametrize(
    ("seen", "error", "message"),
    [
        ({"door": 1}, ValueError, "lacks its 'keys'"),
        ({"door": 0, "keys": [0, 0]}, ValueError, "'door' has 0, which is out of range"),
        ({"door": 1, "keys": [0, 0, 0]}, ValueError, r"'keys' has shape \(3,\)"),
        ({"door": [1, 1], "keys": [0, 0]}, ValueError, r"must have \(2, 2\)"),
        ([{"door": 1.5, "keys": [0, 0]}], ValueError, "whole number"),
        ([1, 0, 0], TypeError, "must be a mapping with 'door'"),
        (({"door": 1, "keys": [0, 0]}, {}), TypeError, "give its first item"),
    ],
)
def test_bad_observations(seen, error, message):
    with pytest.raises(error, match=message):
        rl.QLearning().fit(Doors(3, DISCRETE), 9).predict(seen)


def test_a_table_refuses_real_parts():
    with pytest.raises(ValueError, match="needs discrete observations"):
        rl.QLearning().fit(Menu(3, NESTED))


def test_states_too_many_to_number_are_features():
    env = Menu(3, spaces.MultiBinary(70))
    assert rl.PPO(4).fit(env, 99).predict(np.ones((2, 70)), [0, 1, 0]).tolist() == [1, 1]
    with pytest.raises(ValueError, match="too many states"):
        rl.QLearning().fit(env)
