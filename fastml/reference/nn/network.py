"""Backpropagation and minibatch training on a chain of layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastml.reference import streams
from fastml.reference.nn import convolution, decoder, layers, recurrent
from fastml.reference.nn.layers import Site
from fastml.reference.nn.losses import terms_and_gradient
from fastml.reference.nn.optimizers import Descent

Arrays = dict[str, np.ndarray]
# An array, or a list of sequences, or for a network with a decoder of (source, prompt) pairs.
Samples = np.ndarray | list

_LAYERS = layers.LAYERS | convolution.LAYERS | recurrent.LAYERS | decoder.LAYERS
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

    def forward(self, X: Samples) -> Any:
        """For a list of sequences, an output at every step comes as a list."""
        parts: list[np.ndarray] = []
        for at in range(0, len(X), _PREDICTION_BATCH):
            z, lengths, _ = self._run(self.layers, X[at : at + _PREDICTION_BATCH], False, 0)
            parts += [z] if lengths is None else np.split(z, np.cumsum(lengths)[:-1])
        return np.concatenate(parts) if lengths is None else parts

    def loss_and_gradients(
        self, X: Samples, y: Samples, sample_weight: np.ndarray | None = None, step: int = 0
    ) -> tuple[float, Arrays]:
        return self._backpropagate(X, y, sample_weight, step)[:2]

    def differentiate(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The output, and a function from any loss's gradient there to `Descent.step`'s input."""
        z, _, tape = self._run(self._trained, X, True, 0)
        return z, lambda g: _unwind(tape, g.astype(self.dtype))

    def fit(self, X: Samples, y: Samples, optimizer: Any, epochs: int, batch_size: int) -> Self:
        descent = Descent(optimizer, self.weights)
        for _ in range(epochs):
            key = streams.draw(streams.draw(self.key, _SHUFFLE_STREAM), descent.steps)
            order, total = streams.shuffled(np.arange(len(X)), int(key)), 0.0
            for start in range(0, len(X), batch_size):
                rows = order[start : start + batch_size]
                batch = _take(X, rows), _take(y, rows)
                loss, gradients, used = self._backpropagate(*batch, None, descent.steps)
                descent.step(gradients, used)
                total += loss * len(rows)
            self.loss_curve.append(total / len(X))
        return self

    def _backpropagate(
        self, X: Samples, y: Samples, sample_weight: np.ndarray | None, step: int
    ) -> tuple[float, Arrays, Arrays]:
        """The loss, its gradients, and the rows that it used of each table."""
        z, lengths, tape = self._run(self._trained, X, True, step)
        share = np.ones(len(X)) if sample_weight is None else sample_weight
        share = (share / share.sum()).astype(self.dtype).reshape(-1, *[1] * (z.ndim - 1))
        if lengths is not None:
            y, share = np.concatenate(y), np.repeat(share, lengths, axis=0)
        terms, g = terms_and_gradient(self.loss, z, np.asarray(y))
        return float((terms * share).sum()), *_unwind(tape, g * share)

    def _run(
        self, layers: Sequence[Any], X: Samples, training: bool, step: int
    ) -> tuple[np.ndarray, np.ndarray | None, list[tuple[int, Site, Callable]]]:
        """The output, its lengths if it is ragged, and the tape of what must be undone."""
        keys = streams.draw(streams.draw(self.key, _NOISE_STREAM), step)
        keys = streams.draw(keys, np.arange(len(layers)))
        x, lengths, prompts = _joined(X)
        x, tape, first = x.astype(self.dtype, copy=False), [], True
        decoding: tuple[Any, Any] = prompts, []
        for position, layer in enumerate(layers):
            prefix = f"{position}."
            own = {
                n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)
            }
            site = Site(
                own, {}, training, step, keys[position], first and bool(own), {}, lengths, *decoding
            )
            x, backward = _LAYERS[type(layer).__name__](layer, site, x)
            tape.append((position, site, backward))
            first, lengths = first and not own, recurrent.lengths_after(layer, site)
        return x, lengths, tape


def _unwind(tape: list[tuple[int, Site, Callable]], g: np.ndarray) -> tuple[Arrays, Arrays]:
    gradients: Arrays = {}
    used: Arrays = {}
    for position, site, backward in reversed(tape):
        g = backward(g)
        gradients |= {f"{position}.{name}": value for name, value in site.gradients.items()}
        used |= {f"{position}.{name}": rows for name, rows in site.used.items()}
        if site.first:
            break
    return gradients, used


def _take(X: Samples, rows: np.ndarray) -> Samples:
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]


def _joined(X: Samples) -> tuple[np.ndarray, np.ndarray | None, list[np.ndarray]]:
    """A batch as one array, with the lengths of a list's sequences and any prompts."""
    if not isinstance(X, list):
        return X, None, []
    prompts = []
    if isinstance(X[0], tuple):
        X, prompts = [source for source, _ in X], [prompt for _, prompt in X]
    return np.concatenate(X), np.array([len(sequence) for sequence in X]), prompts
