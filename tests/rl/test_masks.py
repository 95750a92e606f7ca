"""Masks, for every agent that chooses. `Menu` itself asserts that each action is allowed."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastml import mdp, rl
from fastml.bench.tabular import twin
from fastml.reference.rl import q_learning
from fastml.rl._environments import open_environment
from fastml.runtime.streams import draw, key_from
from tests.rl.environments import CHOOSERS, Menu

STATES = gym.spaces.Discrete(2)


@pytest.fixture(params=CHOOSERS)
def agent(request):
    return clone(CHOOSERS[request.param])


@pytest.mark.parametrize("by_method", [False, True])
def test_no_forbidden_action_is_taken_and_the_best_of_the_rest_is_learned(agent, by_method):
    env = Menu(3, STATES, by_method, length=1)
    agent.set_params(discount=0).fit(env, 8000)
    masks = [[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 1]]
    assert_array_equal(agent.predict([0, 1, 0, 1], mask=masks), [2, 1, 0, 2])
    assert agent.predict(0, mask=np.array([True, True, False])) == 1
    best = rl.evaluate(lambda seen, mask: np.flatnonzero(mask)[-1], env, 30, random_state=0)
    assert_array_equal(rl.evaluate(agent, env, 30, random_state=0), best)


def cycle(state, action, rng):
    return 1 - state, 9.0 if action else 1.0, False


@pytest.fixture(scope="module")
def alternating():
    """The action that pays 9 is allowed in state 0 alone."""
    return rl.CompiledEnv(
        lambda rng: 0, cycle, 2, 2, action_mask=lambda s: (True, s == 0), max_steps=9
    )


@pytest.mark.parametrize(
    "agent",
    [rl.QLearning(initial_q=99), rl.QLearning(double=True), rl.ModelBased(smoothing=0), rl.DQN(8)],
)
def test_targets_leave_out_what_is_forbidden(agent, alternating):
    agent = clone(agent).set_params(discount=0.5, random_state=0).fit(alternating, 30_000)
    exact = mdp.solve(mdp.MDP([[[0, 1]] * 2, [[1, 0]] * 2], [[1, 9], [1, -np.inf]], 0.5)).q
    assert_allclose(agent.q_, exact, atol=0.1)
    assert_array_equal(agent.predict([0, 1]), [1, 0])
    assert agent.predict(1, mask=[0, 1]) == 1


def test_what_masks_allowed_is_remembered(agent, alternating):
    agent.fit(alternating, 3000).partial_fit(alternating, 3000)
    assert agent.predict(1) == 0


@pytest.mark.parametrize("double", [False, True])
def test_q_learning_matches_its_twin(double):
    agent, env, key = rl.QLearning(0.9, double=double, random_state=0), Menu(5, STATES), key_from(0)
    learner = twin(agent, mdp.MDP(np.full((2, 5, 2), 0.5), [0, 0], 0.9), 900, draw(key, 1))
    q_learning.interact(open_environment(env).instance(), draw(key, 0), 900, learner)
    assert_array_equal(agent.fit(env, 900).q_, learner.q.mean(axis=0))


def test_taxi_never_bumps_into_a_wall(agent):
    class Strict(gym.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return self.env.step(action)

    env = Strict(gym.make("Taxi-v4"))
    assert rl.evaluate(agent.fit(env, 4000), env, 3, random_state=0).min() >= -200


def test_a_network_on_vectors_asks_for_its_mask():
    agent = rl.PPO().fit(Menu(), 100)
    with pytest.warns(UserWarning, match="learned with masks"):
        agent.predict([0, 0])
    assert_array_equal(agent.predict_proba([0, 0], [0, 0, 1, 0, 0]), [0, 0, 1, 0, 0])


def test_a_mask_for_each_choice():
    agent = rl.PPO().fit(Menu((2, 3)), 100)
    assert_array_equal(agent.predict([0, 0], mask=([0, 1], [0, 0, 1])), [1, 2])
    with pytest.raises(ValueError, match="allows no action"):
        agent.predict([0, 0], mask=[1, 1, 0, 0, 0])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1], r"shape \(2,\), but must have \(3,\)"),
        ([0, 0, 0], "allows no action"),
        ([0, -np.inf, 0], "true or 1"),
        ([0, 1, 2], "true or 1"),
        (["a", "b", "c"], "true or 1"),
    ],
)
def test_bad_masks(mask, message):
    class Broken(Menu):
        def show(self):
            return super().show()[0], {"action_mask": mask}

    with pytest.raises(ValueError, match=message):
        rl.QLearning().fit(Menu(3, STATES), 9).predict(0, mask=mask)
    for env in Broken(3, STATES), gym.vector.SyncVectorEnv([lambda: Broken(3)]):
        with pytest.raises(ValueError, match=message):
            rl.PPO().fit(env, 9)


def test_a_compiled_mask_may_be_empty_only_at_the_end():
    def step(state, action, rng):
        return state + 1, 0.0, action == 0

    env = rl.CompiledEnv(lambda rng: 0, step, 2, 2, action_mask=lambda s: (s == 0, s == 0))
    assert len(rl.evaluate(lambda state: 0, env, 3)) == 3
    with pytest.raises(ValueError, match=r"step 1 \(action 1\) returned a mask that allows no"):
        rl.evaluate(lambda state: 1, env, 3)


def test_nor_need_it_allow_anything_when_the_time_is_up():
    def take(left, item, rng):
        left[item] = 0
        return left, 1.0, False

    env = rl.CompiledEnv(lambda rng: (1, 1, 1), take, 3, action_mask=lambda left: left, max_steps=3)
    assert_array_equal(rl.DQN(4, warmup_steps=3).fit(env, 9).returns_, [3, 3, 3])


def test_going_on_forgets_nothing_that_was_allowed():
    class Narrow(Menu):
        def show(self):
            self.masks = [np.array([True, True, False])]
            return 0, {"action_mask": self.masks[0]}

    agent = clone(CHOOSERS["ppo"]).fit(Menu(3, STATES), 3000).partial_fit(Narrow(3, STATES), 64)
    assert agent.predict(0, mask=[1, 1, 1]) == 2


def test_a_mask_from_beneath_an_action_wrapper_is_not_believed():
    class Reversed(gym.ActionWrapper):
        def action(self, action):
            return 5 - action

    class Translating(Reversed):
        @property
        def action_masks(self):
            return self.unwrapped.action_mask(self.unwrapped.s)[::-1]

    taxi = gym.make("Taxi-v4")
    for env in Reversed(taxi), gym.vector.SyncVectorEnv([lambda: Reversed(taxi)]):
        with pytest.warns(UserWarning, match="ignored, since Reversed changes"):
            assert not rl.PPO(4).fit(env, 99).spaces_.masked
    assert rl.QLearning().fit(Translating(taxi), 4000).returns_.min() >= -200
    unmasked = rl.QLearning().fit(taxi, 4000, masks=False)
    assert np.isfinite(unmasked.q_).all()
    assert rl.evaluate(lambda state: 5, taxi, 1, masks=False) == -2000


def test_all_copies_must_have_masks_or_none():
    with pytest.raises(ValueError, match="Only some copies"):
        rl.PPO().fit(gym.vector.SyncVectorEnv([Menu, lambda: Menu(by_method=True)]))
