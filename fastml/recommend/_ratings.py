"""Reads pairs of ids with their ratings, and keeps them as a sparse matrix by user."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import column_or_1d

from fastml._fitting.columns import fitted_labels, forget_columns, matched_frame, record_columns
from fastml._fitting.ids import Ids, read_ids
from fastml._fitting.inputs import refuse_dates
from fastml._fitting.sparse import check_structure
from fastml._fitting.targets import check_sample_weight, is_missing
from fastml.kernels.grouping import Entries, by_row, looked_up, number_any_order


class RatingRows(NamedTuple):
    """The rows of a table of ratings, checked."""

    users: Ids
    items: Ids
    ratings: np.ndarray
    weights: np.ndarray | None


class History(NamedTuple):
    """Every rating so far: the sorted ids, and a matrix of users by items with sorted rows."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    by_user: Entries

    @classmethod
    def of(
        cls, rows: RatingRows, n_jobs: int | None, item_ids: np.ndarray | None = None
    ) -> "History":
        user_ids, users, _ = _once_each(rows.users).sorted()
        item_ids = np.sort(rows.items.distinct) if item_ids is None else item_ids
        users = looked_up(users, rows.users.places, n_jobs)
        items = looked_up(_once_each(rows.items).among(item_ids), rows.items.places, n_jobs)
        entries = users, items, rows.ratings, rows.weights
        return cls._tabulate(user_ids, item_ids, entries, n_jobs)

    def extended(self, rows: RatingRows, n_jobs: int | None) -> "History":
        user_ids, item_ids = rows.users.joined(self.user_ids), rows.items.joined(self.item_ids)
        old = self.renumbered(user_ids, item_ids).by_user
        weights = None
        if old.weights is not None or rows.weights is not None:
            both = (old.weights, old.values), (rows.weights, rows.ratings)
            weights = np.concatenate([np.ones_like(r) if w is None else w for w, r in both])
        entries = (
            np.concatenate([old.rows(), rows.users.among(user_ids)]),
            np.concatenate([old.columns, rows.items.among(item_ids)]),
            np.concatenate([old.values, rows.ratings]),
            weights,
        )
        return self._tabulate(user_ids, item_ids, entries, n_jobs)

    def renumbered(self, user_ids: np.ndarray, item_ids: np.ndarray) -> "History":
        """The same ratings, among more ids."""
        lengths = spread(self.by_user.lengths(), self.user_ids, user_ids)
        columns = places(self.item_ids, item_ids).take(self.by_user.columns)
        by_user = self.by_user._replace(starts=np.cumsum(np.r_[0, lengths]), columns=columns)
        return History(user_ids, item_ids, by_user)

    @classmethod
    def _tabulate(
        cls, user_ids: np.ndarray, item_ids: np.ndarray, entries: tuple, n_jobs: int | None
    ) -> "History":
        users, items, ratings, weights = entries
        by_item = by_row(items, len(item_ids), users, ratings, weights, n_jobs)
        return cls(user_ids, item_ids, by_item.transposed(len(user_ids), n_jobs))


def _once_each(ids: Ids) -> Ids:
    return ids._replace(places=np.arange(len(ids.distinct)))


def places(ids: np.ndarray, all_ids: np.ndarray) -> np.ndarray:
    """Where each of `ids` is in the sorted `all_ids`, which has them all."""
    return all_ids.searchsorted(ids.astype(all_ids.dtype)).astype(np.int32)


def spread(array: np.ndarray, ids: np.ndarray, all_ids: np.ndarray) -> np.ndarray:
    """`array`, which has a row for each of `ids`, with zeros for the rest of `all_ids`."""
    result = np.zeros((len(all_ids), *array.shape[1:]), array.dtype)
    result[places(ids, all_ids)] = array
    return result


def id_columns(estimator: Any, X: Any, reset: bool) -> tuple[Any, Any]:
    """The users and the items of X, whose column names are recorded (`reset`) or matched."""
    if sp.issparse(X):
        if reset:
            forget_columns(estimator)
        return _stored(X).coords
    is_frame = hasattr(X, "columns")
    if not is_frame and not isinstance(X, np.ndarray):
        X = np.asarray(X, object)  # NumPy would make text of the numbers beside text
    if len(X.shape) != 2 or X.shape[1] != 2:
        raise ValueError(
            f"X must have two columns, the user id and the item id, but has the shape {X.shape}. "
            "Pass the ratings as y, or a table of users by items as a SciPy sparse matrix."
        )
    if is_frame:
        if reset or fitted_labels(estimator):
            X = matched_frame(estimator, X, reset)
        return _safe_indexing(X, 0, axis=1), _safe_indexing(X, 1, axis=1)
    if reset:
        record_columns(estimator, X)
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    return X[:, 0], X[:, 1]


def read_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, dtype: np.dtype | None, counts: bool = False
) -> RatingRows:
    """With no `dtype` this is a first fit, whose ratings choose it. `counts` are 1 by default."""
    users, items = id_columns(estimator, X, reset=dtype is None)
    if not len(users):
        raise ValueError("X has no ratings.")
    y = np.ones(len(users), np.float32) if counts and y is None and not sp.issparse(X) else y
    ratings = read_ratings(X, y, len(users), dtype)
    weights = check_sample_weight(sample_weight, len(ratings))
    weights = None if weights is None else _finite(weights, ratings.dtype, "weight")
    n_jobs = estimator.n_jobs
    return RatingRows(_ids(users, "user", n_jobs), _ids(items, "item", n_jobs), ratings, weights)


def _ids(column: Any, kind: str, n_jobs: int | None) -> Ids:
    """Plain signed integers need no check, and are numbered on all threads."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "i" and not np.ma.is_masked(column):
        return Ids(*number_any_order(np.require(column, np.int64, ["A", "E"]), n_jobs), kind)
    return read_ids(column, kind)


def read_ratings(X: Any, y: Any, rows: int, dtype: np.dtype | None) -> np.ndarray:
    if sp.issparse(X):
        if y is not None:
            raise ValueError("A sparse X holds the ratings itself; leave out y.")
        y = _stored(X).data
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        y = y.astype(float).filled(np.nan)
    y = column_or_1d(np.asarray(y), warn=True)
    refuse_dates(y, "y")
    if len(y) != rows:
        raise ValueError(f"X has {rows} pairs, but y has {len(y)} ratings.")
    if y.dtype.kind not in "biuf":
        y = np.array([_number(rating, row) for row, rating in enumerate(y.tolist())])
    return _finite(y, dtype or np.dtype("f4" if y.dtype == np.float32 else "f8"), "rating")


def _number(rating: Any, row: int) -> float:
    try:
        return np.nan if is_missing(rating) else float(rating)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The rating in row {row} is {rating!r:.60}; convert it to a number or drop the row."
        ) from error


def _finite(values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        cast = np.require(values, dtype, ["C", "A"])
    if not (finite := np.isfinite(cast)).all():
        row = finite.argmin()
        cause = "NaN" if np.isnan(cast[row]) else f"{values[row]}, too large for {dtype}"
        raise ValueError(f"The {name} in row {row} is {cause}; drop such rows.")
    return cast


def _stored(X: Any) -> Any:
    check_structure(X, "X")
    return X.tocoo(copy=False)
