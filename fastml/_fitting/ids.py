"""The user's own names for things: whole numbers of any spread, or text."""

from collections import defaultdict
from itertools import count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.targets import is_missing
from fastml.kernels.grouping import number
from fastml.runtime import pieces

# Text is numbered in pieces, between which Python sees Ctrl-C.
_TEXTS_PER_PIECE = 1 << 18
# Fewer ids than this are not worth numbering before they are looked up.
_FEW = 64


class Ids(NamedTuple):
    """A column of ids: row i has `distinct[places[i]]`, an int64, a uint64 or text."""

    distinct: np.ndarray
    places: np.ndarray  # int32
    kind: str  # what they are ids of, for messages

    def sorted(self) -> "Ids":
        order = np.argsort(self.distinct)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        return Ids(self.distinct[order], ranks.take(self.places), self.kind)

    def among(self, known: np.ndarray) -> np.ndarray:
        """Each row's int32 place in the sorted ids `known`, or -1."""
        return _places(self.distinct, known, self.kind).take(self.places)

    def joined(self, known: np.ndarray) -> np.ndarray:
        """The sorted ids `known`, and those of these that it lacks."""
        new = self.distinct[_places(self.distinct, known, self.kind) < 0]
        if known.dtype.kind != new.dtype.kind:
            return np.sort(_integers(known.tolist() + new.tolist(), self.kind))
        return np.sort(np.concatenate([known, new]), kind="stable")


def read_ids(column: Any, kind: str) -> Ids:
    """Check and number a list, an array or a frame's column of ids."""
    values = _as_array(column, kind)
    if values.dtype.kind in "iub":
        wide = values.astype(np.uint64 if values.dtype == np.uint64 else np.int64, copy=False)
        distinct, places = number(np.require(wide, requirements="A"))
        fits = wide.dtype == np.uint64 and distinct.max(initial=0) < 2**63
        return Ids(distinct.view(np.int64) if fits else distinct, places, kind)
    if values.dtype.kind == "f":
        exact = (values == np.rint(values)) & (np.abs(values) < _exact_below(values.dtype))
        if not exact.all():
            raise _fault(values[exact.argmin()], int(exact.argmin()), kind)
        return Ids(*number(values.astype(np.int64)), kind)
    return _read_objects(values, kind)


def find_ids(column: Any, kind: str, known: np.ndarray) -> np.ndarray:
    """`read_ids(column, kind).among(known)`, sooner for a few."""
    if type(column) is list and len(column) < _FEW and {*map(type, column)} == {int}:
        column = _integers(column, kind)
    few = type(column) is np.ndarray and column.ndim == 1 and len(column) < _FEW
    if few and column.dtype == known.dtype == np.int64:
        return _places(column, known, kind)
    return read_ids(column, kind).among(known)


def _as_array(column: Any, kind: str) -> np.ndarray:
    if np.ma.is_masked(column):
        raise _fault(None, int(np.ma.getmaskarray(column).argmax()), kind)
    # NumPy would make text of a list's numbers, or floats of its largest integers.
    values = np.asarray(column, None if hasattr(column, "dtype") else object)
    if not values.ndim:
        raise ValueError(f"The {kind} ids must be a list or a 1-D array, not {column!r:.60}.")
    if values.ndim != 1:
        raise ValueError(
            f"The {kind} ids must be a list or a 1-D array, but have the shape {values.shape}."
        )
    if values.dtype.kind in "mM":
        raise TypeError(f"The {kind} ids are dates or durations; convert them to text or numbers.")
    return values


def _read_objects(values: np.ndarray, kind: str) -> Ids:
    """Only the distinct values are looked at in Python."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    places = np.empty(len(values), np.int32)
    for part in pieces.of_size(len(values), _TEXTS_PER_PIECE):
        try:
            places[part] = np.fromiter(map(numbers.__getitem__, values[part].tolist()), np.int32)
        except TypeError as error:
            raise TypeError(f"The {kind} ids must be whole numbers or text: {error}.") from error
    distinct = list(numbers)
    textual = bool(distinct) and isinstance(distinct[0], str | bytes)
    for place, value in enumerate(distinct):
        if not (_is_text(value) or _is_whole(value)):
            raise _fault(value, int((places == place).argmax()), kind)
        if isinstance(value, str | bytes) != textual:
            raise ValueError(
                f"The {kind} ids mix text and numbers: {distinct[0]!r} in row 0 and {value!r} in "
                f"row {(places == place).argmax()}. Convert them to one type, and drop any header."
            )
    if not textual:
        return Ids(_integers(distinct, kind), places, kind)
    texts = [text.decode() if isinstance(text, bytes) else text for text in distinct]
    merged, moves = np.unique(np.array(texts, str), return_inverse=True)  # b"a" is "a"
    return Ids(merged, moves.astype(np.int32).take(places), kind)


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes) and bool(value.strip())


def _is_whole(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return abs(float(value)) < _exact_below(type(value)) and value == int(value)
    return isinstance(value, int | np.integer)


def _exact_below(dtype: Any) -> float:
    """From here on, a float may be the rounding of another id."""
    return 2.0 ** min(np.finfo(dtype).nmant + 1, 63)


def _integers(values: list, kind: str) -> np.ndarray:
    values = list(map(int, values))
    try:
        return np.array(values, np.int64 if max(values, default=0) < 2**63 else np.uint64)
    except OverflowError as error:
        raise ValueError(
            f"The {kind} ids run from {min(values)} to {max(values)}, which 64 bits do not hold; "
            "convert them to text."
        ) from error


def _fault(value: Any, row: int, kind: str) -> Exception:
    if isinstance(value, str | bytes) or is_missing(value):
        return ValueError(
            f"The {kind} id is missing in row {row}; drop such rows, as with dropna()."
        )
    if not isinstance(value, Real):
        return TypeError(f"The {kind} id in row {row} is {value!r:.60}; convert it to text.")
    if float(value).is_integer():
        return ValueError(
            f"The {kind} id in row {row} is the float {value}, too large to be exact; "
            "keep ids as integers or text from the moment they are read."
        )
    return ValueError(
        f"The {kind} id in row {row} is {value}, but ids are whole numbers or text. "
        "Is this the right column?"
    )


def _places(ids: np.ndarray, known: np.ndarray, kind: str) -> np.ndarray:
    if not len(ids) or not len(known):
        return np.full(len(ids), -1, np.int32)
    if (ids.dtype.kind == "U") != (known.dtype.kind == "U"):
        types = ("integers", "text") if ids.dtype.kind == "U" else ("text", "integers")
        raise ValueError(
            f"The known {kind} ids are {types[0]}, such as {known[0].item()!r}, but these are "
            f"{types[1]}, such as {ids[0].item()!r}. Convert them to the same type."
        )
    if ids.dtype.kind != known.dtype.kind:  # NumPy would search for int64 in uint64 as floats
        ids, known = ids.astype(object), known.astype(object)
    places = known.searchsorted(ids).astype(np.int32)
    places[known.take(places, mode="clip") != ids] = -1
    return places
