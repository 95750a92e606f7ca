"""Runs a network with a decoder one output step at a time."""

from functools import partial

import numpy as np
from scipy.special import log_softmax

from fastml.kernels import compiled
from fastml.nn import Network
from fastml.nn._data import engine_inputs
from fastml.nn._prediction import Predictor
from fastml.nn._sequences import Sequences
from fastml.nn.layers.decoder import Attention, Prompt
from fastml.sequence._beam import beam_search

_VALUES_AT_ONCE = 1 << 20  # in the scores, states and memory of the sources searched together


class Decoder:
    """The network cut at its `Prompt` and its `Attention`, whose work is done between the parts."""

    def __init__(self, network: Network, n_jobs: int | None) -> None:
        kinds = [type(layer) for layer in network.layers]
        prompt = kinds.index(Prompt)
        attention = kinds.index(Attention) if Attention in kinds else None
        self._encoder = network._part(0, prompt)
        self._decoder = network._part(prompt + 1, attention, logits=attention is None)
        self._head = None if attention is None else network._part(attention + 1, None, logits=True)
        self._table = network._weights[f"{prompt}.weight"]
        self._dtype, self._n_jobs = network._real, n_jobs

    def search(self, sources: Sequences, width: int, limit: int) -> list[np.ndarray]:
        """The codes of each source's output, by `beam_search`."""
        (tokens, units), state = self._table.shape, self._decoder.graph.state_size
        values = np.cumsum(width * (tokens + state) + units * sources.lengths)
        starts = np.flatnonzero(np.diff(values // _VALUES_AT_ONCE)) + 1
        outputs = []
        for rows in np.split(np.arange(len(values)), starts):
            stepwise = self._encoder.graph.stepwise
            lengths = sources.lengths[rows] if stepwise else np.ones(len(rows))
            memory = Sequences.of(_padded(self._encoder(sources, self._n_jobs, rows)), lengths)
            means = np.add.reduceat(memory.values[:, :units], memory.firsts) / lengths[:, None]
            advance = partial(self._advance, memory, means.astype(self._dtype))
            first = np.zeros(state, self._dtype)
            outputs += beam_search(advance, len(rows), first, tokens - 1, width, limit)
        return outputs

    def _advance(
        self,
        memory: Sequences,
        means: np.ndarray,
        rows: np.ndarray,
        tokens: np.ndarray,
        states: np.ndarray,
    ) -> np.ndarray:
        x = self._step(self._decoder, means[rows] + self._table[tokens], states)
        if self._head:
            queries, units = _padded(x), x.shape[1]
            attend = compiled.load("engine", self._dtype).attend
            attend(queries, memory.values, units, memory.firsts[rows], memory.lengths[rows])
            x = self._step(self._head, queries[:, :units].copy(), None)
        return log_softmax(x, axis=1)

    def _step(self, part: Predictor, x: np.ndarray, states: np.ndarray | None) -> np.ndarray:
        out = np.empty((len(x), part.graph.output_shape[-1]), self._dtype)
        inputs = engine_inputs(Sequences.of(x, np.ones(len(x))), self._dtype)
        part.fill(out, inputs, len(x), self._n_jobs, state=states)
        return out


def _padded(x: np.ndarray) -> np.ndarray:
    return np.pad(x, [(0, 0), (0, -x.shape[1] % 16)])
