"""Layers with their weights: the level below the estimators."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._fitting.columns import labels_of
from fastml._fitting.inputs import Matrix, as_matrix
from fastml._fitting.targets import check_real_targets, check_sample_weight
from fastml._storage import Form, Stored, needed, private
from fastml._storage.fields import require_names
from fastml.kernels.nn import bfloat16
from fastml.kernels.nn.panels import Panels
from fastml.nn import _admission, _data, _initial, _sequences
from fastml.nn._advice import warn_if_channels_first
from fastml.nn._prediction import Predictor
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.builder import build
from fastml.nn.graph.layer import Layer
from fastml.nn.graph.shapes import STEPS, show
from fastml.nn.graph.summary import summary
from fastml.nn.stream import Stream
from fastml.nn.training import losses
from fastml.nn.training.differentiation import pull_back
from fastml.nn.training.session import Model, Session
from fastml.runtime import streams


class Network(Stored):
    """Layers with their weights. Unlike the estimators, it adds no layer of its own.

    Parameters
    ----------
    layers : list of layers
    input_shape : int or tuple of int
        Of one sample. For sequences it is (steps, features), or (steps,) for tokens. Steps may be
        None; either way, any length is taken unless a layer such as `Flatten` needs a fixed one.
    loss : str, Huber, Quantile or CustomLoss
        The names are "squared_error", "half_squared_error", "absolute_error", "log_loss",
        "binary_log_loss" and "poisson". A loss is the mean over samples of the sum over their
        outputs. The log losses read the output as logits, unless the last layer ends in their own
        softmax or sigmoid. "poisson" reads it as the logarithm of the mean.
    dtype : {"float32", "float64", "bfloat16"}
        With "bfloat16", weights and outputs are float32, and large products round their operands.
    random_state : int, RandomState or None
        Seeds the weights, dropout and noise.
    n_jobs : int or None
        The most threads to use; None for all cores. It never changes a result.
    columns : list of str, optional
        The names along X's last axis, for `Columns` to choose by. Frames are matched to them.
    """

    columns: tuple[str, ...] | None = None
    tokens: tuple | None = None  # in a `Pretrained`: what its source's input numbers stood for
    origin: str | None = None  # likewise: the name under which its source was published

    _stores = (
        *needed("layers input_shape loss dtype n_jobs"),
        private("random key", "_key"),
        private("named weights", "_weights", Form(Panels, Panels.unpacked, dict)),
    )
    _not_stored = (
        "output_shape",
        "_real",
        "_graph",
        "_training_graph",
        "_fused_loss",
        "_predictor",
        "_logits",
        "_parts",
        "_sequential",
    )

    def __init__(
        self,
        layers: Iterable[Layer],
        input_shape: int | tuple[int | None, ...],
        loss: str | losses.Loss = "squared_error",
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> None:
        if columns is not None:
            self.columns = tuple(map(str, columns))
        self._arrange(layers, input_shape, loss, dtype)
        warn_if_channels_first(self._graph)
        self.n_jobs, self._key = n_jobs, streams.key_from(random_state)
        self._hold(Panels(self._graph.shapes, self._real))
        _initial.draw(self._graph.weights, self._weights, self._key, n_jobs)

    @classmethod
    def _of(
        cls, layers: Sequence[Layer], input_shape: Any, weights: Mapping, dtype: DTypeLike
    ) -> "Network":
        """With these weights, and none drawn first."""
        network = object.__new__(cls)
        network._arrange(layers, input_shape, "squared_error", dtype)
        network.n_jobs, network._key = None, 0
        network._hold(Panels(network._graph.shapes, network._real))
        for name in network._graph.shapes:
            network._weights[name] = weights[name]
        return network

    def _arrange(self, layers: Iterable[Layer], input_shape: Any, loss: Any, dtype: Any) -> None:
        self.layers, self.loss = tuple(layers), loss
        self.input_shape = _admission.check_input_shape(input_shape)
        losses.require_loss(loss)
        if not self.layers or not self.input_shape:
            raise ValueError("A Network needs at least one layer and one input axis.")
        self.dtype, self._real = _data.precision(dtype), _data.network_dtype(dtype)
        if self.columns is not None and len(self.columns) != self.input_shape[-1]:
            raise ValueError(
                f"There are {len(self.columns)} columns, but input_shape is {self.input_shape}."
            )
        shape = _admission.planned_shape(self.layers, self.input_shape)
        self._graph = build(self.layers, shape, self.columns)
        self._sequential = self._graph.ragged or _admission.reads_sequences(self.layers)
        self.output_shape = tuple(
            self.input_shape[0] if size is STEPS else size for size in self._graph.output_shape
        )
        self._training_graph, self._fused_loss = losses.fuse(self._graph, self.loss)

    def _hold(self, weights: Panels) -> None:
        weights.rounds = _data.is_bfloat16(self.dtype) and bfloat16.support() is not None
        self._weights, self._predictor = weights, Predictor(self._graph, weights)
        self._logits = Predictor(self._training_graph, weights)  # before the loss's link function
        self._parts: dict[tuple[int, int | None, bool], Predictor] = {}

    def forward(self, X: ArrayLike, until: int | None = None) -> Any:
        """The output, (n_samples, *output_shape), without dropout or noise.

        With `until`, it is that of `layers[:until]`. For a list of sequences, an output at every
        step comes as a list of arrays.
        """
        predictor = self._predictor if until is None else self._part(0, self._checked_until(until))
        if predictor.graph.prompted:
            raise ValueError("This network has a decoder; use its estimator's predict.")
        checked = _admission.admit(self._read(X), predictor.graph, self.input_shape, "X")
        outputs = predictor(checked, self.n_jobs)
        return _by_sequence(outputs, checked, X) if predictor.graph.stepwise else outputs

    def backward(
        self, X: ArrayLike, output_gradient: ArrayLike
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """The gradients of `(forward(X) * output_gradient).sum()`, by X and by the weights.

        The first has the form of X, and the second the keys of `get_weights`. Tokens, frozen
        weights and running statistics have a gradient of zero. Nothing in the network changes.
        """
        read = self._read(X)
        checked, graph, name = self._admit(read), self._graph, "output_gradient"
        rows, shape = checked.shape[0], graph.output_shape
        if graph.stepwise:
            output_gradient = _sequences.joined_targets(output_gradient, checked.lengths, name)
            rows, shape = len(output_gradient), shape[1:]
        given = check_real_targets(output_gradient, rows, self._real, multi_output=True, name=name)
        if given.shape[1:] != shape and not given[0].size == math.prod(shape) == 1:
            raise ValueError(
                f"{name} has samples of shape {show(given.shape[1:])}, but the network's output is "
                f"{show(shape)}."
            )
        by_input: Any
        by_input, gradients = pull_back(graph, self._weights, checked, given, self.n_jobs)
        if type(read) is _sequences.Sequences:
            by_input = read.split(by_input.reshape(read.values.shape))
            by_input = list(map(self._in_order_of, cast(Iterable, X), by_input))
        else:
            by_input = self._in_order_of(X, by_input.reshape(read.shape))
        return by_input, gradients.unpacked()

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
        X = self._admit(self._read(X))
        samples, graph = X.shape[0], self._graph
        rows, shape = samples, graph.output_shape
        if graph.stepwise:
            lengths = (X.prompts or X).lengths
            y = _sequences.joined_targets(y, lengths)
            weights = _sequences.split_weights(sample_weight, lengths)
            rows, shape = len(y), shape[1:]
        else:
            weights = check_sample_weight(sample_weight, samples), None
        y = losses.check_targets(y, self._fused_loss, rows, shape, self._real)
        examples = _data.Examples(X, y, weights[0], np.arange(samples), weights[1])
        gradients = self._weights.zeros_like()
        # On a copy of the weights, since a training pass moves the running statistics.
        model = self._model(TrainingState(gradients))._replace(weights=self._weights.copy())
        loss = Session(model, samples, self.n_jobs).mean_loss(examples, True, step)
        return loss, gradients.unpacked()

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copies of all weights and running statistics, named "<layer's path>.<name>"."""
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
                raise ValueError(f"The weight {name!r} must be finite in {self._real}.")
        self._weights.assign(staged.flat)

    def astype(self, dtype: DTypeLike) -> "Network":
        """A copy that computes in "float32", "float64" or "bfloat16".

        Only a change from float64 alters the weights, which are float32 in both the others.
        """
        twin = copy.copy(self)
        twin._arrange(self.layers, self.input_shape, self.loss, dtype)
        twin._hold(Panels(self._graph.shapes, twin._real))
        twin.set_weights(self.get_weights())
        return twin

    def summary(self) -> str:
        """A table of the layers, their output shapes and their numbers of trained parameters."""
        return summary(self._graph)

    def __repr__(self) -> str:
        return f"Network({list(self.layers)}, {self.input_shape}, loss={self.loss!r})"

    def _attributes_to_store(self) -> dict[str, Any]:
        """Names are stored as part of the input's shape, so that they cannot go missing alone."""
        attributes = super()._attributes_to_store()
        if columns := attributes.pop("columns", None):
            attributes["input_shape"] = {"sizes": self.input_shape, "columns": columns}
        return attributes

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        """They are checked as the constructor's arguments are."""
        if isinstance(shape := attributes["input_shape"], dict):
            require_names(shape, ["sizes", "columns"])
            attributes = attributes | {"input_shape": shape["sizes"], "columns": shape["columns"]}
        super()._take_attributes(attributes)
        self._arrange(self.layers, self.input_shape, self.loss, self.dtype)
        self._key, arrays = int(np.uint64(self._key)), attributes["_weights"]
        if {name: array.shape for name, array in arrays.items()} != self._graph.shapes:
            raise ValueError("The network's weights do not have the shapes that its layers need.")
        self._hold(Panels.of({name: arrays[name] for name in self._graph.shapes}, self._real))

    def _copy(self) -> "Network":
        return self._holding(self._weights.copy())

    def _holding(self, weights: Panels) -> "Network":
        twin = copy.copy(self)
        twin._hold(weights)
        return twin

    def _as_source(self) -> "Network":
        """What `Pretrained` keeps. It has no use for the loss, which may be code."""
        twin = copy.copy(self)
        twin._arrange(self.layers, self.input_shape, "squared_error", self.dtype)
        twin._hold(self._weights.copy())
        return twin

    def _with(self, layers: Sequence[Layer]) -> "Network":
        """Other layers in place of the first ones, with the weights of those."""
        twin = Network(
            layers, self.input_shape, dtype=self.dtype, random_state=0, columns=self.columns
        )
        twin.set_weights({name: self._weights[name] for name in twin._graph.shapes})
        twin.tokens, twin.origin = self.tokens, self.origin
        return twin

    def _part(self, start: int, stop: int | None, logits: bool = False) -> Predictor:
        """Of `layers[start:stop]` on the same weights, perhaps without the loss's link function."""
        if (part := self._parts.get((start, stop, logits))) is None:
            shape = [stage for stage in self._graph.stages if not stage.depth][start].input_shape
            graph = build(self.layers[start:stop], shape, None if start else self.columns, start)
            graph = losses.fuse(graph, self.loss)[0] if logits else graph
            part = self._parts[start, stop, logits] = Predictor(graph, self._weights)
        return part

    def _checked_until(self, until: Any) -> int:
        count = len(self.layers)
        message = f"until is {until!r}; give a whole number from {-count} to {count}."
        if isinstance(until, bool) or not isinstance(until, Integral):
            raise TypeError(message)
        if abs(int(until)) > count:
            raise ValueError(message)
        return int(until)

    def _read(self, X: Any) -> Matrix:
        if self._sequential and _sequences.is_collection(X):
            names = self._names_to_match(next(iter(X), None))
            return _sequences.as_sequences(X, self._real, columns=names)
        if names := self._names_to_match(X):
            X = _sequences.in_order(X, X.columns, names, "X")
        return as_matrix(X, _data.INPUT_DTYPES[self._real], True, self._real, self.n_jobs)

    def _names_to_match(self, frame: Any) -> list[str] | None:
        """The network's columns, if the frame has them in another order, or lacks needed ones."""
        if not (self.columns and hasattr(frame, "columns")):
            return None
        given, names = labels_of(frame), list(self.columns)
        if given == names:
            return None
        matters = sorted(given) == sorted(names) or _admission.needs_names(self.layers)
        return names if matters else None

    def _in_order_of(self, frame: Any, values: np.ndarray) -> np.ndarray:
        """The reverse of `_read`'s matching."""
        names = self._names_to_match(frame)
        return values[:, [*map(names.index, labels_of(frame))]] if names else values

    def _admit(self, X: Matrix, name: str = "X") -> Matrix:
        return _admission.admit(X, self._graph, self.input_shape, name)

    def _model(self, state: TrainingState, label_smoothing: float = 0.0) -> Model:
        loss = losses.kernel_of(self._fused_loss, self._real, label_smoothing)
        return Model(self._training_graph, loss, self._key, self._weights, state)


def _by_sequence(rows: np.ndarray, checked: _sequences.Sequences, given: Any) -> Any:
    if _sequences.is_collection(given):
        return checked.split(rows)
    return rows.reshape(checked.shape[0], -1, *rows.shape[1:])
