"""Estimators made from a list of layers."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.arguments import require_counts
from fastml._fitting.atomic import atomic_fit
from fastml.nn._estimator import NetworkEstimator
from fastml.nn._layer import Layer, Shape
from fastml.nn._plan import Plan
from fastml.nn._solver import Settings
from fastml.nn._tasks import Classification, Regression
from fastml.nn.layers import Dense, Flatten
from fastml.nn.network import Network
from fastml.nn.optimizers import Adam, Optimizer


class _Net(NetworkEstimator):
    _parameter_constraints: ClassVar[dict] = {
        **NetworkEstimator._parameter_constraints,
        "layers": [list, tuple, None],
        "optimizer": [Optimizer, None],
        "epochs": [Interval(Integral, 1, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
    }

    optimizer: Optimizer | None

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

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name like `optimizer__learning_rate` swaps in a changed copy."""
        prefix = "optimizer__"
        nested = {key.removeprefix(prefix): params.pop(key) for key in [*params] if prefix in key}
        super().set_params(**params)
        if nested:
            self.optimizer = replace(self.optimizer or Adam(), **nested)
        return self

    def _new_network(self, sample_shape: Shape, dtype: np.dtype) -> Network:
        if self.input_shape is not None:
            sample_shape = require_counts(self, "input_shape")
        return super()._new_network(sample_shape, dtype)

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        hidden = (Dense(100, "relu"),) if self.layers is None else tuple(self.layers)
        flat = len(Plan(hidden, sample_shape).output_shape) == 1
        return (*hidden, *(() if flat else (Flatten(),)), self._head()[0])

    def _settings(self, samples: int, validated: bool) -> Settings:
        return Settings(
            self.optimizer or Adam(),
            self.epochs,
            self.batch_size,
            self.shuffle,
            self.tol if validated else None,
            self.n_iter_no_change,
            self.n_jobs,
            self.verbose,
        )


class NetClassifier(Classification, _Net):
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
        **_Net._parameter_constraints,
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


class NetRegressor(Regression, _Net):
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
