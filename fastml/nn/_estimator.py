"""What all network estimators share: the course of a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, Options
from sklearn.utils.validation import check_is_fitted

from fastml._fitting import stopping
from fastml._fitting.columns import fitted_labels
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._storage import needed, optional, private
from fastml.nn._advice import warn_if_output_twice
from fastml.nn._data import INPUT_DTYPES, Examples
from fastml.nn._history import HISTORY, History
from fastml.nn._layer import Layer, Shape
from fastml.nn._session import SPLIT_STREAM
from fastml.nn._solver import Settings, Solver, Validation
from fastml.nn.network import Network
from fastml.runtime import streams

# After so many steps a stream of chunks is judged, in its calls number 1, 2, 4, 8 and so on.
_FAIR_STEPS = 100


class NetworkEstimator(Estimator, ABC):
    """A subclass turns its input into `Examples`, and gives the layers, head and settings."""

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
    _stores = (
        *needed("network_"),
        *optional("n_iter_ loss_ loss_curve_ validation_loss_curve_"),
        private("training history", "_history", HISTORY),
    )

    @abstractmethod
    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        """All layers, the head included."""

    @abstractmethod
    def _settings(self, samples: int, validated: bool) -> Settings: ...

    @abstractmethod
    def _head(self) -> tuple[Layer, str]:
        """The output layer and its loss."""

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def _validation_score(self) -> Callable[[Examples, np.ndarray], float] | None:
        return None

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they came, under their own names."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _schedule(self) -> Any:
        """That of the optimiser which the next fit would use."""
        return None

    def _attributes_to_store(self) -> dict[str, Any]:
        attributes = super()._attributes_to_store()
        if history := attributes.get("_history"):
            attributes["_history"] = history.under(self._schedule())
        return attributes

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        super()._take_attributes(attributes)
        if history := attributes.get("_history"):
            history.schedule = self._schedule()

    def summary(self) -> str:
        """A table of the fitted network's layers, output shapes and numbers of parameters."""
        return self._network().summary()

    def _network(self) -> Network:
        if "network_" not in self.__dict__:
            check_is_fitted(self, "network_")
        return self.network_

    def _check_array(self, X: Any, dtype: np.dtype, reset: bool, folded: bool, name: str) -> Matrix:
        """Tables are matched by their columns. A network of `folded` samples checks its own."""
        dtypes = INPUT_DTYPES[dtype]
        if folded and not (hasattr(X, "columns") and fitted_labels(self)):
            return as_matrix(X, dtypes, True, dtype, self.n_jobs, name)
        return check_X(
            self,
            X,
            reset=reset,
            dtypes=dtypes,
            allow_nd=self._allow_nd,
            computed_in=dtype,
            name=name,
        )

    def _starts_afresh(self, incremental: bool) -> bool:
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        return not hasattr(self, "network_") or not (incremental or self.warm_start)

    def _learn(
        self, network: Network, examples: Examples, held_out: Examples | None, incremental: bool
    ) -> Self:
        """Train `network`, which is new or `_resumed`, and make it the fitted one."""
        if held_out is None and self._splits_off_validation():
            key, strata = streams.draw(network._key, SPLIT_STREAM), self._strata(examples.y)
            parts = stopping.hold_out(len(examples.rows), self.validation_fraction, key, strata)
            examples, held_out = (examples._replace(rows=rows) for rows in parts)
            weights = examples.sample_weight
            if weights is not None and not all(weights[rows].any() for rows in parts):
                raise ValueError("The training or the validation rows all have sample weight zero.")

        settings = self._settings(len(examples.rows), validated=held_out is not None)
        if incremental:
            settings = settings._replace(epochs=1, tol=None)
        if fresh := self._starts_afresh(incremental):
            self._advise(network)
        history = History() if fresh else self._history
        self._train(network, history, examples, held_out, settings)
        self.network_, history = network, self._history
        if not incremental or (
            history.steps >= _FAIR_STEPS and len(history.losses).bit_count() == 1
        ):
            self._check_units(examples)
        return self

    def _advise(self, network: Network) -> None:
        """Warn of what is amiss in a new network."""
        warn_if_output_twice(network._plan.stages)

    def _check_units(self, examples: Examples) -> None:
        """Warn if those of X or y have defeated the fit."""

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

    def _new_network(self, sample_shape: Any, dtype: np.dtype) -> Network:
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
