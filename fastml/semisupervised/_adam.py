"""Adam on plain arrays, for a model that takes one step an epoch."""

from collections.abc import Iterable

import numpy as np

from fastml.nn import optimizers


class Adam:
    """Moves `weights` in place, with the default settings of `nn.Adam`."""

    def __init__(self, weights: list[np.ndarray], learning_rate: float) -> None:
        self._settings, self._steps = optimizers.Adam(learning_rate), 0
        self._states = [(array, np.zeros_like(array), np.zeros_like(array)) for array in weights]

    def step(self, gradients: Iterable[np.ndarray]) -> bool:
        """Returns whether the squared gradients are finite; if not, the weights are stuck."""
        self._steps += 1
        settings, t = self._settings, self._steps
        for (weight, m, v), g in zip(self._states, gradients, strict=True):
            m += (1 - settings.beta_1) * (g - m)
            v += (1 - settings.beta_2) * (g * g - v)
            spread = np.sqrt(v / (1 - settings.beta_2**t)) + settings.epsilon
            weight -= settings.learning_rate * (m / (1 - settings.beta_1**t) / spread)
        return all(np.isfinite(v.max()) for *_, v in self._states)
