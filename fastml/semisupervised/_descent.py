"""The network engine's Adam, for a model that finds its gradients itself."""

from collections.abc import Iterable

import numpy as np

from fastml.kernels import compiled
from fastml.nn import Adam
from fastml.runtime.memory import CACHE_LINE, aligned_zeros


class Descent:
    """`weights` are copies of the arrays given, which each step moves in place."""

    def __init__(self, arrays: list[np.ndarray], learning_rate: float) -> None:
        self._rule, self._rate, self._steps = Adam()._update_rule(), learning_rate, 0
        ends = np.cumsum([array.size for array in arrays])
        # The weights, the two moments and the gradient, in whole vectors.
        self._flat = aligned_zeros((4, ends[-1] + -ends[-1] % CACHE_LINE), arrays[0].dtype)
        self._size = ends[-1]
        np.concatenate([array.ravel() for array in arrays], out=self._flat[0, : self._size])
        parts = np.split(self._flat[0], ends)
        self.weights = [part.reshape(a.shape) for part, a in zip(parts, arrays, strict=False)]

    def step(self, gradients: Iterable[np.ndarray]) -> bool:
        """Returns whether the squared gradients are finite; if not, the weights are stuck."""
        np.concatenate([array.ravel() for array in gradients], out=self._flat[3, : self._size])
        engine = compiled.load("engine", self._flat.dtype)
        engine.descend(self._rule, self._rate, self._steps, *self._flat)
        self._steps += 1
        return bool(np.isfinite(self._flat[2].max()))
