"""Estimators made from a list of layers."""

import copy
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import fitted_labels
from fastml.nn._admission import check_input_shape, reads_sequences
from fastml.nn._classification import Classification
from fastml.nn._estimator import Callback
from fastml.nn._optimized import Optimized
from fastml.nn._regression import Regression, unlinked
from fastml.nn._supervised import Supervised
from fastml.nn.graph.layer import Layer, walk
from fastml.nn.graph.shapes import Shape
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.embedding import Embedding
from fastml.nn.layers.shaping import Columns, Flatten, Reshape
from fastml.nn.stream import Stream
from fastml.nn.training.losses import CustomLoss, Huber, Loss, Quantile
from fastml.nn.training.optimizers import Optimizer


class Net(Optimized, Supervised):
    """The base of the estimators that take a list of layers."""

    _parameter_constraints: ClassVar[dict] = {
        **Optimized._parameter_constraints,
        "layers": [list, tuple, None],
    }

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train for `epochs`. With `X_val` and `y_val`, all of X trains and they stop it.

        `callback(model)` gets a fitted copy after each epoch, and ends the fit by returning True.
        """
        return self._fit(X, y, sample_weight, X_val, y_val, callback=callback)

    def _network_shape(self, sample_shape: Any) -> Any:
        if self.input_shape is not None:
            return check_input_shape(self.input_shape)
        return (
            (*sample_shape, 1) if len(sample_shape) == 1 and self._reads_series() else sample_shape
        )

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
        shaped = any(isinstance(layer, Embedding | Reshape | Columns) for layer in walk(hidden))
        return self._reads_sequences() and not shaped

    def _hidden(self) -> tuple[Layer, ...]:
        return (Dense(100, "relu"),) if self.layers is None else tuple(self.layers)

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        hidden = self._hidden()
        flat = len(self._graph_of(hidden, sample_shape).output_shape) == 1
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
    label_smoothing : float, default=0
        The share of each target that is spread evenly over the classes.
    warm_start : bool, default=False
        Let `fit` go on from the last fit, with its optimiser state.
    dtype : {"float32", "float64", "bfloat16"}, default="float32"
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
        "label_smoothing": [Interval(Real, 0, 1, closed="both")],
    }
    _takes_soft_targets = True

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
        label_smoothing: float = 0.0,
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

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy. With soft targets, the likeliest class counts as the right one."""
        return super().score(X, self._as_labels(y), sample_weight)

    def stream(self, count: int | None = None, *, proba: bool = False) -> Stream:
        """A `Stream` whose steps give the label so far or, with `proba`, the probabilities."""
        frozen = copy.copy(self)  # a later fit must not change what the outputs mean
        decode = frozen._probabilities if proba else frozen._labels
        return self._stream(count, decode, logits=proba and self._is_binary())


@atomic_reads
class NetRegressor(Regression, Net):
    """A network of the given layers, with a linear output layer for each column of y.

    Parameters
    ----------
    loss : str, Huber, Quantile or CustomLoss, default="squared_error"
        The other names are "absolute_error" and "poisson". With the latter, the network gives the
        logarithm of the mean, and `predict` the mean.

    The other parameters and the attributes are those of `NetClassifier`, less `class_weight`,
    `label_smoothing` and `classes_`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **Net._parameter_constraints,
        "loss": [
            StrOptions({"squared_error", "absolute_error", "poisson"}),
            Huber,
            Quantile,
            CustomLoss,
        ],
    }

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        loss: str | Loss = "squared_error",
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
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One more epoch on these rows."""
        return self._fit(X, y, sample_weight, incremental=True)

    def stream(self, count: int | None = None) -> Stream:
        """A `Stream` whose steps give the prediction so far."""
        check_is_fitted(self, "network_")
        shape = (*(() if count is None else (count,)), *self._target_shape)
        loss = self.network_.loss
        return self._stream(count, lambda outputs: unlinked(outputs, loss).reshape(shape)[()])
