"""Optimisers, as immutable descriptions. `fastml.reference.nn.optimizers` states their rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.arguments import require_choice, require_number
from fastml._fitting.schedules import values_at


class _Coefficients(NamedTuple):
    """With g the gradient, every rule keeps m = first_decay * m + first_gain * g and
    v = second_decay * v + second_gain * g^2, or some of them, and moves by `rate` along a
    direction made of those. Each field is a number, or an array with one for each step."""

    rate: Any
    epsilon: Any = 0.0
    first_decay: Any = 0.0
    first_gain: Any = 1.0
    second_decay: Any = 1.0
    second_gain: Any = 1.0


@dataclass(frozen=True)
class Optimizer(ABC):
    """What all optimisers take.

    Parameters
    ----------
    learning_rate : float
    weight_decay : float
        Each step first multiplies weight matrices, but not biases or `BatchNorm`, by
        1 - step size * weight_decay, as AdamW does.
    clip_norm : float or None
        A batch's gradient, as one vector, is scaled down to at most this length.
    schedule : callable or None
        Maps an array of step numbers, counted from 0, to factors on `learning_rate`; for example
        `InverseScaling`, `ExponentialDecay` or `CosineDecay`.
    """

    learning_rate: float
    _: KW_ONLY
    weight_decay: float = 0.0
    clip_norm: float | None = None
    schedule: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        require_number(self, "learning_rate", at_least=0)
        require_number(self, "weight_decay", at_least=0)
        if self.clip_norm is not None:
            require_number(self, "clip_norm", above=0)
        if self.schedule is not None and not callable(self.schedule):
            raise TypeError(
                f"schedule is {self.schedule!r}; pass one such as nn.CosineDecay(steps=1000)."
            )
        for name in ("momentum", "rho", "beta_1", "beta_2"):
            if hasattr(self, name):
                require_number(self, name, at_least=0, below=1)
        if hasattr(self, "epsilon"):
            require_number(self, "epsilon", above=0)

    def _rule(self) -> str:
        """Optimisers of one rule can take over each other's moments. Saved models hold this."""
        return f"{type(self).__name__}:{self._kind()}"

    @abstractmethod
    def _kind(self) -> str:
        """The engine's name for the rule."""

    @abstractmethod
    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients: ...

    def _table(self, steps: np.ndarray, scheduled: np.ndarray, factor: float) -> np.ndarray:
        """A row for each step: its coefficients, then the factor of weight decay.

        `steps` count from when the moments were zero, and `scheduled` from the schedule's start.
        """
        rates = np.full(len(steps), self.learning_rate * factor)
        if self.schedule is not None:
            rates *= values_at("The schedule", self.schedule, scheduled)
            if not (np.isfinite(rates) & (rates >= 0)).all():
                raise ValueError(f"{self.schedule!r} gave a negative or non-finite step size.")
        table = np.empty((len(steps), 7))
        for column, values in enumerate(self._coefficients(rates, steps)):
            table[:, column] = values
        table[:, 6] = 1 - rates * self.weight_decay
        return table


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent, with Polyak's `momentum` or, if `nesterov`, Nesterov's."""

    learning_rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "nesterov", (False, True))

    def _kind(self) -> str:
        return "descent" if not self.momentum else "nesterov" if self.nesterov else "momentum"

    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients:
        return _Coefficients(rates, first_decay=self.momentum)


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients (Duchi et al., 2011)."""

    learning_rate: float = 0.01
    epsilon: float = 1e-10

    def _kind(self) -> str:
        return "adaptive"

    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients:
        return _Coefficients(rates, self.epsilon)


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """Divides each step by the root of a mean of squared gradients that decays by `rho`."""

    learning_rate: float = 0.001
    rho: float = 0.9
    epsilon: float = 1e-8

    def _kind(self) -> str:
        return "adaptive"

    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients:
        return _Coefficients(rates, self.epsilon, second_decay=self.rho, second_gain=1 - self.rho)


@dataclass(frozen=True)
class Adadelta(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients (Zeiler, 2012)."""

    learning_rate: float = 1.0
    rho: float = 0.9
    epsilon: float = 1e-6

    def _kind(self) -> str:
        return "adadelta"

    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients:
        return _Coefficients(rates, self.epsilon, second_decay=self.rho, second_gain=1 - self.rho)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Steps by bias-corrected means of the gradient and its square (Kingma and Ba, 2015)."""

    learning_rate: float = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def _kind(self) -> str:
        return "adam"

    def _coefficients(self, rates: np.ndarray, steps: np.ndarray) -> _Coefficients:
        # Both bias corrections move into the rate and epsilon, which leaves one root and one
        # division for each weight.
        beta_1, beta_2 = float(self.beta_1), float(self.beta_2)
        root = np.sqrt(1 - beta_2 ** (steps + 1))
        rates = rates * root / (1 - beta_1 ** (steps + 1))
        return _Coefficients(rates, self.epsilon * root, beta_1, 1 - beta_1, beta_2, 1 - beta_2)
