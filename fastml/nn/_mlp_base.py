"""scikit-learn's multi-layer perceptron, expressed in layers, an optimiser and settings."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, snapshot
from fastml._fitting.stopping import warn_not_converged
from fastml._storage import optional, private
from fastml.nn._data import Examples
from fastml.nn._estimator import Callback
from fastml.nn._supervised import Supervised
from fastml.nn.graph.layer import Layer
from fastml.nn.graph.passes import last_activation
from fastml.nn.graph.shapes import Shape
from fastml.nn.layers.activation import Activation
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.noise import Dropout, GaussianNoise
from fastml.nn.layers.normalization import BatchNorm
from fastml.nn.network import Network
from fastml.nn.training.checkpoints import Checkpoint
from fastml.nn.training.history import History
from fastml.nn.training.lbfgs import FullBatchTrainer
from fastml.nn.training.optimizers import SGD, Adam, UpdateRule
from fastml.nn.training.trainer import Trainer, TrainingSettings, Validation

_ACTIVATIONS = {"identity": None, "logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}
_FRACTION = Interval(Real, 0, 1, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_COUNT = Interval(Integral, 1, None, closed="left")
# The attributes that only a stochastic solver sets.
_EPOCH_RECORDS = (
    "loss_curve_",
    "best_loss_",
    "validation_loss_curve_",
    "validation_scores_",
    "best_validation_score_",
)


@dataclass(frozen=True)
class _ScikitAdam(Adam):
    """Adds epsilon before the bias correction, not after."""

    def _rule(self) -> str:
        return "MLP:adam"

    def _formula(self) -> UpdateRule:
        return super()._formula()._replace(as_scikit_learn=True)


@dataclass(frozen=True)
class _ScikitSGD(SGD):
    """Keeps the rate inside the velocity, so a new rate acts on new gradients only."""

    def __post_init__(self) -> None:
        """The estimator has checked the values, and allows a momentum of 1."""

    def _rule(self) -> str:
        return f"MLP:{self._formula().kind}"

    def _formula(self) -> UpdateRule:
        return super()._formula()._replace(as_scikit_learn=True)


class BaseMLP(Supervised):
    _parameter_constraints: ClassVar[dict] = {
        **Supervised._parameter_constraints,
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [StrOptions(set(_ACTIVATIONS))],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "alpha": [_NON_NEGATIVE],
        "batch_size": [StrOptions({"auto"}), _COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "learning_rate_init": [_POSITIVE],
        "power_t": [_NON_NEGATIVE],
        "max_iter": [_COUNT],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": ["boolean"],
        "beta_1": [_FRACTION],
        "beta_2": [_FRACTION],
        "epsilon": [_POSITIVE],
        "max_fun": [_COUNT],
        "dropout": [_FRACTION],
        "batch_norm": ["boolean"],
        "input_noise": [_NON_NEGATIVE],
    }
    _allow_nd = False
    _plain: dict[str, list[np.ndarray]]
    _stores = (
        *optional(
            "n_layers_ out_activation_ t_ best_loss_ validation_scores_ best_validation_score_"
        ),
        private("edited weights", "_plain"),
    )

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
        """Train until the loss stalls. With `X_val` and `y_val`, until their score does.

        `callback(model)` gets a fitted copy after each epoch, and ends the fit by returning True.
        """
        return self._fit(X, y, sample_weight, X_val, y_val, callback=callback)

    # The network keeps its weights packed. Once a user has been handed plain arrays, those are the
    # truth: they may be edited in place, so they are packed again before each use.

    @property
    def coefs_(self) -> list[np.ndarray]:
        return self._handed_out("weight")

    @coefs_.setter
    def coefs_(self, arrays: list[np.ndarray]) -> None:
        self._plain = {**self._plain, "weight": arrays}

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return self._handed_out("bias")

    @intercepts_.setter
    def intercepts_(self, arrays: list[np.ndarray]) -> None:
        self._plain = {**self._plain, "bias": arrays}

    def _handed_out(self, kind: str) -> list[np.ndarray]:
        model = snapshot(self)
        network = super(BaseMLP, model)._network()
        if kind not in model._plain:
            arrays = [network._weights[name] for name in _dense_names(network, kind)]
            model._plain.setdefault(kind, arrays)
        return model._plain[kind]

    def _network(self) -> Network:
        network = super()._network()
        for kind, arrays in tuple(self._plain.items()):
            for name, array in zip(_dense_names(network, kind), arrays, strict=True):
                network._weights[name] = array
        return network

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        return (*self._hidden(), self._head()[0])

    def _hidden(self) -> tuple[Layer, ...]:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"hidden_layer_sizes must be > 0 and whole, got {sizes}.")
        activation: Any = _ACTIVATIONS[self.activation]
        layers: list[Layer] = [GaussianNoise(self.input_noise)] if self.input_noise else []
        for size in sizes:
            if self.batch_norm:
                layers += [Dense(size), BatchNorm(), Activation(activation)]
            else:
                layers.append(Dense(size, activation))
            if self.dropout:
                layers.append(Dropout(self.dropout))
        return tuple(layers)

    def _new_network(self, sample_shape: Shape) -> Network:
        network = super()._new_network(sample_shape)
        dense = [node for node in network._graph.nodes if isinstance(node.operation, Dense)]
        # scikit-learn's start: biases are random too, and the range is narrower for a sigmoid.
        rng = np.random.default_rng(network._key)
        for node in dense:
            fans = node.shape[0] + node.output.shape[0]
            limit = math.sqrt((2 if self.activation == "logistic" else 6) / fans)
            for name, weight in node.weights.items():
                network._weights[name] = rng.uniform(-limit, limit, weight.shape)
        return network

    def _settings(self, samples: int, validated: bool) -> TrainingSettings:
        rate, schedule = self.learning_rate_init, self.solver == "sgd" and self.learning_rate
        return TrainingSettings(
            _ScikitSGD(rate, self.momentum, self.nesterovs_momentum)
            if self.solver == "sgd"
            else _ScikitAdam(rate, self.beta_1, self.beta_2, self.epsilon),
            self.max_iter,
            200 if self.batch_size == "auto" else self.batch_size,
            self.shuffle,
            self.tol,
            self.n_iter_no_change + 1,
            self.n_jobs,
            self.verbose,
            l2=self.alpha,
            loss_scale=1 / self.n_outputs_ if self._head()[1] == "half_squared_error" else 1,
            power_t=self.power_t if schedule == "invscaling" else 0,
            adaptive=schedule == "adaptive",
        )

    def _advise(self, network: Network) -> None:
        """Its layers are not the user's."""

    def _splits_off_validation(self) -> bool:
        return self.early_stopping and self.solver != "lbfgs"

    def _validation(self, held_out: Examples) -> Validation:
        return super()._validation(held_out)._replace(by_score=True)

    def _trainer(
        self,
        network: Network,
        history: History,
        examples: Examples,
        held_out: Examples | None,
        settings: TrainingSettings,
    ) -> Trainer | FullBatchTrainer:
        if self.solver != "lbfgs":
            return super()._trainer(network, history, examples, held_out, settings)
        if self.dropout or self.batch_norm or self.input_noise or held_out:
            raise ValueError(
                "solver='lbfgs' needs one fixed objective, so it takes no dropout, batch_norm, "
                "input_noise or X_val; use solver='adam'."
            )
        return FullBatchTrainer(network, history, examples, settings, self.max_fun)

    def _adopt(self, checkpoint: Checkpoint) -> None:
        super()._adopt(checkpoint)
        network, history, epochs, _, validated = checkpoint
        self._plain, self.t_ = {}, history.samples_seen
        self.n_layers_ = len(_dense_names(network, "weight")) + 1
        link = "exp" if network.loss == "poisson" else last_activation(network._graph) or "identity"
        self.out_activation_ = "logistic" if link == "sigmoid" else link
        if self.solver == "lbfgs":
            for stale in _EPOCH_RECORDS:
                self.__dict__.pop(stale, None)
            return
        scores = list(history.validation_scores)
        self.best_loss_ = None if validated else min(self.loss_curve_)
        self.validation_scores_ = scores if validated else None
        self.best_validation_score_ = max(scores[-epochs:]) if validated else None

    def _review(self, examples: Examples, converged: bool, incremental: bool) -> None:
        if not (converged or incremental):
            warn_not_converged("max_iter", self.max_iter)
        super()._review(examples, converged, incremental)

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs a stochastic solver, not 'lbfgs'.")
        return True


def _dense_names(network: Network, kind: str) -> list[str]:
    nodes = network._graph.nodes
    return [f"{node.path}.{kind}" for node in nodes if isinstance(node.operation, Dense)]
