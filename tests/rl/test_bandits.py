import pickle
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import vectorize
from scipy import integrate, stats
from sklearn.base import clone

from fastml import nn
from fastml.kernels import variates
from fastml.kernels.rl.bandits import POLICY_DRAW, REWARD_DRAW, TIE_DRAW
from fastml.reference.rl import bandits as twins
from fastml.reference.streams import draw, uniform
from fastml.rl import UCB, EpsilonGreedy, ThompsonSampling
from fastml.runtime.streams import key_from

KINDS = [EpsilonGreedy, UCB, ThompsonSampling]
MEANS = np.array([0.2, 0.5, 0.7, 0.4])

normal = vectorize(lambda key: variates.normal(key))
gamma = vectorize(lambda key, shape: variates.gamma(key, shape))


class Replay:
    """Stands in for a Generator, and gives the twin the draws that the kernel makes."""

    def __init__(self, seed, runs, policy_draws):
        self.keys, self.step = draw(key_from(seed), np.arange(runs)), 0
        self.purposes = cycle([POLICY_DRAW] * policy_draws + [TIE_DRAW, REWARD_DRAW])

    def next(self):
        keys, purpose = draw(self.keys, self.step), next(self.purposes)
        self.step += purpose == REWARD_DRAW
        return keys, purpose

    def random(self, size):
        return uniform(*self.next())

    def standard_normal(self, size):
        keys = draw(*self.next())
        return normal(draw(keys[:, None], np.arange(size[1])) if np.ndim(size) else keys)

    def beta(self, a, b):
        keys, arms = draw(*self.next())[:, None], np.arange(a.shape[1])
        wins, losses = gamma(draw(keys, 2 * arms), a), gamma(draw(keys, 2 * arms + 1), b)
        return wins / (wins + losses)


DECAY = nn.InverseScaling(delay=20)
CASES = {
    "greedy": (EpsilonGreedy(1, 0.2), twins.epsilon_greedy(0.2)),
    "decay": (EpsilonGreedy(1, 1, epsilon_schedule=DECAY), twins.epsilon_greedy(1, DECAY)),
    "hopeful": (EpsilonGreedy(1, 0, step_size=0.25, initial_value=2), twins.epsilon_greedy(0)),
    "ucb": (UCB(1, 0.7), twins.upper_bound(0.7)),
    "beta": (
        ThompsonSampling(1, prior_successes=0.5, prior_failures=2),
        twins.beta_posterior(0.5, 2),
    ),
    "normal": (ThompsonSampling(1, "gaussian", noise=0.6), twins.normal_posterior(0.6)),
}


@pytest.mark.parametrize("case", CASES)
@given(
    runs=st.integers(1, 150), arms=st.integers(1, 12), seed=st.integers(0, 99), noisy=st.booleans()
)
def test_simulation_matches_its_twin(case, runs, arms, seed, noisy):
    bandit, twin = CASES[case]
    bandit = clone(bandit).set_params(n_arms=arms, random_state=seed)
    rng = np.random.default_rng(seed)
    means, std = rng.random((runs, arms)), rng.random(arms) if noisy and case != "beta" else None
    options = {"step_size": 0.25, "initial_value": 2} if case == "hopeful" else {}
    curves, counts = twins.play(twin, means, 60, Replay(seed, runs, case != "ucb"), std, **options)
    result = bandit.simulate(means, 60, std=std)
    np.testing.assert_array_equal(result.counts, counts)
    np.testing.assert_allclose(result.curves, curves, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_live_use_is_the_first_run_of_a_simulation(case):
    bandit = clone(CASES[case][0]).set_params(n_arms=4, random_state=3)
    for luck in uniform(draw(draw(key_from(3), 0), np.arange(300)), REWARD_DRAW):
        arm = bandit.select()
        bandit.update(arm, luck < MEANS[arm])
    before = pickle.dumps(bandit)
    np.testing.assert_array_equal(bandit.simulate(MEANS, 300, 2).counts[0], bandit.counts_)
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_points_change_nothing(kind, eager_threads):
    bandit = kind(4, random_state=0)
    one, three = (bandit.simulate(MEANS, 2503, 131, n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one.curves, three.curves)
    full = bandit.simulate(MEANS, 2503, 131, every=1)
    assert len(one.steps) <= 1000
    assert one.steps[-1] == 2503
    np.testing.assert_allclose(one.curves, full.curves[:, one.steps - 1])
    np.testing.assert_allclose(one.curves[:, -1], one.counts @ (0.7 - MEANS))


def test_regret_follows_the_theory():
    steps, gaps = 20_000, 0.7 - MEANS[[0, 1, 3]]
    greedy, ucb, thompson = (k(4, random_state=0).simulate(MEANS, steps).mean for k in KINDS)
    slope = (greedy[-1] - greedy[499]) / (steps / 2)
    assert slope == pytest.approx(0.1 * gaps.sum() / 4, rel=0.02)
    assert ucb[-1] < np.sum(8 * np.log(steps) / gaps + (1 + np.pi**2 / 3) * gaps)
    divergences = [stats.entropy([p, 1 - p], [0.7, 0.3]) for p in 0.7 - gaps]
    assert thompson[-1] < np.log(steps) * np.sum(gaps / divergences) < ucb[-1]


def shares(bandit, draws=8000):
    return np.bincount([bandit.select() for _ in range(draws)], minlength=bandit.n_arms) / draws


@pytest.mark.parametrize("kind", KINDS)
def test_ties_are_broken_evenly(kind):
    np.testing.assert_allclose(shares(kind(5, random_state=0)), 0.2, atol=0.02)


def test_epsilon_is_the_chance_of_a_random_arm():
    bandit = EpsilonGreedy(4, 0.4, random_state=0).update(2, 1)
    np.testing.assert_allclose(shares(bandit), [0.1, 0.1, 0.7, 0.1], atol=0.02)


def test_thompson_pulls_an_arm_as_often_as_it_is_best():
    beta, gauss = (
        ThompsonSampling(2, random_state=0),
        ThompsonSampling(2, "gaussian", noise=2, random_state=0),
    )
    for arm, reward in [(0, 1), (0, 1), (0, 0), (1, 0), (1, 0.5)]:
        beta.update(arm, reward), gauss.update(arm, reward)
    chance = integrate.quad(lambda p: stats.beta.pdf(p, 3, 2) * stats.beta.cdf(p, 1.5, 2.5), 0, 1)
    assert shares(beta)[0] == pytest.approx(chance[0], abs=0.02)
    chance = stats.norm.cdf((2 / 3 - 1 / 4) / (2 * np.sqrt(1 / 3 + 1 / 2)))
    assert shares(gauss)[0] == pytest.approx(chance, abs=0.02)


def test_ucb_switches_where_the_bounds_cross():
    bandit = UCB(2).update(0, 0)
    while bandit.select() == 1:
        bandit.update(1, 1)
    crossed = [n for n in range(1, 99) if np.sqrt(2 * np.log(n + 1)) * (1 - n**-0.5) > 1]
    assert bandit.counts_[1] == crossed[0]


def test_a_first_reward_replaces_any_initial_value():
    bandit = EpsilonGreedy(3, 0, initial_value=1e300, random_state=0)
    assert bandit.update(0, 0.25).update(0, 0.75).values_[0] == 0.5
    assert (bandit.simulate([1, 3, 2], 10, std=0).counts == [1, 8, 1]).all()


def test_a_new_initial_value_reaches_the_arms_with_no_reward():
    assert EpsilonGreedy(3).update(0, 1).set_params(initial_value=5).values_.tolist() == [1, 5, 5]


@pytest.mark.parametrize("kind", KINDS)
def test_pickle_clone_reset_and_set_params(kind):
    bandit = kind(3, random_state=0)
    first = [bandit.select() for _ in range(20)]
    copy = pickle.loads(pickle.dumps(bandit.update(np.int8(1), np.float32(1))))
    bandit.set_params()
    assert [copy.select() for _ in range(20)] == [bandit.select() for _ in range(20)]
    assert not clone(bandit).counts_.any()
    with pytest.raises(ValueError, match="n_arms=0"):
        bandit.set_params(n_arms=0)
    assert bandit.set_params(random_state=0).counts_.tolist() == [0, 1, 0]
    bandit.reset()
    assert [bandit.select() for _ in range(20)] == first
    assert copy.set_params(n_arms=2).counts_.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: UCB(0), ValueError, "n_arms=0"),
        (lambda: UCB(2.5), TypeError, "n_arms=2.5"),
        (lambda: UCB(2, -1), ValueError, "exploration=-1"),
        (lambda: EpsilonGreedy(2, 1.5), ValueError, "epsilon=1.5"),
        (lambda: EpsilonGreedy(2, epsilon_schedule=3), TypeError, "epsilon_schedule=3"),
        (lambda: EpsilonGreedy(2, epsilon_schedule=lambda t: t - 1).select(), ValueError, "-1 at"),
        (lambda: ThompsonSampling(2, "poisson"), ValueError, "'gaussian'"),
        (lambda: ThompsonSampling(2, noise=0), ValueError, "noise=0"),
        (lambda: ThompsonSampling(2).update(0, 2), ValueError, "likelihood='gaussian'"),
        (lambda: ThompsonSampling(2).simulate([0, 1], 5, std=1), ValueError, "likelihood="),
        (lambda: UCB(2).update(2, 1), ValueError, "no arm 2"),
        (lambda: UCB(2).update(-1, 1), ValueError, "no arm -1"),
        (lambda: UCB(2).update(0.5, 1), TypeError, "arm is 0.5"),
        (lambda: UCB(2).update(True, 1), TypeError, "arm is True"),
        (lambda: EpsilonGreedy(2, epsilon_schedule=float).simulate([0, 1], 5), ValueError, "array"),
        (lambda: UCB(2).update(0, "1"), TypeError, "must be a number"),
        (lambda: UCB(2).update(0, np.nan), ValueError, "arm 0 is nan"),
        (lambda: UCB(2).simulate([0, 1, 0], 5), ValueError, r"shape \(3,\)"),
        (lambda: UCB(2).simulate([0, 2], 5), ValueError, "arm 1 is 2.0; .* pass std"),
        (lambda: UCB(2).simulate([0, np.inf], 5, std=1), ValueError, "arm 1 is inf"),
        (lambda: UCB(2).simulate([0, 1], 5, std=[1, -1]), ValueError, "std of arm 1"),
        (lambda: UCB(2).simulate([0, 1], 5, std=[1, 1, 1]), ValueError, "std has shape"),
        (lambda: UCB(2).simulate([0, 1], 0), ValueError, "steps=0"),
        (lambda: UCB(2).simulate([0, 1], 5, 0), ValueError, "runs=0"),
        (lambda: UCB(2).simulate([0, 1], 5, every=0), ValueError, "every=0"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
