"""Actions that are real numbers, or several choices at once.

A learner speaks in *signals*: the number of each choice from 0, or reals for which -1 and 1 are
the bounds. So it need not know the actions' units, and cannot leave their range.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._storage import needed, record

# Environments write "no bound" as the largest float too. Half of that is no useful action.
_AS_GOOD_AS_INFINITE = 1e18


@dataclass(frozen=True, eq=False)
class Controls:
    """Each number of an action lies from `low` to `high`, both included."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str
    discrete: bool

    @classmethod
    def between(cls, bounds: Any, dtype: DTypeLike | None = None) -> Self:
        """Without a `dtype`, it is float32 if the bounds are, and otherwise float64."""
        try:
            low, high = np.broadcast_arrays(*bounds)
            sound = bool(low.size and np.all((low <= high) & (low < np.inf) & (high > -np.inf)))
        except (TypeError, ValueError):
            sound = False
        if not sound or (dtype is None and low.ndim > 1):
            raise ValueError(
                f"The action bounds are {bounds!r:.200}; give (low, high) as two numbers or 1-D "
                "arrays, with no low above its high."
            )
        if low.dtype.kind in "iu" and max(-int(low.min()), int(high.max())) > 2**53:
            raise ValueError(
                f"The action bounds are {bounds!r:.200}, but whole numbers are exact only up to "
                "2**53; narrow the space."
            )
        dtype = dtype or (np.float32 if low.dtype == high.dtype == np.float32 else np.float64)
        return cls(low.shape, _floats(low), _floats(high), np.dtype(dtype).name, False)

    @classmethod
    def choosing(cls, counts: np.ndarray, first: Any = 0, dtype: DTypeLike = "int64") -> Self:
        low = np.zeros(counts.shape) + first
        return cls(low.shape, _floats(low), _floats(low + counts - 1), np.dtype(dtype).name, True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        return "MultiDiscrete" if self.discrete else "Box"

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """How many options each number has; empty for reals."""
        pairs = zip(self.low, self.high, strict=True)
        return tuple(int(high - low) + 1 for low, high in pairs) if self.discrete else ()

    @cached_property
    def bounded(self) -> np.ndarray:
        """Whether each number has a bound on both sides."""
        return np.maximum(np.abs(self.low), np.abs(self.high)) < _AS_GOOD_AS_INFINITE

    @cached_property
    def scaling(self) -> np.ndarray:
        """(4, size): centres, radii, lows and highs.

        A number without both bounds has a radius of 1, about the point nearest to 0 that has room.
        """
        low, high = np.reshape([self.low, self.high], (2, self.size)).astype(float)
        if self.discrete:
            return np.array([low, np.ones(self.size), low, high])
        least, most = np.where(self.bounded, [low, high], np.clip(0, low + 1, high - 1))
        radius = np.where(self.bounded, (most - least) / 2, 1)
        return np.array([(least + most) / 2, radius, low, high])

    @cached_property
    def bends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each number's sides, and the signal of its bound if it has only one.

        Its sides are 2 for both bounds, 1 for a low alone, -1 for a high alone, and 0 for none.
        """
        centre, _, low, high = self.scaling
        below, above = low > -_AS_GOOD_AS_INFINITE, high < _AS_GOOD_AS_INFINITE
        sides = np.where(self.bounded, 2, below * 1 - above).astype(np.int8)
        return sides, np.select([sides == 1, sides == -1], [low - centre, high - centre])

    def squashed(self, numbers: np.ndarray) -> np.ndarray:
        """Any reals as signals that need no clipping: by tanh, or by softplus at a single bound."""
        sides, edges = self.bends
        pushed = numbers + sides * np.logaddexp(0, sides * (edges - numbers))
        return np.where(self.bounded, np.tanh(numbers), pushed)

    def values(self, signals: np.ndarray) -> np.ndarray:
        """The float64 numbers that rows of signals stand for."""
        centre, radius, low, high = self.scaling
        return (centre + radius * signals).clip(low, high)

    def actions(self, values: np.ndarray) -> np.ndarray:
        """Rows of values as a batch of the environment's actions."""
        values = values if self.dtype.startswith("float") else np.rint(values)
        return values.astype(self.dtype).reshape(-1, *self.shape)

    def action(self, values: np.ndarray) -> np.ndarray:
        return self.actions(values).reshape(self.shape)

    def __eq__(self, other: object) -> bool:
        """Bounds may differ by float32's rounding, as one simulator's do from another's."""
        return (
            isinstance(other, Controls)
            and (self.shape, self.choices) == (other.shape, other.choices)
            and np.allclose(self.low + self.high, other.low + other.high, rtol=2e-7, atol=0)
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.choices))

    def __str__(self) -> str:
        low, high = (np.reshape(bound, self.shape) for bound in (self.low, self.high))
        low, high = (bound.astype(int) if self.discrete else bound for bound in (low, high))
        return f"{self.kind} actions from {low} to {high}"


CONTROLS = record(Controls, *needed("shape low high dtype discrete"))


def _floats(bounds: np.ndarray) -> tuple[float, ...]:
    return tuple(bounds.astype(float).ravel().tolist())
