"""Collaborative filtering by a product of low rank."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.progress import Progress
from fastml._fitting.stopping import warn_not_converged
from fastml._storage import needed, optional, private, record
from fastml.kernels.grouping import Entries
from fastml.kernels.recommend.factors import Factors
from fastml.recommend._base import Recommender
from fastml.recommend._folding import fold_in
from fastml.recommend._objectives import Explicit, Implicit, Objective, disagreement
from fastml.recommend._priors import Expectation, Prior, Priors, with_described
from fastml.recommend._ratings import History, read_rows
from fastml.recommend._regressions import halves
from fastml.recommend._solvers import Alternation, Descent
from fastml.recommend._start import AutomaticAlpha, Baseline, baseline, first_model
from fastml.recommend._tables import Described, read_table
from fastml.recommend._tastes import with_tastes, without_tastes
from fastml.recommend._unrated import with_unrated
from fastml.runtime.streams import draw, key_from

_POSITIVE = Interval(Real, 0, None, closed="neither")
_IMPLICIT_ALPHA = 10.0  # targets are 0 and 1 whatever the data
# The least steps of conjugate gradients, and the factors from which they take less time than exact
# solves. Implicit feedback has a preconditioner.
_IMPLICIT_STEPS, _EXPLICIT_STEPS = (2, 48), (3, 96)
_PRIOR = record(Prior, *needed("names ids coefficients means traits"))


@atomic_reads
class MatrixFactorization(Recommender):
    """rating = mean + user bias + item bias + U[user] @ V[item], by penalised least squares.

    The objective is the sum of the ratings' squared errors, plus `alpha` times the squares of all
    factors and `bias_alpha` times those of all biases. Every row counts: a rating of 0, and each
    rating of a repeated pair, so that a row given twice is a row of weight 2.

    Parameters
    ----------
    n_factors : int, default=32
    solver : {"als", "cholesky", "cg", "sgd"}, default="als"
        Alternating least squares solves each user and item exactly ("cholesky"), or takes a few
        steps of conjugate gradients ("cg"); "als" picks the quicker for `n_factors`. "sgd" is
        stochastic gradient descent.
    alpha : float or "auto", default="auto"
        "auto" follows the number of ratings for each user and item, and falls with the training
        error. With `implicit` it is 10.
    bias_alpha : float, default=3
        A bias is shrunk as if by so many more ratings at the mean.
    max_iter : int, default=20
        The sweeps of ALS, or the epochs of SGD.
    tol : float, default=None
        If given, stop once an iteration changes the objective by less than this share of it, and
        warn if `max_iter` comes first.
    learning_rate : float, default=0.2
        SGD's first step size, for ratings of spread 1. It falls linearly over `max_iter`.
    implicit : bool, default=False
        Whether y holds counts of plays, clicks or purchases. U @ V.T, with no mean or biases, is
        then fitted to 1 where the count is above 0, and to 0 everywhere else. It needs ALS.
    confidence : float, default=10
        With `implicit`, a cell's weight is 1 + confidence * |count|, so a negative count is a
        dislike: a 0 that is trusted more than an empty cell.
    random_state : int, RandomState or Generator, default=None
    n_jobs : int, default=None
        The most threads to use; None for all cores.
    verbose : int, default=0

    Attributes
    ----------
    user_ids_, item_ids_ : ndarray
        Sorted. The rows of the biases and the factors are in their order.
    mean_ : float
    user_bias_, item_bias_ : ndarray of shape (n_users,), (n_items,)
    user_factors_, item_factors_ : ndarray of shape (n_users, n_factors), (n_items, n_factors)
    alpha_ : float
        The penalty of the last iteration.
    loss_curve_ : list of float
        The objective after each iteration of `fit`.
    n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_factors": [Interval(Integral, 1, None, closed="left")],
        "solver": [StrOptions({"als", "cholesky", "cg", "sgd"})],
        "alpha": [_POSITIVE, StrOptions({"auto"})],
        "bias_alpha": [_POSITIVE],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "learning_rate": [_POSITIVE],
        "implicit": ["boolean"],
        "confidence": [_POSITIVE],
        "random_state": ["random_state", np.random.Generator],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _user_prior: Prior | None = None
    _item_prior: Prior | None = None
    _stores = (
        *optional("alpha_ loss_curve_ n_iter_"),
        private("user prior", "_user_prior", _PRIOR, needed=False),
        private("item prior", "_item_prior", _PRIOR, needed=False),
    )

    def __init__(
        self,
        n_factors: int = 32,
        *,
        solver: str = "als",
        alpha: float | str = "auto",
        bias_alpha: float = 3.0,
        max_iter: int = 20,
        tol: float | None = None,
        learning_rate: float = 0.2,
        implicit: bool = False,
        confidence: float = 10.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        item_features: Any = None,
        item_ids: Any = None,
        user_features: Any = None,
        user_ids: Any = None,
    ) -> Self:
        """Fit to pairs X (n, 2) of user and item ids, and their ratings y (n,).

        X may instead be a sparse matrix of users by items, whose stored entries are the ratings.
        Its empty rows and columns are users and items without ratings.
        With `implicit`, each pair counts once if there is no y.

        Parameters
        ----------
        item_features, user_features : array-like or sparse matrix, optional
            A row of numbers for each item, or user, that has ratings or is to be scored without.
        item_ids, user_ids : array-like, optional
            Those rows' ids; by default a pandas frame's index, and otherwise their numbers.
        """
        given = (user_features, user_ids), (item_features, item_ids)
        if self.solver == "sgd" and self.implicit:
            raise ValueError("implicit=True fits every cell, which needs solver='als'.")
        rows = read_rows(self, X, y, sample_weight, None, self.implicit)
        tables, history = self._read_tables(given), History.of(rows, self.n_jobs)
        if self.solver == "sgd" and any(tables):
            raise ValueError("Features of items or users need solver='als'.")
        self._objective, by_user, start, automatic = self._survey(history)
        key = key_from(self.random_state)
        model = first_model(start, self.n_factors, by_user.values.dtype, draw(key, 0), self.n_jobs)
        expectations = [
            Expectation(table, rated, rows.weights, own, self.n_jobs) if table else None
            for table, rated, own in zip(tables, rows[:2], halves(model), strict=True)
        ]
        solver: Alternation | Descent
        if self.solver == "sgd":
            rates = self.learning_rate * np.linspace(1, 0, self.max_iter, endpoint=False)
            solver = Descent(model, by_user, rates, start.spread, draw(key, 1), self.n_jobs)
        else:
            steps = self._steps()
            solver = Alternation(model, by_user, self._objective, steps, expectations, self.n_jobs)
        repeats = not self.implicit and by_user is not history.by_user
        floor = disagreement(history.by_user) if repeats else 0.0
        model = self._iterate(solver, by_user, automatic, floor)
        model = model._replace(stranger=self._objective.stranger(model.user_factors))
        (users, items), (U, V) = expectations, halves(model)
        self._user_prior = users.prior(U, False) if users else None
        self._item_prior = items.prior(V, not self.implicit) if items else None
        self._adopt_all(*with_described(history, model, self._priors), X)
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
        user_features: Any = None,
        user_ids: Any = None,
    ) -> Self:
        """Fold in more ratings, or the features of newcomers, or both; on an unfitted model, `fit`.

        A new item, a new user, and a known user who rates a known item each get the exact solution
        for all their ratings so far. Everything else stays as it is, penalties included.
        """
        if not self.__sklearn_is_fitted__():
            users = {"user_features": user_features, "user_ids": user_ids}
            return self.fit(
                X, y, sample_weight, item_features=item_features, item_ids=item_ids, **users
            )
        tables = self._read_tables(((user_features, user_ids), (item_features, item_ids)), False)
        self._user_prior, self._item_prior = [
            prior.extended(table) if prior and table else prior
            for prior, table in zip(self._priors, tables, strict=True)
        ]
        fitted = with_described(self._history, self._learned, self._priors)
        if X is not None or y is not None or not any(tables):
            counts = isinstance(self._objective, Implicit)
            rows = read_rows(self, X, y, sample_weight, self._model.item_bias.dtype, counts)
            fitted = fold_in(*fitted, rows, self._objective, self._priors, self.n_jobs)
        self._adopt_all(*fitted, X)
        return self

    def _read_tables(self, given: tuple, first: bool = True) -> list[Described | None]:
        """From the users' features and ids, and the items'."""
        tables: list[Described | None] = []
        for kind, (table, ids), prior in zip(("user", "item"), given, self._priors, strict=True):
            if table is None and ids is None:
                tables.append(None)
            elif first or prior:
                names = prior.names if prior and not first else None
                tables.append(read_table(self, kind, table, ids, names))
            else:
                raise ValueError(f"The fit had no {kind}_features; to use them, fit again.")
        return tables

    def _adopt_all(self, history: History, model: Factors, X: Any) -> None:
        """A side that has features takes its ids from those, and not from a sparse X's shape."""
        users, items = self._priors
        history, model = with_unrated(history, model, X, users is None, items is None)
        if items and isinstance(self._objective, Explicit):
            model = with_tastes(history, model, items, self._objective.bias_alpha, self.n_jobs)
        self._adopt(history, model)

    @property
    def _priors(self) -> Priors:
        return self._user_prior, self._item_prior

    @property
    def _learned(self) -> Factors:
        items = self._item_prior
        return without_tastes(self._model, items) if items and items.traits else self._model

    def _steps(self) -> int:
        """Of conjugate gradients, or 0 for exact solutions."""
        steps, many = _IMPLICIT_STEPS if self.implicit else _EXPLICIT_STEPS
        exact = self.solver == "cholesky" or (self.solver == "als" and self.n_factors < many)
        return 0 if exact else steps

    def _survey(
        self, history: History
    ) -> tuple[Objective, Entries, Baseline, AutomaticAlpha | None]:
        """The objective, its terms with each pair once, and where to start."""
        given = None if isinstance(self.alpha, str) else float(self.alpha)
        user_ids, item_ids, by_user = history
        if self.implicit:
            nothing = Baseline(0.0, np.zeros(len(user_ids)), np.zeros(len(item_ids)), 1.0)
            objective = Implicit(given or _IMPLICIT_ALPHA, float(self.confidence))
            return objective, objective.observed(by_user), nothing, None
        by_user = Explicit.observed(by_user)  # or a repeat would pass for independent evidence
        bias_alpha = float(self.bias_alpha)
        start = baseline(by_user, len(item_ids), bias_alpha, self.n_jobs)
        if given:
            return Explicit(start.mean, given, bias_alpha), by_user, start, None
        automatic = AutomaticAlpha(by_user, len(item_ids), start.spread, self.n_jobs)
        return Explicit(start.mean, automatic.first, bias_alpha), by_user, start, automatic

    def _iterate(
        self,
        solver: Alternation | Descent,
        by_user: Entries,
        automatic: AutomaticAlpha | None,
        floor: float,
    ) -> Factors:
        """`floor` is the part of the objective that is the same for every model."""
        users, last, self.alpha_ = by_user.rows(self.n_jobs), np.inf, self._objective.alpha
        self.loss_curve_: list[float] = []
        with Progress(self.verbose, self.max_iter, "iteration") as progress:
            for iteration in range(1, self.max_iter + 1):
                model = solver.iterate(self._objective)
                with np.errstate(over="ignore", invalid="ignore"):
                    error = self._objective.error(model, users, by_user, self.n_jobs)
                    penalty = self._objective.penalty(solver.penalised(model), self.n_jobs)
                    loss = floor + error + penalty
                if not np.isfinite(loss):
                    raise FloatingPointError(
                        f"The fit diverged in iteration {iteration}. Scale the ratings and their "
                        "weights, raise alpha, or lower SGD's learning_rate."
                    )
                self.loss_curve_.append(loss)
                self.n_iter_, self.alpha_ = iteration, self._objective.alpha
                progress.show(loss=loss)
                progress.advance()
                if self.tol is not None and abs(last - loss) <= self.tol * loss:
                    return model
                if automatic and iteration < self.max_iter:  # only down, so the objective is too
                    alpha = min(self.alpha_, automatic.after(iteration, error))
                    self._objective = self._objective._replace(alpha=alpha)
                last = loss
        if self.tol is not None:
            warn_not_converged("max_iter", self.max_iter)
        return model
