"""Sequences of different lengths, held end to end, and the checks that make them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._fitting.causes import TEXT_CURE, is_number
from fastml._fitting.inputs import as_matrix
from fastml._fitting.targets import check_sample_weight
from fastml.kernels.scan import all_finite

KEPT_DTYPES = tuple(map(np.dtype, (np.float32, np.float64, np.uint8)))


class Sequences(NamedTuple):
    """Sequence i is `values[firsts[i]:][:lengths[i]]`. Tokens and plain series have 1-D values."""

    values: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray
    restarts: np.ndarray | None = None  # of windows: whether each begins its sequence
    prompts: "Sequences | None" = None  # what a decoder reads
    columns: list | None = None  # of the frames that these came from

    @classmethod
    def of(cls, values: np.ndarray, lengths: Any) -> "Sequences":
        lengths = np.asarray(lengths, np.int64)
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    @classmethod
    def of_array(cls, X: np.ndarray) -> "Sequences":
        if not X.size:
            raise ValueError(f"Sequence 0 is empty, like all in an array of shape {X.shape}.")
        return cls.of(X.reshape(-1, *X.shape[2:]), np.full(len(X), X.shape[1]))

    @property
    def shape(self) -> tuple[Any, ...]:
        """As an array's, with None for lengths that differ."""
        steps = int(self.lengths[0]) if (self.lengths == self.lengths[0]).all() else None
        return (len(self.lengths), steps, *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cut an array with a row for each step into one for each sequence."""
        ends = self.firsts + self.lengths
        return [rows[a:b] for a, b in zip(self.firsts.tolist(), ends.tolist(), strict=True)]

    def steps_of(self, sequences: np.ndarray) -> np.ndarray:
        """Their rows of `values`, end to end."""
        lengths = self.lengths[sequences]
        starts = self.firsts[sequences] - (np.cumsum(lengths) - lengths)
        return starts.repeat(lengths) + np.arange(lengths.sum())

    def place(self, row: Any) -> str:
        sequence = np.searchsorted(self.firsts, row, "right") - 1
        return f"step {row - self.firsts[sequence]} of sequence {sequence}"


def is_collection(X: Any) -> bool:
    """Whether X is a list, or the like, whose items may differ in length."""
    if isinstance(X, list | tuple | Sequences):
        return True
    return len(getattr(X, "shape", ())) == 1 and not sp.issparse(X)


def as_sequences(X: Any, dtype: np.dtype, name: str = "X", columns: Any = None) -> Sequences:
    """Non-empty, finite sequences, from a collection or an array.

    Frames are put in the order of `columns`, or else of the first frame.
    """
    if isinstance(X, Sequences):
        return X
    dtypes = (dtype, *KEPT_DTYPES)
    if not is_collection(X):
        return Sequences.of_array(dense(as_matrix(X, dtypes, True, dtype, name=name), name))
    if not len(X):
        raise ValueError(f"{name} holds no sequences.")
    first = next(iter(X))
    if columns is None and hasattr(first, "columns"):
        columns = first.columns
    columns = None if columns is None else list(columns)
    items = [_numbers(item, dtypes, columns, i, name) for i, item in enumerate(X)]
    for i, item in enumerate(items):
        if item.shape[1:] != items[0].shape[1:]:
            raise ValueError(
                f"Sequence {i} of {name} has shape {item.shape}, but sequence 0 has "
                f"{items[0].shape}; only their lengths may differ."
            )
    values = np.concatenate(items)
    values = np.ascontiguousarray(values, None if values.dtype in dtypes else dtype)
    sequences = Sequences.of(values, [len(item) for item in items])
    if values.dtype.kind == "f" and not all_finite(values, dtype):
        row = np.argwhere(~(np.abs(values) <= np.finfo(dtype).max))[0, 0]
        raise ValueError(
            f"{name} contains NaN, infinity or a value too large for {dtype} at "
            f"{sequences.place(row)}; impute or drop it."
        )
    return sequences._replace(columns=columns)


def dense(X: Any, name: str) -> np.ndarray:
    if sp.issparse(X):
        raise TypeError(f"{name} is sparse, but sequences must be dense; use {name}.toarray().")
    return X


def in_order(item: Any, labels: Any, columns: list, which: str) -> Any:
    """A frame, or a row of one, with its `labels` put in the order of `columns`."""
    given, wanted = {str(label): label for label in labels}, [*map(str, columns)]
    if [*map(str, labels)] == wanted:
        return item
    if len(labels) != len(wanted) or sorted(given) != sorted(wanted):
        raise ValueError(f"{which} has the columns {list(labels)}, not {columns}.")
    return item[[given[label] for label in wanted]]


def _numbers(item: Any, dtypes: tuple, columns: list | None, i: int, name: str) -> np.ndarray:
    if type(item) is np.ndarray and item.size and item.ndim and item.dtype.kind in "fiub":
        return item
    which = f"Sequence {i} of {name}"
    if columns is not None and hasattr(item, "columns"):
        item = in_order(item, item.columns, columns, which)
    first = item[0] if isinstance(item, list | tuple) and item else item
    if isinstance(first, str) and not is_number(first):
        raise ValueError(f"{which} has the text {first[:40]!r}, but must hold numbers. {TEXT_CURE}")
    if isinstance(item, Mapping):
        raise TypeError(f"{which} is a dict; pass an array or a frame, with a row for each step.")
    if np.isscalar(item) or not hasattr(item, "__len__") or getattr(item, "ndim", 1) == 0:
        raise ValueError(
            f"{which} is {str(item)[:40]!r}, but must be an array of numbers. "
            f"For a single sequence, pass [{name}]."
        )
    if not len(dense(item, name)):
        raise ValueError(f"{which} is empty; drop it.")
    try:
        if np.ndim(item) == 1:
            return as_matrix(np.ma.asarray(item)[:, None], dtypes, name="it")[:, 0]
        return as_matrix(item, dtypes, allow_nd=True, name="it")
    except ValueError as error:
        raise ValueError(f"{which} cannot be read: {error}") from error


def split_weights(sample_weight: Any, lengths: np.ndarray) -> tuple[Any, Any]:
    """The weights of the sequences and those of their steps, of which one or both are None."""
    items = sample_weight if is_collection(sample_weight) else np.atleast_1d(sample_weight)
    if sample_weight is None or not len(items) or np.ndim(next(iter(items))) == 0:
        return check_sample_weight(sample_weight, len(lengths)), None
    by_step = joined_targets(sample_weight, lengths, "sample_weight")
    return None, check_sample_weight(by_step, len(by_step))


def joined_targets(y: Any, lengths: np.ndarray, name: str = "y") -> np.ndarray:
    """One target for each step of each sequence, end to end."""
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    items: Sequence = y if is_collection(y) else np.asanyarray(y)
    if getattr(items, "ndim", 1) == 0:
        raise ValueError(f"{name} is {y!r:.40}, but must be a list of each sequence's targets.")
    if len(items) != len(lengths):
        raise ValueError(f"There are {len(lengths)} sequences, but {name} has {len(items)}.")
    arrays, columns = [], None
    item_name = "weight" if name == "sample_weight" else "target"
    for i, (item, length) in enumerate(zip(items, lengths.tolist(), strict=True)):
        if np.ma.is_masked(item):
            raise ValueError(f"Sequence {i} of {name} has masked entries; fill them in.")
        if hasattr(item, "columns") and len(item.columns) > 1:
            columns = columns or list(item.columns)
            item = in_order(item, item.columns, columns, f"Sequence {i} of {name}")
        try:
            array = np.asarray(item)
        except ValueError as error:
            raise ValueError(f"Sequence {i} of {name} cannot be read: {error}") from error
        if array.dtype.kind == "U" and isinstance(item, list | tuple):
            array = array if all(isinstance(v, str) for v in item) else np.array(item, object)
        if array.shape[:1] != (length,):
            found = f"{len(array)} {item_name}s" if array.ndim else f"one {item_name}"
            raise ValueError(f"Sequence {i} has {length} steps, but {name} has {found} for it.")
        arrays.append(array)
        if array.shape[1:] != arrays[0].shape[1:]:
            raise ValueError(
                f"Sequence {i} of {name} has shape {array.shape}, "
                f"but sequence 0 has {arrays[0].shape}."
            )
    texts = {array.dtype.kind == "U" for array in arrays}
    return np.concatenate(arrays, dtype=object if len(texts) > 1 else None)
