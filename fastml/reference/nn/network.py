"""Backpropagation and minibatch training on a list of layers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.containers import chain, lengths_after
from fastml.reference.nn.layers import Site
from fastml.reference.nn.losses import terms_and_gradient
from fastml.reference.nn.optimizers import Descent

Arrays = dict[str, np.ndarray]
# An array, or a list of sequences, or for a network with a decoder of (source, prompt) pairs.
Samples = np.ndarray | list

_LINKS = {"log_loss": "softmax", "binary_log_loss": "sigmoid"}
_NOISE_STREAM, _SHUFFLE_STREAM = 0, 1
_PREDICTION_BATCH = 256


class Network:
    """The twin of `fastml.nn.Network`: given its layers, weights and key, it takes its steps."""

    def __init__(
        self,
        layers: Sequence[Any],
        weights: Mapping[str, np.ndarray],
        loss: Any = "log_loss",
        key: int = 0,
        label_smoothing: float = 0.0,
    ) -> None:
        self.layers, self.loss, self.key = list(layers), loss, key
        self.weights = {name: array.copy() for name, array in weights.items()}
        self.dtype = next((array.dtype for array in weights.values()), np.dtype(float))
        self.label_smoothing = label_smoothing
        self.loss_curve: list[float] = []
        last = getattr(layers[-1], "name", getattr(layers[-1], "activation", None))
        if loss == "log_loss" and last == "sigmoid":
            self.loss = "binary_log_loss"
        self._link = _LINKS.get(self.loss)  # the log losses apply a softmax or sigmoid themselves

    def forward(self, X: Samples) -> Any:
        """For a list of sequences, an output at every step comes as a list."""
        parts: list[np.ndarray] = []
        for at in range(0, len(X), _PREDICTION_BATCH):
            z, lengths, _ = self._run(X[at : at + _PREDICTION_BATCH], training=False)
            parts += [z] if lengths is None else np.split(z, np.cumsum(lengths)[:-1])
        return np.concatenate(parts) if lengths is None else parts

    def loss_and_gradients(
        self, X: Samples, y: Samples, sample_weight: np.ndarray | None = None, step: int = 0
    ) -> tuple[float, Arrays]:
        return self._backpropagate(X, y, sample_weight, step)[:2]

    def differentiate(self, X: np.ndarray) -> tuple[np.ndarray, Callable]:
        """The output, and a function from any loss's gradient there to `Descent.step`'s input."""
        z, _, undo = self._run(X, training=True)
        return z, lambda g: undo(g.astype(self.dtype))[1:]

    def backward(self, X: Samples, output_gradient: Samples) -> tuple[np.ndarray, Arrays]:
        """The gradients of the input, with any sequences end to end, and of the weights."""
        return self._run(X, training=False)[2](_joined(output_gradient)[0])[:2]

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
        z, lengths, undo = self._run(X, training=True, step=step)
        share = np.ones(len(X)) if sample_weight is None else sample_weight
        share = (share / share.sum()).astype(self.dtype).reshape(-1, *[1] * (z.ndim - 1))
        if lengths is not None:
            y, share = np.concatenate(y), np.repeat(share, lengths, axis=0)
        terms, g = terms_and_gradient(self.loss, z, np.asarray(y), self.label_smoothing)
        _, gradients, used = undo(g * share)
        return float((terms * share).sum()), gradients, used

    def _run(
        self, X: Samples, training: bool, step: int = 0
    ) -> tuple[np.ndarray, np.ndarray | None, Callable]:
        """The output, its lengths if it is ragged, and the backward pass.

        That gives the gradients of the input and of the weights, and the rows used of each table.
        """
        x, lengths, prompts = _joined(X)
        site = Site(
            weights=self.weights,
            gradients={},
            training=training,
            step=step,
            step_key=streams.draw(streams.draw(self.key, _NOISE_STREAM), step),
            path="",
            first=training,
            used={},
            lengths=lengths,
            prompts=prompts,
            memories=[],
            link=self._link if training else None,
        )
        z, undo = chain(self.layers, site, x.astype(self.dtype, copy=False))
        return z, lengths_after(self.layers, site), lambda g: (undo(g), site.gradients, site.used)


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
