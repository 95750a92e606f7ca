"""Prediction from `coef_` and `intercept_`, however they were fitted."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.inputs import Matrix, check_X
from fastml.kernels.rows import seconds_per_row
from fastml.kernels.scores import MAX_MODELS, score_rows
from fastml.runtime import team

# Input smaller than this is scored without a thought of threads.
_FEW_VALUES = 1 << 14


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any
    n_jobs: int | None

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which saves memory when most weights are zero."""
        check_is_fitted(self)
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
            if isinstance(self, RegressorMixin) and len(self.coef_) == 1:
                self.coef_ = self.coef_[0]
        return self

    def _evaluate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        return evaluate(check_X(self, X, reset=False), self.coef_, self.intercept_, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: np.ndarray

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n_samples, n_classes); for two classes, the second's (n_samples,)."""
        scores = self._evaluate(X)[0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score, for each row of X."""
        winners = self._evaluate(X)[1]
        return self.classes_[winners]


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """`X @ coef_ + intercept_`."""
        scores = self._evaluate(X)[0]
        return scores[:, 0] if scores.shape[1] == 1 else scores


def evaluate(
    X: Matrix, coef: Any, intercept: Any, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The finite scores (rows, models) of a checked X, and the number of each row's class."""
    if type(coef) is not np.ndarray and not sp.issparse(coef):  # memory-mapped, or a user's list
        coef = np.asarray(coef)
    if coef.ndim == 1:
        coef = coef.reshape(1, -1)
    intercept = np.asarray(intercept)
    if _suits_kernel(X, coef, intercept):
        scores, winners = np.empty((len(X), len(coef)), X.dtype), np.empty(len(X), np.intp)
        if X.size < _FEW_VALUES:
            finite = score_rows(X, coef, intercept, scores, winners)
        else:

            def score(member: team.Member) -> bool:
                part = member.share(len(X))
                return score_rows(X[part], coef, intercept, scores[part], winners[part])

            threads = team.threads_for(n_jobs, scores.size * seconds_per_row(X))
            finite = all(team.run(score, threads))
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            product = X @ coef.T
            scores = (product.toarray() if sp.issparse(product) else product) + intercept
        winners = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
        finite = np.isfinite(scores).all()
    if not finite:
        raise FloatingPointError(
            f"The score of row {np.isfinite(scores).all(1).argmin()} overflows {scores.dtype}. "
            "Scale the data as the training data was scaled."
        )
    return scores, winners


def _suits_kernel(X: Matrix, coef: Any, intercept: np.ndarray) -> bool:
    """The kernel trusts its arguments, and users may assign anything to `coef_`."""
    return (
        type(X) is type(coef) is np.ndarray
        and X.dtype == coef.dtype == intercept.dtype
        and coef.shape == (intercept.size, X.shape[1])
        and intercept.ndim == 1
        and 0 < len(coef) <= MAX_MODELS
        and coef.flags.c_contiguous
    )
