"""Network estimators that take samples and targets: the checks between those and a fit."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from fastml._fitting import columns, stopping, units
from fastml._fitting.inputs import Matrix
from fastml._fitting.targets import check_sample_weight
from fastml.nn._admission import admit
from fastml.nn._advice import warn_if_one_hot
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import NetworkEstimator
from fastml.nn._layer import STEPS
from fastml.nn._sequences import as_sequences, is_collection
from fastml.nn.layers import BatchNorm
from fastml.nn.network import Network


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

    def _check_X(self, X: Any, dtype: np.dtype, reader: Network | None, name: str = "X") -> Matrix:
        """For the network that is to read X. Before there is one, X's columns are recorded."""
        reset, plan = reader is None, None if reader is None else reader._plan
        sequential = self._reads_sequences() if plan is None else plan.sequential
        if sequential and is_collection(X):
            return self._check_sequences(X, dtype, reset, name)
        folded = plan is not None and (sequential or len(plan.input_shape) > 1)
        return self._check_array(X, dtype, reset, folded, name)

    def _check_sequences(self, X: Any, dtype: np.dtype, reset: bool, name: str) -> Matrix:
        X = as_sequences(X, dtype, name, None if reset else columns.fitted_labels(self))
        if reset:
            self.n_features_in_ = X.values[0].size
            columns.adopt_labels(self, X.columns)
        return X

    def _outputs(self, X: Any, logits: bool = False) -> np.ndarray:
        network = self._network()
        X = admit(self._check_X(X, network.dtype, network), network._plan, network.input_shape, "X")
        return (network._logits if logits else network._predictor)(X, self.n_jobs)

    @abstractmethod
    def _judged(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encoded targets and the network's outputs, as a `units.Probe` takes them."""

    def _check_units(self, examples: Examples) -> None:
        X, y, weights = examples.X, examples.y, examples.sample_weight
        plan, real = self.network_._plan, not hasattr(self, "classes_")
        values = X.values if plan.ragged else X
        unit_free = plan.vocabulary or isinstance(plan.stages[0].layer, BatchNorm)
        cause = units.odd_units(self, None if unit_free else values, y if real else None)
        if not cause:
            return
        size = values.size // X.shape[0]
        rows = targets = examples.rows[units.probed_rows(len(examples.rows), size)]
        weights = None if weights is None else weights[rows]
        if not plan.ragged:
            features = X[rows]
        elif plan.output_shape[0] is STEPS:
            targets = np.concatenate([X.firsts[i] + np.arange(X.lengths[i]) for i in rows])
            features = values[targets]
            weights = None if weights is None else weights.repeat(X.lengths[rows])
        else:
            features = values[X.firsts[rows] + X.lengths[rows] - 1]
        outputs = self.network_._predictor(X, self.n_jobs, rows)
        curved = sum(bool(stage.weights) for stage in plan.stages) > 1
        probe = units.Probe(features, *self._judged(y[targets], outputs), weights, curved)
        units.warn_if_defeated(self, cause, probe)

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
        X = self._check_X(X, dtype, None if fresh else self._network())
        samples, (y, targets) = X.shape[0], self._target_rows(y, X, "y")
        if fresh:
            self._learn_targets(y, targets, classes)
        network = self._new_network(X.shape[1:], dtype) if fresh else self._resumed(dtype)
        X, y = network._admit(X), self._encode(y, targets, dtype)
        if fresh and getattr(self, "_multilabel", False):
            warn_if_one_hot(y)
        examples = self._examples(X, y, check_sample_weight(sample_weight, samples))

        held_out = None
        if stopping.has_validation_rows(X_val, y_val):
            X_val = self._check_X(X_val, dtype, network, "X_val")
            X_val = network._admit(X_val, "X_val")
            y_val, targets = self._target_rows(y_val, X_val, "y_val")
            held_out = self._examples(X_val, self._encode(y_val, targets, dtype, "y_val"), None)
        return self._learn(network, examples, held_out, incremental)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
