"""Estimators made from a list of layers."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import fitted_labels
from fastml.nn._admission import check_input_shape, planned_shape
from fastml.nn._layer import Layer, Shape
from fastml.nn._optimized import Optimized
from fastml.nn._plan import Plan, reads_sequences
from fastml.nn._supervised import Supervised
from fastml.nn._tasks import Classification, Regression
from fastml.nn.embedding import Embedding
from fastml.nn.layers import Dense, Flatten, Reshape
from fastml.nn.network import Network
from fastml.nn.optimizers import Optimizer
from fastml.nn.stream import Stream


class Net(Optimized, Supervised):
    """The base of the estimators that take a list of layers."""

    _parameter_constraints: ClassVar[dict] = {
        **Optimized._parameter_constraints,
        "layers": [list, tuple, None],
    }

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        optimizer: Optimizer | None = None,
        epochs: int = 30,
        batch_size: int = 32,
        input_shape: tuple[int, ...] | None = None,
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

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train for `epochs`. With `X_val` and `y_val`, all of X trains and they stop it."""
        return self._fit(X, y, sample_weight, X_val, y_val)

    def _new_network(self, sample_shape: Any, dtype: np.dtype) -> Network:
        if self.input_shape is not None:
            sample_shape = check_input_shape(self.input_shape)
        elif len(sample_shape) == 1 and self._reads_series():
            sample_shape = (*sample_shape, 1)
        return super()._new_network(sample_shape, dtype)

    def _stream(
        self, count: int | None, decode: Callable[[np.ndarray], Any], logits: bool = False
    ) -> Stream:
        network, names = self._network(), fitted_labels(self) or ()
        # The columns of a table of series name its steps, not their features.
        of_a_step = network.input_shape[1:] == (len(names),)
        predictor = network._logits if logits else network._predictor
        return Stream(predictor, count, decode, names if of_a_step else None)

    def _reads_sequences(self) -> bool:
        return reads_sequences(self._hidden())

    def _reads_series(self) -> bool:
        """Whether a flat sample is a sequence of one feature."""
        hidden = self._hidden()
        shaped = any(isinstance(layer, Embedding | Reshape) for layer in hidden)
        return self._reads_sequences() and not shaped

    def _hidden(self) -> tuple[Layer, ...]:
        return (Dense(100, "relu"),) if self.layers is None else tuple(self.layers)

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        hidden = self._hidden()
        flat = len(Plan(hidden, planned_shape(hidden, sample_shape)).output_shape) == 1
        return (*hidden, *(() if flat else (Flatten(),)), self._head()[0])


@atomic_reads
class NetClassifier(Classification, Net):
    """A network of the given layers, with an output layer and log loss to suit the labels.

    Parameters
    ----------
    layers : list of layers, default=None
        The hidden layers; None is one ReLU layer of 100 units. If their output is not flat, it is
        flattened for the output layer.
    optimizer : optimiser, default=None
        None is `Adam()`.
    epochs, batch_size : int, default=30 and 32
    input_shape : tuple of int, default=None
        The shape into which flat rows are folded.
    shuffle : bool, default=True
    early_stopping : bool, default=False
        Set aside `validation_fraction` of the rows, stop once their loss has not fallen by `tol`
        for `n_iter_no_change` epochs, and keep the best epoch's weights. `X_val` implies it.
    validation_fraction, n_iter_no_change, tol : default=0.1, 10 and 1e-4
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Let `fit` go on from the last fit, with its optimiser state.
    dtype : {"float32", "float64"}, default="float32"
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
        The most threads to use; None for all cores. It never changes a result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    network_ : Network
    classes_ : ndarray of shape (n_classes,)
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss of each epoch. The second is None without validation rows.
    loss_ : float
    n_iter_ : int
        The epochs that the last call ran.
    """

    _parameter_constraints: ClassVar[dict] = {
        **Net._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        optimizer: Optimizer | None = None,
        epochs: int = 30,
        batch_size: int = 32,
        input_shape: tuple[int, ...] | None = None,
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        class_weight: dict | str | None = None,
        warm_start: bool = False,
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One more epoch on these rows. The first call must name all `classes`."""
        return self._partial_fit(X, y, sample_weight, classes)

    def stream(self, count: int | None = None, *, proba: bool = False) -> Stream:
        """A `Stream` whose steps give the label so far or, with `proba`, the probabilities."""
        frozen = copy.copy(self)  # a later fit must not change what the outputs mean
        decode = frozen._probabilities if proba else frozen._labels
        return self._stream(count, decode, logits=proba and self._is_binary())


@atomic_reads
class NetRegressor(Regression, Net):
    """A network of the given layers, with a linear output layer and the squared error.

    `y` may have any number of outputs. The parameters and attributes are those of
    `NetClassifier`, less `class_weight` and `classes_`.
    """

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One more epoch on these rows."""
        return self._fit(X, y, sample_weight, incremental=True)

    def stream(self, count: int | None = None) -> Stream:
        """A `Stream` whose steps give the prediction so far."""
        check_is_fitted(self, "network_")
        shape = (*(() if count is None else (count,)), *self._target_shape)
        return self._stream(count, lambda outputs: outputs.reshape(shape)[()])
