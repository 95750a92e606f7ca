"""Step-size schedules. Each maps step numbers, counted from 0, to a factor on the base rate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml._fitting.arguments import require_count, require_number


class Schedule(ABC):
    @abstractmethod
    def __call__(self, steps: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class InverseScaling(Schedule):
    """1 / (1 + step / delay) ** power. The defaults give the 1/t schedule."""

    power: float = 1.0
    delay: float = 1.0

    def __post_init__(self) -> None:
        require_number(self, "power", at_least=0)
        require_number(self, "delay", above=0)

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return (1 + steps / self.delay) ** -float(self.power)


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """factor ** (step / every): smoothly, or with `staircase` in drops every `every` steps."""

    factor: float
    every: int = 1
    staircase: bool = False

    def __post_init__(self) -> None:
        require_number(self, "factor", above=0, at_most=1)
        require_count(self, "every")

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return float(self.factor) ** (steps // self.every if self.staircase else steps / self.every)


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """A linear rise over `warmup` steps, then half a cosine down to `final` at step `steps`.

    Without `steps`, a network's optimiser stretches it over each whole `fit`.
    """

    steps: int | None = None
    warmup: int = 0
    final: float = 0.0

    def __post_init__(self) -> None:
        require_count(self, "warmup", at_least=0)
        if self.steps is not None:
            require_count(self, "steps", at_least=self.warmup + 1)
        require_number(self, "final", at_least=0, at_most=1)

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        if self.steps is None:
            raise ValueError(
                "CosineDecay needs steps here. Only a network's fit can count them itself, since "
                "partial_fit does not know how many calls will follow."
            )
        progress = np.clip((steps - self.warmup) / (self.steps - self.warmup), 0, 1)
        falling = self.final + (1 - self.final) * (1 + np.cos(math.pi * progress)) / 2
        return np.where(steps < self.warmup, (steps + 1) / (self.warmup + 1), falling)


def values_at(subject: str, schedule: float | Callable, counts: np.ndarray) -> np.ndarray:
    if isinstance(schedule, Schedule):
        return np.asarray(schedule(counts), float)
    values = np.empty(len(counts))
    try:
        values[:] = schedule(counts.copy()) if callable(schedule) else schedule
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{subject} must map an array of counts to an array as long. For a function of one "
            "number, pass np.vectorize(function, otypes=[float])."
        ) from error
    return values
