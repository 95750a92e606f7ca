"""The engine's learners against their twins, step for step."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax
from sklearn.base import clone

from fastml import mdp, rl
from fastml.bench.agents import fit_twin
from fastml.reference.rl import distributions, ppo
from tests.rl.environments import MIXED_BOUNDS, Menu, Target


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
    "masks": Menu,
    "masks of states": lambda: gym.make("Taxi-v4"),
}
MAX_STEPS = 12


def assert_follows_twin(agent, env, steps):
    agent = clone(agent).set_params(dtype="float64", random_state=3)
    twin, returns = fit_twin(agent, env, steps, MAX_STEPS)
    agent.fit(env, steps, max_steps=MAX_STEPS)
    assert agent.n_updates_ > 2
    assert_allclose(agent.returns_, returns, rtol=0 if agent.spaces_.choices else 1e-6)
    for name, actual in agent.network_.get_weights().items():
        assert_allclose(actual, twin.network.weights[name], atol=1e-6, err_msg=name)


SMALL_DQN = {"warmup_steps": 20, "target_every": 7, "batch_size": 13, "buffer_size": 90}
AGENTS = {
    "dqn": rl.DQN((37, 9), **SMALL_DQN),
    "dqn_plain": rl.DQN((), double=False, lookahead=1, train_every=3, **SMALL_DQN),
    "reinforce": rl.PolicySearch((37,), batch_size=70, entropy=0.2),
    "reinforce_linear": rl.PolicySearch((), batch_size=33),
    "evolution": rl.PolicySearch((37, 5), method="evolution", population=6),
    "evolution_linear": rl.PolicySearch((), method="evolution", population=4),
    "ppo": rl.PPO((37, 9), rollout_steps=70, batch_size=17, epochs=3, learning_rate=0.01),
}


@pytest.mark.parametrize("environment", ENVIRONMENTS)
@pytest.mark.parametrize("name", AGENTS)
def test_learner_follows_its_twin(name, environment):
    assert_follows_twin(AGENTS[name], ENVIRONMENTS[environment](), 250)


@pytest.mark.parametrize("name", ["dqn", "reinforce", "evolution", "ppo"])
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


@given(
    rollout_steps=st.integers(1, 40),
    n_envs=st.integers(1, 9),
    batch_size=st.integers(1, 20),
    gae_lambda=st.floats(0, 1),
    clip_norm=st.sampled_from([None, 0.01]),
)
def test_any_rollout(**settings):
    assert_follows_twin(rl.PPO(5, epochs=2, **settings), random_mdp(4, 5), 61)


PPO = rl.PPO((37, 9), rollout_steps=70, batch_size=17, epochs=3, learning_rate=0.01, entropy=0.1)
SAC = rl.SAC((37, 9), batch_size=13, buffer_size=90, warmup_steps=20, tau=0.1, learning_rate=0.01)
CONTROLLED = {
    "pendulum": rl.pendulum,
    "mixed bounds": lambda: Target(MIXED_BOUNDS),
    "numbered states": lambda: Target(MIXED_BOUNDS, gym.spaces.Discrete(3)),
}


@pytest.mark.parametrize("environment", CONTROLLED)
@pytest.mark.parametrize(
    "agent", [PPO, SAC, clone(SAC).set_params(temperature=0.3, train_every=2, activation="tanh")]
)
def test_real_actions(agent, environment):
    assert_follows_twin(agent, CONTROLLED[environment](), 250)


def test_several_masked_choices():
    assert_follows_twin(PPO, Menu((3, 19, 2)), 250)


@pytest.mark.parametrize("agent", [PPO, SAC])
def test_real_actions_on_every_instruction_set(agent, isa):
    assert_follows_twin(agent, rl.pendulum(), 250)


def slopes(loss, outputs):
    nudges = 1e-6 * np.eye(outputs.size).reshape(-1, *outputs.shape)
    found = [(loss(outputs + nudge) - loss(outputs - nudge)) / 2e-6 for nudge in nudges]
    return np.reshape(found, outputs.shape)


def test_gradient_of_choices_against_finite_differences():
    rng = np.random.default_rng(0)
    scores, weights, actions = rng.normal(size=(5, 7)), rng.normal(size=5), rng.choice(3, (5, 2))
    scores[::2, 3] = -np.inf

    def loss(scores):
        total = 0
        for part, taken in zip(np.split(scores, [4], axis=1), actions.T, strict=True):
            logs = log_softmax(part, axis=1)
            entropy = -(np.exp(logs) * np.nan_to_num(logs, neginf=0)).sum(axis=1)
            total -= np.mean(weights * logs[np.arange(5), taken] + 0.3 * entropy)
        return total

    gradient = distributions.Categorical([4, 3]).gradient(scores, actions, weights, 0.3)
    assert_allclose(gradient, slopes(loss, scores), atol=1e-8)


def test_gradient_of_the_clipped_objective_against_finite_differences():
    rng, gaussian = np.random.default_rng(0), distributions.Gaussian()
    outputs, advantages, actions = (
        rng.normal(size=(30, 4)),
        rng.normal(size=30),
        rng.random((30, 2)),
    )
    outputs[0, 3] = 2.5
    old = gaussian.log_chance(outputs, actions) + rng.normal(0, 0.3, 30)

    def loss(outputs):
        normal = stats.norm(outputs[:, :2], np.exp(outputs[:, 2:].clip(max=2)))
        ratios = np.exp(normal.logpdf(actions).sum(axis=1) - old)
        objective = np.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
        return -np.mean(objective + 0.3 * normal.entropy().sum(axis=1))

    ratios = np.exp(gaussian.log_chance(outputs, actions) - old)
    weights = ppo.clipped_weights(ratios, advantages, 0.2)
    assert 0 < np.count_nonzero(weights) < 30
    assert_allclose(
        gaussian.gradient(outputs, actions, weights, 0.3), slopes(loss, outputs), atol=1e-7
    )


def test_squashed_density_and_its_gradient():
    squashed = distributions.SquashedGaussian(np.array([2, 0, 1, -1]), np.array([0, 0, -1.0, 2]))
    rng = np.random.default_rng(0)
    outputs, noise, by_actions = rng.normal(size=(5, 8)) / 2, *rng.normal(size=(2, 5, 4))
    actions, logs = squashed.squash(outputs, noise)

    def cumulative(actions):
        both, free, above, below = actions.T
        raw = (
            np.arctanh(both),
            free,
            np.log(np.expm1(above + 1)) - 1,
            2 - np.log(np.expm1(2 - below)),
        )
        return stats.norm(outputs[:, :4], np.exp(outputs[:, 4:])).cdf(np.column_stack(raw))

    densities = (cumulative(actions + 1e-7) - cumulative(actions - 1e-7)) / 2e-7
    assert_allclose(logs, np.log(densities).sum(axis=1), atol=1e-5)

    def loss(outputs):
        actions, logs = squashed.squash(outputs, noise)
        return (by_actions * actions).sum() + 0.3 * logs.sum()

    gradient = squashed.pull_back(outputs, noise, by_actions, 0.3)
    assert_allclose(gradient, slopes(loss, outputs), atol=1e-7)


@pytest.mark.parametrize("agent", [PPO, SAC, AGENTS["dqn"], AGENTS["reinforce"]])
def test_a_growing_unit(agent):
    class Growing(gym.RewardWrapper):
        size = 1e-20

        def reward(self, reward):
            self.size *= 1.2
            return self.size * reward

    agent = clone(agent).set_params(dtype="float64", random_state=3)
    task = "Pendulum-v1" if isinstance(agent, rl.SAC) else "CartPole-v1"
    twin, _ = fit_twin(agent, Growing(gym.make(task)), 250)
    for name, actual in agent.fit(Growing(gym.make(task)), 250).network_.get_weights().items():
        assert_allclose(actual, twin.network.weights[name], atol=1e-6, err_msg=name)
