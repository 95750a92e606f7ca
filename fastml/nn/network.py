"""A chain of layers with its weights: the level below the estimators."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._fitting.arguments import require_choice, require_counts
from fastml._fitting.inputs import Matrix, as_matrix
from fastml._fitting.progress import SECONDS_PER_CALL, Pacer
from fastml._fitting.targets import check_sample_weight
from fastml.kernels.panels import Panels
from fastml.nn import _data, _losses
from fastml.nn._assembly import Assembly
from fastml.nn._layer import Layer
from fastml.nn._plan import Plan
from fastml.nn._session import Session
from fastml.runtime import streams, team

# Prediction takes samples in batches whose activations fit L2, but of enough rows, if there is
# room, to make reading the weights a small cost.
_BATCH_BYTES = 1 << 20
_BATCH_SAMPLES = 192


class Network:
    """Layers with their weights. Unlike the estimators, it adds no layer of its own.

    Parameters
    ----------
    layers : list of layers
    input_shape : int or tuple of int
        Of one sample.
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

    def __init__(
        self,
        layers: Iterable[Layer],
        input_shape: int | tuple[int, ...],
        loss: str = "squared_error",
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.layers, self.loss, self.n_jobs = tuple(layers), loss, n_jobs
        self.input_shape: Any = input_shape
        self.input_shape = require_counts(self, "input_shape")
        require_choice(self, "loss", _losses.LINKS)
        if not self.layers or not self.input_shape:
            raise ValueError("A Network needs at least one layer and one input axis.")
        self.dtype = _data.network_dtype(dtype)
        self._key = streams.key_from(random_state)
        self._lay_out()
        self._weights = Panels(self._plan.shapes, self.dtype)
        rng = np.random.default_rng(self._key)
        for name, weight in self._plan.weights.items():
            self._weights[name] = np.broadcast_to(weight.initial(rng), weight.shape)

    def _lay_out(self) -> None:
        """Derive everything that is not pickled."""
        self._plan = Plan(self.layers, self.input_shape)
        self.output_shape = self._plan.output_shape
        trained, self._fused_loss = _losses.fuse(self.layers, self.loss, self.output_shape[-1])
        self._training_plan = Plan(trained, self.input_shape)
        self._idle_programs: list[Any] = []

    def forward(self, X: ArrayLike) -> np.ndarray:
        """The last layer's output, (n_samples, *output_shape), without dropout or noise."""
        return self._predict(self._check(X), self.n_jobs)

    def loss_and_gradients(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, step: int = 0
    ) -> tuple[float, dict[str, np.ndarray]]:
        """The loss on X as one training batch, and its gradient under the keys of `get_weights`.

        Nothing in the network changes. Dropout and noise are those of training step `step`, so
        repeated calls agree. Running statistics have a gradient of zero.
        """
        X = self._check(X)
        samples = X.shape[0]
        y = _losses.check_targets(y, self._fused_loss, samples, self.output_shape, self.dtype)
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

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_plan", "_training_plan", "_idle_programs")
        return {name: value for name, value in self.__dict__.items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._lay_out()

    def _copy(self) -> "Network":
        twin = object.__new__(Network)
        twin.__dict__.update(self.__dict__, _weights=self._weights.copy(), _idle_programs=[])
        return twin

    def _check(self, X: ArrayLike) -> Matrix:
        X = as_matrix(X, _data.INPUT_DTYPES[self.dtype], True, self.dtype, self.n_jobs)
        self._plan.require_samples(X.shape[1:])
        return X

    def _session(self, weights: Panels, state: Any, capacity: int, n_jobs: int | None) -> Session:
        plan, loss = self._training_plan, self._fused_loss
        return Session(plan, loss, self._key, weights, state, capacity, n_jobs)

    def _predict(self, X: Matrix, n_jobs: int | None, rows: np.ndarray | None = None) -> np.ndarray:
        """Threads take runs of samples through the whole network, so they never wait."""
        samples = X.shape[0] if rows is None else len(rows)
        inputs = _data.engine_inputs(X, self.dtype)
        out = np.empty((samples, *self.output_shape), self.dtype)
        seconds = samples * self._plan.forward_seconds
        threads = team.threads_for(n_jobs, min(seconds, SECONDS_PER_CALL)) if samples > 1 else 1
        if threads == 1 and seconds < SECONDS_PER_CALL:
            self._predict_run(inputs, rows, 0, samples, out)
            return out

        def task(member: team.Member) -> None:
            mine = member.share(run.stop - run.start)
            self._predict_run(inputs, rows, run.start + mine.start, run.start + mine.stop, out)

        for run in Pacer(self._plan.forward_seconds).slices(samples):  # noqa: B007
            team.run(task, threads)
        return out

    def _predict_run(self, inputs: Any, rows: Any, start: int, stop: int, out: np.ndarray) -> None:
        try:  # popping is atomic, so concurrent callers never share working memory
            program = self._idle_programs.pop()
        except IndexError:
            fitting = _BATCH_BYTES // Assembly(self._plan, self._weights, 1).sample_bytes
            capacity = max(min(fitting, _BATCH_SAMPLES), min(8 * fitting, 24), 1)
            program = Assembly(self._plan, self._weights, capacity).program()
        finite = program.predict(inputs, rows, start, stop, out)
        self._idle_programs.append(program)
        if not finite:
            raise overflowed(self.dtype)


def overflowed(dtype: np.dtype) -> FloatingPointError:
    return FloatingPointError(
        f"The network's output overflowed {dtype}. Scale X as the training data was."
    )
