"""Checks on the fields of small descriptions: layers, optimisers and schedules."""

import math
import operator
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

_BOUNDS: dict[str, Any] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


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
        raise ValueError(
            f"{type(owner).__name__} has {field}={value!r}; "
            f"choose one of {', '.join(map(repr, choices))}."
        )


def _require(owner: object, field: str, value: Any, kind: Any, bounds: dict[str, float]) -> None:
    wanted = " and ".join(f"{name.replace('_', ' ')} {bound}" for name, bound in bounds.items())
    message = (
        f"{type(owner).__name__} has {field}={getattr(owner, field)!r}; "
        f"it must be {'a whole' if kind is Integral else 'a'} number {wanted}."
    )
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(message)
    if not (math.isfinite(value) and all(_BOUNDS[n](value, b) for n, b in bounds.items())):
        raise ValueError(message)
