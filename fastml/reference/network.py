"""Backpropagation and minibatch training on a chain of layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastml.reference import convolution, layers, streams
from fastml.reference.layers import Site
from fastml.reference.losses import terms_and_gradient
from fastml.reference.optimizers import Descent

_LAYERS = layers.LAYERS | convolution.LAYERS
_LINKS = {"log_loss": "softmax", "binary_log_loss": "sigmoid"}
_NOISE_STREAM, _SHUFFLE_STREAM = 0, 1
_PREDICTION_BATCH = 256


class Network:
    """The twin of `fastml.nn.Network`: given its layers, weights and key, it takes its steps."""

    def __init__(
        self,
        layers: Sequence[Any],
        weights: Mapping[str, np.ndarray],
        loss: str = "log_loss",
        key: int = 0,
    ) -> None:
        self.layers, self.loss, self.key = list(layers), loss, key
        self.weights = {name: array.copy() for name, array in weights.items()}
        self.dtype = next(iter(self.weights.values())).dtype
        self.loss_curve: list[float] = []
        # The log losses apply a last softmax or sigmoid themselves.
        self._trained = list(layers)
        field = "name" if hasattr(layers[-1], "name") else "activation"
        last = getattr(layers[-1], field, None)
        if loss == "log_loss" and last == "sigmoid":
            self.loss = "binary_log_loss"
        if last is not None and last == _LINKS.get(self.loss):
            self._trained[-1] = replace(layers[-1], **{field: "identity"})

    def forward(self, X: np.ndarray) -> np.ndarray:
        batches = (X[at : at + _PREDICTION_BATCH] for at in range(0, len(X), _PREDICTION_BATCH))
        return np.concatenate([self._run(self.layers, batch, False, 0)[0] for batch in batches])

    def loss_and_gradients(
        self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None, step: int = 0
    ) -> tuple[float, dict[str, np.ndarray]]:
        z, tape = self._run(self._trained, X, True, step)
        terms, g = terms_and_gradient(self.loss, z, y)
        share = np.ones(len(X)) if sample_weight is None else sample_weight
        share = (share / share.sum()).astype(self.dtype).reshape(-1, *[1] * (z.ndim - 1))
        g = g * share
        gradients: dict[str, np.ndarray] = {}
        for position, site, backward in reversed(tape):
            g = backward(g)
            gradients |= {f"{position}.{name}": value for name, value in site.gradients.items()}
            if site.first:
                break
        return float((terms * share).sum()), gradients

    def fit(
        self, X: np.ndarray, y: np.ndarray, optimizer: Any, epochs: int, batch_size: int
    ) -> Self:
        descent = Descent(optimizer, self.weights)
        for _ in range(epochs):
            key = streams.draw(streams.draw(self.key, _SHUFFLE_STREAM), descent.steps)
            order, total = streams.shuffled(np.arange(len(X)), int(key)), 0.0
            for start in range(0, len(X), batch_size):
                rows = order[start : start + batch_size]
                loss, gradients = self.loss_and_gradients(X[rows], y[rows], step=descent.steps)
                descent.step(gradients)
                total += loss * len(rows)
            self.loss_curve.append(total / len(X))
        return self

    def _run(
        self, layers: Sequence[Any], x: np.ndarray, training: bool, step: int
    ) -> tuple[np.ndarray, list[tuple[int, Site, Callable]]]:
        """The output, and the tape of what the backward pass must undo."""
        keys = streams.draw(streams.draw(self.key, _NOISE_STREAM), step)
        keys = streams.draw(keys, np.arange(len(layers)))
        x, tape, first = x.astype(self.dtype, copy=False), [], True
        for position, layer in enumerate(layers):
            prefix = f"{position}."
            own = {
                n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)
            }
            site = Site(own, {}, training, keys[position], first and bool(own))
            x, backward = _LAYERS[type(layer).__name__](layer, site, x)
            tape.append((position, site, backward))
            first = first and not own
        return x, tape
