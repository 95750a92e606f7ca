"""Puts frames and series in the order of their labels. Anything else passes through."""

from itertools import product
from typing import Any

from fastml.mdp._names import Names


def by_state(table: Any, name: str, states: Names, actions: Names) -> Any:
    """A row for each state and, in a frame, a column for each action."""
    return _ordered(table, name, states, actions)


def by_pair(table: Any, name: str, states: Names, actions: Names) -> Any:
    """A row for each (state, action) and, in a frame, a column for each next state."""
    if hasattr(table, "iloc") and table.index.nlevels == 2:
        pairs = list(product(states.items, actions.items))
        if set(pairs) & set(table.index):
            return _ordered(table, name, Names("state-action pair", len(pairs), pairs), states)
    return _ordered(table, name, states, states)


def square(table: Any, name: str, state_names: tuple | None) -> Any:
    """A row and a column for each state."""
    if not hasattr(table, "columns"):
        return table
    states = Names("state", len(table), state_names)
    return _ordered(table, name, states, states)


def _ordered(table: Any, name: str, rows: Names, columns: Names) -> Any:
    if hasattr(table, "columns") and _are_labels(table.columns, name, columns):
        table = table[list(columns.items)]
    if hasattr(table, "iloc") and len(table) == rows.count and _are_labels(table.index, name, rows):
        table = table.loc[list(rows.items)]
    return table


def _are_labels(labels: Any, name: str, names: Names) -> bool:
    """Whether the labels are these names. If some are, all must be."""
    odd = set(labels) ^ set(names.items)
    if odd and any(map(names.has, labels)):
        raise ValueError(f"{name} and the names of the {names.kind}s differ in {odd.pop()!r}.")
    return not odd
