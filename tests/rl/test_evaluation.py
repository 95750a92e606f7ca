"""`evaluate` on what is no agent."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml import mdp, rl
from tests.rl.environments import MIXED_BOUNDS, NESTED, Menu, Target


def test_a_solution_earns_its_exact_value():
    env = gym.make("FrozenLake-v1")
    model = mdp.MDP.from_gymnasium(env, 1.0)
    plan = mdp.finite_horizon(model, 20)
    assert rl.evaluate(plan, model, 40_000, 0).mean() == pytest.approx(
        plan.values[20, 0], abs=0.008
    )
    solution = mdp.solve(mdp.MDP.from_gymnasium(env, 0.99))
    exact = mdp.evaluate_policy(model, solution, 100)[0]
    assert rl.evaluate(solution, model, 40_000, 0).mean() == pytest.approx(exact, abs=0.008)
    as_function = rl.evaluate(lambda state: solution.policy[state], env, 30, 0)
    assert_array_equal(rl.evaluate(solution, env, 30, 0), as_function)


def test_an_average_reward_solution_earns_its_gain():
    model = mdp.MDP([[[0.5, 0.5], [0, 1]], [[1, 0], [0.1, 0.9]]], [[1, 0], [3, 2]], 0.5)
    solution = mdp.average_reward(model)
    earned = rl.evaluate(solution, model, 1, 0, max_steps=10**6)[0] / 10**6
    assert earned == pytest.approx(solution.gain, abs=0.01)


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (rl.PPO(), rl.pendulum),
        (rl.PPO(), rl.cart_pole),
        (rl.SAC(8), lambda: Target(MIXED_BOUNDS, NESTED)),
        (rl.PPO(), lambda: Menu((3, 4))),
        (rl.QLearning(), lambda: gym.make("Blackjack-v1")),
        (rl.QLearning(), lambda: mdp.grid_world(["S.", ".+"])),
    ],
)
def test_predict_as_a_function_gives_the_agents_returns(agent, env):
    agent.set_params(random_state=0).fit(env(), 300)
    both = (rl.evaluate(each, env(), 5, 0, max_steps=50) for each in (agent, agent.predict))
    np.testing.assert_allclose(*both, rtol=1e-5)


def test_a_functions_reals_are_clipped():
    both = (rl.evaluate(lambda _, push=push: push, rl.pendulum(), 2, 0) for push in (2, [77.0]))
    assert_array_equal(*both)


@pytest.mark.parametrize(
    ("policy", "env", "error", "message"),
    [
        (lambda seen: 2, rl.cart_pole, ValueError, "action 2 is out of range"),
        (lambda seen: 0.5, rl.cart_pole, ValueError, "whole number"),
        (lambda seen: (0, None), rl.cart_pole, ValueError, r"returned the action \(0, None\)"),
        (lambda seen: np.nan, rl.pendulum, ValueError, "finite"),
        (lambda seen: 0, Menu, ValueError, "not allowed.*parameter `mask`"),
        (lambda seen: {}["mine"], rl.cart_pole, KeyError, "mine"),
        ([0, 1], rl.cart_pole, TypeError, "or a function"),
        (rl.PPO, rl.cart_pole, TypeError, "fitted agent"),
        (mdp.solve(mdp.grid_world(["S+"])), rl.cart_pole, ValueError, "is a table"),
        (mdp.solve(mdp.grid_world(["S+"])), lambda: gym.make("Taxi-v4"), ValueError, "500 states"),
    ],
)
def test_bad_policies(policy, env, error, message):
    with pytest.raises(error, match=message):
        rl.evaluate(policy, env(), 9, 0)
