"""Reads a log of transitions, in whatever form it comes."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.values import faithful_array
from fastml.rl._environments import open_environment
from fastml.rl._numbers import checked_count, finite_numbers, whole_numbers
from fastml.rl._spaces import Spaces

COLUMNS = ("state", "action", "reward", "next_state", "terminated")
# Passing over a column with such a name would let values run on past every ending.
_ENDING = re.compile(r"(?<![a-z])(dones?|terminals?|terminat(ed|ions?))\s*$", re.IGNORECASE)
_USAGE = (
    "Give a frame or mapping with the columns state, action, reward, next_state and optionally "
    "terminated; or rows in that order; or those columns as separate arguments."
)


class Log(NamedTuple):
    """Equally long C-contiguous arrays, every index in range and every action available."""

    states: np.ndarray  # int64
    actions: np.ndarray  # int64
    rewards: np.ndarray  # float64
    next_states: np.ndarray  # int64
    terminated: np.ndarray  # bool


class Logged(NamedTuple):
    log: Log
    spaces: Spaces
    available: np.ndarray  # (S, A), or (0, A) if every action always is
    discount: float | None  # of `env`, if that is an MDP


def read_log(
    *log: Any, env: Any = None, n_states: int | None = None, n_actions: int | None = None
) -> Logged:
    """For `fit_log(*log, env=None, n_states=None, n_actions=None)`.

    `log` is one frame, mapping or table of rows, or four or five columns. The spaces are those of
    `env`; without it they reach to the given counts, or to the largest numbers seen. Text labels
    are numbered in sorted order.
    """
    states, actions, rewards, following, *rest = _columns(log)
    for name, column in zip(COLUMNS, (states, actions, rewards), strict=False):
        _require_present(name, column)
    ends = _ends(rest[0]) if rest else np.zeros(len(states), bool)
    if following.dtype.kind in "fOU" and (absent := _missing(following) & ends).any():
        choices = zip(absent, states.tolist(), following.tolist(), strict=True)
        following = _array([own if gone else other for gone, own, other in choices], "next_state")
    _require_present("next_state", following)  # but none is needed after an ending

    if env is None:
        if states.shape != following.shape:
            raise ValueError(f"state has shape {states.shape}, but next_state {following.shape}.")
        spaces = _spaces_seen(states, following, actions, n_states, n_actions)
        available, discount = np.ones((0, spaces.n_actions), bool), None
        available.setflags(write=False)
    elif n_states is None and n_actions is None:
        environment = open_environment(env)
        spaces, available = environment.spaces, environment.available
        if spaces.controls or spaces.parts:
            raise ValueError(
                f"A log needs numbers for its states and actions, but env has {spaces}."
            )
        discount = environment.discount
        if not spaces.discrete:
            raise ValueError(f"A log needs discrete states, but env has {spaces}; discretise them.")
    else:
        raise ValueError("Give env, or n_states and n_actions, but not both.")

    read = Log(
        _states(states, spaces),
        spaces.encode_actions(actions),
        finite_numbers(rewards, "A reward").copy(),
        _states(following, spaces),
        ends,
    )
    if len(available) and not (possible := available[read.states, read.actions]).all():
        row = possible.argmin()
        raise ValueError(
            f"Row {row} takes action {actions[row]}, which is not available in state {states[row]}."
        )
    return Logged(read, spaces, available, discount)


def _ends(column: np.ndarray) -> np.ndarray:
    _require_present("terminated", column)
    ends = whole_numbers(column, "terminated")
    if ((ends != 0) & (ends != 1)).any():
        raise ValueError("terminated must be true or false (or 1 or 0) in every row.")
    return ends == 1


def _columns(log: tuple) -> list[np.ndarray]:
    columns: Any = log
    if len(log) == 1:
        table = log[0]
        if isinstance(table, str | PathLike):
            raise TypeError(f"The log is {table!r}; read a file into a frame first. {_USAGE}")
        if isinstance(table, list) and table and isinstance(table[0], Mapping):
            table = {name: [row.get(name) for row in table] for name in table[0]}
        names = table if isinstance(table, Mapping) else getattr(table, "columns", None)
        if names is None:
            names = getattr(getattr(table, "dtype", None), "names", None)
        if names is not None:
            columns = _named_columns(table, list(names))
        elif isinstance(table, np.ndarray) and table.ndim == 2:
            columns = table.T
        elif isinstance(table, tuple) and all(
            np.ndim(part) and hasattr(part, "dtype") for part in table
        ):
            columns = table
        else:
            try:
                columns = list(zip(*table, strict=True))
            except (TypeError, ValueError) as error:
                raise ValueError(f"The log is not a table of equal rows. {_USAGE}") from error
    if len(columns) not in (4, 5):
        raise ValueError(f"The log has {len(columns)} columns. {_USAGE}")
    arrays = [_array(column, name) for column, name in zip(columns, COLUMNS, strict=False)]
    lengths = [len(array) for array in arrays]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(
            f"The log's columns must be equally long and not empty, but have {lengths}."
        )
    return arrays


def _named_columns(table: Any, names: list) -> list:
    if absent := [name for name in COLUMNS[:4] if name not in names]:
        raise ValueError(f"The log has no column {absent[0]!r}, only {names}. {_USAGE}")
    alike = [name for name in names if _ENDING.search(str(name))]
    if alike and "terminated" not in names:
        raise ValueError(
            f"The log has a column {alike[0]!r}. Rename it 'terminated' if it marks true "
            "endings only; a time limit is not one."
        )
    return [table[name] for name in COLUMNS if name in names]


def _array(column: Any, name: str) -> np.ndarray:
    if np.ma.is_masked(column):
        raise ValueError(f"The log's {name} has masked entries; drop their rows.")
    array = faithful_array(column)
    if array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0]):
        array = faithful_array(array.tolist())  # a column of tuples
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if not 1 <= array.ndim <= (2 if name.endswith("state") else 1):
        raise ValueError(f"The log's {name} has shape {array.shape}; give one value a row.")
    return array


def _spaces_seen(
    states: np.ndarray, following: np.ndarray, actions: np.ndarray, n_states: Any, n_actions: Any
) -> Spaces:
    sizes, state_names = _extent([states, following], n_states, "state")
    (count,), action_names = _extent([actions], n_actions, "action")
    return Spaces(count, states.shape[1:], sizes, (0,) * len(sizes), 0, state_names, action_names)


def _extent(columns: list[np.ndarray], count: Any, kind: str) -> tuple[tuple, tuple | None]:
    """The sizes that hold all values, and the names if the values are text."""
    if columns[0].ndim == 1 and isinstance(columns[0][0], str):
        names = set().union(*(column.tolist() for column in columns))
        if odd := [name for name in names if not isinstance(name, str)]:
            raise ValueError(f"The log's {kind}s are text, but one is {odd[0]!r}; drop its rows.")
        if count not in (None, len(names)):
            raise ValueError(f"n_{kind}s={count}, but the log names {len(names)}; leave it out.")
        return (len(names),), tuple(sorted(names))
    numbers = np.concatenate([whole_numbers(column, f"Each {kind}") for column in columns])
    if numbers.min() < 0:
        raise ValueError(
            f"The log has the {kind} {numbers.min()}. Number them from 0, or give the env."
        )
    if count is None:
        return tuple(int(top) + 1 for top in np.atleast_1d(numbers.max(axis=0))), None
    if numbers.ndim > 1:
        raise ValueError("The log's states have several parts; give the env instead of n_states.")
    return (checked_count(f"n_{kind}s", count),), None


def _states(column: np.ndarray, spaces: Spaces) -> np.ndarray:
    if column.ndim == 1 and spaces.shape:
        column = column[:, None]
    return spaces.encode(column)[0]


def _require_present(name: str, column: np.ndarray) -> None:
    if (missing := _missing(column)).any():
        raise ValueError(f"The log's {name} is missing in row {missing.argmax()}; drop such rows.")


def _missing(column: np.ndarray) -> np.ndarray:
    """Which rows are None, NaN or an empty text, or have such a part."""
    if column.dtype == object:
        missing = np.fromiter(map(_is_missing, column.flat), bool)
    else:
        missing = column == "" if column.dtype.kind == "U" else column != column
    return np.count_nonzero(missing.reshape(len(column), -1), axis=1) > 0


def _is_missing(value: Any) -> bool:
    return (
        value is None or (isinstance(value, float) and value != value) or str(value) in ("<NA>", "")
    )
