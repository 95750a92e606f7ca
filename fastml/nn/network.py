"""A chain of layers with its weights: the level below the estimators."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._fitting.arguments import require_choice
from fastml._fitting.inputs import Matrix, as_matrix
from fastml._fitting.targets import check_sample_weight
from fastml._storage import Form, Stored, needed, private
from fastml.kernels.nn.panels import Panels
from fastml.nn import _admission, _data, _initial, _losses, _sequences
from fastml.nn._advice import warn_if_channels_first
from fastml.nn._layer import STEPS, Layer
from fastml.nn._plan import Plan
from fastml.nn._prediction import Predictor
from fastml.nn._session import Session
from fastml.nn.stream import Stream
from fastml.runtime import streams


class Network(Stored):
    """Layers with their weights. Unlike the estimators, it adds no layer of its own.

    Parameters
    ----------
    layers : list of layers
    input_shape : int or tuple of int
        Of one sample. For sequences it is (steps, features), or (steps,) for tokens. Steps may be
        None; either way, any length is taken unless a layer such as `Flatten` needs a fixed one.
    loss : {"squared_error", "half_squared_error", "log_loss", "binary_log_loss", "poisson"}
        The mean over samples of the sum over their outputs. The log losses read the last layer's
        output as logits, unless that layer ends in their own softmax or sigmoid. "poisson" reads
        it as the logarithm of the mean.
    dtype : {"float32", "float64"}
    random_state : int, RandomState or None
        Seeds the weights, dropout and noise.
    n_jobs : int or None
        The most threads to use; None for all cores. It never changes a result.
    """

    _stores = (
        *needed("layers input_shape loss dtype n_jobs"),
        private("random key", "_key"),
        private("named weights", "_weights", Form(Panels, Panels.unpacked, dict)),
    )
    _not_stored = (
        "output_shape",
        "_plan",
        "_training_plan",
        "_fused_loss",
        "_predictor",
        "_logits",
    )

    def __init__(
        self,
        layers: Iterable[Layer],
        input_shape: int | tuple[int | None, ...],
        loss: str = "squared_error",
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._arrange(layers, input_shape, loss, dtype)
        warn_if_channels_first(self._plan)
        self.n_jobs, self._key = n_jobs, streams.key_from(random_state)
        self._hold(Panels(self._plan.shapes, self.dtype))
        _initial.draw(self._plan.weights, self._weights, self._key, n_jobs)

    def _arrange(self, layers: Iterable[Layer], input_shape: Any, loss: str, dtype: Any) -> None:
        self.layers, self.loss = tuple(layers), loss
        self.input_shape = _admission.check_input_shape(input_shape)
        require_choice(self, "loss", _losses.LINKS)
        if not self.layers or not self.input_shape:
            raise ValueError("A Network needs at least one layer and one input axis.")
        self.dtype = _data.network_dtype(dtype)
        shape = _admission.planned_shape(self.layers, self.input_shape)
        self._plan = Plan(self.layers, shape)
        self.output_shape = tuple(
            self.input_shape[0] if size is STEPS else size for size in self._plan.output_shape
        )
        trained, self._fused_loss = _losses.fuse(self.layers, self.loss, self.output_shape[-1])
        self._training_plan = Plan(trained, shape)

    def _hold(self, weights: Panels) -> None:
        self._weights, self._predictor = weights, Predictor(self._plan, weights)
        self._logits = Predictor(self._training_plan, weights)  # before the loss's link function

    def forward(self, X: ArrayLike) -> Any:
        """The last layer's output, (n_samples, *output_shape), without dropout or noise.

        For a list of sequences, an output at every step comes as a list of arrays.
        """
        if self._plan.prompted:
            raise ValueError("This network has a decoder; use its estimator's predict.")
        checked = self._check(X)
        outputs = self._predictor(checked, self.n_jobs)
        if self._plan.output_shape[0] is not STEPS:
            return outputs
        if _sequences.is_collection(X):
            return checked.split(outputs)
        return outputs.reshape(checked.shape[0], -1, outputs.shape[-1])

    def stream(self, count: int | None = None) -> Stream:
        """A `Stream` that gives the output step by step, for one sequence or `count` at once."""
        return Stream(self._predictor, count)

    def loss_and_gradients(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, step: int = 0
    ) -> tuple[float, dict[str, np.ndarray]]:
        """The loss on X as one training batch, and its gradient under the keys of `get_weights`.

        Nothing in the network changes. Dropout and noise are those of training step `step`, so
        repeated calls agree. Running statistics have a gradient of zero.
        """
        X = self._check(X)
        samples = X.shape[0]
        rows, shape = samples, self._plan.output_shape
        if shape[0] is STEPS:
            y = _sequences.joined_targets(y, (X.prompts or X).lengths)
            rows, shape = len(y), shape[1:]
        y = _losses.check_targets(y, self._fused_loss, rows, shape, self.dtype)
        examples = _data.Examples.of(X, y, check_sample_weight(sample_weight, samples))
        gradients = self._weights.zeros_like()
        # On a copy of the weights, since a training pass moves the running statistics.
        session = self._session(self._weights.copy(), (gradients, None, None), samples, self.n_jobs)
        loss = session.mean_loss(examples, training=True, first_step=step)
        return loss, gradients.unpacked()

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copies of all weights and running statistics, named "<layer position>.<name>"."""
        return self._weights.unpacked()

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace the named weights, all or some. If one is refused, none changes."""
        staged = self._weights.copy()
        for name, values in weights.items():
            if name not in staged.shapes:
                raise ValueError(f"There is no weight {name!r}; there are {list(staged.shapes)}.")
            with np.errstate(over="ignore"):
                staged[name] = values
            if not np.isfinite(staged.packed(name)).all():
                raise ValueError(f"The weight {name!r} must be finite in {self.dtype}.")
        self._weights.flat[:] = staged.flat

    def summary(self) -> str:
        """A table of the layers, their output shapes and their numbers of trained parameters."""
        return self._plan.summary()

    def __repr__(self) -> str:
        return f"Network({list(self.layers)}, {self.input_shape}, loss={self.loss!r})"

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        """They are checked as the constructor's arguments are."""
        super()._take_attributes(attributes)
        self._arrange(self.layers, self.input_shape, self.loss, self.dtype)
        self._key, arrays = int(np.uint64(self._key)), attributes["_weights"]
        if {name: array.shape for name, array in arrays.items()} != self._plan.shapes:
            raise ValueError("The network's weights do not have the shapes that its layers need.")
        self._hold(Panels.of({name: arrays[name] for name in self._plan.shapes}, self.dtype))

    def _copy(self) -> "Network":
        twin = copy.copy(self)
        twin._hold(self._weights.copy())
        return twin

    def _check(self, X: ArrayLike) -> Matrix:
        if self._plan.sequential and _sequences.is_collection(X):
            return self._admit(_sequences.as_sequences(X, self.dtype))
        dtypes = _data.INPUT_DTYPES[self.dtype]
        return self._admit(as_matrix(X, dtypes, True, self.dtype, self.n_jobs))

    def _admit(self, X: Matrix, name: str = "X") -> Matrix:
        return _admission.admit(X, self._plan, self.input_shape, name)

    def _session(self, weights: Panels, state: Any, *size: Any, **options: Any) -> Session:
        plan, loss = self._training_plan, self._fused_loss
        return Session(plan, loss, self._key, weights, state, *size, **options)
