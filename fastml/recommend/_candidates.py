"""Lists that are chosen from each user's own candidates."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from fastml.kernels.grouping import Entries, starts_of
from fastml.kernels.recommend.factors import Factors, predict


def lists_in(items: Any) -> list[Any] | None:
    """The lists of a list of lists or a 2-D array; None for a plain list of ids."""
    rows = items.to_numpy() if hasattr(items, "columns") else items
    first = next(iter(rows), None) if isinstance(rows, Iterable) else None
    if not isinstance(first, Iterable) or isinstance(first, str | bytes):
        return None
    lists = list(rows)
    for at, own in enumerate(lists):
        if not isinstance(own, Iterable) or isinstance(own, str | bytes):
            raise ValueError(f"items has a list for each user, but {own!r:.60} in row {at}.")
    return [own.compressed() if np.ma.isMA(own) else own for own in lists]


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
