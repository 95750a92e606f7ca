"""Estimators with a target at every step."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from fastml._fitting import targets
from fastml._fitting.atomic import atomic_reads
from fastml._fitting.blocks import in_blocks
from fastml.nn import LSTM, Layer, NetClassifier, NetRegressor, Network, Optimizer
from fastml.nn._data import Examples
from fastml.nn._sequences import Sequences, joined_targets, split_weights
from fastml.nn.graph.shapes import Shape
from fastml.nn.net import Net
from fastml.nn.training.losses import Loss
from fastml.nn.training.trainer import Validation
from fastml.sequence._layers import at_every_step


class _Stepwise(Net):
    """The task mixins see all the steps of all sequences as their rows."""

    @abstractmethod
    def _check_steps(self, y: np.ndarray, name: str) -> object:
        """Raise ValueError if these are no targets for the task."""

    def _hidden(self) -> tuple[Layer, ...]:
        return at_every_step([LSTM(64)] if self.layers is None else self.layers)

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        return (*self._hidden(), self._head()[0])

    def _reads_sequences(self) -> bool:
        return True

    def _network_shape(self, sample_shape: Any) -> Any:
        if len(sample_shape) > 2:
            raise ValueError(f"A step of X has shape {sample_shape[1:]}; flatten it to features.")
        return (None, *(sample_shape[1:] or ((1,) if self._reads_series() else ())))

    def _new_network(self, sample_shape: Any) -> Network:
        network = super()._new_network(sample_shape)
        if not network._graph.stepwise:
            raise ValueError(
                f"A {type(self).__name__} answers at every step, but a global pool among its "
                "layers leaves none. For one answer a sequence, use NetClassifier or NetRegressor."
            )
        return network

    def _check_X(self, X: Any, dtype: np.dtype, reader: Any, name: str = "X") -> Sequences:
        return self._check_sequences(X, dtype, reader is None, name)

    def _target_rows(self, y: Any, X: Sequences, name: str) -> tuple[np.ndarray, int]:
        y = joined_targets(y, X.lengths, name)
        try:
            self._check_steps(y, name)
        except ValueError:
            for i, steps in enumerate(X.split(y)):
                self._check_steps(steps, f"sequence {i} of {name}")
            raise
        return y, len(y)

    def _examples(self, X: Sequences, y: np.ndarray, sample_weight: Any) -> Examples:
        by_sequence, by_step = split_weights(sample_weight, X.lengths)
        if by_sequence is None:
            by_step = self._weigh(y, by_step)
        elif self._weigh(y, None) is not None:
            # "balanced" counts weighted steps, but the engine applies a sequence's weight itself.
            repeated = np.repeat(by_sequence, X.lengths)
            by_step = self._weigh(y, repeated) / np.where(repeated > 0, repeated, 1)
        return Examples.of(X, y, by_sequence)._replace(step_weight=by_step)

    def _validation(self, held_out: Examples) -> Validation:
        def score(examples: Examples, outputs: np.ndarray) -> float:
            return self._score_outputs(examples.by_step(), outputs)

        return Validation(held_out, score, by_score=False)

    def _strata(self, y: np.ndarray) -> None:
        return None

    def _sequences(self, X: Any) -> Sequences:
        network = self._network()
        return self._check_X(X, network._real, network)

    def _score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        X = self._sequences(X)
        by_sequence, by_step = split_weights(sample_weight, X.lengths)
        return metric(
            self._target_rows(y, X, "y")[0],
            np.concatenate(self.predict(X)),
            sample_weight=by_step if by_sequence is None else np.repeat(by_sequence, X.lengths),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = None  # or scikit-learn would try to stratify the lists of labels
        tags.input_tags.sparse = False
        return tags


@atomic_reads
class SequenceTagger(_Stepwise, NetClassifier):
    """A label for every step. A sequence's loss is the sum of its steps' log losses.

    X is a list of arrays, `(steps, features)` each or integer tokens before an `Embedding`, and
    y a list with each sequence's labels.

    Parameters
    ----------
    layers : list of layers, default=None
        None is `[LSTM(64)]`. Recurrent layers always return every step.
    truncate : int or None, default=None
        Train on windows of so many steps. The state is carried from one window to the next, but
        the gradient is not, so memory follows the window and not the sequence.

    The other parameters and the attributes are those of `NetClassifier`. `sample_weight` has a
    number for each sequence, or like y an array with one for each of its steps.
    """

    input_shape = None

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        optimizer: Optimizer | None = None,
        epochs: int = 30,
        batch_size: int = 32,
        truncate: int | None = None,
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        class_weight: dict | str | None = None,
        label_smoothing: float = 0.0,
        warm_start: bool = False,
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def predict(self, X: ArrayLike) -> Any:
        """A list with each sequence's labels."""
        sequences, network = self._sequences(X), self.network_
        admitted, count = network._admit(sequences), len(sequences.lengths)

        def labels(rows: np.ndarray) -> np.ndarray:
            return self._labels(network._predictor(admitted, self.n_jobs, rows))

        scores = self.n_outputs_ * len(sequences.values) // count
        return sequences.split(in_blocks(labels, np.arange(count), scores))

    def predict_proba(self, X: ArrayLike) -> Any:
        """A list of (steps, n_classes) arrays, in the order of `classes_`."""
        sequences = self._sequences(X)
        return sequences.split(super().predict_proba(sequences))

    def predict_log_proba(self, X: ArrayLike) -> Any:
        """The logarithms of `predict_proba`, which stay finite."""
        sequences = self._sequences(X)
        return sequences.split(super().predict_log_proba(sequences))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of all steps that get their label."""

        def accuracy(true: np.ndarray, found: np.ndarray, **options: Any) -> float:
            return accuracy_score(self._as_labels(true), found, **options)

        return self._score(accuracy, X, y, sample_weight)

    def _check_steps(self, y: np.ndarray, name: str) -> object:
        return y if y[0:1].size > 1 else targets.check_labels(y.ravel(), len(y), name)


@atomic_reads
class SequenceRegressor(_Stepwise, NetRegressor):
    """Real outputs at every step. A sequence's loss is the sum of its steps'.

    y is a list of arrays, `(steps,)` or `(steps, outputs)` each, and `loss` as in
    `NetRegressor`. The rest is as for `SequenceTagger`, less what concerns classes.
    """

    input_shape = None

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        loss: str | Loss = "squared_error",
        optimizer: Optimizer | None = None,
        epochs: int = 30,
        batch_size: int = 32,
        truncate: int | None = None,
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        warm_start: bool = False,
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def predict(self, X: ArrayLike) -> Any:
        """A list with each sequence's predictions, shaped like its targets."""
        sequences = self._sequences(X)
        return sequences.split(super().predict(sequences))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2 over all steps."""
        return self._score(r2_score, X, y, sample_weight)

    def _check_steps(self, y: np.ndarray, name: str) -> object:
        return targets.check_real_targets(y, len(y), np.dtype(float), multi_output=True, name=name)
