"""Checks on the counts and the arrays of numbers that agents and bandits are given."""

from numbers import Integral
from typing import Any

import numpy as np


def checked_count(name: str, value: Any) -> int:
    """A positive whole number, which may be written as 1e6."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    message = f"{name}={value!r}; it must be a whole number of at least 1."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if not 1 <= int(value) < 2**63:
        raise ValueError(message)
    return int(value)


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
