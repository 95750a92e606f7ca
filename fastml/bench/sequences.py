"""Workloads of recurrent networks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import nn
from fastml.bench.inputs import Digits, Images, Sentences, Split
from fastml.bench.limits import Limit, fma_peak
from fastml.bench.networks import Inference, Training, times
from fastml.bench.race import Contender
from fastml.reference.nn import recurrent
from fastml.sequence import SequenceTagger

ROWS = (28, 28)  # an image, read as a sequence of its rows
VOCABULARY = 2000  # about the number of words that the training sentences have more than once


@dataclass(frozen=True)
class Recurrence(Training):
    """One label for each sequence, from layers of which the first is recurrent."""

    def limit(self, data: Split) -> Limit:
        # The first layer owes no gradient to its input, but it does to its state.
        first, *rest = self._products(data)
        cell: Any = self.hidden[0]
        of_state = cell._operations((data.sample_shape[0], 0))
        return fma_peak((2 * first + of_state + 3 * sum(rest)) * len(data.X) * self.epochs)


@dataclass(frozen=True)
class Tagging(Training):
    """A label for each token of sequences of different lengths."""

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        settings = self._settings(self.epochs, self.batch_size, n_jobs)
        return Contender(
            lambda: SequenceTagger(self.hidden, **settings).fit(data.X, data.y),
            lambda model: data.accuracy(np.concatenate(model.predict(data.X_test))),
        )

    def _labels(self, outputs: Any) -> np.ndarray:
        return np.concatenate(outputs).argmax(1)

    def limit(self, data: Split) -> Limit:
        _look_up, *products = self._products(data, (1,))
        return fma_peak(3 * sum(products) * sum(map(len, data.X)) * self.epochs)


@dataclass(frozen=True)
class Streaming(Inference):
    """Feeds `batch_size` sequences to one recurrent layer, with a call and a label a step."""

    def feeding(
        self, step: Callable, reset: Callable, data: Split, model: nn.NetClassifier
    ) -> Contender:
        """Scores the share of the sequences whose last label is the `model`'s."""
        X = data.X[: self.batch_size]
        sequences, expected = [list(sequence) for sequence in X], model.predict(X)

        def labels(sequence: list[np.ndarray]) -> list:
            reset()
            return [step(x) for x in sequence]

        return Contender(
            lambda: [labels(sequence)[-1] for sequence in sequences],
            lambda last: float(np.mean(np.array(last) == expected)),
        )

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = self.fitted(data, n_jobs)
        stream = model.stream()
        return self.feeding(stream.step, stream.reset, data, model)

    def reference(self, data: Split) -> Contender:
        model, (layer,) = self.fitted(data), self.hidden
        weights = {n.removeprefix("0."): w for n, w in model.network_.get_weights().items()}
        state = recurrent.first_state(layer, 1, data.X.dtype)
        output = state[0, : len(weights["state_weight"])]

        def step(x: np.ndarray) -> np.intp:
            a = x[None] @ weights["input_weight"] + weights["bias"]
            state[:] = recurrent.advance(layer, weights, a, state)[0]
            return (output @ weights["1.weight"] + weights["1.bias"]).argmax()

        return self.feeding(step, lambda: state.fill(0), data, model)

    def limit(self, data: Split) -> Limit:
        steps, features = data.sample_shape
        return fma_peak(sum(self._products(data, (1, features))) * steps * self.batch_size)


ODD = [nn.GRU(45, return_sequences=True), nn.LSTM(77)]
TAGGER = [nn.Embedding(VOCABULARY, 64), nn.Bidirectional(nn.LSTM(128, return_sequences=True))]

WORKLOADS = [
    Recurrence("rnn", Images(20_000, ROWS), [nn.RNN(128)], 64, targets=times(2), scaling=0.8),
    Recurrence("gru", Images(20_000, ROWS), [nn.GRU(128)], 64, targets=times(2), scaling=0.8),
    Recurrence("lstm", Images(20_000, ROWS), [nn.LSTM(128)], 64, targets=times(1.5), scaling=0.8),
    Recurrence(
        "lstm_wide",
        Images(20_000, ROWS),
        [nn.LSTM(128)],
        512,
        targets=times(1),
        with_reference=False,
    ),
    Recurrence("recurrent_odd", Images(3000, (16, 49)), ODD, 50, targets=times(1)),
    Recurrence("recurrent_batch_1", Images(500, ROWS), [nn.LSTM(64)], 1, targets=times(1)),
    Recurrence("recurrent_batch_7", Images(2000, ROWS), [nn.GRU(100)], 7, targets=times(1)),
    Recurrence("recurrent_batch_500", Images(5000, ROWS), [nn.LSTM(100)], 500, targets=times(1)),
    Tagging(
        "tagging",
        Sentences(VOCABULARY),
        TAGGER,
        32,
        epochs=3,
        optimizer=nn.Adam(learning_rate=1e-2),
        targets={"pytorch": 3},
    ),
    Streaming("stream_step", Images(1000, ROWS), [nn.LSTM(128)], 100, targets={"pytorch": 5}),
]

DEMOS = [
    Recurrence("LSTM", Digits((8, 8)), [nn.LSTM(64)], 32, epochs=10, optimizer=nn.Adam(1e-2)),
]
