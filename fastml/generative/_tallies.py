"""Naive Bayes as a sum: blocks of rows are summarised apart, and their summaries merge."""

from abc import abstractmethod
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._fitting.atomic import atomic_fit
from fastml._fitting.inputs import Matrix
from fastml._fitting.targets import (
    check_labels,
    check_sample_weight,
    classes_for_partial_fit,
    encode_labels,
    warn_of_twins,
)
from fastml.generative._base import BayesClassifier
from fastml.runtime import pieces

# Blocks bound what a fit holds beside the data: labels as numbers, and the threads' partial sums.
ROWS_PER_BLOCK = 1 << 20
VALUES_PER_BLOCK = 1 << 26


class Counts(NamedTuple):
    """The summary of rows of counts."""

    rows: np.ndarray  # (classes,)
    sums: np.ndarray  # (classes, columns)

    def merge(self, other: "Counts") -> "Counts":
        return Counts(self.rows + other.rows, self.sums + other.sums)


class NaiveBayes(BayesClassifier):
    _summary: Any

    @abstractmethod
    def _check(self, X: Any, *, reset: bool) -> Matrix:
        """X as a matrix, in which `_measure` has still to find NaN and infinity."""

    @abstractmethod
    def _measure(
        self, X: Matrix, rows: slice, codes: np.ndarray, weights: np.ndarray | None
    ) -> Any:
        """The summary of X[rows], which have these codes and weights. It has a method `merge`."""

    @abstractmethod
    def _adopt(self, summary: Any) -> None:
        """Set the fitted attributes from the summary of all rows."""

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n_samples, n_features) and the labels y, in one pass."""
        matrix = self._check(X, reset=True)
        labels = check_labels(y, matrix.shape[0])
        found = [np.unique(labels[rows]) for rows in pieces.of_size(len(labels), ROWS_PER_BLOCK)]
        self.classes_ = reduce(np.union1d, found)
        warn_of_twins(self.classes_)
        return self._keep(self._summarise(matrix, labels, sample_weight))

    @atomic_fit
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows. Any split gives what `fit` gives. The first call must name all `classes`."""
        first = not hasattr(self, "_summary")
        self.classes_ = classes_for_partial_fit(self, classes)
        matrix = self._check(X, reset=first)
        summary = self._summarise(matrix, check_labels(y, matrix.shape[0]), sample_weight)
        return self._keep(summary if first else self._summary.merge(summary))

    def predict_joint_log_proba(self, X: ArrayLike) -> np.ndarray:
        """log P(x, class), of shape (n_samples, n_classes)."""
        return self._log_joint(X)

    def _summarise(self, X: Matrix, labels: np.ndarray, sample_weight: Any) -> Any:
        weights = check_sample_weight(sample_weight, len(labels))

        def measure(rows: slice) -> Any:
            codes = encode_labels(labels[rows], self.classes_)
            return self._measure(X, rows, codes, None if weights is None else weights[rows])

        size = min(ROWS_PER_BLOCK, -(-VALUES_PER_BLOCK * len(labels) // max(1, X.size)))
        summaries = map(measure, pieces.of_size(len(labels), size))
        return reduce(lambda total, summary: total.merge(summary), summaries)

    def _keep(self, summary: Any) -> Self:
        self._summary = summary
        self._adopt(summary)
        return self
