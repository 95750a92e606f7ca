"""Tabular Q-learning."""

import copy
from collections.abc import Iterable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.progress import Pacer, Progress
from fastml._fitting.schedules import InverseScaling
from fastml.kernels.rl.q_learning import Learner, interact, replay
from fastml.rl._environments import open_environment
from fastml.rl._logs import read_log
from fastml.rl._numbers import checked_count
from fastml.rl._run import Diverged, Job
from fastml.rl._schedules import Setting, epsilons, tabulated
from fastml.rl._tabular import LEARNER_STREAM, TabularAgent, TabularRun
from fastml.runtime import cost, team
from fastml.runtime.memory import aligned_zeros
from fastml.runtime.streams import draw, key_from

# The first updates of an entry nearly replace it, which carries rewards back quickly; later ones
# average. A power in (1/2, 1] meets the conditions under which Q-learning converges.
DEFAULT_LEARNING_RATE = InverseScaling(power=0.7, delay=5)

# By default a log is replayed this often, or more if that makes too few updates.
MIN_EPOCHS, MIN_UPDATES = 10, 5_000_000


@atomic_reads
class QLearning(TabularAgent):
    """Q-learning with epsilon-greedy exploration, for discrete observations and actions.

    Parameters
    ----------
    discount : float in [0, 1], optional
        By default an MDP's own, and otherwise 0.99.
    epsilon : float in [0, 1], schedule or "auto"
        The chance of a random action. A schedule maps an array of step numbers to chances.
        "auto" falls from 1 to 0.1 along half a cosine over the fit. Ties are broken at random.
    learning_rate : float in (0, 1], schedule or "auto"
        A schedule maps an array of counts n to step sizes, n being how often the state and action
        have been updated before. "auto" is `(1 + n / 5) ** -0.7`.
    double : bool
        Double Q-learning: two tables, each of which values the other's choice. It removes the
        upward bias that noise gives to a maximum.
    initial_q : float
        A high one makes the agent try everything.
    n_jobs : int, optional
        The most threads that `fit_many` uses. One seed's steps follow each other on one thread.
    random_state : int, RandomState or Generator, optional
    verbose : int
        Shows a progress bar.

    Attributes
    ----------
    q_ : ndarray of shape (S, A)
        -inf where an action is unavailable. With `double`, the mean of the two tables.
    policy_ : ndarray of shape (S,)
        The number of the first best action.
    visits_ : ndarray of shape (S, A)
        The number of updates of each entry.
    returns_ : ndarray
        The plain sum of rewards of each episode that ended during the fit.
    n_steps_ : int
        The steps taken, over all calls.
    """

    _parameter_constraints: ClassVar[dict] = {
        **TabularAgent._parameter_constraints,
        "epsilon": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"}), callable],
        "learning_rate": [Interval(Real, 0, 1, closed="right"), StrOptions({"auto"}), callable],
        "double": ["boolean"],
        "initial_q": [Interval(Real, None, None, closed="neither")],
    }

    def __init__(
        self,
        discount: float | None = None,
        *,
        epsilon: Setting = "auto",
        learning_rate: Setting = "auto",
        double: bool = False,
        initial_q: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def fit_many(
        self,
        env: Any,
        steps: int = 100_000,
        seeds: int | Iterable[int] = 10,
        *,
        max_steps: int | None = None,
    ) -> list[Self]:
        """A fitted copy for each seed, just as `fit` would give with that `random_state`.

        `seeds` is a list, or a count of seeds to draw from `random_state`. They run in parallel,
        except on a Gymnasium environment. This agent is left as it is.
        """
        self._validate_params()
        steps, environment = checked_count("steps", steps), open_environment(env, max_steps)
        self._admit(environment)
        if not isinstance(seeds, Iterable):
            key = key_from(self.random_state)
            seeds = [draw(key, i) >> 32 for i in range(checked_count("seeds", seeds))]
        model, agents = clone(self), []
        for seed in seeds:
            if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**32):
                raise ValueError(f"seeds has {seed!r}; give whole numbers from 0 to 2**32 - 1.")
            agents.append(copy.copy(model))
            agents[-1].random_state = int(seed)
        seconds = environment.seconds_per_step + cost.seconds(
            steps=environment.spaces.n_actions / 4
        )
        threads = team.threads_for(self.n_jobs, seconds * steps * len(agents))
        threads = threads if environment.parallel else 1
        with Progress(self.verbose, steps * len(agents), "step") as progress:
            for group in (agents[at : at + threads] for at in range(0, len(agents), threads)):
                runs = [
                    _Run(a, Job(environment, steps, key_from(a.random_state), {})) for a in group
                ]
                for part in runs[0].pacer.slices(steps):
                    team.run(partial(_act_side_by_side, runs, part.stop), len(runs))
                    progress.advance(len(runs) * (part.stop - part.start))
                for agent, run in zip(group, runs, strict=True):
                    run.publish(agent, final=True)
        return agents

    @atomic_fit
    def fit_log(
        self,
        *log: Any,
        env: Any = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        epochs: int | None = None,
    ) -> Self:
        """Learn from scratch from recorded transitions, in shuffled passes.

        Nothing is known of an action that the log never takes in a state where it takes others,
        so that counts as unavailable.

        Parameters
        ----------
        *log
            A frame or mapping with the columns state, action, reward, next_state and optionally
            terminated; or rows in that order; or the columns as separate arguments.
        env : optional
            The environment, for its spaces, names, available actions and discount only.
        n_states, n_actions : int, optional
            Without `env`. By default they reach to the largest numbers in the log.
        epochs : int, optional
            By default at least 10, and enough for five million updates.
        """
        read, self.spaces_, available, discount = read_log(
            *log, env=env, n_states=n_states, n_actions=n_actions
        )
        rows = len(read.states)
        if epochs is None:
            epochs = max(MIN_EPOCHS, -(-MIN_UPDATES // rows))
        updates = checked_count("epochs", epochs) * rows
        tried = np.zeros(self.spaces_.table_shape(), bool)
        tried[read.states, read.actions] = True
        tried |= ~tried.any(axis=1, keepdims=True) & (available if len(available) else True)

        key, schedules = key_from(self.random_state), self._schedules(updates, updates)
        q = np.where(tried, self.initial_q, -np.inf)
        learner = self._learner(schedules, discount, q, np.broadcast_to(0, q.shape), key)
        order = np.arange(rows)
        with Progress(self.verbose, updates, "update") as progress:
            for part in Pacer(cost.seconds(steps=self.spaces_.n_actions)).slices(updates):
                _require_finite(replay(tuple(read), order, part.start, part.stop, learner))
                progress.advance(part.stop - part.start)
        self._keep(learner, tried)
        self.returns_, self.n_steps_ = np.empty(0), 0
        return self

    def _start(self, job: Job) -> "_Run":
        return _Run(self, job)

    def _schedules(self, updates: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The step sizes for so many updates of an entry, and the chances of exploring."""
        rates = tabulated("learning_rate", self.learning_rate, DEFAULT_LEARNING_RATE, updates)
        return rates, epsilons(self.epsilon, steps)

    def _learner(
        self,
        schedules: tuple[np.ndarray, np.ndarray],
        own_discount: float | None,
        q: Any,
        visits: np.ndarray,
        key: int,
    ) -> Learner:
        """With `double`, both tables start from `q`, and share the `visits`."""
        tables = 1 + int(self.double)
        values, counts = (aligned_zeros((tables, *visits.shape), t) for t in (np.float64, np.int64))
        values[:] = q
        if visits.any():
            counts[:] = visits // tables
            counts[0] += visits % tables
        return Learner(values, counts, *schedules, self._discount(own_discount), np.uint64(key))

    def _keep(self, learner: Learner, available: np.ndarray) -> None:
        self.q_ = 0.5 * learner.q[0] + 0.5 * learner.q[-1]
        if len(available):
            self.q_[~available] = -np.inf
        self.policy_, self.visits_ = self.q_.argmax(axis=1), learner.visits.sum(axis=0)


class _Run(TabularRun):
    def __init__(self, agent: QLearning, job: Job) -> None:
        super().__init__(job)
        environment, q, visits = job.environment, np.array(agent.initial_q), self.visits
        if self.q is not None:
            q = np.where(self.q > -np.inf, self.q, q)
        if len(environment.available):
            q = np.where(environment.available, q, -np.inf)
        if visits is None:
            visits = np.broadcast_to(0, environment.spaces.table_shape())
        # A log may have updated an entry more often than the agent has stepped.
        schedules = agent._schedules(int(visits.max()) + job.steps, job.first_step + job.steps)
        key = draw(job.key, LEARNER_STREAM)
        learner = agent._learner(schedules, environment.discount, q, visits, key)
        self.learner = learner._replace(first_step=job.first_step)
        self.pacer = job.pacer(cost.seconds(steps=environment.spaces.n_actions / 4))

    def _act(self, goal: int, episodes: int | None) -> None:
        steps = goal - self.steps
        _require_finite(self.instance.run(interact, steps, self.learner, episodes=episodes))

    def _publish(self, agent: QLearning, final: bool) -> None:
        agent._keep(self.learner, self.available())


def _act_side_by_side(runs: list[_Run], goal: int, member: team.Member) -> None:
    runs[member.rank]._act(goal, None)


def _require_finite(finite: bool) -> None:
    if not finite:
        raise Diverged("The fit diverged: a Q-value overflowed. Scale the rewards down.")
