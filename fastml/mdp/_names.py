"""The names of an MDP's states or actions."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

_SHOWN = 5  # names in an error message


def listed(names: Any, kind: str) -> tuple | None:
    if names is None:
        return None
    if isinstance(names, set | frozenset):
        raise TypeError(f"{kind}s is a set, which has no order; give the names as a list.")
    try:
        items = tuple(names.tolist() if hasattr(names, "tolist") else names)
        hash(items)
    except TypeError as error:
        raise TypeError(
            f"{kind}s must be a sequence of names, such as strings, numbers or tuples: {error}."
        ) from None
    return items


class Names:
    """Items go by name, or by number unless some name is a number itself."""

    def __init__(self, kind: str, count: int, names: Iterable | None) -> None:
        self.kind, self.count, self.given = kind, count, names is not None
        self.items: Sequence = range(count)
        if (given := listed(names, kind)) is None:
            return
        self.items = given
        if len(self.items) != count:
            raise ValueError(f"There are {count} {kind}s, but {len(self.items)} names for them.")
        if len(self._numbers) != count:
            raise ValueError(f"Two {kind}s are named {Counter(self.items).most_common(1)[0][0]!r}.")

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.items)}

    @cached_property
    def takes_numbers(self) -> bool:
        return not self.given or not any(isinstance(name, Real) for name in self.items)

    def has(self, name: Any) -> bool:
        try:
            return self.given and name in self._numbers
        except TypeError:  # a list or an array
            return False

    def number(self, item: Any, holder: str) -> int:
        if self.has(item):
            return self._numbers[item]
        numeric = isinstance(item, Real) and self.takes_numbers
        if numeric and 0 <= item < self.count and item % 1 == 0:
            return int(item)
        known = f"are numbered 0 to {self.count - 1}"
        if self.given:
            known = "are named " + ", ".join(map(repr, self.items[:_SHOWN]))
            known += " and so on" * (self.count > _SHOWN)
        raise ValueError(f"{holder} has {item!r}, which is no {self.kind}; they {known}.")

    def describe(self, number: Any) -> str:
        return f"{self.kind} {self.items[number]!r}"
