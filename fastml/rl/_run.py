"""One call of an agent's `fit` or `partial_fit`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.progress import Pacer, Progress
from fastml.rl._environments import Environment, Instance

_SHOWN_EPISODES = 20
# A user's step may be far slower than the guess, so the first call of a kernel is short.
_CAUTION = 100


class Diverged(FloatingPointError):
    """The agent's own numbers have overflowed, and not the environment's."""


class Job(NamedTuple):
    environment: Environment
    steps: int
    key: int
    earlier: Mapping[str, Any]  # the attributes of the agent that goes on; empty for a new one

    @property
    def first_step(self) -> int:
        return max(0, int(self.earlier.get("n_steps_", 0)))

    def pacer(self, seconds: float) -> Pacer:
        """For steps that take the agent about so long."""
        environment = self.environment
        caution = 1 if environment.simulator else _CAUTION
        return Pacer(seconds + caution * environment.seconds_per_step)


class Run(ABC):
    """Takes a job's steps in stages. Where `advance` pauses never changes what is learned.

    A subclass sets `instance` and `pacer`, and writes `_act` and `_publish`.
    """

    instance: Instance
    pacer: Pacer
    stage_end = 0

    def __init__(self, job: Job) -> None:
        self.job, self.environment = job, job.environment
        self.offered = np.zeros((0, job.environment.spaces.n_actions), bool)

    @property
    def steps(self) -> int:
        return self.instance.steps

    @property
    def callback_every(self) -> int:
        """By default. Each call costs a copy of the agent, so a fit makes at most a hundred."""
        return max(100, -(-self.job.steps // 100))

    @property
    def met_mask(self) -> bool:
        return self.instance.masked

    @property
    def masked(self) -> bool:
        """In this run or an earlier one."""
        return self.met_mask or getattr(self.job.earlier.get("spaces_"), "masked", False)

    @property
    def occupies_environment(self) -> bool:
        """Whether someone else who stepped the user's environment would spoil an episode."""
        return not self.environment.parallel and self.instance.running

    def ended(self) -> list[np.ndarray]:
        """The returns of the episodes so far, in pieces."""
        return self.instance.ended

    def advance(self, goal: int, progress: Progress, vacate: bool = False) -> None:
        """Go on until `goal` steps are done or, with `vacate`, the environment is free."""
        while self.steps < goal and (self.occupies_environment or not vacate):
            if self.steps >= self.stage_end:
                self.stage_end = self._begin_stage()
            start = self.steps
            for part in self.pacer.slices(min(goal, self.stage_end) - start):
                before = self.steps
                self._act(start + part.stop, 1 if vacate else None)
                progress.advance(self.steps - before)
                if progress and (latest := self.ended()[-_SHOWN_EPISODES:]):
                    progress.show(mean_return=np.concatenate(latest)[-_SHOWN_EPISODES:].mean())
                if vacate and not self.occupies_environment:
                    break
            if self.steps >= min(self.stage_end, self.job.steps):
                self._end_stage()

    def publish(self, agent: Any, final: bool) -> None:
        """Set its fitted attributes. Unless the run is over, they share no memory with it."""
        agent.spaces_ = replace(self.environment.spaces, masked=self.masked)
        agent.returns_ = np.concatenate([self.job.earlier.get("returns_", []), *self.ended()])
        agent.n_steps_ = self.job.first_step + self.steps
        self._publish(agent, final)

    def review(self, agent: Any) -> None:  # noqa: B027  (most runs have nothing to say)
        """Warn of a run that has ended without learning."""

    def note_masks(self, known: Any) -> None:
        """Keep a table of what they allow in each state, starting from what is `known`."""
        if self.environment.masks:
            self.offered = np.zeros(self.environment.spaces.table_shape(), bool)
            if np.shape(known) == self.offered.shape and self.job.earlier["spaces_"].masked:
                self.offered |= known

    def available(self) -> np.ndarray:
        """(S, A), or (0, A) if every action always is. In a state never met, all are."""
        if not (len(self.offered) and self.masked):
            return self.environment.available
        return self.offered | ~self.offered.any(axis=1, keepdims=True)

    def _begin_stage(self) -> int:
        """Returns the step at which it ends."""
        return self.job.steps

    def _end_stage(self) -> None:  # noqa: B027  (most learn as they act)
        pass

    @abstractmethod
    def _act(self, goal: int, episodes: int | None) -> None:
        """Until `goal` steps are done, or so many more episodes have ended."""

    @abstractmethod
    def _publish(self, agent: Any, final: bool) -> None: ...
