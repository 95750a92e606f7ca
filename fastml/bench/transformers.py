"""Workloads of transformers."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastml import nn
from fastml.bench import corpora
from fastml.bench.inputs import Source, Split
from fastml.bench.limits import Limit, bandwidth, fma_peak
from fastml.bench.networks import LargeTraining, NetworkWorkload
from fastml.bench.published import download_failure
from fastml.bench.race import Contender
from fastml.bench.workload import Workload, engines
from fastml.reference.nn.network import Network as Reference
from fastml.sequence import LanguageModel, SequenceTagger, TextEncoder

TOKENS = 65  # the characters of tiny Shakespeare
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Windows:
    """Windows of a text's characters as numbers, each with the characters that follow them."""

    rows: int
    steps: int

    def __call__(self, source: Source) -> Split:
        rows = max(round(self.rows * source.fraction), 2)
        size = rows * self.steps + 1
        if source.real:
            codes = np.unique(list(corpora.shakespeare()), return_inverse=True)[1][:size]
        else:
            codes = np.cumsum(np.random.default_rng(0).geometric(0.3, size)) % TOKENS
        codes[1 : TOKENS + 1] = np.arange(TOKENS)  # so that every one is a target
        X, y = codes[:-1].reshape(rows, -1), codes[1:].reshape(rows, -1)
        return Split(X, y, X[:1], y[:1])


@dataclass(frozen=True)
class Texts:
    """Short messages."""

    rows: int

    def __call__(self, source: Source) -> list[str]:
        rows = max(round(self.rows * source.fraction), 4)
        if source.real:
            return corpora.messages()[:rows]
        return [" ".join(words) for words in corpora.generated_sentences(rows)[0]]


def gpt(width: int, heads: int, blocks: int, steps: int) -> list[nn.Layer]:
    start = nn.Embedding(TOKENS, width), nn.PositionEmbedding(steps)
    return [*start, *[nn.TransformerBlock(heads, causal=True)] * blocks, nn.LayerNorm()]


@dataclass(frozen=True)
class NextToken(LargeTraining):
    """Judged by its mean loss for a token."""

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        settings = self._settings(self.epochs, self.batch_size, n_jobs)
        return Contender(
            lambda: SequenceTagger(self.hidden, **settings).fit(data.X, data.y),
            lambda model: model.loss_ / data.X.shape[1],
        )

    def limit(self, data: Split) -> Limit:
        """Of the dense layers alone."""
        return fma_peak(3 * sum(self._products(data, (1,))[2:]) * data.X.size * self.epochs)


@dataclass(frozen=True)
class Sampling(NetworkWorkload):
    """The `batch_size` likeliest tokens, one after the other. The window slides many times."""

    measure: ClassVar[str] = "agreement"

    with_reference: bool = field(default=False, kw_only=True)

    def fitted(self, data: Split, n_jobs: int | None = None) -> LanguageModel:
        return LanguageModel(self.hidden, **self._settings(1, 12, n_jobs)).fit(data.y.ravel())

    def agreeing(self, sample: Any, model: LanguageModel) -> Contender:
        expected = model.sample(self.batch_size, temperature=0)
        return Contender(sample, lambda tokens: float(np.mean(tokens == expected)))

    def ours(self, data: Split, n_jobs: int | None) -> Contender:
        model = self.fitted(data, n_jobs)
        return self.agreeing(lambda: model.sample(self.batch_size, temperature=0), model)

    def reference(self, data: Split) -> Contender:
        model, length = self.fitted(data), data.X.shape[1]
        twin = Reference(model.network_.layers, model.network_.get_weights())

        def sample() -> np.ndarray:
            window, tokens = [TOKENS], []
            for _ in range(self.batch_size):
                tokens.append(twin.forward([np.array(window)])[0][-1].argmax())
                window = [*window[length // 2 * (len(window) == length) :], tokens[-1]]
            return np.array(tokens)

        return self.agreeing(sample, model)

    def limit(self, data: Split) -> Limit:
        return bandwidth(2 * sum(self._products(data, (1,))[2:]), passes=self.batch_size)


class Encoded(NamedTuple):
    batches: list[list[str]]
    expected: np.ndarray

    def by(self, encode: Any) -> Contender:
        return Contender(
            lambda: [encode(batch) for batch in self.batches],
            lambda vectors: float(np.einsum("ij,ij->i", np.vstack(vectors), self.expected).min()),
        )


@dataclass(frozen=True)
class Encoding(Workload):
    """Turns texts into vectors, `batch_size` a call. That includes cutting them into tokens."""

    measure: ClassVar[str] = "least cosine"

    batch_size: int
    dtype: str = field(default="float32", kw_only=True)
    spread: float = field(default=1e-4, kw_only=True)
    with_reference: bool = field(default=False, kw_only=True)

    def obstacle(self) -> str | None:
        return download_failure(MINILM)

    def task(self, texts: list[str], encoder: TextEncoder) -> Encoded:
        starts = range(0, len(texts), self.batch_size)
        return Encoded([texts[i : i + self.batch_size] for i in starts], encoder.transform(texts))

    def ours(self, data: list[str], n_jobs: int | None) -> Contender:
        encoder = TextEncoder(MINILM, dtype=self.dtype, n_jobs=n_jobs).fit()
        return self.task(data, TextEncoder(MINILM).fit()).by(encoder.transform)

    def reference(self, data: list[str]) -> Contender:
        encoder = TextEncoder(MINILM).fit()
        twin = Reference(encoder.network_.layers, encoder.network_.get_weights())

        def encode(texts: list[str]) -> np.ndarray:
            means = np.array([steps.mean(0) for steps in twin.forward(encoder.tokenize(texts))])
            return means / np.linalg.norm(means, axis=1, keepdims=True)

        return self.task(data, encoder).by(encode)

    def limit(self, data: list[str]) -> Limit:
        encoder = TextEncoder(MINILM).fit()
        steps = sum(map(len, encoder.tokenize(data)))
        return fma_peak(2 * encoder.network_._graph.weight_count * steps)


GPT = gpt(128, 4, 4, 64)

WORKLOADS = [
    NextToken("gpt", Windows(480, 64), GPT, 12, targets={"pytorch": 1.7}),
    NextToken("gpt_odd", Windows(490, 51), gpt(90, 3, 3, 51), 7, targets={"pytorch": 1.4}),
    NextToken("gpt_long", Windows(16, 1024), gpt(128, 4, 4, 1024), 2, targets={"pytorch": 1.4}),
    Sampling("gpt_sample", Windows(240, 64), GPT, 500, targets={"pytorch": 5}),
    Encoding("minilm", Texts(320), 320, targets=engines(1.3)),
    Encoding("minilm_one", Texts(100), 1, targets=engines(1.5)),
]

DEMOS: list = []
