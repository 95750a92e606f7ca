"""Prediction from `coef_` and `intercept_`, however they were fitted."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.atomic import atomic_update
from fastml._fitting.blocks import FEW_SCORES, in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, check_X
from fastml._storage import needed
from fastml.linear._scoring import evaluate, evaluate_row


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any
    n_jobs: int | None
    _stores = needed("coef_:*d intercept_")

    @atomic_update
    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which saves memory when most weights are zero."""
        self._require_fitted()
        self.coef_ = sp.csr_matrix(self.coef_)
        return self

    @atomic_update
    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._require_fitted()
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
            if isinstance(self, RegressorMixin) and len(self.coef_) == 1:
                self.coef_ = self.coef_[0]
        return self

    def _evaluate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        known = self.__dict__
        if "coef_" not in known:
            check_is_fitted(self, "coef_")
        coef, intercept = self.coef_, self.intercept_
        scored = "feature_names_in_" not in known and evaluate_row(X, coef, intercept)
        return scored or evaluate(check_X(self, X, reset=False), coef, intercept, self.n_jobs)

    def _answers(self, X: Matrix) -> np.ndarray:
        """For checked rows: a classifier's class numbers, or else the scores."""
        answers = evaluate(X, self.coef_, self.intercept_, self.n_jobs)
        return answers[isinstance(self, ClassifierMixin)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: np.ndarray
    _stores = needed("coef_:kd intercept_:k classes_:c")

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n_samples, n_classes); for two classes, the second's (n_samples,)."""
        scores = self._evaluate(X)[0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score, for each row of X."""
        if len(self.__dict__.get("classes_", ())) > FEW_SCORES:
            winners = in_blocks(lambda rows: self._evaluate(rows)[1], X, len(self.classes_))
        else:
            winners = self._evaluate(X)[1]
        return self.classes_[winners]


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """`X @ coef_ + intercept_`."""
        scores = self._evaluate(X)[0]
        return scores[:, 0] if scores.shape[1] == 1 else scores
