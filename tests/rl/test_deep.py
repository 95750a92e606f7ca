"""DQN and PolicySearch as users meet them."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastml import mdp, rl
from tests.rl.environments import Still

AGENTS = {
    "dqn": rl.DQN(random_state=0),
    "reinforce": rl.PolicySearch(random_state=0),
    "evolution": rl.PolicySearch(method="evolution", random_state=0),
}


@pytest.fixture(params=AGENTS)
def agent(request):
    return clone(AGENTS[request.param])


SPACES = [gym.spaces.Discrete(1), gym.spaces.Box(-1, 1, (2, 3)), gym.spaces.MultiDiscrete([2, 2])]


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1)])
def test_a_time_limit_is_not_an_ending(space, terminates, value):
    env = gym.wrappers.TimeLimit(Still(space, (1.0, 1.0), terminates), 5)
    agent = rl.DQN(discount=0.9, random_state=0).fit(env, 10_000)
    assert_allclose(agent.q_values(env.reset()[0]), [value, value], rtol=0.005)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_values_are_those_of_the_solver_in_any_unit(unit):
    rng = np.random.default_rng(1)
    available = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 1], [0, 0, 1], [1, 1, 1]], bool)
    rewards = unit * rng.uniform(-2, 0, (5, 3))
    m = mdp.MDP(rng.dirichlet(np.ones(5), (5, 3)), rewards, 0.7, available, terminal=[4])
    agent = rl.DQN((32,), epsilon=0.3, random_state=0).fit(m, 60_000)
    exact = mdp.solve(m, tol=1e-6 * unit)
    assert_allclose(agent.q_, exact.q, atol=0.06 * unit)
    assert_array_equal(agent.policy_, exact.policy)


def test_unavailable_actions_are_never_taken(agent):
    """All that is available costs, so an untrained score of zero would win."""
    transitions = np.full((3, 3, 3), 1 / 3)
    m = mdp.MDP(transitions, -1 - np.tile([0.0, 1, 2], (3, 1)), 0.5, ~np.eye(3, dtype=bool))
    agent.fit(m, 20_000)
    assert_array_equal(agent.predict([0, 1, 2]), [1, 0, 0])
    assert rl.evaluate(agent, m, 5, max_steps=10).min() >= -20


@pytest.mark.parametrize(("discount", "action"), [(0.3, "cash"), (0.95, "wait")])
def test_the_return_is_discounted(agent, discount, action):
    transitions = np.zeros((3, 2, 3))
    transitions[:, :, 2], transitions[0, 1] = 1, [0, 1, 0]
    names = {"states": ["now", "later", "over"], "actions": ["cash", "wait"]}
    m = mdp.MDP(transitions, [[1, 0], [2, 2], [0, 0]], discount, terminal=[2], start=0, **names)
    assert agent.fit(m, 10_000).predict("now") == action


def test_evolution_needs_no_markov_state():
    """Cheating pays at once and costs at the end, which no observation shows."""

    def step(state, action, rng):
        time, cheated = state[0] + 1, state[1] + action
        return (time, cheated), action - 3.0 * cheated * (time == 6), time == 6

    env = rl.CompiledEnv(lambda rng: (0, 0), step, 2, 1, observe=lambda state: 0)
    assert rl.PolicySearch((), method="evolution", random_state=0).fit(env, 5000).predict(0) == 0


@pytest.mark.parametrize(
    ("name", "settings", "steps"),
    [
        ("dqn", {}, 60_000),
        ("reinforce", {}, 300_000),
        ("reinforce", {"hidden_layer_sizes": ()}, 1_000_000),
        ("evolution", {}, 1_000_000),
        ("evolution", {"hidden_layer_sizes": ()}, 1_000_000),
    ],
)
def test_a_policy_from_the_compiled_cart_pole_solves_gymnasiums(name, settings, steps):
    agent = clone(AGENTS[name]).set_params(**settings).fit(rl.cart_pole(), steps)
    assert rl.evaluate(agent, gym.make("CartPole-v1"), 20, random_state=0).mean() >= 475


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_evaluate_takes_the_actions_that_predict_gives(agent, name):
    seen, taken = [], []

    class Spy(gym.Wrapper):
        def reset(self, **options):
            self.last, info = self.env.reset(**options)
            return self.last, info

        def step(self, action):
            seen.append(self.last)
            taken.append(action)
            self.last, *rest = self.env.step(action)
            return self.last, *rest

    rl.evaluate(agent.fit(gym.make(name), 3000), Spy(gym.make(name)), 10, random_state=0)
    assert_array_equal(agent.predict(seen), taken)
    assert [agent.predict(observation) for observation in seen[:20]] == taken[:20]


def test_the_origin_and_scale_of_observations_do_not_matter(agent):
    def step(state, action, rng):
        return rng.random(), 1.0 * (action == (state > 0.5)), True

    env = rl.CompiledEnv(lambda rng: rng.random(), step, 2, observe=lambda x: 1e6 + 1e-3 * x)
    assert rl.evaluate(agent.fit(env, 20_000), env, 1000, random_state=0).mean() > 0.9


def test_a_seed_gives_the_same_agent_wherever_the_calls_are_cut(agent, monkeypatch):
    first = clone(agent).fit(rl.cart_pole(), 3000)
    other = clone(agent).set_params(random_state=1).fit(rl.cart_pole(), 3000)
    monkeypatch.setattr("fastml.runtime.cost.LONGEST_CALL", 1e-5)
    again = pickle.loads(pickle.dumps(agent.fit(rl.cart_pole(), 3000)))
    assert_array_equal(again.returns_, first.returns_)
    assert_array_equal(again.network_._weights.flat, first.network_._weights.flat)
    assert (other.network_._weights.flat != first.network_._weights.flat).any()
    assert_array_equal(*(rl.evaluate(a, rl.cart_pole(), 5, 0) for a in (first, again)))


def test_chances():
    env = Still(SPACES[0], rewards=(0.0, 1.0, 0.5), terminates=True)
    agent = rl.PolicySearch(random_state=0).fit(env, 20_000)
    assert agent.predict_proba(0)[1] > 0.9
    assert_allclose(agent.predict_proba([0, 0]).sum(axis=1), [1, 1])
    assert not hasattr(rl.PolicySearch(method="evolution"), "predict_proba")


def test_an_interrupted_fit_changes_nothing(agent, ctrl_c):
    before = pickle.dumps(agent.fit(rl.cart_pole(), 2000))
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        agent.fit(rl.cart_pole(), 10**10)
    assert pickle.dumps(agent) == before


def test_divergence_raises(agent):
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        agent.set_params(learning_rate=1e300).fit(rl.cart_pole(), 5000)
    with pytest.raises(NotFittedError):
        agent.predict([0, 0, 0, 0])


def test_too_few_steps_warn(agent):
    with pytest.warns(ConvergenceWarning, match="learned nothing") as caught:
        agent.fit(rl.cart_pole(), 50)
    assert caught[0].filename == __file__


def test_progress(agent, capsys):
    agent.set_params(verbose=1).fit(rl.cart_pole(), 2000)
    assert "mean_return" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (rl.DQN((8, 0)), "hidden_layer_sizes"),
        (rl.DQN((8.5,)), "hidden_layer_sizes"),
        (rl.DQN(discount=1.5), "discount"),
        (rl.DQN(batch_size=0), "batch_size"),
        (rl.DQN(target_every=0), "target_every"),
        (rl.DQN(dtype="int8"), "dtype"),
        (rl.PolicySearch(method="ppo"), "method"),
        (rl.PolicySearch(method="evolution", population=7), "must be even"),
    ],
)
def test_bad_settings(agent, message):
    with pytest.raises(ValueError, match=message):
        agent.fit(rl.cart_pole(), 2000)


def test_bad_environments_and_observations(agent):
    with pytest.raises(ValueError, match="action space Box"):
        agent.fit(gym.make("Pendulum-v1"))
    with pytest.raises(ValueError, match="vector of features"):
        agent.fit(Still(gym.spaces.Discrete(2**24 + 1)))
    with pytest.raises(ValueError, match="state 3, which is out of range"):
        agent.fit(rl.CompiledEnv(lambda rng: 0, lambda s, a, rng: (s + 1, 0.0, False), 2, 3))
    agent.fit(rl.cart_pole(), 2000)
    assert not hasattr(agent, "policy_")
    assert agent.predict(np.empty((0, 4))).shape == (0,)
    with pytest.raises(TypeError, match="give its first item"):
        agent.predict(gym.make("CartPole-v1").reset())
    for observation, message in (([0, 0, 0], "shape"), ([0, 0, 0, np.nan], "finite")):
        with pytest.raises(ValueError, match=message):
            agent.predict(observation)


@pytest.mark.parametrize("name", ["network_", "available_"])
def test_refuses_the_parts_of_an_agent_with_fewer_states(name):
    def fitted(states):
        available = np.arange(2 * states).reshape(states, 2) > 0
        env = mdp.MDP(np.full((states, 2, states), 1 / states), np.ones(states), 0.9, available)
        return rl.DQN(4, warmup_steps=5, random_state=0).fit(env, 20), env

    agent, env = fitted(9)
    setattr(agent, name, getattr(fitted(2)[0], name))
    with pytest.raises(ValueError, match=f"{name} .* 9 states and 2 actions"):
        agent.predict(8)
    with pytest.raises(ValueError, match=f"{name} .* 9 states and 2 actions"):
        rl.evaluate(agent, env, 1, max_steps=5)
