"""Network estimators that take samples and targets: the checks between those and a fit."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from fastml._fitting import columns, stopping, units
from fastml._fitting.inputs import Matrix
from fastml._fitting.targets import check_sample_weight
from fastml.nn._admission import admit, preview
from fastml.nn._advice import warn_if_one_hot
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import Callback, NetworkEstimator
from fastml.nn._sequences import as_sequences, is_collection
from fastml.nn.graph.layer import Layer, first_leaf
from fastml.nn.layers.normalization import BatchNorm, LayerNorm, Rescale
from fastml.nn.network import Network
from fastml.nn.training.trainer import Validation

_UNIT_FREE = BatchNorm, LayerNorm, Rescale  # as a first layer


class Supervised(NetworkEstimator):
    """A task mixin says what the targets are."""

    @abstractmethod
    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        """Set the attributes that describe the outputs."""

    @abstractmethod
    def _encode(self, y: Any, samples: int, dtype: np.dtype, name: str = "y") -> np.ndarray:
        """`y` as the loss takes it."""

    @abstractmethod
    def _hidden(self) -> tuple[Layer, ...]:
        """The layers before the output layer."""

    @abstractmethod
    def _score_outputs(self, examples: Examples, outputs: np.ndarray) -> float: ...

    def _validation(self, held_out: Examples) -> Validation:
        return Validation(held_out, self._score_outputs, by_score=False)

    def _preview(self, sample_shape: Any) -> str:
        table = preview(self._hidden(), self._network_shape(sample_shape))
        return f"{table}\nA fit adds the output layer, whose size depends on y."

    def _reads_sequences(self) -> bool:
        return False

    def _target_rows(self, y: Any, X: Matrix, name: str) -> tuple[Any, int]:
        """`y` with a row for each target, and how many there must be."""
        return y, X.shape[0]

    def _examples(self, X: Matrix, y: np.ndarray, sample_weight: Any) -> Examples:
        return Examples.of(X, y, self._weigh(y, check_sample_weight(sample_weight, X.shape[0])))

    def _weigh(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        return sample_weight

    def _check_X(self, X: Any, dtype: np.dtype, reader: Network | None, name: str = "X") -> Matrix:
        """For the network that is to read X. Before there is one, X's columns are recorded."""
        reset = reader is None
        sequential = self._reads_sequences() if reader is None else reader._sequential
        if sequential and is_collection(X):
            return self._check_sequences(X, dtype, reset, name)
        folded = reader is not None and (sequential or len(reader.input_shape) > 1)
        return self._check_array(X, dtype, reset, folded, name)

    def _check_sequences(self, X: Any, dtype: np.dtype, reset: bool, name: str) -> Matrix:
        X = as_sequences(X, dtype, name, None if reset else columns.fitted_labels(self))
        if reset:
            self.n_features_in_ = X.values[0].size
            columns.adopt_labels(self, X.columns)
        return X

    def _outputs(self, X: Any, logits: bool = False) -> np.ndarray:
        network = self._network()
        X = admit(
            self._check_X(X, network._real, network), network._graph, network.input_shape, "X"
        )
        return (network._logits if logits else network._predictor)(X, self.n_jobs)

    @abstractmethod
    def _judged(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encoded targets and the network's outputs, as a `units.Probe` takes them."""

    def _check_units(self, examples: Examples) -> None:
        X, y, weights = examples.X, examples.y, examples.sample_weight
        graph, real = self.network_._graph, not hasattr(self, "classes_")
        values = X.values if graph.ragged else X
        unit_free = graph.vocabulary or isinstance(first_leaf(self.network_.layers), _UNIT_FREE)
        cause = units.odd_units(self, None if unit_free else values, y if real else None)
        if not cause:
            return
        size = values.size // X.shape[0]
        rows = targets = examples.rows[units.probed_rows(len(examples.rows), size)]
        weights = None if weights is None else weights[rows]
        if not graph.ragged:
            features = X[rows]
        elif graph.stepwise:
            by_step = examples._replace(rows=rows).by_step()
            targets, weights = by_step.rows, by_step.chosen_targets()[1]
            features = values[targets]
        else:
            features = values[X.firsts[rows] + X.lengths[rows] - 1]
        outputs = self.network_._predictor(X, self.n_jobs, rows)
        curved = sum(bool(node.weights) for node in graph.nodes) > 1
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
        callback: Callback | None = None,
    ) -> Self:
        fresh, dtype = self._starts_afresh(incremental), network_dtype(self.dtype)
        X = self._check_X(X, dtype, None if fresh else self._network())
        y, targets = self._target_rows(y, X, "y")
        if fresh:
            self._learn_targets(y, targets, classes)
        network = self._new_network(X.shape[1:]) if fresh else self._resumed(dtype)
        X, y = network._admit(X), self._encode(y, targets, dtype)
        if fresh and getattr(self, "_multilabel", False):
            warn_if_one_hot(y)
        examples = self._examples(X, y, sample_weight)

        held_out = None
        if stopping.has_validation_rows(X_val, y_val):
            X_val = self._check_X(X_val, dtype, network, "X_val")
            X_val = network._admit(X_val, "X_val")
            y_val, targets = self._target_rows(y_val, X_val, "y_val")
            held_out = self._examples(X_val, self._encode(y_val, targets, dtype, "y_val"), None)
        return self._learn(network, examples, held_out, incremental, callback)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
