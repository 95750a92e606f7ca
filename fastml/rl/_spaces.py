"""Observations and actions, between the user's terms and the numbers that kernels use."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

_MAX_ENTRIES = 2**32  # of a table: 32 GB, and as much again for the visits


@dataclass(frozen=True)
class Spaces:
    """Plain data, which a fitted agent keeps.

    A discrete observation has one part or several, part i being one of `sizes[i]` integers from
    `starts[i]`. Its *state* is its number in row-major order. Any other observation is an array
    of floats, and has no `sizes`. `shape` is that of one observation as the user gives it.
    """

    n_actions: int
    shape: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    first_action: int = 0
    state_names: tuple | None = field(default=None, repr=False)
    action_names: tuple | None = field(default=None, repr=False)

    @classmethod
    def numbered(cls, n_states: int, n_actions: int, **names: tuple | None) -> Self:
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

    def __str__(self) -> str:
        if not self.discrete:
            seen = f"observations of shape {self.shape}"
        else:
            seen = f"{' x '.join(map(str, self.sizes))} states"
            seen += f" from {', '.join(map(str, self.starts))}" if any(self.starts) else ""
        acts = f"{self.n_actions} actions" + f" from {self.first_action}" * bool(self.first_action)
        named = self.state_names is not None or self.action_names is not None
        return f"{seen} and {acts}" + ", with names" * named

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
        if self.state_names is not None:
            if _is_among(observations, self._states_by_name):
                return np.array([self._states_by_name[observations]]), True
            if isinstance(observations, np.ndarray) and not observations.ndim:
                observations = observations.item()
            if isinstance(observations, str | tuple) or not np.iterable(observations):
                return _look_up([observations], self._states_by_name, "state"), True
            return _look_up(observations, self._states_by_name, "state"), False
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
        """A network's input rows for what `encode` gave, as `kernels.worlds.features` has them."""
        if not self.discrete:
            return encoded.astype(dtype)
        rows = np.zeros((len(encoded), self.n_features), dtype)
        offsets = np.cumsum((0, *self.sizes[:-1]))
        for offset, part in zip(offsets, np.unravel_index(encoded, self.sizes), strict=True):
            rows[np.arange(len(rows)), offset + part] = 1
        return rows

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        if self.action_names is not None:
            return _look_up(actions, _positions(self.action_names), "action")
        numbers = whole_numbers(actions, "An action") - self.first_action
        outside = (numbers < 0) | (numbers >= self.n_actions)
        if outside.any():
            seen = actions[outside.argmax()]
            raise ValueError(f"The action {seen} is out of range: there are {self}.")
        return numbers

    def decode_actions(self, numbers: np.ndarray) -> np.ndarray:
        if self.action_names is None:
            return numbers.astype(np.int64) + self.first_action
        return np.fromiter(self.action_names, object)[numbers]

    def _is_state(self, number: Any) -> bool:
        plain = self.starts == (0,) and not self.shape and self.state_names is None
        return plain and 0 <= number < self.sizes[0]

    @cached_property
    def _states_by_name(self) -> dict[Any, int]:
        return _positions(self.state_names or ())


def finite_numbers(values: np.ndarray, what: str) -> np.ndarray:
    """As C-contiguous float64. `what` is the subject of the error message."""
    if values.dtype.kind not in "biufO":
        raise ValueError(f"{what} must be a real number, but the values have type {values.dtype}.")
    try:
        numbers = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a real number: {error}.") from error
    _require(np.isfinite(numbers), values, f"{what} must be finite")
    return numbers


def whole_numbers(values: np.ndarray, what: str) -> np.ndarray:
    if values.dtype.kind in "bi":
        return values.astype(np.int64)
    numbers = finite_numbers(values, what)
    _require((numbers % 1 == 0) & (abs(numbers) <= 2**53), values, f"{what} must be a whole number")
    return numbers.astype(np.int64)


def _require(sound: np.ndarray, values: np.ndarray, rule: str) -> None:
    if not sound.all():
        place = np.unravel_index(sound.argmin(), sound.shape)
        raise ValueError(f"{rule}, but row {place[0]} has {values[place]}.")


def _positions(names: tuple) -> dict[Any, int]:
    return {name: position for position, name in enumerate(names)}


def _is_among(name: Any, positions: dict[Any, int]) -> bool:
    try:
        return name in positions
    except TypeError:  # not hashable
        return False


def _look_up(items: Any, positions: dict[Any, int], kind: str) -> np.ndarray:
    """As in an MDP, items go by name, or by number unless some name is a number itself."""
    items = items.tolist() if isinstance(items, np.ndarray) else items
    items = [tuple(item) if isinstance(item, list | np.ndarray) else item for item in items]
    if strangers := [item for item in items if not _is_among(item, positions)]:
        count = 0 if any(isinstance(name, Real) for name in positions) else len(positions)
        for item in strangers:
            if not (isinstance(item, Real) and 0 <= float(item) < count and item % 1 == 0):
                known = ", ".join(map(repr, list(positions)[:5])) + ", ..." * (len(positions) > 5)
                raise ValueError(f"There is no {kind} {item!r}; the {kind}s are {known}.")
    return np.array([positions.get(item, item) for item in items], np.int64)
