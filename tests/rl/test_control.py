"""PPO and SAC as users meet them."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

from fastml import mdp, rl
from fastml.rl._environments import open_environment
from tests.rl.environments import MIXED_BOUNDS, Menu, Target, random_mdp

AGENTS = {
    "ppo": (rl.PPO(rollout_steps=256, random_state=0), 15_000),
    "sac": (rl.SAC((32, 32), batch_size=64, learning_rate=3e-3, random_state=0), 5000),
}


@pytest.fixture(params=AGENTS)
def agent_and_steps(request):
    agent, steps = AGENTS[request.param]
    return clone(agent), steps


def test_any_bounds_are_kept_and_the_best_action_within_them_is_found(agent_and_steps):
    (agent, steps), env = agent_and_steps, Target(MIXED_BOUNDS)
    action = agent.fit(env, 2 * steps).predict([0.5, 0.5])
    assert MIXED_BOUNDS.contains(action)
    assert_allclose((action - env.goal) / env.scale, 0, atol=0.15)
    assert all(map(MIXED_BOUNDS.contains, agent.predict([[1e9, -1e9], [-1e9, 1e9]])))


@pytest.mark.parametrize(
    ("space", "goal"),
    [
        (gym.spaces.Box(0, 0.1, (2, 1)), [[7], [-7]]),
        (gym.spaces.Box(-3, 9, (), np.int32), 4),
        (gym.spaces.Box(-3e38, 3e38, (1,)), [0.5]),
        (gym.spaces.Box(0.1, 0.7, (1,), np.float64), [0.4]),
    ],
    ids=str,
)
def test_actions_have_the_shape_and_type_of_their_space(agent_and_steps, space, goal):
    agent, steps = agent_and_steps
    actions = agent.fit(Target(space, goal=goal, scale=1), steps // 2).predict(np.eye(2))
    assert (actions.shape, actions.dtype) == ((2, *space.shape), space.dtype)
    assert_allclose(actions[0], np.clip(goal, space.low, space.high), atol=0.1)
    assert np.shape(agent.predict([0, 1])) == space.shape


@pytest.mark.parametrize(("terminates", "sign"), [(False, -1), (True, 1)])
def test_a_time_limit_is_not_an_ending(agent_and_steps, terminates, sign):
    """Going right pays 2 and ends the episode. Going left pays 1, and then the time is up."""

    def step(state, action, rng):
        return state, 1.0 + (action > 0), terminates or action > 0

    env = rl.CompiledEnv(lambda rng: 0.0, step, action_bounds=(-1, 1), max_steps=1)
    agent, steps = agent_and_steps
    assert np.sign(agent.set_params(discount=0.9).fit(env, steps).predict(0)) == sign


def test_several_choices():
    space = gym.spaces.MultiDiscrete([[3, 4]], start=[[-1, 5]])
    agent = clone(AGENTS["ppo"][0]).fit(Target(space, goal=[[1, 6]], scale=1), 5000)
    assert_array_equal(agent.predict([0.5, 0.5]), [[1, 6]], strict=True)
    assert_allclose(np.add.reduceat(agent.predict_proba([0.5, 0.5]), [0, 3]), 1)
    switches = gym.spaces.MultiBinary(3)
    agent.fit(Target(switches, goal=[1, 0, 1], scale=1), 5000)
    assert_array_equal(agent.predict([0.5, 0.5]), np.int8([1, 0, 1]), strict=True)


def test_a_compiled_environment_with_several_masked_choices():
    def step(state, action, rng):
        return rng.integers(0, 2), 1.0 * action[0] + action[1], False

    def mask(state):
        return np.array([1, 1, state, 1, 1 - state])

    env = rl.CompiledEnv(lambda rng: 0, step, (3, 2), 2, action_mask=mask, max_steps=9)
    agent = clone(AGENTS["ppo"][0]).set_params(discount=0).fit(env, 9000)
    assert_array_equal(agent.policy_, [[1, 1], [2, 0]])
    assert_array_equal(rl.evaluate(agent, env, 5), np.full(5, 18))


def test_ppo_finds_the_solvers_policy():
    model = random_mdp(1)
    q, policy = mdp.solve(model).q, rl.PPO(random_state=0).fit(model, 100_000).policy_
    assert_allclose(q[np.arange(6), policy], q.max(axis=1), atol=0.03)


@pytest.mark.parametrize(
    ("agent", "env", "steps", "name", "least"),
    [
        (rl.PPO(), rl.pendulum, 300_000, "Pendulum-v1", -200),
        (rl.PPO(), rl.cart_pole, 100_000, "CartPole-v1", 475),
        (rl.SAC((64, 64)), rl.pendulum, 15_000, "Pendulum-v1", -200),
    ],
)
def test_a_policy_from_a_compiled_environment_solves_gymnasiums(agent, env, steps, name, least):
    agent = clone(agent).set_params(random_state=0).fit(env(), steps)
    assert rl.evaluate(agent, gym.make(name), 50, random_state=0).mean() >= least


def test_the_unit_of_reward_does_not_matter(agent_and_steps):
    def fitted(unit):
        env = gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: unit * reward)
        return clone(agent_and_steps[0]).fit(env, 600).network_._weights.flat

    assert_array_equal(fitted(2.0**-30), fitted(2.0**30))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (rl.PPO((37, 50), rollout_steps=900, batch_size=800, epochs=2), rl.pendulum),
        (rl.PPO((37, 50), rollout_steps=100, batch_size=31, n_envs=7), lambda: random_mdp(0)),
        (rl.PPO((37,), rollout_steps=100, epochs=2), lambda: Menu((3, 4))),
        (rl.SAC((37, 50), batch_size=45, warmup_steps=1700), rl.pendulum),
        (rl.SAC((37,), batch_size=800, warmup_steps=1790), lambda: Target(MIXED_BOUNDS)),
    ],
)
def test_the_same_bits_at_any_thread_count_and_wherever_the_calls_are_cut(
    agent, env, eager_threads, monkeypatch
):
    first = clone(agent).set_params(n_jobs=1, random_state=0).fit(env(), 1811)
    monkeypatch.setattr("fastml.runtime.cost.LONGEST_CALL", 1e-3)
    for threads in (2, 3, 7):
        other = clone(first).set_params(n_jobs=threads).fit(env(), 1811)
        assert_array_equal(other.network_._weights.flat, first.network_._weights.flat)
        assert_array_equal(other.returns_, first.returns_)


def test_an_error_in_the_environment_ends_the_team(eager_threads):
    class Failing(gym.Wrapper):
        def step(self, action):
            if self.np_random.random() < 0.01:
                raise KeyError("mine")
            return self.env.step(action)

    with pytest.raises(KeyError, match="mine"):
        rl.SAC(8, warmup_steps=1, n_jobs=3).fit(Failing(gym.make("Pendulum-v1")), 9999)


def test_a_short_fit_still_sees_episodes_end():
    assert len(rl.PPO().fit(rl.pendulum(), 700).returns_) == 3
    assert len(rl.PPO(n_envs=5).fit(rl.pendulum(), 700).returns_) == 0


def test_pendulum_has_the_dynamics_of_gymnasium():
    ours, theirs = open_environment(rl.pendulum()).instance(), gym.make("Pendulum-v1")
    rng, starts, fastest = np.random.default_rng(0), [], 0
    for episode in range(100):
        theirs.reset(seed=0)
        cos, sin, spin = ours.reset(episode)
        starts.append((np.arctan2(sin, cos) / np.pi, spin))
        for _ in range(200 if episode < 4 else 1):
            theirs.unwrapped.state = np.arctan2(sin, cos), spin
            signal = np.array([np.sign(spin) if episode % 2 else rng.normal()])
            (cos, sin, spin), *outcome = ours.step(signal)
            seen, *expected, _ = theirs.step(2 * signal)
            assert_allclose([cos, sin, spin, *outcome], [*seen, *expected], atol=1e-6)
            fastest = max(fastest, abs(spin))
    assert fastest == 8
    assert stats.kstest(np.ravel(starts), stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_divergence_raises(agent_and_steps):
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        agent_and_steps[0].set_params(learning_rate=1e300).fit(rl.pendulum(), 5000)


def test_refusals():
    with pytest.raises(ValueError, match=r"SAC needs real actions.*Use PPO"):
        rl.SAC().fit(rl.cart_pole())
    with pytest.raises(ValueError, match=r"action space Box is not supported by DQN.*PPO or SAC"):
        rl.DQN().fit(rl.pendulum())
    with pytest.raises(ValueError, match=r"n_envs=4.*make_vec"):
        rl.PPO(n_envs=4).fit(gym.make("Pendulum-v1"))
    agent = rl.PPO().fit(rl.pendulum(), 50)
    with pytest.raises(ValueError, match="mask cannot apply"):
        agent.predict([1, 0, 0], mask=[True])
    with pytest.raises(ValueError, match=r"from \[-2.\] to \[2.\], but .* from \[-1.\]"):
        rl.evaluate(
            agent, gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), *np.float32([-1, 1]))
        )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "either n_actions"),
        ({"n_actions": 2, "action_bounds": (0, 1)}, TypeError, "either n_actions"),
        ({"action_bounds": (1, 0)}, ValueError, "no low above its high"),
        ({"action_bounds": (0, np.nan)}, ValueError, "action bounds"),
        ({"action_bounds": [(0, 1)] * 3}, ValueError, r"\(low, high\)"),
        ({"action_bounds": 1}, ValueError, r"\(low, high\)"),
        ({"action_bounds": (0, 1), "action_mask": lambda s: (True,)}, ValueError, "cannot apply"),
        ({"n_actions": 2, "action_mask": lambda s: (True,)}, ValueError, r"must have \(2,\)"),
        ({"n_actions": 2, "action_mask": lambda s: (0, 0)}, ValueError, "allows no action"),
    ],
)
def test_bad_compiled_environments(options, error, message):
    with pytest.raises(error, match=message):
        rl.CompiledEnv(lambda rng: 0, lambda state, action, rng: (0, 0.0, True), **options)


@pytest.mark.parametrize("side", [1, -1])
def test_a_single_bound_is_no_trap(agent_and_steps, side):
    env = Target(gym.spaces.Box(*sorted([0, side * np.inf])), goal=4 * side, scale=1)
    env = gym.wrappers.TransformReward(env, lambda reward: -np.sqrt(-reward))
    assert_allclose(
        agent_and_steps[0].fit(env, agent_and_steps[1]).predict([0, 0]), 4 * side, atol=0.5
    )


def test_rewards_may_dwarf_the_first_ones(agent_and_steps):
    class Waking(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return reward if self.steps > 600 else 1e-35

    agent, steps = agent_and_steps
    agent.fit(Waking(Target(gym.spaces.Box(-1, 1), goal=0.5, scale=1)), steps)
    assert_allclose(agent.predict([0.5, 0.5]), 0.5, atol=0.1)
