"""The engine's learners against their twins, step for step."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.base import clone

from fastml import mdp, rl
from fastml.bench.learners import twin
from fastml.reference.rl import learners, policy_search
from fastml.rl._environments import open_environment
from fastml.rl._neural import WORLD_STREAM
from fastml.runtime.streams import draw, key_from


def random_mdp(states=7, actions=19):
    rng = np.random.default_rng(0)
    available = rng.random((states, actions)) < 0.6
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    return mdp.MDP(transitions, rng.normal(size=available.shape), 0.9, available, terminal=[0])


ENVIRONMENTS = {
    "mdp": random_mdp,
    "compiled": rl.cart_pole,
    "box": lambda: gym.make("Acrobot-v1"),
    "tuple": lambda: gym.make("Blackjack-v1"),
}
MAX_STEPS = 12


def follow_with_twin(agent, env, steps):
    """The weights and returns that the reference has after the agent's fit."""
    learner, environment = twin(agent, env, steps), open_environment(env, MAX_STEPS)

    def row(observation):
        if len(environment.spaces.sizes) > 1:
            return environment.spaces.features(np.array([observation]), float)[0]
        return np.atleast_1d(observation)

    key = draw(key_from(agent.random_state), WORLD_STREAM)
    return learner.network.weights, learners.converse(learner, environment.instance(), key, row)


def assert_follows_twin(agent, env, steps):
    agent = clone(agent).set_params(dtype="float64", random_state=3)
    weights, returns = follow_with_twin(agent, env, steps)
    agent.fit(env, steps, max_steps=MAX_STEPS)
    assert agent.n_updates_ > 2
    assert_array_equal(agent.returns_, returns)
    for name, actual in agent.network_.get_weights().items():
        assert_allclose(actual, weights[name], atol=1e-6, err_msg=name)


SMALL_DQN = {"warmup_steps": 20, "target_every": 7, "batch_size": 13, "buffer_size": 90}
AGENTS = {
    "dqn": rl.DQN((37, 9), **SMALL_DQN),
    "dqn_plain": rl.DQN((), double=False, lookahead=1, train_every=3, **SMALL_DQN),
    "reinforce": rl.PolicySearch((37,), batch_size=70, entropy=0.2),
    "reinforce_linear": rl.PolicySearch((), batch_size=33),
    "evolution": rl.PolicySearch((37, 5), method="evolution", population=6),
    "evolution_linear": rl.PolicySearch((), method="evolution", population=4),
}


@pytest.mark.parametrize("environment", ENVIRONMENTS)
@pytest.mark.parametrize("name", AGENTS)
def test_learner_follows_its_twin(name, environment):
    assert_follows_twin(AGENTS[name], ENVIRONMENTS[environment](), 250)


@pytest.mark.parametrize("name", ["dqn", "reinforce", "evolution"])
def test_every_instruction_set(name, isa):
    assert_follows_twin(AGENTS[name], random_mdp(), 250)


@given(
    buffer_size=st.integers(1, 50),
    lookahead=st.integers(1, 8),
    batch_size=st.integers(1, 20),
    warmup_steps=st.integers(0, 10),
    epsilon=st.floats(0, 1),
    exploration_fraction=st.floats(0, 1),
    double=st.booleans(),
    persistent=st.booleans(),
)
def test_any_replay(**settings):
    assert_follows_twin(rl.DQN(5, target_every=4, **settings), random_mdp(4, 5), 60)


def test_policy_gradient_against_finite_differences():
    rng = np.random.default_rng(0)
    scores, advantages, actions = rng.normal(size=(5, 4)), rng.normal(size=5), rng.choice(3, 5)
    scores[::2, 3] = -np.inf

    def loss(scores):
        logs = log_softmax(scores, axis=1)
        entropy = -(np.exp(logs) * np.nan_to_num(logs, neginf=0)).sum(axis=1)
        return -np.mean(advantages * logs[np.arange(5), actions] + 0.3 * entropy)

    nudges = 1e-6 * np.eye(scores.size).reshape(-1, *scores.shape)
    slopes = [(loss(scores + nudge) - loss(scores - nudge)) / 2e-6 for nudge in nudges]
    gradient = policy_search.policy_gradient(scores, actions, advantages, 0.3)
    assert_allclose(gradient.ravel(), slopes, atol=1e-8)
