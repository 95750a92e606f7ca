import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastml import mdp, nn, rl
from fastml.bench.inputs import Source
from fastml.bench.tabular import FrozenLake, twin
from fastml.kernels.rl.q_learning import grid
from fastml.reference.rl import q_learning as reference
from fastml.reference.rl.worlds import World
from fastml.runtime.streams import draw, key_from
from tests.rl.environments import Still, random_mdp


def bandit(rewards, discount=0.0):
    return mdp.MDP(np.ones((1, len(rewards), 1)), [rewards], discount)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_interaction_matches_the_reference(seed, states, actions, double):
    model, key = random_mdp(seed, states, actions), key_from(seed)
    agent = rl.QLearning(double=double, initial_q=seed % 2, random_state=seed)
    learner = twin(agent, model, 1200, draw(key, 1))
    returns = reference.interact(World(model._simulator(), 7), draw(key, 0), 1200, learner)
    agent.fit(model, 1200, max_steps=7)
    assert_array_equal(agent.q_, learner.q.mean(axis=0))
    assert_array_equal(agent.visits_, learner.visits.sum(axis=0))
    assert_array_equal(agent.returns_, returns)


@pytest.mark.parametrize("double", [False, True])
def test_replay_matches_the_reference(double):
    rng, model = np.random.default_rng(0), mdp.MDP(np.full((4, 2, 4), 0.25), np.zeros(4), 0.8)
    states, actions, following = rng.integers([[4], [2], [4]], size=(3, 301))
    log = states, actions, rng.normal(size=301), following, rng.random(301) < 0.2
    agent = rl.QLearning(double=double, random_state=0)
    learner = twin(agent, model, 3 * 301, key_from(0))
    reference.replay(log, 3, learner)
    assert_array_equal(agent.fit_log(*log, env=model, epochs=3).q_, learner.q.mean(axis=0))
    assert_array_equal(agent.visits_.ravel(), 3 * np.bincount(2 * states + actions))


@pytest.mark.parametrize("double", [False, True])
def test_converges_to_the_optimal_values(double):
    model = random_mdp(1)
    agent = rl.QLearning(epsilon=1, double=double, random_state=0).fit(model, 3_000_000)
    assert_allclose(agent.q_, mdp.solve(model).q, atol=0.03)
    assert not agent.visits_[~model.available].any()


@pytest.mark.parametrize("double", [False, True])
def test_a_time_limit_is_not_an_ending(double):
    agent = rl.QLearning(0.9, double=double, random_state=0)
    compiled = rl.CompiledEnv(lambda rng: 0, lambda s, a, rng: (0, 1, False), 1, 1, max_steps=5)
    for env, limit in (
        (gym.wrappers.TimeLimit(Still(), 5), None),
        (bandit([1]), 5),
        (compiled, None),
    ):
        assert_allclose(agent.fit(env, 20_000, max_steps=limit).q_, 10, atol=0.01)
        assert_array_equal(agent.returns_, np.full(4000, 5))
    assert_allclose(agent.fit_log([(0, 0, 1, 0, False)]).q_, 10)
    assert_allclose(agent.fit_log([(0, 0, 1, 0, True)]).q_, 1)


def test_exploration_and_ties():
    def shares(rewards, **options):
        agent = rl.QLearning(random_state=0, **options).fit(bandit(rewards), 200_000)
        return agent.visits_[0] / 200_000

    assert_allclose(shares([0, 0, -np.inf, 0], epsilon=0), [1 / 3, 1 / 3, 0, 1 / 3], atol=0.005)
    assert_allclose(shares([0, 1, -np.inf, 0], epsilon=0.3), [0.1, 0.8, 0, 0.1], atol=0.005)
    assert_allclose(shares([0, 1], epsilon=lambda t: t < 80_000), [0.2, 0.8], atol=0.005)


def test_step_sizes():
    rewards = np.random.default_rng(0).normal(size=500)
    log = [(0, 0, reward, 0, True) for reward in rewards]
    averaging = rl.QLearning(learning_rate=nn.InverseScaling()).fit_log(log, epochs=1)
    assert_allclose(averaging.q_, rewards.mean())
    assert_allclose(rl.QLearning(learning_rate=0.5).fit(bandit([1]), 3).q_, 7 / 8)
    counts = grid(10**12)
    assert set(range(512)) <= set(counts)
    assert (np.diff(counts) <= 1 + counts[:-1] / 256 + 0.01).all()


def test_double_removes_the_bias_of_a_maximum():
    """State 0 leads to a choice among ten fair bets, so it is worth nothing."""
    transitions = np.zeros((4, 10, 4))
    transitions[0, :, 1], transitions[1, :, 2:] = 1, 0.5
    model = mdp.MDP(transitions, [0, 0, 1, -1], 1, terminal=[2, 3], start=0)

    def value(double):
        agent = rl.QLearning(epsilon=1, learning_rate=0.3, double=double, random_state=0)
        return np.mean([fitted.q_[0] for fitted in agent.fit_many(model, 10_000, seeds=50)])

    assert value(double=False) > 0.5
    assert abs(value(double=True)) < 0.1


def test_a_log_says_nothing_of_actions_that_it_never_takes():
    agent = rl.QLearning(0.5).fit_log([(0, 1, -1, 0)], n_states=2, n_actions=2)
    assert_allclose(agent.q_, [[-np.inf, -2], [0, 0]])
    assert agent.predict(0) == 1


def test_frozen_lake_from_gymnasium():
    env = gym.make("FrozenLake-v1")
    model = mdp.MDP.from_gymnasium(env, 0.99)
    agents = rl.QLearning().fit_many(model, 300_000, seeds=range(5))
    assert sum(rl.evaluate(agent, model, 20_000, 0).mean() >= 0.7 for agent in agents) >= 4
    agent = rl.QLearning(random_state=0).fit(env, 150_000)
    assert rl.evaluate(agent, env, 500, random_state=0).mean() > 0.65


@pytest.mark.parametrize(("name", "least"), [("Taxi", 7.7), ("CliffWalking", -13)])
def test_defaults_serve_other_tasks(name, least):
    env = gym.make(max(key for key in gym.registry if key.startswith(f"{name}-")))
    model = mdp.MDP.from_gymnasium(env, 0.99)
    agent = rl.QLearning(random_state=0).fit(model, 500_000)
    assert rl.evaluate(agent, model, 5000, random_state=0).mean() >= least


def test_blackjack():
    agent = rl.QLearning(random_state=0).fit(gym.make("Blackjack-v1"), 20_000)
    stick, hit = 0, 1
    assert_array_equal(agent.predict([(20, 10, 0), (19, 10, 0), (11, 10, 0)]), [stick, stick, hit])


def test_the_workload_is_gymnasiums_lake():
    ours = FrozenLake(1)(Source()).model
    theirs = mdp.MDP.from_gymnasium(gym.make("FrozenLake8x8-v1"), 0.99)
    assert_allclose(ours.transitions.toarray(), theirs.transitions.toarray())
    assert_allclose(ours.rewards, theirs.rewards)
    assert (ours.max_steps, *ours.start) == (theirs.max_steps, *theirs.start)


@pytest.mark.parametrize("compiled", [False, True])
def test_seeds_give_the_same_bits_however_they_are_run(compiled, eager_threads, monkeypatch):
    env = random_mdp(0) if compiled else gym.make("FrozenLake-v1")
    alone = [rl.QLearning(random_state=seed).fit(env, 2000) for seed in range(5)]
    monkeypatch.setattr("fastml.runtime.cost.LONGEST_CALL", 1e-4)
    model = rl.QLearning(n_jobs=3)
    for one, other in zip(alone, model.fit_many(env, 2000, range(5)), strict=True):
        assert one.random_state == other.random_state
        assert_array_equal(one.q_, other.q_)
        assert_array_equal(one.returns_, other.returns_)
    assert not np.array_equal(alone[0].visits_, alone[1].visits_)
    assert not hasattr(model, "q_")


def test_names_of_an_mdp():
    moves = np.full((3, 2, 3), 1 / 3)
    rewards = [[1, 0], [0, 1], [1, 0]]
    agent = rl.QLearning().fit(mdp.MDP(moves, rewards, 0, states=[-1, 0, 1], actions="ab"), 500)
    assert agent.predict(0) == "b"
    assert_array_equal(agent.predict(np.array([-1, 0, 1])), list("aba"))
    with pytest.raises(ValueError, match="2, which is no state"):
        agent.predict(2)
    agent.fit(mdp.MDP(moves, rewards, 0, states=[(0, 0), (0, 1), (1, 0)]), 500)
    assert agent.predict((0, 1)) == agent.predict(1) == 1
    assert_array_equal(agent.predict(np.array([(1, 0), (0, 1)])), [0, 1])


def test_clone_pickle_and_progress(capsys):
    agent = rl.QLearning(epsilon=nn.CosineDecay(500), random_state=0, verbose=1)
    with pytest.raises(NotFittedError):
        agent.predict(0)
    agent.fit(random_mdp(0), 1e3)
    assert "100%" in capsys.readouterr().err
    assert_array_equal(clone(agent).fit(random_mdp(0), 1000).q_, agent.q_)
    assert_array_equal(pickle.loads(pickle.dumps(agent)).predict(range(6)), agent.policy_)


@pytest.mark.parametrize("state", [6, -1, 0.5, np.nan, "a", None, [[0, 1]], 2**70])
def test_bad_observations(state):
    with pytest.raises(ValueError, match=r"state|observation"):
        rl.QLearning().fit(random_mdp(0), 10).predict(state)


@pytest.mark.parametrize(
    ("options", "steps", "error", "message"),
    [
        ({"discount": 1.5}, 10, ValueError, "discount"),
        ({"epsilon": -0.1}, 10, ValueError, "epsilon"),
        ({"initial_q": np.inf}, 10, ValueError, "initial_q"),
        ({"learning_rate": lambda n: n / 2}, 10, ValueError, "gives 1.5 at 3"),
        ({"epsilon": lambda t: max(0.1, 1 - t)}, 10, ValueError, "np.vectorize"),
        ({}, 0, ValueError, "steps=0"),
        ({}, 2.5, TypeError, "steps=2.5"),
        ({}, 1000, FloatingPointError, "diverged"),
    ],
)
def test_a_failed_fit_changes_nothing(options, steps, error, message):
    agent = rl.QLearning(**options)
    with pytest.raises(error, match=message):
        agent.fit(bandit([1e308, 1e308], 0.99), steps)
    assert vars(agent) == agent.get_params()
