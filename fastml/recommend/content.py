"""Recommendations from what is known about the items."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._storage import optional, private
from fastml.kernels.grouping import Entries
from fastml.kernels.recommend.factors import Factors
from fastml.kernels.rows import dense_rows
from fastml.linear import Ridge
from fastml.recommend._base import Recommender
from fastml.recommend._objectives import Explicit, solve_rows
from fastml.recommend._ratings import History, RatingRows, read_rows, spread
from fastml.recommend._regressions import Half, halves
from fastml.recommend._start import mean_rating
from fastml.recommend._tables import Described, read_table, require_described
from fastml.recommend._unrated import with_unrated


@atomic_reads
class ContentRecommender(Recommender):
    """A ridge regression for each user on the features of items, rated or not.

    rating = mean + user bias + (shared_coef_ + user_factors_[user]) @ (features[item] - centre_)

    Every row counts: a rating of 0, and each rating of a repeated pair.

    Parameters
    ----------
    alpha : float, default=10
        The penalty on the squares of a user's coefficients. Give the features similar scales.
    bias_alpha : float, default=3
        A user's bias is shrunk as if by so many more ratings at the mean.
    shared : bool, default=True
        Whether users' coefficients are shrunk towards those of one ridge regression on everybody's
        ratings, which also serves unknown users, or towards zero.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        Sorted. The rows of the biases and the factors are in their order.
    mean_ : float
    centre_, shared_coef_ : ndarray of shape (n_features,)
        The features of the average rating, and everybody's coefficients.
    user_bias_ : ndarray of shape (n_users,)
    user_factors_ : ndarray of shape (n_users, n_features)
        What each user adds to `shared_coef_`.
    item_factors_ : ndarray of shape (n_items, n_features)
        The features less `centre_`.
    item_bias_ : ndarray of shape (n_items,)
        `item_factors_ @ shared_coef_`.
    """

    _parameter_constraints: ClassVar[dict] = {
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "bias_alpha": [Interval(Real, 0, None, closed="neither")],
        "shared": ["boolean"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *optional("centre_:k shared_coef_:k"),
        private("item feature names", "_feature_names"),
    )

    def __init__(
        self,
        alpha: float = 10.0,
        *,
        bias_alpha: float = 3.0,
        shared: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.bias_alpha = bias_alpha
        self.shared = shared
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        item_features: Any = None,
        item_ids: Any = None,
    ) -> Self:
        """Fit to ratings, given as to `MatrixFactorization.fit`.

        Parameters
        ----------
        item_features : array-like or sparse matrix of shape (n_items, n_features)
            A row for each item that is rated or may be recommended. It is kept dense.
        item_ids : array-like of shape (n_items,), optional
            The rows' ids; by default a pandas frame's index, and otherwise their numbers.
        """
        rows = read_rows(self, X, y, sample_weight, None)
        table = read_table(self, "item", item_features, item_ids)
        self._feature_names, (known, features) = table.names, table.sorted()
        features = dense_rows(features, slice(None))
        require_described(rows.items, known)
        history = History.of(rows, self.n_jobs, known)
        mean = mean_rating(history.by_user)
        self.centre_, self.shared_coef_ = self._pool(history.by_user, features)
        self._objective = Explicit(mean, float(self.alpha), float(self.bias_alpha))
        V, item_bias = items = self._describe(features, rows.ratings.dtype)
        U, user_bias = solve_rows(self._objective, history.by_user, items, self.n_jobs)
        model = Factors(mean, user_bias, item_bias, U, V, np.zeros_like(V[0]))
        self._adopt(*with_unrated(history, model, X, items=False))
        return self

    @atomic_fit
    def partial_fit(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        item_features: Any = None,
        item_ids: Any = None,
    ) -> Self:
        """Add new items, more ratings, or both; on an unfitted model, `fit`.

        The users in X are solved again on all their ratings so far. Nothing else changes.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight, item_features=item_features, item_ids=item_ids)
        if item_features is not None or X is None:
            self._add_items(read_table(self, "item", item_features, item_ids, self._feature_names))
        if X is not None:
            rows = read_rows(self, X, y, sample_weight, self._model.item_bias.dtype)
            self._adopt(*with_unrated(*self._with_ratings(rows), X, items=False))
        return self

    def _add_items(self, table: Described) -> None:
        old, model = self._history, self._model
        table.require_new(old.item_ids, len(self.centre_))
        ids, features = table.ids, dense_rows(table.features, slice(None))
        known = ids.joined(old.item_ids)
        V, bias = (spread(a, old.item_ids, known) for a in (model.item_factors, model.item_bias))
        V[ids.among(known)], bias[ids.among(known)] = self._describe(features, V.dtype)
        model = model._replace(item_factors=V, item_bias=bias)
        self._adopt(old.renumbered(old.user_ids, known), model)

    def _with_ratings(self, rows: RatingRows) -> tuple[History, Factors]:
        require_described(rows.items, self._history.item_ids)
        grown, model = self._history.extended(rows, self.n_jobs), self._model
        ids = self._history.user_ids, grown.user_ids
        U, bias = spread(model.user_factors, *ids), spread(model.user_bias, *ids)
        users = np.unique(rows.users.among(grown.user_ids))
        theirs, items = grown.by_user.take(users), halves(model)[1]
        U[users], bias[users] = solve_rows(self._objective, theirs, items, self.n_jobs)
        return grown, model._replace(user_factors=U, user_bias=bias)

    def _pool(self, ratings: Entries, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre, and one regression on all ratings, for which each item's mean suffices."""
        _, items, values, weights = ratings
        totals = np.bincount(items, weights, len(features))
        centre = np.einsum("i,ij->j", totals / totals.sum(), features)
        if not self.shared:
            return centre, np.zeros_like(centre)
        sums = np.bincount(items, values if weights is None else values * weights, len(features))
        means = sums / np.where(totals > 0, totals, 1)
        return centre, Ridge(self.alpha, n_jobs=self.n_jobs).fit(features, means, totals).coef_

    def _describe(self, features: np.ndarray, dtype: np.dtype) -> Half:
        centred = features - self.centre_
        with np.errstate(over="ignore"):  # `_adopt` reports it
            biases = np.einsum("ij,j", centred, self.shared_coef_)
            return Half(centred.astype(dtype), biases.astype(dtype))
