"""Multi-armed bandits, for live use and for simulation."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastml._fitting.arguments import require_choice, require_count, require_number
from fastml.kernels import bandits as kernels
from fastml.kernels.bandits import Policy
from fastml.rl._regret import Regret, checked_arms, simulate
from fastml.rl._schedules import values_at
from fastml.runtime.streams import draw, key_from


class _Bandit(BaseEstimator, ABC):
    """A bandit has no `fit`: it is ready, and its parameters are checked, once it is made."""

    n_arms: int
    random_state: Any

    @abstractmethod
    def _check(self) -> None: ...

    @abstractmethod
    def _policy(self) -> Policy: ...

    @abstractmethod
    def _exploration(self, pulls: np.ndarray) -> np.ndarray:
        """The one number by which the policy explores, after so many pulls."""

    def _initial_value(self) -> float:
        return 0.0

    def reset(self) -> Self:
        """Forget every reward, and seed again from `random_state`."""
        require_count(self, "n_arms")
        self._check()
        self._key, self._selections = key_from(self.random_state), 0
        self.counts_ = np.zeros(self.n_arms, np.int64)
        self.values_ = np.full(self.n_arms, self._initial_value())
        return self

    def set_params(self, **params: Any) -> Self:
        """Rewards seen so far are kept, unless `n_arms` or `likelihood` changes."""
        before = self.get_params()
        changed = type(self)(**before)
        BaseEstimator.set_params(changed, **params).reset()
        if all(params.get(name, old) == old for name, old in before.items() if name in _MODEL):
            changed.counts_ = self.counts_
            changed.values_ = np.where(self.counts_ > 0, self.values_, changed.values_)
            if "random_state" not in params:
                changed._key, changed._selections = self._key, self._selections
        self.__dict__ = changed.__dict__
        return self

    def select(self) -> int:
        """The arm to pull next. Rewards may arrive later, in any order, or never."""
        counts = self.counts_.astype(np.float64)
        values = np.array(self.values_, np.float64).reshape(len(counts), 1)
        method, _, successes, failures = self._policy()
        exploration = float(self._exploration(self.counts_.sum(keepdims=True))[0])
        keys = np.array([draw(draw(self._key, 0), self._selections)], np.uint64)
        work = np.empty((2 * len(counts) + kernels.EXTRA_ROWS, 1))
        self._selections += 1
        return kernels.select(
            method, successes, failures, exploration, keys, counts[:, None], values, work
        )

    def update(self, arm: int, reward: float) -> Self:
        """Learn that a pull of `arm` paid `reward`."""
        if isinstance(arm, bool) or not isinstance(arm, int | np.integer):
            raise TypeError(f"The arm is {arm!r}; it must be an integer, as select() returns.")
        if not 0 <= arm < len(self.counts_):
            raise ValueError(f"There is no arm {arm}; the arms are 0 to {len(self.counts_) - 1}.")
        if not isinstance(reward, Real | np.bool_):
            raise TypeError(f"The reward of arm {arm} is {reward!r}; it must be a number.")
        arm, reward, policy = operator.index(arm), float(reward), self._policy()
        if policy.method == kernels.BETA_POSTERIOR and not 0 <= reward <= 1:
            raise ValueError(f"The reward of arm {arm} is {reward}. {_NOT_BERNOULLI}")
        count, value = int(self.counts_[arm]) + 1, float(self.values_[arm])
        if policy.step_size or count > 1:
            value += (policy.step_size or 1 / count) * (reward - value)
        else:
            value = reward
        if not math.isfinite(value):
            raise ValueError(f"The reward of arm {arm} is {reward}; its mean must stay finite.")
        self.counts_[arm], self.values_[arm] = count, value
        return self

    def simulate(
        self,
        means: ArrayLike,
        steps: int,
        runs: int | None = None,
        *,
        std: ArrayLike | None = None,
        every: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> Regret:
        """Play independent runs, each from no knowledge. The bandit itself does not change.

        Parameters
        ----------
        means : array of shape (n_arms,) or (runs, n_arms)
            The arms' true mean rewards, for all runs or for each.
        steps : int
        runs : int or None
            By default, one for each row of `means`, or 100.
        std : float, array of shape (n_arms,) or None
            The standard deviation of Gaussian rewards. None gives Bernoulli rewards.
        every : int or None
            The steps between points of the curves. By default they have at most 1000 points.
        n_jobs : int or None
        verbose : int
        """
        self._check()
        policy = self._policy()
        if policy.method == kernels.BETA_POSTERIOR and std is not None:
            raise ValueError(f"With std, rewards are Gaussian. {_NOT_BERNOULLI}")
        return simulate(
            policy,
            self._exploration,
            self._initial_value(),
            *checked_arms(len(self.counts_), means, std, runs),
            steps=steps,
            every=every,
            key=self._key,
            n_jobs=n_jobs,
            verbose=verbose,
        )


_MODEL = ("n_arms", "likelihood")
_NOT_BERNOULLI = (
    "A Bernoulli likelihood needs rewards from 0 to 1; pass likelihood='gaussian' for others."
)


class EpsilonGreedy(_Bandit):
    """Pulls a random arm with probability `epsilon`, and otherwise the best so far.

    Parameters
    ----------
    n_arms : int
    epsilon : float
    epsilon_schedule : callable or None
        Maps an array of counts of rewards seen to factors on `epsilon`.
    step_size : float or None
        A constant step towards each reward, for arms that drift. None keeps the mean.
    initial_value : float
        The estimate of an arm that has not been pulled. A high one has every arm tried early.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    counts_, values_ : arrays of shape (n_arms,)
        Each arm's number of rewards, and its estimated mean.
    """

    def __init__(
        self,
        n_arms: int,
        epsilon: float = 0.1,
        *,
        epsilon_schedule: Callable[[np.ndarray], np.ndarray] | None = None,
        step_size: float | None = None,
        initial_value: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.n_arms = n_arms
        self.epsilon = epsilon
        self.epsilon_schedule = epsilon_schedule
        self.step_size = step_size
        self.initial_value = initial_value
        self.random_state = random_state
        self.reset()

    def _check(self) -> None:
        require_number(self, "epsilon", at_least=0, at_most=1)
        require_number(self, "initial_value", above=-math.inf)
        if self.step_size is not None:
            require_number(self, "step_size", above=0, at_most=1)
        if not (self.epsilon_schedule is None or callable(self.epsilon_schedule)):
            raise TypeError(
                f"EpsilonGreedy has epsilon_schedule={self.epsilon_schedule!r}; it must be None "
                "or a function of step numbers, such as nn.InverseScaling()."
            )

    def _policy(self) -> Policy:
        return Policy(kernels.EPSILON_GREEDY, float(self.step_size or 0))

    def _initial_value(self) -> float:
        return float(self.initial_value)

    def _exploration(self, pulls: np.ndarray) -> np.ndarray:
        epsilon = np.full(len(pulls), self.epsilon, np.float64)
        if self.epsilon_schedule is None:
            return epsilon
        factors = values_at("epsilon_schedule", self.epsilon_schedule, pulls)
        if not (valid := np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(
                f"epsilon_schedule gives {factors[~valid][0]:g} at step {pulls[~valid][0]}; "
                "its factors must be finite and at least 0."
            )
        return epsilon * factors


class UCB(_Bandit):
    """Pulls each arm once, then the one with the highest `mean + exploration * sqrt(ln t / n)`.

    The arm has had `n` of the `t` rewards so far.

    Parameters
    ----------
    n_arms : int
    exploration : float
        The default is UCB1, for rewards from 0 to 1. Scale it with the spread of the rewards.
    random_state : int, RandomState, Generator or None
        Breaks ties.

    Attributes
    ----------
    counts_, values_ : arrays of shape (n_arms,)
        Each arm's number of rewards, and their mean.
    """

    def __init__(
        self, n_arms: int, exploration: float = math.sqrt(2), *, random_state: Any = None
    ) -> None:
        self.n_arms = n_arms
        self.exploration = exploration
        self.random_state = random_state
        self.reset()

    def _check(self) -> None:
        require_number(self, "exploration", at_least=0)

    def _policy(self) -> Policy:
        return Policy(kernels.UPPER_BOUND)

    def _exploration(self, pulls: np.ndarray) -> np.ndarray:
        return float(self.exploration) * np.sqrt(np.log(np.maximum(pulls, 1)))


class ThompsonSampling(_Bandit):
    """Draws each arm's mean from its posterior, and pulls the arm with the highest draw.

    Parameters
    ----------
    n_arms : int
    likelihood : {"bernoulli", "gaussian"}
        Bernoulli rewards lie from 0 to 1; a fraction counts as that much of a success.
        Gaussian arms have a flat prior, so each is first pulled once.
    prior_successes, prior_failures : float
        The Beta prior of a Bernoulli arm.
    noise : float
        The standard deviation of a Gaussian reward.
    random_state : int, RandomState, Generator or None

    Attributes
    ----------
    counts_, values_ : arrays of shape (n_arms,)
        Each arm's number of rewards, and their mean.
    """

    def __init__(
        self,
        n_arms: int,
        likelihood: str = "bernoulli",
        *,
        prior_successes: float = 1.0,
        prior_failures: float = 1.0,
        noise: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.n_arms = n_arms
        self.likelihood = likelihood
        self.prior_successes = prior_successes
        self.prior_failures = prior_failures
        self.noise = noise
        self.random_state = random_state
        self.reset()

    def _check(self) -> None:
        require_choice(self, "likelihood", ("bernoulli", "gaussian"))
        for field in ("prior_successes", "prior_failures", "noise"):
            require_number(self, field, above=0)

    def _policy(self) -> Policy:
        if self.likelihood == "gaussian":
            return Policy(kernels.NORMAL_POSTERIOR)
        prior = float(self.prior_successes), float(self.prior_failures)
        return Policy(kernels.BETA_POSTERIOR, 0.0, *prior)

    def _exploration(self, pulls: np.ndarray) -> np.ndarray:
        return np.full(len(pulls), self.noise, np.float64)
