import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastml import mdp, rl
from fastml.kernels.rl import worlds
from fastml.rl._environments import open_environment


class Scripted(gym.Env):
    """Shows `first` and then `later`, and pays `reward`, by default the action."""

    def __init__(self, space, first, later, actions=None, reward=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.first, self.later, self.reward = first, later, reward

    def reset(self, *, seed=None, options=None):
        return self.first, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if isinstance(self.later, BaseException):
            raise self.later
        return self.later, action if self.reward is None else self.reward, True, False, {}


@njit
def features(world, row):
    worlds.features(world, row)


def play(env, actions, key=0):
    instance = open_environment(env).instance()
    return [instance.reset(key), *map(instance.step, actions)]


@pytest.mark.parametrize(
    ("space", "seen", "state", "ones"),
    [
        (spaces.Discrete(5, start=-2), -1, 1, [1]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2, start=7)]), (2, 8), 5, [2, 4]),
        (spaces.MultiDiscrete([2, 3], start=[1, 0]), np.array([2, 1]), 4, [1, 3]),
        (spaces.MultiDiscrete([[2], [3]]), np.array([[0], [2]]), 2, [0, 4]),
        (spaces.MultiBinary(3), np.array([1, 0, 1], np.int8), 5, [1, 2, 5]),
    ],
    ids=str,
)
def test_discrete_spaces(space, seen, state, ones):
    env = Scripted(space, seen, seen, spaces.Discrete(3, start=-1))
    agent = rl.QLearning(random_state=0).fit(env, 50)
    assert_array_equal(agent.q_[state], [-1, 0, 1])
    assert agent.visits_[state].sum() == 50
    assert agent.predict(seen) == 1
    assert_array_equal(agent.predict([seen, seen]), [1, 1])
    assert_array_equal(rl.evaluate(agent, env, 3), [1, 1, 1])

    instance = open_environment(env).instance()
    row = np.full(agent.spaces_.n_features, 9, np.float32)
    assert instance.reset(0) == state
    features(instance.world, row)
    assert_array_equal(row, np.isin(np.arange(len(row)), ones))
    assert_array_equal(agent.spaces_.features(np.array([state])), [row])


def test_box_is_flattened_and_refused_by_a_table():
    seen = np.arange(6, dtype=np.uint8).reshape(2, 3)
    env = Scripted(spaces.Box(0, 9, (2, 3), np.uint8), seen, seen.T.copy().T)
    first, (later, *_) = play(env, [0])
    assert_array_equal([first, later], [range(6), range(6)])
    with pytest.raises(ValueError, match=r"needs discrete observations.*Box"):
        rl.QLearning().fit(env)


@pytest.mark.parametrize(
    ("env", "error", "message"),
    [
        (Scripted(spaces.Discrete(3), 0, 3), ValueError, r"observation 3, .* Discrete\(3\)"),
        (Scripted(spaces.Discrete(3), -1, 0), ValueError, "observation -1, "),
        (Scripted(spaces.Discrete(3), 0, 0.5), ValueError, "observation 0.5, "),
        (Scripted(spaces.Discrete(3), 0, 2**70), ValueError, "out of range"),
        (Scripted(spaces.Discrete(3), 0, None), ValueError, "observation None, "),
        (Scripted(spaces.MultiDiscrete([2, 3]), (0, 0), (0, 3)), ValueError, r"\(0, 3\)"),
        (Scripted(spaces.MultiDiscrete([2, 3]), (0, 0), (0,)), ValueError, r"\(0,\)"),
        (Scripted(spaces.Box(0, 1, (2,)), [0, 0], [0]), ValueError, "Box"),
        (Scripted(spaces.Box(0, 1, (2,)), [0, 0], [0, np.nan]), ValueError, "must be finite"),
        (Scripted(spaces.Discrete(3), 0, 0, reward=np.inf), ValueError, "step 1 .* reward inf"),
        (Scripted(spaces.Discrete(3), 0, KeyError("mine")), KeyError, "mine"),
        (Scripted(spaces.Discrete(3), 0, 0, spaces.Text(3)), ValueError, "action space Text"),
        (Scripted(spaces.Text(3), "", ""), ValueError, "observation space Text"),
        (Scripted(spaces.Discrete(3), 0, 0, reward=[1, 2]), ValueError, r"reward \[1, 2\]"),
        ("FrozenLake-v1", TypeError, r"gymnasium.make\('FrozenLake-v1'\)"),
    ],
)
def test_faults_of_gymnasium_environments(env, error, message):
    with pytest.raises(error, match=message):
        play(env, [0])


def test_episodes_follow_their_key():
    env = gym.make("FrozenLake8x8-v1")
    for kind in env, mdp.MDP.from_gymnasium(env, 0.9):
        assert play(kind, [3] * 30, 1 << 40) == play(kind, [3] * 30, 1 << 40)
        assert play(kind, [3] * 30, 1 << 40) != play(kind, [3] * 30, 2 << 40)


def test_time_limits():
    endless = mdp.MDP([[[1.0]]], [1.0], 0.9)
    agent = rl.QLearning().fit(endless, 2500)
    assert_array_equal(agent.returns_, [1000, 1000])
    assert_array_equal(rl.evaluate(agent, endless, 2, max_steps=7), [7, 7])
    with pytest.warns(UserWarning, match="2 of 2 episodes had not ended after 1000 steps"):
        rl.evaluate(agent, endless, 2)
    wrapped = gym.wrappers.TimeLimit(gym.make("CliffWalking-v1"), 20_000)
    assert open_environment(wrapped).max_steps == 20_000


def test_evaluate_refuses_another_environment():
    stay = np.ones((1, 2, 1))
    agent = rl.QLearning().fit(mdp.MDP(stay, [[0, 1]], 0.5), 100)
    with pytest.raises(ValueError, match="action 1, which is not available in state 0"):
        rl.evaluate(agent, mdp.MDP(stay, [[0, 1]], 0.5, available=[[True, False]]))
    with pytest.raises(ValueError, match=r"fitted with 1 states .* has 16 states"):
        rl.evaluate(agent, gym.make("FrozenLake-v1"))


@pytest.mark.parametrize("compiled", [False, True])
def test_ctrl_c_ends_a_fit_and_keeps_the_last_model(compiled, ctrl_c):
    env = gym.make("FrozenLake-v1")
    env = mdp.MDP.from_gymnasium(env, 0.9) if compiled else env
    agent = rl.QLearning().fit(env, 1000)
    before = agent.q_
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        agent.fit(env, 10**12)
    assert agent.q_ is before


def test_cart_pole_has_the_dynamics_of_gymnasium():
    ours, theirs = open_environment(rl.cart_pole()).instance(), gym.make("CartPole-v1")
    rng, starts, endings = np.random.default_rng(0), [], set()
    for episode in range(30):
        theirs.reset(seed=0)
        seen = ours.reset(episode)
        starts.append(seen)
        ended = [False]
        while not any(ended):
            theirs.unwrapped.state = seen
            # Balance, balance while drifting off the track, or fall.
            lean = [seen @ [0.1, 0.5, 10, 2], seen @ [0, 0, 10, 2] - 0.5, rng.normal()][episode % 3]
            seen, reward, *ended = ours.step(lean > 0)
            assert (reward, *ended) == theirs.step(int(lean > 0))[1:4]
            assert_allclose(seen, theirs.unwrapped.state, rtol=1e-12, atol=1e-14)
        endings.add((*ended, abs(seen[0]) > 2.4))
    assert endings == {(False, True, False), (True, False, True), (True, False, False)}
    assert stats.kstest(np.ravel(starts), stats.uniform(-0.05, 0.1).cdf).pvalue > 0.01


def zero(rng):
    return 0


def unruly(state, action, rng):
    """Action 0 is sound, and each of the others has a fault of its own."""
    if action == 7:
        raise KeyError("mine")
    following = (1.0, 3.0, -1.0, 1e30, 0.5, np.nan, 0.0, 0.0, 0.0)[action]
    return following, np.inf if action == 6 else np.ones(8)[action], False


@pytest.fixture(scope="module")
def unruly_env():
    return rl.CompiledEnv(zero, unruly, n_actions=9, n_states=3)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (1, ValueError, r"step 2 \(action 1\) returned the state 3, which is out of range"),
        (2, ValueError, "the state -1, which is out of range"),
        (3, ValueError, "whole number"),
        (4, ValueError, "whole number"),
        (5, ValueError, "not finite"),
        (6, ValueError, "reward inf"),
        (7, KeyError, "mine"),
        (8, IndexError, "out of bounds"),
        (9, ValueError, "action 9, which is not available"),
    ],
)
def test_faults_of_compiled_environments(unruly_env, action, error, message):
    assert play(unruly_env, [0]) == [0, (1, 1, False, False)]
    with pytest.raises(error, match=message):
        play(unruly_env, [0, action])


def test_a_fault_on_any_thread_ends_the_fit(unruly_env, eager_threads):
    with pytest.raises((ValueError, KeyError, IndexError)):
        rl.QLearning(n_jobs=2).fit_many(unruly_env, 1000, seeds=4)


def test_hidden_state_and_random_numbers():
    def reset(rng):
        return np.array([0, 10])

    def step(state, action, rng):
        state[0] += 1
        return state[::-1] if action else state[: 2 - (state[0] > 5000)], rng.normal(), False

    def observe(state):
        return state[0], state[1] / 4, True

    env = rl.CompiledEnv(reset, step, 2, observe=observe)
    first, second, third = play(env, [0, 1])
    assert_array_equal([first, second[0], third[0]], [[0, 2.5, 1], [1, 2.5, 1], [10, 0.5, 1]])
    rewards = [outcome[1] for outcome in play(env, [0] * 3000)[1:]]
    assert rewards[:2] == [second[1], third[1]]
    assert stats.kstest(rewards, "norm").pvalue > 0.01
    with pytest.raises(ValueError, match="another length"):
        play(env, [0] * 5001)


def origin(rng):
    return 0, 0


@njit
def nudge(state):
    state[0] += 0.5


def drift(state, action, rng):
    """Actions 0 and 1 keep the state whole, and each of the others adds a fraction its own way."""
    if action == 0:
        state[state[1]] += 2.0
    elif action == 1:
        state[1] = int(state[0] * 0.75)
    elif action == 2:
        state[0] += 0.5
    elif action == 3:
        state = state.copy()
        state[action - 2] = 0.5
    elif action == 4:
        state[:] = state + 0.5
    elif action == 5:
        nudge(state)
    else:
        state.fill(0.5)
    return state, 0.0, False


def test_a_state_of_integers_never_drops_a_fraction():
    env = rl.CompiledEnv(origin, drift, 7)
    assert_array_equal(play(env, [0, 1])[-1][0], [2, 1])
    for action in range(2, 7):
        with pytest.raises(ValueError, match=r"fraction .* as in \(0.0, 0.0\)"):
            play(env, [action])


def test_adding_a_fraction_to_a_whole_state_names_the_cure():
    def step(state, action, rng):
        state += 0.5
        return state, 0.0, False

    with pytest.raises(TypeError, match="write that value with floats"):
        rl.CompiledEnv(origin, step, 1)


def test_a_state_of_floats_keeps_its_fractions():
    def step(state, action, rng):
        nudge(state)
        return state, state[0], False

    seen, reward, *_ = play(rl.CompiledEnv(lambda rng: (0.0, 0), step, 1), [0, 0, 0])[-1]
    assert (*seen, reward) == (1.5, 0, 1.5)


def test_compiled_environment_is_learned_and_pickles():
    @njit
    def step(state, action, rng):
        moved = max(state - 1, 0) if action == 0 else state + (rng.random() < 0.8)
        return moved, -1, moved == 3

    env = rl.CompiledEnv(zero, step, 2, 4, max_steps=50)
    agent = rl.QLearning(1.0, random_state=0).fit(env, 300_000)
    assert_allclose(agent.q_[:3, 1], [-3.75, -2.5, -1.25], atol=0.05)
    returns = rl.evaluate(agent, env, 5000, random_state=0)
    assert returns.mean() == pytest.approx(-3.75, abs=0.05)
    assert_array_equal(rl.evaluate(agent, pickle.loads(pickle.dumps(env)), 5000, 0), returns)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((zero, unruly, 0), ValueError, "n_actions=0"),
        ((zero, unruly, 2, 2.5), TypeError, "n_states=2.5"),
        ((0, unruly, 2), TypeError, "reset must be a function"),
        ((lambda: 0, unruly, 2), TypeError, r"reset\(rng\)"),
        ((lambda rng: "start", unruly, 2), TypeError, "must return a number"),
        ((lambda rng: (0, 0), unruly, 2, 4), ValueError, "one integer"),
        ((zero, lambda state, action: (0, 0, True), 2), TypeError, r"step\(state, action, rng\)"),
        ((zero, lambda state, action, rng: (0, 0), 2), TypeError, "reward, terminated"),
        ((zero, lambda state, action, rng: (0, False, 0.5), 2), TypeError, "reward, terminated"),
    ],
)
def test_bad_compiled_environments(arguments, error, message):
    with pytest.raises(error, match=message):
        rl.CompiledEnv(*arguments)
