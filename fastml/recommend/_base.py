"""What a fitted recommender can do: each is a mean, biases and a product of two matrices."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.alerts import warn
from fastml._fitting.estimator import Estimator
from fastml._fitting.ids import find_ids
from fastml._storage import Field, either, needed, private, record
from fastml.kernels.grouping import Entries, starts_of
from fastml.kernels.recommend import factors
from fastml.kernels.recommend.top_k import Excluded, top_k
from fastml.recommend import _candidates
from fastml.recommend._objectives import Explicit, Implicit, Objective
from fastml.recommend._ratings import History, id_columns, read_ratings

Lists = tuple[np.ndarray, np.ndarray]

_LONGEST_PADDED = 1000  # a list longer than the catalogue is mostly mask, and may fill the memory
_JUDGE_LISTS = "Judge the lists instead, as with scoring=fastml.recommend.RankingScorer()."

_ENTRIES = record(Entries, *needed("starts columns:n values:n weights:n"))
_HISTORY = record(
    History, *needed("user_ids:u item_ids:i"), private("by_user", "by_user", _ENTRIES)
)
_FACTORS = record(
    factors.Factors,
    *needed("mean user_bias:u item_bias:i user_factors:uk item_factors:ik stranger:k"),
)
_OBJECTIVE = either(
    explicit=record(Explicit, *needed("mean alpha bias_alpha")),
    implicit=record(Implicit, *needed("alpha confidence")),
)


class _Fitted:
    """A fitted attribute that is a field of one of the estimator's named tuples."""

    def __init__(self, owner: str, field: str) -> None:
        self._owner, self._field = owner, field

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, estimator: Any, value: Any) -> None:
        raise AttributeError(
            f"{self._name} cannot be replaced. Fit again, or change an array's values in place, "
            "as in model.item_bias_[:] = values."
        )

    def __get__(self, estimator: Any, _: type) -> Any:
        if estimator is None:
            return self
        check_is_fitted(estimator)
        return getattr(getattr(estimator, self._owner), self._field)


class Recommender(RegressorMixin, Estimator):
    n_jobs: int | None
    _history: History
    _model: factors.Factors
    _objective: Objective

    user_ids_ = _Fitted("_history", "user_ids")
    item_ids_ = _Fitted("_history", "item_ids")
    mean_ = _Fitted("_model", "mean")
    user_bias_ = _Fitted("_model", "user_bias")
    item_bias_ = _Fitted("_model", "item_bias")
    user_factors_ = _Fitted("_learned", "user_factors")
    item_factors_ = _Fitted("_learned", "item_factors")
    _stores: ClassVar[tuple[Field, ...]] = (
        private("rating history", "_history", _HISTORY),
        private("factor model", "_model", _FACTORS),
        private("fitted objective", "_objective", _OBJECTIVE),
    )

    def predict(self, X: Any) -> np.ndarray:
        """The rating of each pair (user, item), or of each entry that a sparse X stores.

        An unknown user or item falls back on the mean and the other's bias.
        """
        self._require_fitted()
        users, items = id_columns(self, X, reset=False)
        users = find_ids(users, "user", self._history.user_ids)
        items = find_ids(items, "item", self._history.item_ids)
        return factors.predict(self._model, users, items, self.n_jobs)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predicted ratings. For clicks and counts, use `RankingScorer` instead."""
        predicted, implicit = self.predict(X), isinstance(self._objective, Implicit)
        if implicit and y is None and not sp.issparse(X):
            raise ValueError(f"score is R², which needs y and cannot judge clicks. {_JUDGE_LISTS}")
        ratings = read_ratings(X, y, len(predicted), np.dtype(np.float64))
        if implicit:  # it predicts 1 or 0 for a count or none
            useless = not np.array_equal(np.unique(ratings), [0, 1])
        else:
            useless = (ratings == ratings[:1]).all() and not np.ptp(self._history.by_user.values)
        if useless:
            warn(
                "score is R², which cannot tell a good model of clicks or counts from a bad one. "
                + _JUDGE_LISTS,
                UndefinedMetricWarning,
            )
        return r2_score(ratings, predicted, sample_weight=sample_weight)

    def recommend(
        self, users: Any, k: int = 10, exclude_seen: bool = True, *, items: Any = None
    ) -> Lists:
        """Each user's best items, best first. Of equal scores, the smaller id comes first.

        Parameters
        ----------
        users : array-like of ids
            An unknown user gets the list that suits people in general.
        k : int, default=10
        exclude_seen : bool, default=True
            Whether to leave out what the user rated, in `fit` or `partial_fit`.
        items : array-like of ids, or a list of those for each user, optional
            Choose among these only. The lists may differ in length, and may be in a dict by user.

        Returns
        -------
        items, scores : ndarray of shape (len(users), k)
            If any user has fewer than `k` items left, both are masked past the end of that list.
        """
        self._require_fitted()
        model, seen, k = self._model, self._history.by_user, self._length(k)
        at = find_ids(users, "user", self._history.user_ids)
        items, lists = _candidates.read(items, users)
        if lists is not None:
            return self._named(*self._best_of(lists, at, k, exclude_seen))
        strangers = at < 0
        tastes, own = model.user_factors[at], model.user_bias[at]
        tastes[strangers], own[strangers] = model.stranger, 0
        spans = np.empty((len(at), 2), np.int64)
        spans[:, 0], spans[:, 1] = seen.starts[at], seen.starts[at + 1]
        spans[strangers] = 0
        bias = model.item_bias
        if items is not None:
            chosen, bias = self._known_items(items), np.full_like(bias, -np.inf)
            bias[chosen] = model.item_bias[chosen]
        excluded = Excluded(seen.columns, spans) if exclude_seen else None
        best, scores = top_k(tastes, model.item_factors, k, bias, excluded, self.n_jobs)
        scores += (own + model.mean)[:, None]
        return self._named(best, scores)

    def similar_items(self, items: Any, k: int = 10) -> Lists:
        """The `k` other items nearest to each of `items`, and the cosines of `item_factors_`.

        The results are as those of `recommend`. An unknown item is an error.
        """
        self._require_fitted()
        k = self._length(k)
        at, directions = self._known_items(items), self._learned.item_factors.copy()
        for order in (np.inf, 2):  # first the largest element, or tiny factors' squares underflow
            norms = np.linalg.norm(directions, order, axis=1, keepdims=True)
            directions /= np.where(norms > 0, norms, 1)
        itself = Excluded(at, np.arange(len(at))[:, None] + [0, 1])
        return self._named(*top_k(directions[at], directions, k, None, itself, self.n_jobs))

    @property
    def _learned(self) -> factors.Factors:
        """The model without any factors that it only adds for scoring."""
        return self._model

    def _best_of(self, lists: list, users: np.ndarray, k: int, exclude_seen: bool) -> Lists:
        if len(lists) != len(users):
            raise ValueError(f"items has {len(lists)} lists of candidates for {len(users)} users.")
        items = self._known_items(_candidates.end_to_end(lists))
        offered = Entries(starts_of(np.fromiter(map(len, lists), int)), items, items, None)
        seen = self._history.by_user
        # The row after the last is empty, for strangers.
        seen = seen._replace(starts=np.append(seen.starts, seen.starts[-1]))
        own = seen.take(users % (len(seen.starts) - 1)) if exclude_seen else None
        return _candidates.best_of(self._model, users, offered, own, k, self.n_jobs)

    def _length(self, k: Any) -> int:
        if isinstance(k, bool) or not isinstance(k, Integral):
            raise TypeError(f"k is {k!r}; it must be a whole number.")
        if k < 1:
            raise ValueError(f"k is {k}; it must be at least 1.")
        if int(k) > max(count := len(self._history.item_ids), _LONGEST_PADDED):
            raise ValueError(f"k is {k}, but there are {count} items; for all, pass k={count}.")
        return int(k)

    def _known_items(self, items: Any) -> np.ndarray:
        at = find_ids(items, "item", self._history.item_ids)
        if (at < 0).any():
            raise ValueError(
                f"The item {np.asarray(items, object)[at.argmin()]!r} is unknown; "
                "leave it out, or add it with partial_fit."
            )
        return at

    def _named(self, best: np.ndarray, scores: np.ndarray) -> Lists:
        ids = self._history.item_ids[best]
        if best[:, -1].min(initial=0) >= 0:
            return ids, scores
        past_end = best < 0
        blank: Any = np.array("" if ids.dtype.kind == "U" else -1).astype(ids.dtype)[()]
        ids[past_end] = blank
        return (
            np.ma.array(ids, mask=past_end, fill_value=blank),
            np.ma.array(scores, mask=past_end.copy(), fill_value=-np.inf),
        )

    def _adopt(self, history: History, model: factors.Factors) -> None:
        if not all(np.isfinite(part).all() for part in model):
            raise FloatingPointError(
                "The fit diverged: its weights overflowed. Scale the data, or raise alpha."
            )
        self._history, self._model = history, model

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check takes longer than a short list
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
