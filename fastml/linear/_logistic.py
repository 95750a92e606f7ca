"""What `LogisticRegression` and its cross-validated form share."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.columns import fitted_labels
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.targets import (
    check_labels,
    check_sample_weight,
    encode_labels,
    find_classes,
    weights_by_class,
)
from fastml._storage import optional
from fastml.linear._base import LinearClassifier
from fastml.linear._coordinates import logistic as by_coordinates
from fastml.linear._rounding import warn_if_coarse
from fastml.linear._smooth import optimum, span
from fastml.linear._smooth.likelihood import LabelledRows, Likelihood
from fastml.linear._smooth.problem import SolverSettings
from fastml.runtime import blas

SOLVERS = {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}


def minimise(
    data: Likelihood, settings: SolverSettings, start: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    return (by_coordinates if settings.l1 else optimum).minimise(data, settings, start)


class Logistic(LinearClassifier):
    _parameter_constraints: ClassVar[dict] = {
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "dual": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
        "solver": [StrOptions(SOLVERS)],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "verbose": ["verbose"],
        "n_jobs": [None, Integral],
    }
    _stores = optional("n_iter_")

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        scores = self._evaluate(X)[0]
        return (
            softmax(scores, axis=1) if scores.shape[1] > 1 else expit(np.hstack([-scores, scores]))
        )

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Their logarithms, which stay finite where a probability is rounded to zero."""
        scores = self._evaluate(X)[0]
        if scores.shape[1] > 1:
            return log_softmax(scores, axis=1)
        return log_expit(np.hstack([-scores, scores]))

    @property
    def _penalises_intercept(self) -> bool:
        return self.solver == "liblinear" and self.fit_intercept

    def _class_factors(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """What multiplies the weights of each class's rows, given the sum of those weights."""
        if not isinstance(self.class_weight, dict):
            return totals.sum() / (
                np.count_nonzero(totals) * np.where(totals > 0, totals, math.inf)
            )
        factors = weights_by_class(self.class_weight, classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        return factors

    def _design(self, X: Matrix) -> Matrix:
        if not self._penalises_intercept:
            return X
        column = np.full((X.shape[0], 1), self.intercept_scaling, X.dtype)
        return as_matrix(sp.hstack([X, column]) if sp.issparse(X) else np.hstack([X, column]))

    def _adopt(self, theta: np.ndarray, iterations: int, classes: np.ndarray, dtype: Any) -> None:
        columns = self.n_features_in_
        scale = self.intercept_scaling if self._penalises_intercept else 1
        self.classes_ = classes
        self.coef_ = theta[:, :columns].astype(dtype)
        self.intercept_ = (scale * theta[:, columns]).astype(dtype)
        self.n_iter_ = np.array([iterations], np.int32)
        warn_if_coarse(self.intercept_, spread=1)

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Matrix, np.ndarray, np.ndarray | None, np.ndarray]:
        """X, each row's class number and weight, and the classes."""
        matrix = check_X(self, X, reset=True)
        labels = check_labels(y, matrix.shape[0])
        classes = find_classes(labels)
        codes = encode_labels(labels, classes)
        weights = check_sample_weight(sample_weight, len(codes))
        if self.class_weight is not None:
            factors = self._class_factors(classes, np.bincount(codes, weights))[codes]
            weights = factors if weights is None else factors * weights
        return matrix, codes, weights, classes

    def _solve(
        self,
        design: Matrix,
        codes: np.ndarray,
        weights: np.ndarray | None,
        classes: int,
        settings: SolverSettings,
        start: np.ndarray | None,
    ) -> tuple[np.ndarray, int]:
        data = LabelledRows(design, codes, weights, classes, self.n_jobs)
        data.summary.require_two_classes()
        settings = settings._replace(names=fitted_labels(self))
        if start is not None or settings.l1 or not span.suits(data.summary, settings):
            return minimise(data, settings, start)
        with blas.single_threaded():
            narrow = span.span_of(design, weights, data.summary, settings, self.n_jobs)
            data = LabelledRows(narrow.coordinates, codes, weights, classes, self.n_jobs)
            theta, iterations = minimise(data, settings._replace(names=None))
            return narrow.expand(theta), iterations
