"""Agents in ONNX Runtime."""

import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastml
from fastml import mdp, rl
from tests.rl.environments import CHOOSERS, MIXED_BOUNDS, NESTED, Menu, Target


@pytest.fixture
def exported(tmp_path):
    def exported(agent, **options):
        fastml.to_onnx(agent, tmp_path / "agent.onnx", **options)
        return onnxruntime.InferenceSession(tmp_path / "agent.onnx")

    return exported


def assert_same_actions(session, agent, space):
    space = gym.vector.utils.batch_space(space, 40)
    space.seed(0)
    seen, masks, inputs = space.sample(), None, {}
    seen = np.column_stack(seen) if isinstance(seen, tuple) else seen
    for part in agent.spaces_.parts:
        values = seen
        for key in part.path:
            values = values[key]
        inputs[part.name] = values.astype(np.int64 if part.sizes else np.float32)
    inputs = inputs or {"X": seen}
    if agent.spaces_.masked:
        masks = inputs["mask"] = (
            np.random.default_rng(0).random((40, agent.spaces_.n_actions)) < 0.6
        )
        masks[:, np.cumsum((0, *agent.spaces_.choices[:-1]))] = True
    (actions,), expected = session.run(["action"], inputs), agent.predict(seen, masks)
    assert (actions.shape, actions.dtype) == (expected.shape, expected.dtype)
    assert_allclose(actions, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", CHOOSERS)
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("Taxi-v4"),
        lambda: gym.make("Blackjack-v1"),
        lambda: Menu(4, spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.MultiBinary(2))),
    ],
)
def test_choices_in_discrete_states(name, make, exported):
    agent = clone(CHOOSERS[name]).fit(make(), 3500)
    assert_same_actions(exported(agent), agent, make().observation_space)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (rl.PPO(8), Menu((3, 4), spaces.Box(-50, 900, (2, 3)))),
        (rl.DQN(8, warmup_steps=9), Menu(5, NESTED)),
        (rl.PPO(8, learning_rate=0.1), Target(MIXED_BOUNDS, NESTED)),
        (rl.SAC(8, learning_rate=0.1), Target(MIXED_BOUNDS, spaces.Discrete(4, start=2))),
        (rl.SAC(8, learning_rate=0.1), gym.make("Pendulum-v1")),
    ],
)
def test_vectors_and_controls(agent, env, dtype, exported):
    agent = clone(agent).set_params(dtype=dtype, random_state=0).fit(env, 300)
    assert_same_actions(exported(agent), agent, env.observation_space)


@pytest.mark.parametrize("name", ["q_learning", "dqn"])
def test_named_states_go_by_number_and_one_out_of_range_is_refused(name, exported):
    names = {"states": ["new", "worn"], "actions": ["use", "mend"]}
    model = mdp.MDP(np.full((2, 2, 2), 0.5), [[-1, -np.inf], [-2, -1]], 0.5, **names)
    session = exported(clone(CHOOSERS[name]).fit(model, 3000))
    assert_array_equal(session.run(None, {"X": np.arange(2)})[0], [0, 1])
    described = session.get_modelmeta().custom_metadata_map
    assert json.loads(described["action_names"]) == names["actions"]
    for state in -1, 2:
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, {"X": np.array([state])})


def test_observations_far_from_zero_need_float64(exported):
    env = Menu(3, spaces.Box(1e9, 1e9 + 1, (2,), np.float64))
    agent = rl.PPO(8, random_state=0).fit(env, 300)
    with pytest.warns(UserWarning, match="float32 is too coarse"):
        exported(agent)
    assert_same_actions(exported(agent, dtype="float64"), agent, env.observation_space)


@pytest.mark.parametrize(
    ("seen", "mask"), [(np.nan, [0, 1, 1]), (np.inf, [1, 1, 1]), (0, [0, 0, 0])]
)
def test_what_predict_refuses_is_an_error(seen, mask, exported):
    session = exported(rl.PPO(4).fit(Menu(3), 50))
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"X": np.float32([[0, seen]]), "mask": np.array([mask], bool)})
