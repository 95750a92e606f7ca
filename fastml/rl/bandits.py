"""Multi-armed bandits: three ways to explore."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._fitting.arguments import require_choice, require_number
from fastml._fitting.schedules import values_at
from fastml.kernels.rl import bandits as kernels
from fastml.kernels.rl.bandits import Policy
from fastml.rl._bandit import Bandit


class EpsilonGreedy(Bandit):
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


class UCB(Bandit):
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


class ThompsonSampling(Bandit):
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
