"""Learning a model by counting, and planning in it."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.values import faithful_array
from fastml._storage import optional, private
from fastml.kernels.rl.model_based import explore
from fastml.rl._counts import Counts
from fastml.rl._logs import read_log
from fastml.rl._run import Job
from fastml.rl._schedules import Setting, epsilons
from fastml.rl._tabular import LEARNER_STREAM, TabularAgent, TabularRun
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
    n_steps_ : int
        The steps taken, over all calls.
    """

    _parameter_constraints: ClassVar[dict] = {
        **{k: v for k, v in TabularAgent._parameter_constraints.items() if k != "n_jobs"},
        "smoothing": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "unseen_reward": [Interval(Real, None, None, closed="neither")],
        "epsilon": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"}), callable],
        "tol": [Interval(Real, 0, None, closed="neither")],
    }
    _stores = (
        *optional("rewards_:sa transition_counts_ smoothing_ error_bound_"),
        private("counted outcomes", "_outcomes", needed=False),
    )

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
        self._store(locals())

    @atomic_fit
    def fit_log(
        self, *log: Any, env: Any = None, n_states: int | None = None, n_actions: int | None = None
    ) -> Self:
        """Learn from scratch from recorded transitions, given as to `QLearning.fit_log`."""
        read, self.spaces_, available, discount = read_log(
            *log, env=env, n_states=n_states, n_actions=n_actions
        )
        counts = Counts(*self.spaces_.table_shape())
        counts.add_log(*read)
        self._keep(counts, self._discount(discount), available)
        self.returns_, self.n_steps_ = np.empty(0), 0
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

    def _start(self, job: Job) -> "_Run":
        return _Run(self, job)

    def _smoothing(self) -> float:
        auto = min(1, LAPLACE_STATES / self.spaces_.n_states) ** 2
        return float(auto if self.smoothing == "auto" else self.smoothing)

    def _keep(self, counts: Counts, discount: float, available: np.ndarray) -> None:
        self.smoothing_ = self._smoothing()
        self.q_, self.policy_, self.error_bound_ = counts.plan(
            self.smoothing_, self.unseen_reward, discount, available, self.tol
        )
        self.visits_ = counts.visits.copy()
        self.rewards_ = counts.earnings / np.maximum(counts.visits, 1)
        self.rewards_[counts.visits == 0] = self.unseen_reward
        shape = counts.visits.size, len(counts.visits)
        self.transition_counts_ = sp.csr_array((counts.tallies, counts.outcomes()[:2]), shape)
        self._outcomes = counts.codes, counts.tallies


class _Run(TabularRun):
    """A stage follows one plan."""

    def __init__(self, agent: ModelBased, job: Job) -> None:
        super().__init__(job)
        self._agent, self._discount = agent, agent._discount(job.environment.discount)
        self._counts = counts = Counts(*agent.spaces_.table_shape())
        if self.visits is not None:
            if "_outcomes" not in job.earlier:
                raise ValueError(
                    "This ModelBased was fitted by a release that did not record which transitions "
                    "ended their episodes, so partial_fit cannot go on from it. Fit it again."
                )
            counts.resume(self.visits, self.earlier("rewards_", float), *job.earlier["_outcomes"])
        self._chances = epsilons(agent.epsilon, job.first_step + job.steps)
        self._experience, self.pacer = int(counts.visits.sum()), job.pacer(0)

    def _begin_stage(self) -> int:
        agent, counts, available = self._agent, self._counts, self.available()
        if experience := self._experience + self.steps:
            interim = min(self._discount, _INTERIM_DISCOUNT), available, _INTERIM_TOL
            self._q = counts.plan(agent._smoothing(), agent.unseen_reward, *interim).q
        else:
            self._q = np.where(available, 0, -np.inf) if len(available) else 0.0 * counts.visits
        return self.steps + max(MIN_STEPS_PER_PLAN, int(REPLAN_GROWTH * experience))

    def _act(self, goal: int, episodes: int | None) -> None:
        counts, key = self._counts, np.uint64(draw(self.job.key, LEARNER_STREAM))
        counts.fresh = np.full(goal - self.steps, -1)
        policy = self._q[None], self._chances, key, self.job.first_step
        tables = counts.visits, counts.earnings, counts.fresh
        self.instance.run(explore, len(counts.fresh), *policy, *tables, episodes=episodes)
        counts.settle()

    def _publish(self, agent: ModelBased, final: bool) -> None:
        self._counts.settle()
        agent._keep(self._counts, self._discount, self.available())
