"""Ridge regression at a penalty chosen by cross-validation."""

from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional
from fastml.linear._regression import GaussianRegressor
from fastml.linear._rounding import warn_if_coarse
from fastml.linear._splits import listed, require_routing
from fastml.linear._squares import direct, iterative, selection
from fastml.linear._squares.table import Table, check_table
from fastml.linear.ridge import Ridge, check_penalties
from fastml.runtime import blas


class _Metadata(NamedTuple):
    """The keyword arguments of the splitter, the scorer, and a search that routes them again."""

    to_split: dict[str, Any]
    to_score: dict[str, Any]
    to_search: dict[str, Any] | None


@atomic_reads
class RidgeCV(GaussianRegressor):
    """Ridge regression with the best of `alphas`, by leave-one-out or k-fold cross-validation.

    One decomposition for each training set serves all the penalties.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        Positive for leave-one-out.
    fit_intercept : bool, default=True
    scoring : str or callable, default=None
        None is the negative mean squared error for leave-one-out, and R^2 for folds.
    cv : int, splitter or iterable of splits, default=None
        None for leave-one-out, in closed form.
    gcv_mode : str, default=None
        Accepted as in scikit-learn, with no effect.
    store_cv_results : bool, default=False
        For leave-one-out: keep each row's squared error, or with `scoring` its prediction.
    alpha_per_target : bool, default=False
        For leave-one-out: choose a penalty for each target.
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
    coef_, intercept_, noise_precision_
        As in `Ridge`, fitted to all rows.
    """

    _parameter_constraints: ClassVar[dict] = {
        "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
        "fit_intercept": ["boolean"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "cv": ["cv_object"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
        "n_jobs": [Integral, None],
    }
    __metadata_request__fit: ClassVar[dict] = {"groups": False}  # it is the splitter that asks
    _stores = optional("alpha_ best_score_ cv_results_")

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit to all rows. `groups` go to the splitter.

        With metadata routing, `params` go to the splitter or the scorer that asks for them.
        """
        table, dimensions = check_table(self, X, y, sample_weight)
        alphas = check_penalties(self.alphas, "alphas")
        metadata = self._routed(table.weights, groups, params)
        self.__dict__.pop("cv_results_", None)
        with blas.single_threaded(), np.errstate(all="ignore"):
            if self.cv is None:
                scores = self._leave_one_out(table, alphas, dimensions, metadata)
            else:
                scores = self._k_fold(table, alphas, metadata)
            self._choose(alphas, scores)
            chosen = np.broadcast_to(self.alpha_, table.Y.shape[1])
            if iterative.suits(table.X):
                solution = iterative.solve(table, chosen, tol=1e-8, max_iter=None)
            else:
                solution = direct.solve(table, chosen)[0]
        self._adopt(solution, table.total, table.X.dtype, dimensions, ravel=True)
        warn_if_coarse(self.intercept_, table.spread())
        check_units(self, table.X, table.Y, table.weights, self._answers, PENALTIES)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """How `fit` passes metadata on to its splitter and its scorer."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        scorer = self.scoring if callable(self.scoring) else None
        return router.add(
            scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score")
        )

    def _routed(self, weights: np.ndarray | None, groups: Any, params: dict[str, Any]) -> _Metadata:
        weighing = {} if weights is None else {"sample_weight": weights}
        if not get_config()["enable_metadata_routing"]:
            require_routing(params)
            return _Metadata({"groups": groups}, weighing, None)
        given = params | weighing | ({} if groups is None else {"groups": groups})
        routed = process_routing(self, "fit", **given)
        to_split = {"groups": groups, **routed.splitter.split}
        if not hasattr(self.scoring, "get_metadata_routing"):
            return _Metadata(to_split, weighing, None)
        wanted = get_routing_for_object(self.scoring).consumes("score", given)
        return _Metadata(to_split, routed.scorer.score, {k: given[k] for k in wanted} | weighing)

    def _choose(self, alphas: np.ndarray, scores: np.ndarray) -> None:
        if not np.isnan(scores).all(-1).any():
            self.alpha_, self.best_score_ = alphas[np.nanargmax(scores, -1)], np.nanmax(scores, -1)
        elif self.cv is None:
            raise ValueError(
                "No penalty has a score. If one row has nearly all the weight, it cannot be left "
                "out; otherwise use another scoring."
            )
        else:  # as in scikit-learn
            warn(
                "No penalty has a score, so the first is taken. R^2 is undefined for a fold with "
                "one test row: use fewer folds, scoring='neg_mean_squared_error', or cv=None."
            )
            self.alpha_, self.best_score_ = alphas[0], np.float64(np.nan)

    def _leave_one_out(
        self, table: Table, alphas: np.ndarray, dimensions: int, metadata: _Metadata
    ) -> np.ndarray:
        """Scores of shape (alphas,), or (targets, alphas) for a penalty each."""
        if not alphas.all():
            raise ValueError("Leave-one-out needs positive alphas; drop 0, or give a cv.")
        rows, targets = table.Y.shape
        if (rows if table.weights is None else np.count_nonzero(table.weights)) < 2:
            raise ValueError("Leave-one-out needs two rows with weight, but there is 1 sample.")
        errors = selection.leave_one_out(table, alphas)
        apart = self.alpha_per_target and targets > 1
        if self.scoring is None:
            results = np.square(errors, out=errors)
            if table.weights is not None:
                results[table.weights == 0] = 0  # whatever such a row holds
                results *= table.weights[:, None, None]
            scores = -results.mean(0 if apart else (0, 1))
        else:
            results, score = table.Y[..., None] - errors, self._scorer(metadata.to_score)
            sets: list = [[target] for target in range(targets)] if apart else [slice(None)]
            scores = np.array(
                [[score(table.Y[:, s], p[:, s]) for p in results.transpose(2, 0, 1)] for s in sets]
            )
            scores = scores if apart else scores[0]
        if self.store_cv_results:
            self.cv_results_ = (results[:, 0] if dimensions == 1 else results).astype(table.X.dtype)
        return scores

    def _k_fold(self, table: Table, alphas: np.ndarray, metadata: _Metadata) -> np.ndarray:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise ValueError(f"{option}=True is for leave-one-out only; leave cv as None.")
        y, weights = _raveled(table.Y), table.weights
        splits = listed(check_cv(self.cv).split(table.X, y, **metadata.to_split), len(y))
        if callable(self.scoring) or iterative.suits(table.X) or not alphas.all():
            # Each needs a whole model: for its scorer, its iteration or its decision on rank.
            ridge = Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
            search = GridSearchCV(
                ridge, {"alpha": alphas}, scoring=self.scoring, cv=splits, refit=False
            )
            with config_context(enable_metadata_routing=metadata.to_search is not None):
                if metadata.to_search is not None:
                    ridge.set_fit_request(sample_weight=True)
                search.fit(table.X, y, **metadata.to_search or metadata.to_score)
            return search.cv_results_["mean_test_score"]

        def score(test: np.ndarray, predicted: np.ndarray) -> float:
            scorer = self._scorer({} if weights is None else {"sample_weight": weights[test]})
            return scorer(table.Y[test], predicted)

        return selection.k_fold(table, alphas, splits, score).mean(0)

    def _scorer(self, extra: dict[str, Any]) -> Any:
        """A function of the true and the predicted (rows, targets)."""
        scorer = check_scoring(_Echo(), self.scoring)
        return lambda Y, predicted: scorer(_Echo(), _raveled(predicted), _raveled(Y), **extra)


class _Echo(RegressorMixin, BaseEstimator):
    """Hands ready predictions to a scorer, which expects an estimator."""

    def fit(self, X: Any, y: Any) -> Self:
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


def _raveled(Y: np.ndarray) -> np.ndarray:
    return Y[:, 0] if Y.shape[1] == 1 else Y
