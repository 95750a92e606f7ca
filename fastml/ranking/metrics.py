"""The quality of recommendation lists.

Each function takes `recommended`, one list of ids a user, the best first, as `recommend` returns
them; and `relevant`, one collection of ids a user, or one mapping from ids to gains. It returns the
mean over the users to whom anything is relevant. `k` defaults to the length of the longest list.
"""

from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.targets import is_missing

_MASK = "relevant must list ids, but has a mask; convert each row by np.flatnonzero."
_FROM_SCORES = (
    "Pass ids, best first: the first result of recommend, or np.argsort(-scores, axis=1). "
    "Graded relevance is a dict from id to gain for each user."
)


def precision_at_k(recommended: Any, relevant: Iterable, k: int | None = None) -> float:
    """The share of the first `k` places that hold a relevant item. An empty place is a miss."""
    gains, _, k = _judged(recommended, relevant, k)
    return float(np.mean(np.count_nonzero(gains, axis=1) / k))


def recall_at_k(recommended: Any, relevant: Iterable, k: int | None = None) -> float:
    """The share of the relevant items that are in the first `k` places."""
    gains, ideals, _ = _judged(recommended, relevant, k)
    return float(np.mean(np.count_nonzero(gains, axis=1) / [len(ideal) for ideal in ideals]))


def ndcg_at_k(recommended: Any, relevant: Iterable, k: int | None = None) -> float:
    """The sum of gain / log2(1 + place) over `k` places, as a share of the best possible."""
    gains, ideals, k = _judged(recommended, relevant, k)
    places = max(gains.shape[1], min(k, max(map(len, ideals))))
    discounts = 1 / np.log2(np.arange(places) + 2)
    best = [discounts[: len(ideal)] @ ideal[:places] for ideal in ideals]
    return float(np.mean(gains @ discounts[: gains.shape[1]] / best))


def _judged(recommended: Any, relevant: Any, k: int | None) -> tuple[np.ndarray, list, int]:
    """The gain at each place, and each user's gains from the highest down."""
    if isinstance(relevant, Mapping):
        raise TypeError("relevant must be in the order of the lists: [relevant[u] for u in users].")
    if sp.issparse(relevant):
        raise TypeError("relevant must list ids; for a sparse matrix, pass relevant.tolil().rows.")
    if isinstance(recommended, tuple) and [getattr(a, "ndim", 1) for a in recommended] == [2, 2]:
        raise TypeError("This is all that `recommend` returned; give its first item, the ids.")
    rows = list(np.asarray(recommended) if hasattr(recommended, "columns") else recommended)
    if any(isinstance(row, Set | Mapping) for row in rows):
        raise TypeError(
            "recommended needs lists, best first, but has a set or a dict. The lists are the first "
            "argument, and the relevant items the second."
        )
    lists = [_ids(row, "recommended") for row in rows]
    relevant = list(relevant)
    wanted = [_gains(items) for items in relevant]
    if len(lists) != len(wanted):
        raise ValueError(f"There are {len(lists)} lists, but relevant has {len(wanted)} users.")
    if not any(wanted):
        raise ValueError("No user has a relevant item, so there is nothing to measure.")
    longest = max(map(len, lists))
    k = max(longest, 1) if k is None else k
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number of at least 1, but is {k!r}.")
    _require_comparable(_distinct(lists), _distinct(wanted))
    if _is_indicator_matrix(relevant, longest):
        raise TypeError(_MASK)

    counted = [(row, gains) for row, gains in zip(lists, wanted, strict=True) if gains]
    ideals = [sorted(gains.values(), reverse=True) for _, gains in counted]
    found = np.zeros((len(counted), min(k, longest)))
    for line, (row, gains) in zip(found, counted, strict=True):
        line[: len(row)] = [gains.pop(item, 0) for item in row[:k]]  # a repeat earns nothing
    return found, ideals, int(k)


def _distinct(rows: list) -> set:
    try:
        return set().union(*rows) - {None}
    except TypeError as error:
        raise TypeError(f"recommended must hold a flat list of ids a user: {error}.") from error


def _require_comparable(listed: set, wanted: set) -> None:
    """Refuse what can only miss: scores in place of ids, and ids of two types."""
    for name, own, other in ("recommended", listed, wanted), ("relevant", wanted, listed):
        fractions = [item for item in own if _is_fraction(item)]
        if fractions and other and other.isdisjoint(fractions):
            raise ValueError(
                f"{name} holds scores, such as {fractions[0]:.4g}, and not ids. {_FROM_SCORES}"
            )
    if any(isinstance(item, bool | np.bool_) for item in listed):
        raise TypeError(f"recommended holds a mask, and not ids. {_FROM_SCORES}")
    if listed and listed.isdisjoint(wanted):
        ours, theirs = ({_kind(item) for item in side} for side in (listed, wanted))
        if not any(issubclass(a, b) or issubclass(b, a) for a in ours for b in theirs):
            raise ValueError(
                f"recommended has {_described(listed)}, but relevant has {_described(wanted)}, "
                "so none can match. Convert them to the same type."
            )


def _is_fraction(item: Any) -> bool:
    return isinstance(item, float | np.floating) and not float(item).is_integer()


def _kind(item: Any) -> type:
    return next((kind for kind in (Number, str, bytes) if isinstance(item, kind)), type(item))


def _described(ids: set) -> str:
    kind = _kind(item := next(iter(ids)))
    name = {"Number": "numeric", "str": "text"}.get(kind.__name__, kind.__name__)
    return f"{name} ids, such as {item!r:.60}"


def _is_indicator_matrix(relevant: list, width: int) -> bool:
    """Whether every row has a 0 or a 1 for each listed place, as scikit-learn's `y_true` has."""
    if width < 3 or not all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == width for row in relevant
    ):
        return False
    return _distinct([_ids(row, "relevant") for row in relevant]) == {0, 1}


def _ids(row: Any, name: str) -> list:
    """Masked and missing places become None."""
    if isinstance(row, str) or not isinstance(row, Iterable):
        raise TypeError(f"{name} needs a collection of ids for each user, but one has {row!r:.60}.")
    ids = row.tolist() if isinstance(row, np.ndarray) else row
    return [None if is_missing(item) else item for item in ids]


def _gains(items: Any) -> dict:
    if hasattr(items, "iloc"):
        raise TypeError(
            "A user's relevant items are a pandas object, which could hold ids or gains. Convert "
            "ids with tolist(), or gains indexed by id with to_dict()."
        )
    if not isinstance(items, Mapping):
        ids = _ids(items, "relevant")
        if any(isinstance(item, bool | np.bool_) for item in ids):
            raise TypeError(_MASK)
        return {item: 1.0 for item in ids if item is not None}
    for item, gain in items.items():
        if not (isinstance(gain, Real | np.bool_) and 0 <= float(gain) < np.inf):
            raise ValueError(f"The gain of {item!r} is {gain}; gains are finite and at least 0.")
    return {item: gain for item, gain in items.items() if gain}
