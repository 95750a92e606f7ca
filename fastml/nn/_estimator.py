"""What all network estimators share: the course of a fit."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, Options
from sklearn.utils.validation import check_is_fitted

from fastml._fitting import recovery, stopping
from fastml._fitting.atomic import exclusive, snapshot
from fastml._fitting.callbacks import Callback, asks_to_stop, require_callback
from fastml._fitting.columns import fitted_labels
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._storage import needed, optional, private
from fastml.nn._admission import check_input_shape, planned_shape
from fastml.nn._advice import warn_if_output_twice
from fastml.nn._data import INPUT_DTYPES, Examples, precision
from fastml.nn.graph.builder import build
from fastml.nn.graph.layer import Layer
from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.shapes import Shape
from fastml.nn.network import Network
from fastml.nn.training.checkpoints import Checkpoint, Checkpoints
from fastml.nn.training.history import HISTORY, History
from fastml.nn.training.lbfgs import FullBatchTrainer
from fastml.nn.training.session import SPLIT_STREAM
from fastml.nn.training.trainer import Trainer, TrainingSettings, Validation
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
    def _settings(self, samples: int, validated: bool) -> TrainingSettings: ...

    @abstractmethod
    def _head(self) -> tuple[Layer, Any]:
        """The output layer and its loss."""

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def _validation(self, held_out: Examples) -> Validation:
        return Validation(held_out, None, by_score=False)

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

    def summary(self, input_shape: Any = None) -> str:
        """A table of the layers, their output shapes and their numbers of parameters.

        Before a fit it needs the shape of a sample, here or in the parameter of that name.
        """
        fitted = "network_" in self.__dict__
        if input_shape is None and not fitted:
            input_shape = getattr(self, "input_shape", None)
        if input_shape is not None:
            return self._preview(check_input_shape(input_shape))
        if not fitted:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet, so give the shape of a sample, as "
                "in summary(input_shape=(28, 28, 1))."
            )
        return self._network().summary()

    def _preview(self, sample_shape: Any) -> str:
        """The summary of the network that a fit would make."""
        raise NotFittedError(
            f"The layers of a {type(self).__name__} depend on its vocabulary. Fit it, and then "
            "call summary() without a shape."
        )

    @exclusive
    def recover(self) -> Self:
        """After Ctrl-C or an error in `fit`, adopt its last whole epoch.

        With validation rows, the weights are those of the best epoch. `warm_start=True` or
        `partial_fit` can go on from there.
        """
        recovery.adopt(self, "a whole epoch")
        return self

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
        self,
        network: Network,
        examples: Examples,
        held_out: Examples | None,
        incremental: bool,
        callback: Callback | None = None,
    ) -> Self:
        """Train `network`, which is new or `_resumed`, and make it the fitted one."""
        require_callback(callback)
        if held_out is None and self._splits_off_validation():
            key, strata = streams.draw(network._key, SPLIT_STREAM), self._strata(examples.y)
            parts = stopping.hold_out(len(examples.rows), self.validation_fraction, key, strata)
            examples, held_out = (examples._replace(rows=rows) for rows in parts)
            weights = examples.sample_weight
            if weights is not None and not all(weights[rows].any() for rows in parts):
                raise ValueError("The training or the validation rows all have sample weight zero.")

        settings = self._settings(len(examples.rows), validated=held_out is not None)
        if incremental:
            settings = settings._replace(epochs=1, tol=None, whole_fit=False)
        if fresh := self._starts_afresh(incremental):
            self._advise(network)
        history = History() if fresh else self._history
        trainer = self._trainer(network, history, examples, held_out, settings)
        try:
            converged = trainer.fit(callback and partial(self._call_back, callback))
            self._adopt(trainer.checkpoints.result())
            self._review(examples, converged, incremental)
        except BaseException as error:
            self._keep_for_recovery(trainer.checkpoints, error)
            raise
        return self

    def _trainer(
        self,
        network: Network,
        history: History,
        examples: Examples,
        held_out: Examples | None,
        settings: TrainingSettings,
    ) -> Trainer | FullBatchTrainer:
        return Trainer(
            network, history, examples, settings, held_out and self._validation(held_out)
        )

    def _adopt(self, checkpoint: Checkpoint) -> None:
        """Set the fitted attributes."""
        self.network_, self._history, self.n_iter_, self.loss_, _ = checkpoint
        self.loss_curve_ = list(self._history.losses)
        self.validation_loss_curve_ = list(self._history.validation_losses) or None

    def _as_of(self, checkpoint: Checkpoint) -> Self:
        model = copy.copy(self)
        model._adopt(checkpoint)
        return model

    def _call_back(self, callback: Callback, checkpoint: Checkpoint) -> bool:
        return asks_to_stop(callback, self._as_of(checkpoint))

    def _keep_for_recovery(self, checkpoints: Checkpoints, error: BaseException) -> None:
        if checkpoints:
            result = checkpoints.result()
            recovery.keep(self, self._as_of(result).__dict__.copy)
            epoch = "the best" if result.validated else "the last"
            error.add_note(
                f"The model is as it was before this call. model.recover() adopts {epoch} of the "
                f"{result.epochs} epochs that were finished."
            )
            return
        recovery.keep(self, dict)  # in place of an earlier fit's
        if isinstance(error, KeyboardInterrupt):
            error.add_note("No epoch was finished, so there is none for model.recover() to adopt.")

    def _review(self, examples: Examples, converged: bool, incremental: bool) -> None:
        """Warn of a fit that has gone badly."""
        history = self._history
        if not incremental or (
            history.steps >= _FAIR_STEPS and len(history.losses).bit_count() == 1
        ):
            self._check_units(examples)

    def _advise(self, network: Network) -> None:
        """Warn of what is amiss in a new network."""
        warn_if_output_twice(network._graph)

    def _check_units(self, examples: Examples) -> None:
        """Warn if those of X or y have defeated the fit."""

    def _splits_off_validation(self) -> bool:
        return self.early_stopping

    def _resumed(self, dtype: np.dtype) -> Network:
        """A copy of the fitted network, under layers that may have changed since (in rate, say)."""
        fitted = self._network()
        wanted = (self._layers(fitted.input_shape), self._head()[1], str(precision(self.dtype)))
        if wanted == (fitted.layers, fitted.loss, str(fitted.dtype)):
            return fitted._copy()
        network = self._new_network(fitted.input_shape)
        if (network._graph.shapes, dtype) != (fitted._graph.shapes, fitted._real):
            raise ValueError(
                "Training cannot go on, since the layers or dtype have changed since the last fit. "
                "Call fit with warm_start=False."
            )
        network._weights.assign(fitted._weights.flat)
        return network

    def _network_shape(self, sample_shape: Any) -> Any:
        """The network's `input_shape`, for such samples."""
        return sample_shape

    def _new_network(self, sample_shape: Any) -> Network:
        shape, (_, loss) = self._network_shape(sample_shape), self._head()
        layers, columns = self._layers(shape), self._columns(shape)
        return Network(
            layers, shape, loss, self.dtype, self.random_state, self.n_jobs, columns=columns
        )

    def _columns(self, shape: Shape) -> list[str] | None:
        """The names along the last axis of the network's input."""
        labels = fitted_labels(self)
        return labels if labels and len(labels) == shape[-1] else None

    def _graph_of(self, layers: Sequence[Layer], shape: Shape) -> Graph:
        return build(layers, planned_shape(layers, shape), self._columns(shape))

    def _as_source(self) -> Network:
        """What `Pretrained` keeps."""
        model = snapshot(self)
        network = model._network()._as_source()
        if columns := model._columns(network.input_shape):  # an older file's network has none
            network.columns = tuple(columns)
        if tokens := getattr(model, "vocabulary_", getattr(model, "source_vocabulary_", None)):
            network.tokens = tuple(tokens)
        return network
