"""What all agents share: fitting, being watched while they learn, and `predict`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval

from fastml._fitting import recovery
from fastml._fitting.atomic import atomic_fit, exclusive
from fastml._fitting.callbacks import Callback, asks_to_stop, require_callback
from fastml._fitting.estimator import Estimator
from fastml._fitting.progress import Progress
from fastml._storage import optional, private
from fastml.kernels.rl.worlds import World
from fastml.rl._environments import Environment, open_environment
from fastml.rl._masks import checked_masks
from fastml.rl._numbers import checked_count
from fastml.rl._run import Diverged, Job, Run
from fastml.rl._spaces import SPACES, Spaces
from fastml.runtime.streams import draw, key_from

DEFAULT_DISCOUNT = 0.99
_LATER_STREAMS = 2**32  # a fit that goes on has the stream of this plus its steps so far


class Agent(Estimator, ABC):
    """A subclass has the parameters below, and writes `_start`, `_greedy` and `_play`."""

    _parameter_constraints: ClassVar[dict] = {
        "discount": [Interval(Real, 0, 1, closed="both"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }
    discount: float | None
    n_jobs: int | None
    random_state: Any
    verbose: int
    spaces_: Spaces
    returns_: np.ndarray
    n_steps_: int
    _stores = (private("spaces_", "spaces_", SPACES), *optional("returns_ n_steps_"))
    _signs_of_fit = ("spaces_", "returns_")

    @atomic_fit
    def fit(
        self,
        env: Any,
        steps: int = 100_000,
        callback: Callback | None = None,
        *,
        max_steps: int | None = None,
        callback_every: int | None = None,
        masks: bool = True,
    ) -> Self:
        """Learn from scratch by acting in `env`.

        Parameters
        ----------
        env : Gymnasium environment, MDP or CompiledEnv
        steps : int
            How many steps to take in all.
        callback : callable, optional
            Is given a fitted copy of the agent now and then, and ends the fit by returning True.
            With a Gymnasium environment it waits for an episode's end, so it may use `env` too.
        max_steps : int, optional
            Truncates each episode. By default the environment's own limit; if it has none,
            10,000, or for an MDP the larger of 1000 and twice its states.
        callback_every : int, optional
            The steps between two calls. By default a rollout for `PPO`, and otherwise a hundredth
            of `steps`, but at least 100.
        masks : bool
            False ignores the masks of a Gymnasium environment.
        """
        return self._learn(self._job(env, steps, max_steps, {}, masks), callback, callback_every)

    @atomic_fit
    def partial_fit(
        self,
        env: Any,
        steps: int = 100_000,
        callback: Callback | None = None,
        *,
        max_steps: int | None = None,
        callback_every: int | None = None,
        masks: bool = True,
    ) -> Self:
        """Go on learning for so many more steps, from a new episode. Arguments are as in `fit`."""
        earlier = self.__dict__.copy() if "spaces_" in self.__dict__ else {}
        return self._learn(
            self._job(env, steps, max_steps, earlier, masks), callback, callback_every
        )

    @exclusive
    def recover(self) -> Self:
        """After Ctrl-C or an error in a fit, adopt what it had learned. `partial_fit` can go on.

        If the fit diverged, that is what its callback saw last.
        """
        recovery.adopt(self, "a step")
        return self

    def predict(self, observation: Any, mask: Any = None) -> Any:
        """The best action for one observation, or an array of them for a batch.

        `mask` is true for the actions that may be taken: one row, or a row for each observation.
        """
        encoded, masks, single = self._read(observation, mask)
        actions = self.spaces_.decode_actions(self._greedy(encoded, masks))
        if not single:
            return actions
        return actions.item() if actions.ndim == 1 else actions[0]

    def _read(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray | None, bool]:
        """What `Spaces.encode` gives, with a mask for each observation between."""
        if "spaces_" not in self.__dict__:
            self._require_fitted()
        encoded, single = self.spaces_.encode(observation)
        if mask is None:
            return encoded, None, single
        return encoded, checked_masks(mask, self.spaces_, len(encoded), "The mask"), single

    def _job(
        self, env: Any, steps: int, max_steps: int | None, earlier: Mapping, masks: bool = True
    ) -> Job:
        steps, environment = checked_count("steps", steps), open_environment(env, max_steps, masks)
        self._admit(environment)
        job = Job(environment, steps, key_from(self.random_state), earlier)
        if earlier:
            self._require_same_spaces(environment)
            return job._replace(key=draw(job.key, _LATER_STREAMS + job.first_step))
        self.spaces_ = environment.spaces
        return job

    def _require_same_spaces(self, environment: Environment) -> None:
        if environment.spaces != self.spaces_:
            raise ValueError(
                f"The agent was fitted with {self.spaces_}, but the environment has "
                f"{environment.spaces}. Fit it on such an environment, or give that to `fit_log`."
            )

    def _learn(self, job: Job, callback: Callback | None, every: int | None) -> Self:
        require_callback(callback)
        every = None if every is None else checked_count("callback_every", every)
        run, shown = self._start(job), {}
        every = (every or run.callback_every) if callback else job.steps
        try:
            with Progress(self.verbose, job.steps, "step") as progress:
                while run.steps < job.steps:
                    run.advance(min((run.steps // every + 1) * every, job.steps), progress)
                    if callback:
                        run.advance(job.steps, progress, vacate=True)
                        shown = (model := self._as_of(run)).__dict__
                        if asks_to_stop(callback, model):
                            break
            run.publish(self, final=True)
            run.review(self)
        except BaseException as error:
            self._keep_for_recovery(run, shown, error)
            raise
        return self

    def _as_of(self, run: Run) -> Self:
        model = copy.copy(self)
        run.publish(model, final=False)
        return model

    def _keep_for_recovery(self, run: Run, shown: dict[str, Any], error: BaseException) -> None:
        if isinstance(error, Diverged) or not run.steps:
            recovery.keep(self, shown.copy)
            what = shown and "what the callback saw last"
        else:
            recovery.keep(self, lambda: self._as_of(run).__dict__)
            what = f"what it learned in {run.steps} steps"
        if what:
            error.add_note(
                f"The agent is as it was before this call. agent.recover() adopts {what}."
            )

    def _discount(self, own: float | None) -> float:
        """The agent's discount, or else an MDP's `own`, or else the default."""
        return float(next(d for d in (self.discount, own, DEFAULT_DISCOUNT) if d is not None))

    def _admit(self, environment: Environment) -> None:
        """Raise unless it can learn there."""
        environment.require_single(type(self).__name__)
        environment.require_one_choice(self)

    @abstractmethod
    def _start(self, job: Job) -> Run:
        """`spaces_` is set already."""

    @abstractmethod
    def _greedy(self, encoded: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """The best action's number, or its signals, for each state or row of `Spaces.encode`."""

    @abstractmethod
    def _play(self, world: World, steps: int) -> None:
        """Take the best actions, in compiled code, until `steps` are done or `ready` is false."""
