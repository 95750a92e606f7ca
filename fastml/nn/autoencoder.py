"""A network that learns to rebuild its input from a small code."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting import units
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import in_output_order
from fastml._fitting.inputs import Matrix, as_matrix
from fastml._fitting.targets import check_sample_weight
from fastml._storage import private
from fastml.nn._admission import check_input_shape, preview, reads_sequences
from fastml.nn._data import INPUT_DTYPES, Examples, dense_samples, network_dtype
from fastml.nn._estimator import Callback
from fastml.nn._optimized import Optimized
from fastml.nn._prediction import Predictor
from fastml.nn.graph.layer import Layer
from fastml.nn.graph.shapes import Shape
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.noise import Dropout, GaussianNoise
from fastml.nn.layers.shaping import Flatten
from fastml.nn.network import Network
from fastml.nn.training.optimizers import Optimizer
from fastml.runtime import pieces

_VALUES_AT_ONCE = 1 << 20  # of the reconstructions whose errors are wanted


@atomic_reads
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Optimized):
    """An encoder and a decoder, trained together to give back their input.

    Parameters
    ----------
    n_components : int or None, default=2
        The size of the code, which a linear layer makes of the encoder's output. With None, that
        output is the code.
    encoder : list of layers, default=None
        The hidden layers before the code. None is one ReLU layer of 100 units; [] is linear.
    decoder : list of layers, default=None
        The hidden layers after it. None is the encoder's `Dense` layers in reverse. An output
        layer is added: for each position if they end in maps of the input's size, or else dense.
    noise : float, default=0
        The standard deviation of the normal noise added to the input in training.
    masking : float, default=0
        The share of the input's values that a training step zeroes.
    loss : {"squared_error", "log_loss"}, default="squared_error"
        "log_loss" takes values in [0, 1], and ends the decoder with a sigmoid.

    The other parameters are those of `NetRegressor`, and so are the attributes.
    """

    _parameter_constraints: ClassVar[dict] = {
        **Optimized._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "encoder": [list, tuple, None],
        "decoder": [list, tuple, None],
        "noise": [Interval(Real, 0, None, closed="left")],
        "masking": [Interval(Real, 0, 1, closed="left")],
        "loss": [StrOptions({"squared_error", "log_loss"})],
    }
    _stores = (private("sample shape", "_sample_shape"), private("encoder layers", "_code_at"))

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        encoder: Sequence[Layer] | None = None,
        decoder: Sequence[Layer] | None = None,
        noise: float = 0.0,
        masking: float = 0.0,
        loss: str = "squared_error",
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
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train for `epochs`. With `X_val`, all of X trains and it stops the fit. y is ignored."""
        return self._fit(X, sample_weight, X_val, False, callback)

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One more epoch on these rows."""
        return self._fit(X, sample_weight, None, incremental=True)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The codes, (n_samples, n_components)."""
        codes = self._halves()[0](self._admitted(X), self.n_jobs)
        return codes.reshape(len(codes), -1)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The samples that these codes stand for, in the shape that `fit` was given."""
        decoder, size = self._halves()[1], self._n_features_out
        X = in_output_order(self, X)
        codes = as_matrix(X, INPUT_DTYPES[decoder.dtype], False, decoder.dtype, self.n_jobs)
        if codes.shape[1] != size:
            raise ValueError(f"X has {codes.shape[1]} columns, but a code has {size}.")
        return decoder(codes, self.n_jobs).reshape(codes.shape[0], *self._sample_shape)

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """`inverse_transform(transform(X))`, in the shape of X."""
        samples = self._admitted(X)
        return self.network_._predictor(samples, self.n_jobs).reshape(samples.shape)

    def reconstruction_error(self, X: ArrayLike) -> np.ndarray:
        """Each sample's mean squared difference from its reconstruction, whatever the `loss`."""
        samples, network = self._admitted(X), self._network()
        errors, size = np.empty(samples.shape[0]), math.prod(network.input_shape)
        for run in pieces.of_size(len(errors), max(1, _VALUES_AT_ONCE // size)):
            clean = dense_samples(samples, run, network._real)
            wrong = network._predictor(clean, self.n_jobs).reshape(clean.shape) - clean
            errors[run] = np.einsum("ij,ij->i", wrong, wrong, dtype=np.float64) / size
        return errors

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean reconstruction error."""
        errors = self.reconstruction_error(X)
        return -float(np.average(errors, weights=check_sample_weight(sample_weight, len(errors))))

    def _fit(
        self, X: Any, sample_weight: Any, X_val: Any, incremental: bool, callback: Any = None
    ) -> Self:
        dtype = network_dtype(self.dtype)
        if self._starts_afresh(incremental):
            X = self._check_array(X, dtype, reset=True, folded=False, name="X")
            self._sample_shape = X.shape[1:]
            network = self._new_network(self._sample_shape)
        else:
            network = self._resumed(dtype)
            X = self._checked_for(network, X)
        self._code_at = len(self._encoder(network.input_shape))
        examples = self._examples(network._admit(X), sample_weight)
        held_out = None
        if X_val is not None:
            held_out = self._examples(self._checked_for(network, X_val, "X_val"), None)
        return self._learn(network, examples, held_out, incremental, callback)

    def _examples(self, X: Matrix, sample_weight: Any) -> Examples:
        if self.loss == "log_loss":
            values = X.data if sp.issparse(X) else X
            least, most = values.min(initial=0), values.max(initial=0)
            if least < 0 or most > 1:
                raise ValueError(
                    f"loss='log_loss' takes values in [0, 1], but there is {least or most:g}. "
                    "Scale the data, or use 'squared_error'."
                )
        return Examples.of(X, None, check_sample_weight(sample_weight, X.shape[0]))

    def _check_units(self, examples: Examples) -> None:
        X, network, weights = examples.X, self.network_, examples.sample_weight
        if cause := units.odd_units(self, X, None):
            rows = examples.rows[units.probed_rows(len(examples.rows), math.prod(X.shape[1:]))]
            clean = dense_samples(X, rows, network._real)
            rebuilt = network._predictor(clean, self.n_jobs)
            # Without features the rival is the mean row, which a code of any size should beat.
            probe = units.Probe(
                clean[:, :0], clean, rebuilt, weights if weights is None else weights[rows]
            )
            units.warn_if_defeated(self, cause, probe)

    def _checked_for(self, network: Network, X: Any, name: str = "X") -> Matrix:
        folded = len(network.input_shape) > 1
        return network._admit(self._check_array(X, network._real, False, folded, name), name)

    def _admitted(self, X: Any) -> Matrix:
        return self._checked_for(self._network(), X)

    def _network(self) -> Network:
        network = super()._network()
        graph, size = network._graph, math.prod(self._sample_shape)
        if (
            network._sequential
            or len(network.layers) <= self._code_at
            or {math.prod(graph.input_shape), math.prod(graph.output_shape)} != {size}
        ):
            raise ValueError("network_ is not an autoencoder of the fitted shape; fit again.")
        return network

    def _halves(self) -> tuple[Predictor, Predictor]:
        """The encoder and the decoder, on the network's own weights."""
        network, at = self._network(), self._code_at
        return network._part(0, at), network._part(at, None)

    @property
    def _n_features_out(self) -> int:
        return math.prod(self._halves()[0].graph.output_shape)

    def _network_shape(self, sample_shape: Any) -> Any:
        return sample_shape if self.input_shape is None else check_input_shape(self.input_shape)

    def _preview(self, sample_shape: Any) -> str:
        shape = self._network_shape(sample_shape)
        return preview(self._layers(shape), shape)

    def _hidden(self) -> tuple[Layer, ...]:
        return (Dense(100, "relu"),) if self.encoder is None else tuple(self.encoder)

    def _encoder(self, shape: Shape) -> tuple[Layer, ...]:
        amounts = (Dropout, self.masking), (GaussianNoise, self.noise)
        corruption = [kind(amount) for kind, amount in amounts if amount]
        if self.n_components is None:
            if not self._hidden():
                raise ValueError("With n_components=None, the encoder needs at least one layer.")
            return (*corruption, *self._hidden())
        return self._then_dense((*corruption, *self._hidden()), shape, Dense(self.n_components))

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        decoder = self.decoder
        if decoder is None:  # without a code layer, the encoder's last is the middle
            mirrored = self._hidden()[: -1 if self.n_components is None else None]
            decoder = [layer for layer in mirrored[::-1] if isinstance(layer, Dense)]
        if sample_shape[0] is None or reads_sequences((*self._hidden(), *decoder)):
            raise ValueError("An Autoencoder takes no sequences or recurrent layers; use Seq2Seq.")
        layers = (*self._encoder(sample_shape), *decoder)
        activation = self._head()[0].activation
        size = math.prod(sample_shape)
        positions = self._graph_of(layers, sample_shape).output_shape[:-1]
        if positions and positions in (sample_shape, sample_shape[:-1]):
            return (*layers, Dense(size // math.prod(positions), activation))
        return self._then_dense(layers, sample_shape, Dense(size, activation))

    def _then_dense(
        self, layers: tuple[Layer, ...], shape: Shape, dense: Dense
    ) -> tuple[Layer, ...]:
        flat = len(self._graph_of(layers, shape).output_shape) == 1
        return (*layers, dense) if flat else (*layers, Flatten(), dense)

    def _head(self) -> tuple[Dense, str]:
        """For one value; `_layers` widens it to suit the samples."""
        if self.loss == "log_loss":
            return Dense(1, "sigmoid"), "binary_log_loss"
        return Dense(1), self.loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = [network_dtype(self.dtype).name]
        return tags
