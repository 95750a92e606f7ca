"""What all bandits share: live use, an arm at a time, and the start of a simulation."""

import copy
import math
import operator
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastml._fitting.arguments import require_count
from fastml._fitting.atomic import exclusive
from fastml._fitting.estimator import Estimator
from fastml._storage import needed, private
from fastml.kernels.rl import bandits as kernels
from fastml.kernels.rl.bandits import Policy
from fastml.rl._regret import Regret, checked_arms, simulate
from fastml.runtime.streams import draw, key_from

_MODEL = ("n_arms", "likelihood")  # what the rewards seen so far depend on for their meaning
_NOT_BERNOULLI = (
    "A Bernoulli likelihood needs rewards from 0 to 1; pass likelihood='gaussian' for others."
)


class Bandit(Estimator, ABC):
    """A bandit has no `fit`: it is ready, and its parameters are checked, once it is made."""

    n_arms: int
    random_state: Any
    _stores = (
        *needed("counts_:a values_:a"),
        private("random key", "_key"),
        private("selection count", "_selections"),
    )

    @exclusive
    def _attributes_to_store(self) -> dict[str, Any]:
        attributes = super()._attributes_to_store()
        return attributes | {name: copy.copy(attributes[name]) for name in ("counts_", "values_")}

    @abstractmethod
    def _check(self) -> None: ...

    @abstractmethod
    def _policy(self) -> Policy: ...

    @abstractmethod
    def _exploration(self, pulls: np.ndarray) -> np.ndarray:
        """The one number by which the policy explores, after so many pulls."""

    def _initial_value(self) -> float:
        return 0.0

    @exclusive
    def reset(self) -> Self:
        """Forget every reward, and seed again from `random_state`."""
        require_count(self, "n_arms")
        self._check()
        self._key, self._selections = key_from(self.random_state), 0
        self.counts_ = np.zeros(self.n_arms, np.int64)
        self.values_ = np.full(self.n_arms, self._initial_value())
        return self

    @exclusive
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

    @exclusive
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

    @exclusive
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
