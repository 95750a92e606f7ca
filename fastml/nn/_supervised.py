"""Network estimators that take samples and targets: the checks between those and a fit."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from fastml._fitting import stopping
from fastml._fitting.inputs import Matrix
from fastml._fitting.targets import check_sample_weight
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import NetworkEstimator
from fastml.nn._sequences import as_sequences, is_collection


class Supervised(NetworkEstimator):
    """A task mixin says what the targets are."""

    @abstractmethod
    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        """Set the attributes that describe the outputs."""

    @abstractmethod
    def _encode(self, y: Any, samples: int, dtype: np.dtype, name: str = "y") -> np.ndarray:
        """`y` as the loss takes it."""

    def _reads_sequences(self) -> bool:
        return False

    def _target_rows(self, y: Any, X: Matrix, name: str) -> tuple[Any, int]:
        """`y` with a row for each target, and how many there must be."""
        return y, X.shape[0]

    def _examples(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None) -> Examples:
        return Examples.of(X, y, self._weigh(y, sample_weight))

    def _weigh(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        return sample_weight

    def _check_X(self, X: Any, dtype: np.dtype, reset: bool, name: str = "X") -> Matrix:
        if is_collection(X) and (self._reads_sequences() if reset else self._sequential):
            return self._check_sequences(X, dtype, reset, name)
        return self._check_array(X, dtype, reset, not reset and self._folded, name)

    def _check_sequences(self, X: Any, dtype: np.dtype, reset: bool, name: str) -> Matrix:
        columns = None if reset else self.__dict__.get("feature_names_in_")
        X = as_sequences(X, dtype, name, columns)
        if reset:
            self.n_features_in_ = X.values[0].size
            self.__dict__.pop("feature_names_in_", None)
            if X.columns and all(isinstance(column, str) for column in X.columns):
                self.feature_names_in_ = np.array(X.columns, object)
        return X

    def _outputs(self, X: Any) -> np.ndarray:
        network = self._network()
        X = self._check_X(X, network.dtype, reset=False)
        return network._predictor(network._admit(X), self.n_jobs)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any = None,
        y_val: Any = None,
        *,
        incremental: bool = False,
        classes: Any = None,
    ) -> Self:
        fresh, dtype = self._starts_afresh(incremental), network_dtype(self.dtype)
        X = self._check_X(X, dtype, reset=fresh)
        samples, (y, targets) = X.shape[0], self._target_rows(y, X, "y")
        if fresh:
            self._learn_targets(y, targets, classes)
        network = self._new_network(X.shape[1:], dtype) if fresh else self._resumed(dtype)
        self._sequential = network._plan.sequential
        self._folded = len(network.input_shape) > 1 or self._sequential
        X, y = network._admit(X), self._encode(y, targets, dtype)
        examples = self._examples(X, y, check_sample_weight(sample_weight, samples))

        held_out = None
        if stopping.has_validation_rows(X_val, y_val):
            X_val = network._admit(self._check_X(X_val, dtype, reset=False, name="X_val"), "X_val")
            y_val, targets = self._target_rows(y_val, X_val, "y_val")
            held_out = self._examples(X_val, self._encode(y_val, targets, dtype, "y_val"), None)
        return self._learn(network, examples, held_out, incremental)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
