"""Observations that are mappings, and how their parts are joined into one row."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from fastml._storage import Form
from fastml.rl._numbers import finite_numbers, whole_numbers

MOST_STATES = 2**62


class Part(NamedTuple):
    """An array within an observation: of reals, or of whole numbers as in `Spaces`."""

    path: tuple  # the keys that lead to it; empty if it is the whole
    shape: tuple[int, ...]
    sizes: tuple[int, ...]
    starts: tuple[int, ...]

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) if self.path else "X"

    @property
    def n_features(self) -> int:
        return sum(self.sizes) or math.prod(self.shape)

    def __str__(self) -> str:
        states = f"of {' x '.join(map(str, self.sizes))} states"
        return f"{self.name!r} {states if self.sizes else f'of shape {self.shape}'}"


PARTS = Form(
    tuple,
    lambda parts: tuple(map(tuple, parts)),
    lambda parts: tuple(Part(*part) for part in parts),
)


def is_numbered(parts: Sequence[Part]) -> bool:
    """Whether they make a discrete observation. Otherwise they make a vector."""
    sizes = [size for part in parts for size in part.sizes]
    return all(part.sizes for part in parts) and math.prod(sizes) < MOST_STATES


def joined(parts: Sequence[Part], observations: Any) -> np.ndarray:
    """One row for a mapping, or rows for a list of them, a mapping of batches or a frame.

    In a vector, each whole number becomes one-hot features.
    """
    if isinstance(observations, Mapping) or not parts[0].path:
        arrays = [_array(part, _found(part, observations)) for part in parts]
    elif hasattr(observations, "columns"):
        arrays = [_stacked(part, _found(part, observations)) for part in parts]
    elif np.iterable(observations) and all(isinstance(each, Mapping) for each in observations):
        arrays = [_stacked(part, [_found(part, each) for each in observations]) for part in parts]
    else:
        raise TypeError(
            f"An observation must be a mapping with {', '.join(map(str, parts))}, or a batch a "
            f"list of those, but this is {observations!r:.60}."
        )
    batch = arrays[0].shape[: min(1, arrays[0].ndim - len(parts[0].shape))]
    rows, numbered = [], is_numbered(parts)
    for part, array in zip(parts, arrays, strict=True):
        if array.shape != (*batch, *part.shape):
            raise ValueError(
                f"The observation's {part.name!r} has shape {array.shape}, but must have "
                f"{(*batch, *part.shape)}."
            )
        rows.append(_features(part, array.reshape(-1, math.prod(part.shape)), numbered))
    together = np.concatenate(rows, axis=1)
    return together if batch else together[0]


def _found(part: Part, observation: Any) -> Any:
    try:
        return reduce(getitem, part.path, observation)
    except (LookupError, TypeError):
        raise ValueError(f"The observation lacks its {part.name!r}.") from None


def _stacked(part: Part, values: Any) -> np.ndarray:
    arrays = [_array(part, value) for value in values]
    if odd := [array.shape for array in arrays if array.shape != part.shape]:
        raise ValueError(
            f"An observation's {part.name!r} has shape {odd[0]}, but must have {part.shape}."
        )
    return np.reshape(arrays, (len(arrays), *part.shape))


def _array(part: Part, value: Any) -> np.ndarray:
    """A number may stand for an array of one."""
    array = np.asarray(value)
    return array[..., None] if part.shape == (1,) and array.shape[-1:] != (1,) else array


def _features(part: Part, rows: np.ndarray, numbered: bool) -> np.ndarray:
    what = f"The observation's {part.name!r}"
    if not part.sizes:
        return finite_numbers(rows, what)
    numbers = whole_numbers(rows, what)
    if (outside := (numbers < part.starts) | (numbers - part.starts >= part.sizes)).any():
        raise ValueError(f"{what} has {numbers[outside][0]}, which is out of range of its space.")
    if numbered:
        return numbers
    features = np.zeros((len(rows), part.n_features))
    np.put_along_axis(features, numbers - part.starts + np.cumsum((0, *part.sizes[:-1])), 1, 1)
    return features
