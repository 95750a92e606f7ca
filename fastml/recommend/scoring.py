"""Judges a recommender by its lists, wherever scikit-learn takes a scorer."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.atomic import snapshot
from fastml._fitting.ids import read_ids
from fastml._fitting.targets import check_sample_weight
from fastml.ranking.metrics import ndcg_at_k, precision_at_k, recall_at_k
from fastml.recommend._base import Recommender
from fastml.recommend._ratings import History, id_columns, read_ratings

_METRICS = {"ndcg": ndcg_at_k, "precision": precision_at_k, "recall": recall_at_k}


@dataclass(frozen=True)
class RankingScorer:
    """How well each user's best `k` items find that user's held-out pairs; higher is better.

    Pass it as `scoring` to `GridSearchCV` or `cross_validate`, or call `scorer(model, X, y)`.
    The result is the mean over the users of X to whom anything is relevant.

    Parameters
    ----------
    metric : {"ndcg", "precision", "recall"}, default="ndcg"
        The function of `fastml.ranking` that judges the lists. Every relevant item has the gain 1.
    k : int, default=10
        The length of the lists.
    min_rating : float, optional
        The least y of a relevant pair. By default any y above 0 is, and without y every pair.
    exclude_seen : bool, default=True
        Whether a user's training items are left out, of the list and of the relevant items.
    """

    metric: str = "ndcg"
    k: int = 10
    _: KW_ONLY
    min_rating: float | None = None
    exclude_seen: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str) or self.metric not in _METRICS:
            raise ValueError(f"metric is {self.metric!r}; it must be one of {list(_METRICS)}.")
        if isinstance(self.k, bool) or not isinstance(self.k, Integral) or self.k < 1:
            raise ValueError(f"k must be a whole number of at least 1, but is {self.k!r}.")
        if not isinstance(self.min_rating, Real | None):
            raise TypeError(f"min_rating is {self.min_rating!r}; it must be a number or None.")

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """X and y are as for `fit`. A row of weight 0 is left out; other weights change nothing."""
        model = _recommender(estimator)
        if sp.issparse(X) and model.user_ids_.dtype.kind != "U":
            _require_all_rows(X.shape[0], model.user_ids_[-1])
        columns = id_columns(model, X, reset=False)
        users, items = read_ids(columns[0], "user"), read_ids(columns[1], "item")
        kept = self._is_relevant(X, y, sample_weight, len(users.places))
        history = model._history
        user_at, item_at = users.among(history.user_ids), items.among(history.item_ids)
        if self.exclude_seen:
            kept &= ~_is_seen(history, user_at, item_at)
        if not kept.any():
            raise ValueError(
                "No pair of X is relevant: each is rated too low, or was seen in the fit. Lower "
                "min_rating, or to score the training pairs pass exclude_seen=False."
            )
        relevant: dict[int, set] = {}
        wanted = items.distinct[items.places[kept]].tolist()
        for user, item in zip(users.places[kept].tolist(), wanted, strict=True):
            relevant.setdefault(user, set()).add(item)
        length = min(self.k, len(history.item_ids))
        lists = model.recommend(users.distinct[list(relevant)], length, self.exclude_seen)[0]
        return _METRICS[self.metric](lists, relevant.values(), self.k)

    def _is_relevant(self, X: Any, y: Any, sample_weight: Any, rows: int) -> np.ndarray:
        y = np.ones(rows) if y is None and not sp.issparse(X) else y
        ratings = read_ratings(X, y, rows, None)
        liked = ratings > 0 if self.min_rating is None else ratings >= self.min_rating
        weights = check_sample_weight(sample_weight, rows)
        return liked if weights is None else liked & (weights > 0)


def _recommender(estimator: Any) -> Recommender:
    model = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(model, Recommender):
        raise TypeError(
            f"RankingScorer judges a recommender of fastml.recommend, not {type(model).__name__}. "
            "For other lists, call fastml.ranking.ndcg_at_k."
        )
    model._require_fitted()
    return snapshot(model)


def _require_all_rows(rows: int, last_user: int) -> None:
    if rows <= last_user:
        raise ValueError(
            f"The sparse X has {rows} rows, but the users go up to {last_user}. Cross-validation "
            "splits a matrix by row, which renumbers them: with C = X.tocoo(), pass "
            "np.column_stack(C.coords) and C.data instead."
        )


def _is_seen(history: History, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each pair of places, which are -1 for strangers, is among the ratings."""
    width, seen = np.int64(len(history.item_ids)), history.by_user
    cells, asked = seen.rows() * width + seen.columns, users * width + items  # cells are sorted
    return (cells.take(cells.searchsorted(asked), mode="clip") == asked) & (items >= 0)
