"""Workloads of networks. Each is a list of hidden layers, data and a batch size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fastml import nn
from fastml.bench.inputs import Components, Digits, Images, SparseRows, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, engines, fit_quietly, predicting
from fastml.nn.graph.builder import build
from fastml.nn.training.session import SHUFFLE_STREAM
from fastml.reference.nn.network import Network as Reference
from fastml.runtime.streams import draw, key_from, shuffled

SEED = 0


@dataclass(frozen=True)
class NetworkWorkload(Workload):
    """A classifier of the `hidden` layers, whose output must be flat, and a softmax layer."""

    hidden: Sequence[nn.Layer]
    batch_size: int
    optimizer: nn.Adam = field(default=nn.Adam(learning_rate=1e-3), kw_only=True)
    dtype: str = field(default="float32", kw_only=True)

    def layers(self, data: Split, output: str | None = "softmax") -> list[nn.Layer]:
        return [*self.hidden_layers(), nn.Dense(data.classes, output)]

    def hidden_layers(self) -> Sequence[nn.Layer]:
        return self.hidden

    def _products(self, data: Split, shape: tuple[int, ...] | None = None) -> list[int]:
        """The operations of one sample's forward pass through each layer that has weights."""
        nodes = build(self.layers(data), shape or data.sample_shape).nodes
        return [node.operations for node in nodes if node.weights]

    def _classifier(self, epochs: int, batch_size: int, n_jobs: int | None) -> nn.NetClassifier:
        return nn.NetClassifier(self.hidden_layers(), **self._settings(epochs, batch_size, n_jobs))

    def _settings(self, epochs: int, batch_size: int, n_jobs: int | None) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer,
            "epochs": epochs,
            "batch_size": batch_size,
            "dtype": self.dtype,
            "random_state": SEED,
            "n_jobs": n_jobs,
        }


@dataclass(frozen=True)
class Training(NetworkWorkload):
    """All contenders start from the same weights and see the same batches, so luck has no part."""

    epochs: int = 1

    @property
    def note(self) -> str:
        return f"{self.epochs} epochs for all" if self.epochs > 1 else "1 epoch for all"

    def initial_weights(self, data: Split) -> dict[str, np.ndarray]:
        return nn.Network(self.layers(data), data.sample_shape, random_state=SEED).get_weights()

    def orders(self, data: Split) -> Iterator[np.ndarray]:
        """The order in which fastml takes the rows in each epoch."""
        rows, key = np.arange(len(data.X)), draw(key_from(SEED), SHUFFLE_STREAM)
        steps = -(-len(rows) // self.batch_size)
        return (shuffled(rows, draw(key, epoch * steps)) for epoch in range(self.epochs))

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return Contender(
            lambda: self._classifier(self.epochs, self.batch_size, n_jobs).fit(data.X, data.y),
            lambda model: data.accuracy(model.predict(data.X_test)),
        )

    def reference(self, data: Split) -> Contender:
        layers, weights = self.layers(data), self.initial_weights(data)

        def fit() -> Reference:
            network = Reference(layers, weights, key=key_from(SEED))
            return network.fit(data.X, data.y, self.optimizer, self.epochs, self.batch_size)

        return Contender(fit, lambda net: data.accuracy(self._labels(net.forward(data.X_test))))

    def _labels(self, outputs: Any) -> np.ndarray:
        return outputs.argmax(1)

    def limit(self, data: Split) -> Limit:
        # Backward costs twice as much as forward, but nobody needs the gradient of the data.
        first, *rest = self._products(data)
        return fma_peak((2 * first + 3 * sum(rest)) * len(data.X) * self.epochs)


@dataclass(frozen=True)
class LargeTraining(Training):
    """Judged by its mean loss, since predicting the test rows could take longer than the fit."""

    measure: ClassVar[str] = "training loss"

    with_reference: bool = field(default=False, kw_only=True)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return super().ours(data, n_jobs)._replace(score=lambda model: model.loss_curve_[-1])

    def reference(self, data: Split) -> Contender:
        return super().reference(data)._replace(score=lambda network: network.loss_curve[-1])


@dataclass(frozen=True)
class SparseTraining(Training):
    """`MLPClassifier` on sparse rows. Each library draws its own weights and batches."""

    measure: ClassVar[str] = "training loss"

    with_reference: bool = field(default=False, kw_only=True)

    def fitting(self, library: Any, data: Split, **options: Any) -> Contender:
        """`library` is any module with scikit-learn's `MLPClassifier`."""
        widths = [layer.units for layer in self.hidden if isinstance(layer, nn.Dense)]
        model = library.MLPClassifier(
            widths, batch_size=self.batch_size, max_iter=self.epochs, random_state=SEED, **options
        )
        return Contender(
            lambda: fit_quietly(model, data.X, data.y), lambda fitted: fitted.loss_curve_[-1]
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(nn, data, n_jobs=n_jobs)

    def limit(self, data: Split) -> Limit:
        """Each step of Adam reads every weight and its two moments."""
        weights = sum(self._products(data)) // 2
        steps = self.epochs * -(-len(data.y) // self.batch_size)
        return bandwidth(3 * weights * data.X.dtype.itemsize, passes=steps)


@dataclass(frozen=True)
class CustomTraining(LargeTraining):
    """A regression on the class's number, under Huber's loss written as a user would write it."""

    def fitting(self, loss: Any, data: Split, n_jobs: int | None) -> Contender:
        settings = self._settings(self.epochs, self.batch_size, n_jobs)
        model = nn.NetRegressor(self.hidden, loss=loss, **settings)
        return Contender(lambda: model.fit(data.X, data.y), lambda fitted: fitted.loss_)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        return self.fitting(nn.CustomLoss(_huber), data, n_jobs)

    def layers(self, data: Split, output: str | None = None) -> list[nn.Layer]:
        return [*self.hidden, nn.Dense(1)]


def _huber(output: np.ndarray, target: np.ndarray, gradient: np.ndarray) -> float:
    error = output[0] - target[0]
    gradient[0] = slope = min(max(error, -1.0), 1.0)
    return slope * (error - slope / 2)


@dataclass(frozen=True)
class Inference(NetworkWorkload):
    """Labels the training rows a batch at a time. All contenders get the weights of `fitted`."""

    measure: ClassVar[str] = "agreement"

    def fitted(self, data: Split, n_jobs: int | None = None) -> nn.NetClassifier:
        return self._classifier(1, 32, n_jobs).fit(data.X, data.y)

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = self.fitted(data, n_jobs)
        return predicting(model.predict, data.X, self.batch_size, model.predict(data.X))

    def reference(self, data: Split) -> Contender:
        model = self.fitted(data)
        forward = Reference(self.layers(data), model.network_.get_weights()).forward
        expected = model.predict(data.X)
        return predicting(lambda X: forward(X).argmax(1), data.X, self.batch_size, expected)

    def limit(self, data: Split) -> Limit:
        return fma_peak(sum(self._products(data)) * len(data.X))


class LargeInference(Inference):
    """Dense layers too large for the caches, so that a call waits for its weights."""

    def limit(self, data: Split) -> Limit:
        weights = sum(self._products(data)) // 2
        return bandwidth(weights * data.X.itemsize, passes=-(-len(data.X) // self.batch_size))


def relu(*widths: int) -> list[nn.Layer]:
    return [nn.Dense(width, "relu") for width in widths]


def times(ratio: float) -> dict[str, float]:
    """A target against the faster of PyTorch and JAX."""
    return {"pytorch": ratio, "jax": ratio}


# On smaller networks, `torch.compile` is slower than eager mode.
COMPILED_TOO = {"pytorch": 1.0, "torch_compile": 1.0}

WORKLOADS = [
    Training("mlp_wide", Images(60_000), relu(256, 128), 128, targets=times(1.5), scaling=0.8),
    Training(
        "mlp_small", Components(60_000, 32), relu(64, 64), 32, targets={"pytorch": 20, "jax": 1.5}
    ),
    Training("mlp_odd", Components(30_000, 45), relu(131, 77, 19), 50, targets=times(1)),
    Training("mlp_batch_1", Components(2000, 32), relu(64, 64), 1, targets=times(1)),
    Training("mlp_batch_7", Images(5000), relu(100), 7, targets=times(1)),
    Training("mlp_batch_500", Images(60_000), relu(300, 100), 500, targets=times(1)),
    Training("mlp_tiny", Digits(), relu(32), 32, epochs=20, targets=times(1)),
    LargeTraining("mlp_large", Images(20_000), relu(1024, 1024, 1024), 512, targets=COMPILED_TOO),
    CustomTraining(
        "mlp_custom_loss", Components(60_000, 32), relu(64, 64), 32, targets={"built_in": 0.85}
    ),
    SparseTraining("mlp_sparse", SparseRows(20_000), relu(64), 200, targets={"sklearn": 5}),
    Inference(
        "predict_one_mlp",
        Components(1000, 32),
        relu(64, 64),
        1,
        targets={"sklearn": 10, **engines()},
    ),
    LargeInference(
        "predict_one_large",
        Images(100),
        relu(2048, 2048, 2048),
        1,
        targets=engines(),
        min_speedup=1.4,
    ),
]

DEMOS = [
    Training("dense network", Digits(), relu(64, 64), 32, epochs=30),
]
