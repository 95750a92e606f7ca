"""Learning a model by counting, and planning in it."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.progress import Pacer, Progress
from fastml._fitting.values import faithful_array
from fastml._storage import optional
from fastml.kernels.rl.model_based import explore
from fastml.rl._agent import TabularAgent
from fastml.rl._counts import Counts
from fastml.rl._environments import Environment
from fastml.rl._logs import read_log
from fastml.rl._schedules import Setting, epsilons
from fastml.runtime.streams import draw

# Adding 1 to every count outweighs the data until each action has been taken |S| times in each
# state. Past this many states that takes too long, and the "auto" correction fades.
LAPLACE_STATES = 32

# A new plan is made whenever experience has grown by this share, so their number is logarithmic.
REPLAN_GROWTH, MIN_STEPS_PER_PLAN = 0.1, 200

# Plans on the way only guide exploration. Their discount is below 1 because the values of a model
# that has seen no ending yet may be unbounded.
_INTERIM_TOL, _INTERIM_DISCOUNT = 1e-4, 0.999


@atomic_reads
class ModelBased(TabularAgent):
    """Estimates an MDP by counting, and solves it. For discrete observations and actions.

    T(s, a, s') = (count(s, a, s') + smoothing) / (count(s, a) + smoothing |S|), and R(s, a) is
    the mean reward. Nothing follows a transition that was counted as terminated.

    Parameters
    ----------
    discount : float in [0, 1], optional
        By default an MDP's own, and otherwise 0.99.
    smoothing : float or "auto"
        The count added to every next state. "auto" is 1 for up to 32 states, and (32 / |S|)^2 for
        more. An action that was never taken leads anywhere with equal chances, even if this is 0.
    unseen_reward : float
        The reward of an action that was never taken.
    epsilon : float in [0, 1], schedule or "auto"
        The chance of a random action, as in `QLearning`.
    tol : float
        Bounds the error of planning, as a share of the largest mean reward.
    random_state : int, RandomState or Generator, optional
    verbose : int
        Shows a progress bar.

    Attributes
    ----------
    q_ : ndarray of shape (S, A)
        -inf where an action is unavailable.
    policy_ : ndarray of shape (S,)
        The number of a best action.
    smoothing_ : float
    error_bound_ : float
        On the distance of the values from those of the estimated model.
    visits_, rewards_ : ndarray of shape (S, A)
        count(s, a) and R(s, a).
    transition_counts_ : csr_array of shape (S * A, S)
        count(s, a, s'), in row `s * A + a`.
    returns_ : ndarray
        The plain sum of rewards of each episode that ended during the fit.
    """

    _parameter_constraints: ClassVar[dict] = {
        **{k: v for k, v in TabularAgent._parameter_constraints.items() if k != "n_jobs"},
        "smoothing": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "unseen_reward": [Interval(Real, None, None, closed="neither")],
        "epsilon": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"}), callable],
        "tol": [Interval(Real, 0, None, closed="neither")],
    }
    _stores = optional("rewards_:sa transition_counts_ smoothing_ error_bound_")

    def __init__(
        self,
        discount: float | None = None,
        *,
        smoothing: float | str = 1.0,
        unseen_reward: float = 0.0,
        epsilon: Setting = "auto",
        tol: float = 1e-6,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.discount = discount
        self.smoothing = smoothing
        self.unseen_reward = unseen_reward
        self.epsilon = epsilon
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    @atomic_fit
    def fit_log(
        self, *log: Any, env: Any = None, n_states: int | None = None, n_actions: int | None = None
    ) -> Self:
        """Learn from scratch from recorded transitions, given as to `QLearning.fit_log`."""
        read, self.spaces_, available, discount = read_log(
            *log, env=env, n_states=n_states, n_actions=n_actions
        )
        counts = self._started()
        counts.add_log(*read)
        self._keep(counts, self._discount(discount), available, np.empty(0))
        return self

    def transition_probabilities(self, state: Any, action: Any) -> np.ndarray:
        """T(state, action, s') for every s', of shape (S,)."""
        self._require_fitted()
        states, single = self.spaces_.encode(state)
        actions = self.spaces_.encode_actions(faithful_array([action]))
        if not single or actions.shape != (1,):
            raise ValueError(f"Give one state and one action, not {state!r} and {action!r}.")
        row = self.transition_counts_[states * self.spaces_.n_actions + actions].toarray()[0]
        weights = row + self.smoothing_ if row.any() else np.ones(len(row))
        return weights / weights.sum()

    def _learn(self, environment: Environment, steps: int, key: int) -> None:
        environment.require_discrete(self)
        counts, available = self._started(), environment.available
        discount, chances = self._discount(environment.discount), epsilons(self.epsilon, steps)
        instance = environment.instance(draw(key, 0))
        q = np.where(available, 0, -np.inf) if len(available) else np.zeros(counts.visits.shape)
        # The user's step may be far slower than the guess, so the first call is short.
        pacer = Pacer(100 * environment.seconds_per_step)
        with Progress(self.verbose, steps, "step") as progress:
            while (done := instance.steps) < steps:
                if done:
                    interim = min(discount, _INTERIM_DISCOUNT), available, _INTERIM_TOL
                    q = counts.plan(self.smoothing_, self.unseen_reward, *interim).q
                stretch = max(MIN_STEPS_PER_PLAN, int(REPLAN_GROWTH * done))
                for part in pacer.slices(min(stretch, steps - done)):
                    outcomes = np.empty(part.stop - part.start, np.int64)
                    policy = q[None], chances, np.uint64(draw(key, 1))
                    tables = counts.visits, counts.earnings, outcomes
                    instance.run(explore, len(outcomes), *policy, *tables)
                    counts.add_outcomes(outcomes)
                    progress.advance(len(outcomes))
        self._keep(counts, discount, available, instance.returns())

    def _started(self) -> Counts:
        auto = min(1, LAPLACE_STATES / self.spaces_.n_states) ** 2
        self.smoothing_ = float(auto if self.smoothing == "auto" else self.smoothing)
        return Counts(*self.spaces_.table_shape())

    def _keep(
        self, counts: Counts, discount: float, available: np.ndarray, returns: np.ndarray
    ) -> None:
        self.q_, self.policy_, self.error_bound_ = counts.plan(
            self.smoothing_, self.unseen_reward, discount, available, self.tol
        )
        self.visits_, self.returns_ = counts.visits, returns
        self.rewards_ = counts.earnings / np.maximum(counts.visits, 1)
        self.rewards_[counts.visits == 0] = self.unseen_reward
        shape = counts.visits.size, len(counts.visits)
        self.transition_counts_ = sp.csr_array((counts.tallies, counts.outcomes()[:2]), shape)
