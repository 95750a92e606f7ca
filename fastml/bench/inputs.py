"""Descriptions of a workload's data, which load at any size, from real or generated samples."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from fastml.bench.corpora import generated_sentences, messages, spam, tagged_sentences
from fastml.bench.data import fashion_mnist, generated_images, sparse_rows

TEST_ROWS = 5000  # an accuracy on this many has a standard error below 0.007
_MIN_ROWS = 1000  # shrinking further would leave a model too little to learn from


class Source(NamedTuple):
    """Whether images and text are real or generated, and the fraction of the rows to load."""

    real: bool = False
    fraction: float = 1

    def rows(self, full: int) -> int:
        return max(round(full * self.fraction), min(full, _MIN_ROWS))


class Split(NamedTuple):
    """Float32 samples with labels counted from 0, to train on and to test on."""

    X: Any
    y: Any
    X_test: Any
    y_test: np.ndarray

    @classmethod
    def at(cls, rows: int, X: Any, y: Any) -> "Split":
        return cls(X[:rows], y[:rows], X[rows:], y[rows:])

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    @property
    def sample_shape(self) -> tuple[Any, ...]:
        return self.X.shape[1:]

    def reshape(self, shape: tuple[int, ...]) -> "Split":
        return self._replace(X=self.X.reshape(-1, *shape), X_test=self.X_test.reshape(-1, *shape))

    def accuracy(self, predicted: Any) -> float:
        return float(np.mean(np.asarray(predicted) == self.y_test))


class TaggedSplit(Split):
    """Lists of sequences of tokens, and of their tags. `y_test` holds its tags end to end."""

    @property
    def classes(self) -> int:
        return int(np.concatenate(self.y).max()) + 1

    @property
    def sample_shape(self) -> tuple[Any, ...]:
        return (None,)


@dataclass(frozen=True)
class Images:
    """Ten classes of images of 784 pixels, each folded into `shape`."""

    rows: int
    shape: tuple[int, ...] = (784,)

    def __call__(self, source: Source) -> Split:
        rows = source.rows(self.rows)
        if not source.real:
            return Split.at(rows, *generated_images(rows + TEST_ROWS)).reshape(self.shape)
        (X, y), (X_test, y_test) = fashion_mnist("train"), fashion_mnist("test")
        return Split(X[:rows], y[:rows], X_test, y_test).reshape(self.shape)


@dataclass(frozen=True)
class ColourImages:
    """Those images as 32 x 32 x 3: padded with black, and shifted by a pixel in each channel."""

    rows: int

    def __call__(self, source: Source) -> Split:
        def coloured(grey: np.ndarray) -> np.ndarray:
            return np.stack([np.pad(grey, [(0, 0), (2, 2), (k, 4 - k)]) for k in (1, 2, 3)], -1)

        data = Images(self.rows, (28, 28))(source)
        return data._replace(X=coloured(data.X), X_test=coloured(data.X_test))


@dataclass(frozen=True)
class LargeImages:
    """The colour images at 224 x 224, from 0 to 255. Few are kept to test on."""

    rows: int

    def __call__(self, source: Source) -> Split:
        def enlarged(small: np.ndarray) -> np.ndarray:
            return (255 * small).repeat(7, axis=1).repeat(7, axis=2)

        X, y, X_test, y_test = ColourImages(self.rows)(source)
        return Split(enlarged(X), y, enlarged(X_test[:16]), y_test[:16])


@dataclass(frozen=True)
class Components:
    """The first `count` whitened principal components of those images."""

    rows: int
    count: int

    def __call__(self, source: Source) -> Split:
        X, y, X_test, y_test = Images(self.rows)(source)
        pca = PCA(self.count, whiten=True, svd_solver="covariance_eigh").fit(X)
        return Split(pca.transform(X), y, pca.transform(X_test), y_test)


@dataclass(frozen=True)
class SparseRows:
    """Two classes of rows with 60 entries in 100,000 columns. Always generated."""

    rows: int

    def __call__(self, source: Source) -> Split:
        rows = source.rows(self.rows)
        return Split.at(rows, *sparse_rows(rows + TEST_ROWS))


@dataclass(frozen=True)
class Noise:
    """Independent normal values with no labels: a flat spectrum. Always generated."""

    rows: int
    columns: int
    test_rows: int = 0

    def __call__(self, source: Source) -> Split:
        rows = source.rows(self.rows)
        X = np.random.default_rng(0).standard_normal((rows + self.test_rows, self.columns), "f4")
        return Split.at(rows, X, np.zeros(len(X), int))


class MessageWeights:
    """The float64 TF-IDF weights of 5,574 short messages, with no labels."""

    def __call__(self, source: Source) -> Split:
        if source.real:
            X = sp.csr_array(TfidfVectorizer().fit_transform(messages()))
        else:
            words = np.random.default_rng(0).zipf(1.2, (5574, 15)) % 20_000
            X = sp.csr_array(TfidfVectorizer(analyzer=list).fit_transform(words))
        return Split.at(rows := source.rows(X.shape[0]), X[:rows], np.zeros(rows, int))


@dataclass(frozen=True)
class Correlated:
    """Float64 columns, each correlated 0.8 with the last, of which 50 decide a real y or counts."""

    rows: int
    columns: int
    counts: bool = False

    def __call__(self, source: Source) -> Split:
        rng, rows = np.random.default_rng(0), source.rows(self.rows)
        X = lfilter([0.6], [1, -0.8], rng.standard_normal((rows, self.columns)))
        scores = X[:, rng.choice(self.columns, 50, replace=False)] @ rng.normal(size=50)
        scores /= scores.std()
        y = rng.poisson(np.exp(scores / 2)) if self.counts else rng.normal(scores, 0.5)
        return Split.at(rows, X, y.astype(float))


@dataclass(frozen=True)
class WordWeights:
    """TF-IDF of the words and pairs of words in short texts, in two classes."""

    def __call__(self, source: Source) -> Split:
        if source.real:
            texts, y = messages(), np.array(spam(), int)
        else:
            sentences, tags = generated_sentences(5000)
            texts, y = list(map(" ".join, sentences)), np.array(["0" in own for own in tags], int)
        X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)
        return Split.at(source.rows(4500), X, y)


@dataclass(frozen=True)
class Digits:
    """scikit-learn's bundled digits of 64 pixels in [0, 1], each folded into `shape`."""

    shape: tuple[int, ...] = (64,)

    def __call__(self, source: Source) -> Split:
        X, y = load_digits(return_X_y=True)
        pixels = X.astype(np.float32) / 16
        X, X_test, y, y_test = train_test_split(pixels, y, random_state=0, stratify=y)
        return Split(X, y, X_test, y_test).reshape(self.shape)


@dataclass(frozen=True)
class Sentences:
    """Tagged sentences as tokens. All but the commonest training words share the token 0."""

    vocabulary: int

    def __call__(self, source: Source) -> Split:
        if source.real:
            (X, y), (X_test, y_test) = tagged_sentences("dev"), tagged_sentences("test")
        else:
            X, y = generated_sentences(2500)
            X, y, X_test, y_test = X[:2000], y[:2000], X[2000:], y[2000:]
        rows = source.rows(len(X))
        X, y = X[:rows], y[:rows]
        commonest = Counter(chain(*X)).most_common(self.vocabulary - 1)
        tokens = {word: token for token, (word, _) in enumerate(commonest, 1)}
        codes = {tag: code for code, tag in enumerate(sorted(set(chain(*y))))}

        def encoded(sentences: list[list[str]], table: dict[str, int], other: int) -> list:
            return [np.array([table.get(item, other) for item in items]) for items in sentences]

        X, X_test = encoded(X, tokens, 0), encoded(X_test, tokens, 0)
        y, y_test = encoded(y, codes, -1), encoded(y_test, codes, -1)
        return TaggedSplit(X, y, X_test, np.concatenate(y_test))
