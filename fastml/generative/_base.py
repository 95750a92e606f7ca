"""Prediction by Bayes' rule, from each class's log joint density."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from fastml._fitting.arrays import checked_array
from fastml._fitting.blocks import in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, check_dense_X
from fastml._fitting.labelled import class_places
from fastml._storage import needed
from fastml.kernels.unsupervised.gaussians import Gaussians, score_rows
from fastml.runtime import blas, cost, pieces, team

# Float32 rows are widened this many values at a time, which stay in the cache.
_VALUES_PER_PIECE = 1 << 17


class BayesClassifier(ClassifierMixin, Estimator, ABC):
    classes_: np.ndarray
    n_features_in_: int
    n_jobs: int | None
    _stores = needed("classes_:c")

    @abstractmethod
    def _log_joint(self, X: Any) -> np.ndarray:
        """(n_samples, n_classes), perhaps less a constant in each row. A row's best is finite."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row."""
        classes = len(self.__dict__.get("classes_", ()))
        winners = in_blocks(lambda rows: self._log_joint(rows).argmax(1), X, classes)
        return self.classes_[winners]

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`, which does not underflow."""
        scores = self._log_joint(X)
        scores -= scores.max(1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(1, keepdims=True))
        return scores

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's probability, (n_samples, n_classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def _given_priors(self, name: str) -> np.ndarray:
        """A copy of that parameter, in the order of `classes_`."""
        priors = checked_array(self, name, self.classes_.shape, "finite and at least 0")
        if not priors.any():
            raise ValueError(f"{name} is all 0; give each class's probability.")
        return priors[class_places(self.classes_, getattr(self, name)) or range(len(priors))]

    def _dense(self, X: Any) -> np.ndarray:
        self._require_fitted()
        return check_dense_X(self, X, reset=False)


class GaussianClassifier(BayesClassifier):
    """Each class is a Gaussian with a covariance of its own."""

    @abstractmethod
    def _gaussians(self, dtype: np.dtype) -> Gaussians:
        """From the fitted attributes, which it checks."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each row."""
        rows = self._dense(X)
        winners = score_rows(rows, self._gaussians(rows.dtype), None, self.n_jobs).winners
        return self.classes_[winners]

    def _log_joint(self, X: Any) -> np.ndarray:
        X = self._dense(X)
        return score_rows(X, self._gaussians(X.dtype), "scores", self.n_jobs).table.T


def affine(X: Matrix, weights: np.ndarray, offsets: Any, n_jobs: int | None) -> np.ndarray:
    """X @ weights + offsets in float64, which far from the origin is a small difference."""
    if isinstance(X, np.ndarray):
        out = np.empty((len(X), weights.shape[1]))
        parts = pieces.of_size(len(X), -(-_VALUES_PER_PIECE // X.shape[1]))

        def multiply(part: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                np.matmul(X[part].astype(np.float64, copy=False), weights, out[part])

        with blas.single_threaded():
            pieces.each(multiply, parts, team.threads_for(n_jobs, cost.seconds(values=X.size)))
    else:
        out = X @ weights
    if not (finite := np.isfinite(out)).all():
        raise FloatingPointError(
            f"The score of row {finite.all(1).argmin()} overflows. "
            "Scale the data as the training data was scaled."
        )
    out += offsets
    return out


def log(values: np.ndarray) -> np.ndarray:
    """The logarithm of probabilities, of which some may be 0."""
    with np.errstate(divide="ignore"):
        return np.log(values)
