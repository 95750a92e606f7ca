"""Optimisers, as immutable descriptions. `fastml.reference.nn.optimizers` states their rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from fastml._fitting.arguments import require_choice, require_number
from fastml._fitting.schedules import values_at


class UpdateRule(NamedTuple):
    """An optimiser as the engine takes it.

    With g the gradient, every `kind` keeps m = first_decay * m + first_gain * g and
    v = second_decay * v + second_gain * g^2, or some of them, and moves along a direction made of
    those.
    """

    kind: str
    epsilon: float = 0.0
    first_decay: float = 0.0
    first_gain: float = 1.0
    second_decay: float = 1.0
    second_gain: float = 1.0
    weight_decay: float = 0.0
    # Adam then adds epsilon before its bias correction, and SGD keeps the rate in its velocity.
    as_scikit_learn: bool = False


@dataclass(frozen=True)
class Optimizer(ABC):
    """What all optimisers take.

    Parameters
    ----------
    learning_rate : float
    weight_decay : float
        Each step first multiplies weight matrices, but not biases or normalisation, by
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
        return f"{type(self).__name__}:{self._formula().kind}"

    @abstractmethod
    def _formula(self) -> UpdateRule:
        """Its rule, less the weight decay."""

    def _update_rule(self) -> UpdateRule:
        return self._formula()._replace(weight_decay=self.weight_decay)

    def _rates(self, steps: np.ndarray) -> np.ndarray:
        """At these steps of the schedule."""
        rates = np.full(len(steps), float(self.learning_rate))
        if self.schedule is not None:
            rates *= values_at("The schedule", self.schedule, steps)
            if not (np.isfinite(rates) & (rates >= 0)).all():
                raise ValueError(f"{self.schedule!r} gave a negative or non-finite step size.")
        return rates


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent, with Polyak's `momentum` or, if `nesterov`, Nesterov's."""

    learning_rate: float = 0.01
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "nesterov", (False, True))

    def _formula(self) -> UpdateRule:
        kind = "descent" if not self.momentum else "nesterov" if self.nesterov else "momentum"
        return UpdateRule(kind, first_decay=self.momentum)


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients (Duchi et al., 2011)."""

    learning_rate: float = 0.01
    epsilon: float = 1e-10

    def _formula(self) -> UpdateRule:
        return UpdateRule("adaptive", self.epsilon)


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """Divides each step by the root of a mean of squared gradients that decays by `rho`."""

    learning_rate: float = 0.001
    rho: float = 0.9
    epsilon: float = 1e-8

    def _formula(self) -> UpdateRule:
        return UpdateRule("adaptive", self.epsilon, second_decay=self.rho, second_gain=1 - self.rho)


@dataclass(frozen=True)
class Adadelta(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients (Zeiler, 2012)."""

    learning_rate: float = 1.0
    rho: float = 0.9
    epsilon: float = 1e-6

    def _formula(self) -> UpdateRule:
        return UpdateRule("adadelta", self.epsilon, second_decay=self.rho, second_gain=1 - self.rho)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Steps by bias-corrected means of the gradient and its square (Kingma and Ba, 2015)."""

    learning_rate: float = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def _formula(self) -> UpdateRule:
        beta_1, beta_2 = float(self.beta_1), float(self.beta_2)
        return UpdateRule("adam", self.epsilon, beta_1, 1 - beta_1, beta_2, 1 - beta_2)
