"""What a network's training has been so far."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastml._fitting.schedules import CosineDecay, ExponentialDecay
from fastml._storage import Form, needed, private, record
from fastml.kernels.nn.panels import Panels
from fastml.nn.training.optimizers import Optimizer

_NEARLY_ALL, _NEARLY_NONE = 0.9, 0.01  # of a schedule's steps, and of its rate
# Which of the two moments each rule keeps.
_MOMENTS = {
    "descent": (False, False),
    "momentum": (True, False),
    "nesterov": (True, False),
    "adaptive": (False, True),
    "adadelta": (True, True),
    "adam": (True, True),
}


@dataclass
class History:
    """What a later call needs to go on where this one stopped, bit for bit."""

    rule: str = ""
    moments: tuple[Panels | None, ...] = ()
    steps: int = 0
    rule_steps: int = 0  # since the moments were last zero
    schedule: Any = None
    schedule_steps: int = 0  # since the schedule began
    samples_seen: int = 0
    rate_factor: float = 1.0
    untrained_loss: float = math.nan
    untrained_terms: float = 1.0  # how many steps' losses that is the sum of
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)

    def continued(self, optimizer: Optimizer, weights: Panels) -> "History":
        """A copy for `optimizer` to write to. Another kind of optimiser starts from rest."""
        twin = self.under(optimizer.schedule).cut_to(self.lengths())
        twin.rule = optimizer._rule()
        if twin.rule == self.rule:
            twin.moments = tuple(moment and moment.copy() for moment in self.moments)
        else:
            kept = _MOMENTS[optimizer._formula().kind]
            twin.moments = tuple(weights.zeros_like() if keep else None for keep in kept)
            twin.rule_steps = twin.schedule_steps = 0
        return twin

    def lengths(self) -> tuple[int, ...]:
        return len(self.losses), len(self.validation_losses), len(self.validation_scores)

    def cut_to(self, lengths: tuple[int, ...]) -> "History":
        """A copy with curves of its own, as they were when they had these `lengths`."""
        twin = copy.copy(self)
        twin.losses = self.losses[: lengths[0]]
        twin.validation_losses = self.validation_losses[: lengths[1]]
        twin.validation_scores = self.validation_scores[: lengths[2]]
        return twin

    def under(self, schedule: Any) -> "History":
        """A shallow copy, in which a new schedule starts at 0.

        One that equals the last goes on where that stood, unless that had all but run out.
        """
        twin = copy.copy(self)
        if schedule is not self.schedule and (
            schedule != self.schedule or _has_run_out(schedule, self.schedule_steps)
        ):
            twin.schedule_steps = 0
        twin.schedule = schedule
        return twin


def _has_run_out(schedule: Any, step: int) -> bool:
    if isinstance(schedule, CosineDecay):
        return schedule.steps is None or step >= _NEARLY_ALL * schedule.steps
    return isinstance(schedule, ExponentialDecay) and bool(schedule(np.array(step)) < _NEARLY_NONE)


def _unpacked(moments: tuple) -> tuple:
    return tuple(moment and moment.unpacked() for moment in moments)


def _packed(moments: tuple) -> tuple:
    return tuple(
        arrays and Panels.of(arrays, next(iter(arrays.values())).dtype) for arrays in moments
    )


# The schedule is not stored, since it may be a function: it is that of the model's optimiser.
HISTORY = record(
    History,
    *needed("rule steps rule_steps schedule_steps samples_seen rate_factor"),
    *needed("untrained_loss untrained_terms losses validation_losses validation_scores"),
    private("moments", "moments", Form(tuple, _unpacked, _packed)),
)
