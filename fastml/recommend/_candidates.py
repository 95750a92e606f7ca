"""Lists that are chosen from each user's own candidates."""

from collections.abc import Iterator, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.grouping import Entries, starts_of
from fastml.kernels.recommend.factors import Factors, predict


def read(items: Any, users: Any) -> tuple[Any, list[Any] | None]:
    """One list of ids for everybody, or else a list for each of the `users`; the other is None."""
    if sp.issparse(items):
        raise TypeError("items is a sparse matrix; give lists of ids, as in its tolil().rows.")
    if isinstance(items, Set | Iterator):
        items = list(items)
    if isinstance(items, Mapping):
        return None, _checked(_by_user(items, users))
    if hasattr(items, "columns") and len(items.columns) == 1:
        items = items[items.columns[0]]
    rows = items.to_numpy() if hasattr(items, "columns") else items
    if not (_is_list(rows) and _is_list(next(iter(rows), None))):
        return _no_mask(items), None
    if _is_labelled(items, users):
        rows = _by_user(dict(zip(items.index, rows, strict=True)), users)
    return None, _checked(list(rows))


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def _is_labelled(items: Any, users: Any) -> bool:
    """Whether a pandas index holds users' ids, and not the rows' numbers in some table."""
    if not hasattr(items, "iloc") or (hasattr(users, "iloc") and users.index.equals(items.index)):
        return False
    return items.index.name is not None or list(items.index) != list(range(len(items)))


def _by_user(lists: Mapping, users: Any) -> list[Any]:
    users = np.ravel(np.asarray(users, object))
    for user in users:
        if user not in lists:
            raise ValueError(f"items goes by user, and has no list for the user {user!r}.")
    return [lists[user] for user in users]


def _checked(lists: list[Any]) -> list[Any]:
    for at, own in enumerate(lists):
        if not _is_list(own):
            raise ValueError(f"items has a list for each user, but {own!r:.60} in row {at}.")
    lists = [list(own) if isinstance(own, Iterator) else own for own in lists]
    return [_no_mask(own.compressed() if np.ma.isMA(own) else own) for own in lists]


def _no_mask(ids: Any) -> Any:
    if _is_list(ids) and isinstance(next(iter(ids), None), bool | np.bool_):
        raise ValueError("items holds booleans; give the ids, as in model.item_ids_[mask].")
    return ids


def end_to_end(lists: list[Any]) -> Any:
    kinds = {getattr(own, "dtype", None) for own in lists}
    return np.concatenate(lists) if len(kinds) == 1 and None not in kinds else [*chain(*lists)]


def best_of(
    model: Factors, users: np.ndarray, offered: Entries, seen: Entries | None, k: int, n_jobs: Any
) -> tuple[np.ndarray, np.ndarray]:
    """As `top_k`. Row i of `offered`, and of `seen`, belongs to users[i]."""
    width = np.int64(len(model.item_bias))
    cells = np.unique(offered.rows() * width + offered.columns)
    if seen is not None:
        cells = cells[~np.isin(cells, seen.rows() * width + seen.columns)]
    rows, items = (part.astype(np.int32) for part in np.divmod(cells, width))
    scores = predict(model, users[rows], items, n_jobs)
    order = np.lexsort((-scores, rows))
    ranks = np.arange(len(rows)) - starts_of(np.bincount(rows))[rows]
    kept = ranks < k
    best, highest = np.full((len(users), k), -1), np.full((len(users), k), -np.inf, scores.dtype)
    best[rows[kept], ranks[kept]] = items[order[kept]]
    highest[rows[kept], ranks[kept]] = scores[order[kept]]
    return best, highest
