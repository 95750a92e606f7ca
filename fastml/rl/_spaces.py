"""Observations and actions, between the user's terms and the numbers that kernels use."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._storage import Field, needed, optional, record
from fastml.mdp._names import Names
from fastml.rl import _parts
from fastml.rl._controls import CONTROLS, Controls
from fastml.rl._numbers import finite_numbers, whole_numbers

_MAX_ENTRIES = 2**32  # of a table: 32 GB, and as much again for the visits
_HOLDER = "The input"  # of an unknown name, in the error message


@dataclass(frozen=True)
class Spaces:
    """Plain data, which a fitted agent keeps.

    A discrete observation has one part or several, part i being one of `sizes[i]` integers from
    `starts[i]`. Its *state* is its number in row-major order. Any other observation is an array
    of floats, and has no `sizes`. `shape` is that of one observation as the user gives it, unless
    that is a mapping: then it is the shape of its `parts` joined.

    An action is one of `n_actions` choices, or else its `controls` describe it. `n_actions` is then
    the number of its reals, or of the options of all its choices.
    """

    n_actions: int
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    first_action: int = 0
    state_names: tuple | None = field(default=None, repr=False)
    action_names: tuple | None = field(default=None, repr=False)
    parts: tuple[_parts.Part, ...] = ()
    controls: Controls | None = None
    masked: bool = field(default=False, compare=False)  # whether a fit has met a mask

    @classmethod
    def numbered(cls, n_states: int, n_actions: int, **names: Any) -> Self:
        return cls(int(n_actions), (), (int(n_states),), (0,), 0, **names)

    @property
    def discrete(self) -> bool:
        return bool(self.sizes)

    @property
    def n_states(self) -> int:
        return math.prod(self.sizes)

    @property
    def n_features(self) -> int:
        """The width of a network's input."""
        return sum(self.sizes) if self.discrete else math.prod(self.shape)

    @property
    def choices(self) -> tuple[int, ...]:
        """How many options each part of an action has; empty if actions are real."""
        return self.controls.choices if self.controls else (self.n_actions,)

    def __str__(self) -> str:
        if self.parts:
            seen = f"observations of {', '.join(map(str, self.parts))}"
        elif not self.discrete:
            seen = f"observations of shape {self.shape}"
        else:
            seen = f"{' x '.join(map(str, self.sizes))} states"
            seen += f" from {', '.join(map(str, self.starts))}" if any(self.starts) else ""
        acts = f"{self.n_actions} actions" + f" from {self.first_action}" * bool(self.first_action)
        named = self.state_names is not None or self.action_names is not None
        return f"{seen} and {self.controls or acts}" + ", with names" * named

    def table_shape(self) -> tuple[int, int]:
        """(S, A), unless a table of that shape would be too large."""
        if self.n_states * self.n_actions > _MAX_ENTRIES:
            raise ValueError(
                f"A table for {self} is too large. Number the states that occur from 0, or use DQN."
            )
        return self.n_states, self.n_actions

    def encode(self, observations: Any) -> tuple[np.ndarray, bool]:
        """States (n,) or float64 rows (n, n_features), and whether a single one was given."""
        if isinstance(observations, int | np.integer) and self._is_state(observations):
            return np.array([int(observations)]), True  # the path of a control loop
        if isinstance(observations, tuple) and observations and isinstance(observations[-1], dict):
            raise TypeError("This is all that `reset` or `step` returned; give its first item.")
        if self.parts:
            observations = _parts.joined(self.parts, observations)
        if self.state_names is not None:
            if self._states.has(observations):
                return np.array([self._states.number(observations, _HOLDER)]), True
            if isinstance(observations, np.ndarray) and not observations.ndim:
                observations = observations.item()
            if isinstance(observations, str | tuple) or not np.iterable(observations):
                return _look_up([observations], self._states), True
            return _look_up(observations, self._states), False
        if np.ma.is_masked(observations):
            raise ValueError("The observations have masked entries; fill them in or drop them.")
        values = np.asarray(observations)
        single = values.shape == self.shape or (not values.ndim and self.shape == (1,))
        if not single and values.shape[1:] not in (self.shape, self.shape or (1,)):
            raise ValueError(
                f"An observation must have shape {self.shape}, or a batch one more axis in "
                f"front, but this has shape {values.shape}."
            )
        rows = values.reshape(-1, math.prod(self.shape))
        if not self.discrete:
            return finite_numbers(rows, "An observation"), single
        parts = whole_numbers(rows, "A state") - self.starts
        outside = ((parts < 0) | (parts >= self.sizes)).any(axis=1)
        if outside.any():
            seen = rows[outside.argmax()].reshape(self.shape).tolist()
            raise ValueError(f"The state {seen} is out of range: there are {self}.")
        return np.ravel_multi_index(tuple(parts.T), self.sizes), single

    def features(self, encoded: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """A network's input rows for what `encode` gave, as from the kernel `worlds.features`."""
        if not self.discrete:
            return encoded.astype(dtype)
        rows = np.zeros((len(encoded), self.n_features), dtype)
        offsets = np.cumsum((0, *self.sizes[:-1]))
        for offset, part in zip(offsets, np.unravel_index(encoded, self.sizes), strict=True):
            rows[np.arange(len(rows)), offset + part] = 1
        return rows

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        if self.action_names is not None:
            return _look_up(actions, Names("action", self.n_actions, self.action_names))
        numbers = whole_numbers(actions, "An action") - self.first_action
        outside = (numbers < 0) | (numbers >= self.n_actions)
        if outside.any():
            seen = actions[outside.argmax()]
            raise ValueError(f"The action {seen} is out of range: there are {self}.")
        return numbers

    def decode_actions(self, numbers: np.ndarray) -> np.ndarray:
        """From the actions' numbers, or from rows of an agent's signals for the `controls`."""
        if self.controls:
            return self.controls.actions(self.controls.values(numbers))
        if self.action_names is None:
            return numbers.astype(np.int64) + self.first_action
        return np.fromiter(self.action_names, object)[numbers]

    def _is_state(self, number: Any) -> bool:
        plain = self.starts == (0,) and not self.shape and self.state_names is None
        return plain and 0 <= number < self.sizes[0]

    @cached_property
    def _states(self) -> Names:
        return Names("state", self.n_states, self.state_names)


SPACES = record(
    Spaces,
    *needed("n_actions:a shape sizes starts first_action state_names action_names"),
    Field("parts", "parts", needed=False, form=_parts.PARTS),
    Field("controls", "controls", needed=False, form=CONTROLS),
    *optional("masked"),
)


def _look_up(items: Any, names: Names) -> np.ndarray:
    """The items' numbers. A name that is a tuple may come as a list or as a row of an array."""
    items = items.tolist() if isinstance(items, np.ndarray) else items
    items = (tuple(item) if isinstance(item, list | np.ndarray) else item for item in items)
    return np.array([names.number(item, _HOLDER) for item in items], np.int64)
