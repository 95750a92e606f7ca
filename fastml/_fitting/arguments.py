"""Checks on the fields of small descriptions: layers, optimisers and schedules."""

import math
import operator
from collections.abc import Collection
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np

_BOUNDS: dict[str, Any] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


class Call(SimpleNamespace):
    """Holds a function's arguments, so that they can be checked as fields."""


def require_number(owner: object, field: str, **bounds: float) -> None:
    """The field is a finite number within `bounds` (at_least, above, at_most, below)."""
    _require(owner, field, getattr(owner, field), Real, bounds)


def require_count(owner: object, field: str, at_least: int = 1) -> None:
    _require(owner, field, getattr(owner, field), Integral, {"at_least": at_least})


def require_counts(owner: object, field: str, at_least: int = 1) -> tuple[int, ...]:
    """The field is a count or a sequence of counts; returns them as a tuple."""
    value = getattr(owner, field)
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    for item in values:
        _require(owner, field, item, Integral, {"at_least": at_least})
    return tuple(map(int, values))


def require_choice(owner: object, field: str, choices: Collection[object]) -> None:
    value = getattr(owner, field)
    if value not in tuple(choices):
        raise ValueError(f"{_seen(owner, field)}; choose one of {', '.join(map(repr, choices))}.")


def as_dtype(dtype: Any) -> np.dtype:
    """The parameter `dtype`, which NumPy's own error would not name."""
    try:
        return np.dtype(dtype)
    except TypeError as error:
        raise TypeError(f"dtype is {dtype!r}; give a NumPy type, such as 'float32'.") from error


def _seen(owner: object, field: str) -> str:
    subject = "Got" if isinstance(owner, Call) else f"{type(owner).__name__} has"
    return f"{subject} {field}={getattr(owner, field)!r}"


def _require(owner: object, field: str, value: Any, kind: Any, bounds: dict[str, float]) -> None:
    wanted = " and ".join(f"{name.replace('_', ' ')} {bound}" for name, bound in bounds.items())
    message = (
        f"{_seen(owner, field)}; "
        f"it must be {'a whole' if kind is Integral else 'a'} number {wanted}."
    )
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(message)
    if not (math.isfinite(value) and all(_BOUNDS[n](value, b) for n, b in bounds.items())):
        raise ValueError(message)
