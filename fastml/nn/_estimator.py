"""What all network estimators share: input checks and the course of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, Options
from sklearn.utils.validation import check_is_fitted

from fastml._fitting import stopping
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.targets import check_sample_weight
from fastml.nn._data import INPUT_DTYPES, Examples, network_dtype
from fastml.nn._layer import Layer, Shape
from fastml.nn._session import SPLIT_STREAM
from fastml.nn._solver import History, Settings, Solver, Validation
from fastml.nn.network import Network
from fastml.runtime import streams


class NetworkEstimator(BaseEstimator, ABC):
    """A subclass gives the hidden layers and settings; a task mixin gives targets and head."""

    _parameter_constraints: ClassVar[dict] = {
        "shuffle": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="left")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), Options(Real, {np.inf})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "warm_start": ["boolean"],
        "random_state": ["random_state", np.random.Generator],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _allow_nd = True

    @abstractmethod
    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        """All layers, the head included."""

    @abstractmethod
    def _settings(self, samples: int, validated: bool) -> Settings: ...

    @abstractmethod
    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        """Set the attributes that describe the outputs."""

    @abstractmethod
    def _encode(self, y: Any, samples: int, dtype: np.dtype, name: str = "y") -> np.ndarray:
        """`y` as the loss takes it."""

    @abstractmethod
    def _head(self) -> tuple[Layer, str]:
        """The output layer and its loss."""

    def _weigh(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        return sample_weight

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def _validation_score(self) -> Callable[[Examples, np.ndarray], float] | None:
        return None

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they came, under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def summary(self) -> str:
        """A table of the fitted network's layers, output shapes and numbers of parameters."""
        return self._network().summary()

    def _network(self) -> Network:
        if "network_" not in self.__dict__:
            check_is_fitted(self, "network_")
        return self.network_

    def _check_X(self, X: Any, dtype: np.dtype, reset: bool, name: str = "X") -> Matrix:
        """Tables are matched by their columns. Images and the like are left to the network."""
        if not reset and self._folded and "feature_names_in_" not in self.__dict__:
            return as_matrix(X, INPUT_DTYPES[dtype], True, dtype, self.n_jobs, name)
        return check_X(
            self,
            X,
            reset=reset,
            dtypes=INPUT_DTYPES[dtype],
            allow_nd=self._allow_nd,
            computed_in=dtype,
            name=name,
        )

    def _outputs(self, X: Any) -> np.ndarray:
        network = self._network()
        X = self._check_X(X, network.dtype, reset=False)
        network._plan.require_samples(X.shape[1:])
        return network._predict(X, self.n_jobs)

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
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        fresh = not hasattr(self, "network_") or not (incremental or self.warm_start)
        dtype = network_dtype(self.dtype)
        X = self._check_X(X, dtype, reset=fresh)
        samples = X.shape[0]
        if fresh:
            self._learn_targets(y, samples, classes)
        network = self._new_network(X.shape[1:], dtype) if fresh else self._resumed(dtype)
        network._plan.require_samples(X.shape[1:])
        self._folded = len(network.input_shape) > 1
        y = self._encode(y, samples, dtype)
        examples = Examples.of(X, y, self._weigh(y, check_sample_weight(sample_weight, samples)))

        held_out = None
        if stopping.has_validation_rows(X_val, y_val):
            X_val = self._check_X(X_val, dtype, reset=False, name="X_val")
            network._plan.require_samples(X_val.shape[1:], "X_val")
            y_val = self._encode(y_val, X_val.shape[0], dtype, "y_val")
            held_out = Examples.of(X_val, y_val, self._weigh(y_val, None))
        elif self._splits_off_validation():
            key = streams.draw(network._key, SPLIT_STREAM)
            parts = stopping.hold_out(samples, self.validation_fraction, key, self._strata(y))
            examples, held_out = (examples._replace(rows=rows) for rows in parts)
            weights = examples.sample_weight
            if weights is not None and not all(weights[rows].any() for rows in parts):
                raise ValueError("The training or the validation rows all have sample weight zero.")

        settings = self._settings(len(examples.rows), validated=held_out is not None)
        if incremental:
            settings = settings._replace(epochs=1, tol=None)
        self._train(network, History() if fresh else self._history, examples, held_out, settings)
        self.network_ = network
        return self

    def _splits_off_validation(self) -> bool:
        return self.early_stopping

    def _resumed(self, dtype: np.dtype) -> Network:
        """A copy of the fitted network, under layers that may have changed since (in rate, say)."""
        fitted = self._network()
        wanted = (self._layers(fitted.input_shape), self._head()[1], dtype)
        if wanted == (fitted.layers, fitted.loss, fitted.dtype):
            return fitted._copy()
        network = self._new_network(fitted.input_shape, dtype)
        if (network._plan.shapes, dtype) != (fitted._plan.shapes, fitted.dtype):
            raise ValueError(
                "Training cannot go on, since the layers or dtype have changed since the last fit. "
                "Call fit with warm_start=False."
            )
        network._weights.flat[:] = fitted._weights.flat
        return network

    def _new_network(self, sample_shape: Shape, dtype: np.dtype) -> Network:
        layers, (_, loss) = self._layers(sample_shape), self._head()
        return Network(layers, sample_shape, loss, dtype, self.random_state, self.n_jobs)

    def _train(
        self,
        network: Network,
        history: History,
        examples: Examples,
        held_out: Examples | None,
        settings: Settings,
    ) -> bool:
        """Train in place and set the curves. Returns whether a plateau ended the fit."""
        self._history = history = history.continued(settings.optimizer, network._weights)
        validation = held_out and Validation(held_out, self._validation_score())
        self.n_iter_, converged = Solver(network, history, examples, settings).fit(validation)
        self.loss_curve_, self.loss_ = list(history.losses), history.losses[-1]
        self.validation_loss_curve_ = list(history.validation_losses) or None
        return converged

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
