"""An encoder and a decoder, from one sequence of tokens to another."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.stopping import has_validation_rows
from fastml._fitting.targets import check_sample_weight
from fastml._storage import optional, private
from fastml.nn import (
    LSTM,
    Adam,
    Bidirectional,
    Dense,
    Embedding,
    InverseScaling,
    Layer,
    Network,
    Optimizer,
)
from fastml.nn._admission import require_positions
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import Callback
from fastml.nn._optimized import Optimized
from fastml.nn._sequences import Sequences
from fastml.nn.graph.builder import build
from fastml.nn.graph.layer import walk
from fastml.nn.graph.shapes import STEPS, Shape
from fastml.nn.layers.attention import PositionEmbedding, SelfAttention, TransformerBlock
from fastml.nn.layers.decoder import Attention, Prompt
from fastml.nn.layers.pooling import GlobalPooling
from fastml.sequence._decoding import Decoder
from fastml.sequence._layers import at_every_step, declared_by, embedded
from fastml.sequence._vocabulary import VOCABULARY, Vocabulary, listed


@atomic_reads
class Seq2Seq(Optimized):
    """Translates: the encoder reads a source, and the decoder writes its output token by token.

    X and y are lists of texts, whose tokens are their characters, or of token lists.

    Parameters
    ----------
    encoder : list of layers, default=None
        None is `[Bidirectional(LSTM(64))]`.
    decoder : list of layers, default=None
        None is `[LSTM(128)]`. Each step reads the token before, and the encoder's mean output.
    attention : bool, default=True
        Let each output look at the source's steps, at a cost of the product of the two lengths.
        Without it, the decoder gets only the last state of an encoder that ends in one.
    embedding_size : int, default=32
        Of the source's tokens, unless `encoder` begins with an `Embedding`.
    beam_width : int, default=1
        How many hypotheses the search keeps; 1 is greedy.
    max_length : int or None, default=None
        Outputs are cut here. None is twice the longest target seen.
    optimizer : optimiser, default=None
        None is `Adam(5e-3, clip_norm=5, schedule=InverseScaling(0.5, 200))`.

    The other parameters are those of `NetClassifier`.

    Attributes
    ----------
    source_vocabulary_, target_vocabulary_ : list
    network_, loss_curve_, validation_loss_curve_, loss_, n_iter_
    """

    _parameter_constraints: ClassVar[dict] = {
        **Optimized._parameter_constraints,
        "encoder": [list, tuple, None],
        "decoder": [list, tuple, None],
        "attention": ["boolean"],
        "embedding_size": [Interval(Integral, 1, None, closed="left")],
        "beam_width": [Interval(Integral, 1, None, closed="left")],
        "max_length": [Interval(Integral, 1, None, closed="left"), None],
    }
    _default_optimizer = Adam(5e-3, clip_norm=5, schedule=InverseScaling(0.5, 200))
    _stores = (
        *optional("source_vocabulary_ target_vocabulary_"),
        private("source tokens", "_source", VOCABULARY),
        private("target tokens", "_target", VOCABULARY),
        private("longest target", "_longest"),
    )

    def __init__(
        self,
        encoder: Sequence[Layer] | None = None,
        decoder: Sequence[Layer] | None = None,
        *,
        attention: bool = True,
        embedding_size: int = 32,
        beam_width: int = 1,
        max_length: int | None = None,
        optimizer: Optimizer | None = None,
        epochs: int = 30,
        batch_size: int = 32,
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
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train for `epochs`, or until the loss on `X_val` and `y_val` stops falling."""
        return self._fit(X, y, sample_weight, X_val, y_val, False, callback)

    @atomic_fit
    def partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """One more epoch on these pairs. The first call fixes the vocabularies."""
        return self._fit(X, y, sample_weight, None, None, incremental=True)

    def predict(
        self, X: Any, *, beam_width: int | None = None, max_length: int | None = None
    ) -> list:
        """Each source's likeliest output, in the form of the targets. None is the model's value."""
        network = self._network()
        width = self.beam_width if beam_width is None else beam_width
        limit = (self.max_length or 2 * self._longest) if max_length is None else max_length
        check_scalar(width, "beam_width", Integral, min_val=1)
        check_scalar(limit, "max_length", Integral, min_val=1)
        sources = self._source.encode(listed(X, "X"), "X")
        require_positions(sources, network._graph, "X")
        outputs = Decoder(network, self.n_jobs).search(sources, width, limit)
        return [self._target.decode(codes) for codes in outputs]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of the outputs that are exactly right."""
        X, y = _pairs(X, y)
        exact = [list(ours) == list(true) for ours, true in zip(self.predict(X), y, strict=True)]
        return float(np.average(exact, weights=check_sample_weight(sample_weight, len(y))))

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        incremental: bool,
        callback: Any = None,
    ) -> Self:
        (X, y), dtype = _pairs(X, y), network_dtype(self.dtype)
        if self._starts_afresh(incremental):
            self._source = Vocabulary.of(X, "X", declared_by(self.encoder, X))
            self._target, self._longest = Vocabulary.of(y, "y"), 0
            self.source_vocabulary_ = list(self._source.tokens)
            self.target_vocabulary_ = list(self._target.tokens)
            network = self._new_network((None,))
        else:
            network = self._resumed(dtype)
        self._longest = max(self._longest, *map(len, y))
        weights = check_sample_weight(sample_weight, len(y))
        examples, held_out = self._examples(X, y)._replace(sample_weight=weights), None
        require_positions(examples.X, network._graph, "X")
        if has_validation_rows(X_val, y_val):
            held_out = self._examples(*_pairs(X_val, y_val, "_val"), "_val")
            require_positions(held_out.X, network._graph, "X_val")
        return self._learn(network, examples, held_out, incremental, callback)

    def _network(self) -> Network:
        """The kernels index its tables and its outputs by the vocabularies' codes."""
        network = super()._network()
        graph, sources, targets = network._graph, self._source.marker, self._target.marker
        if not graph.prompted or (graph.vocabulary, graph.output_shape[-1]) != (
            sources,
            targets + 1,
        ):
            raise ValueError(
                f"network_ does not translate {sources} tokens into {targets}; fit again."
            )
        return network

    def _examples(self, X: list, y: list, suffix: str = "") -> Examples:
        """The decoder reads the marker and the target, and must write the target and the marker."""
        sources, codes = self._source.encode(X, f"X{suffix}"), self._target.encode(y, f"y{suffix}")
        read = np.insert(codes.values, codes.firsts, self._target.marker)
        prompts = Sequences.of(read, codes.lengths + 1)
        return Examples.of(sources._replace(prompts=prompts), np.roll(read, -1).astype(np.int64))

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        encoder = [Bidirectional(LSTM(64))] if self.encoder is None else self.encoder
        decoder = at_every_step([LSTM(128)] if self.decoder is None else self.decoder)
        for layer in walk(decoder):
            if isinstance(layer, Embedding | Bidirectional | GlobalPooling):
                raise ValueError(
                    f"The decoder cannot have {layer}: it embeds its own tokens, and writes them "
                    "one at a time."
                )
            if isinstance(layer, PositionEmbedding | SelfAttention | TransformerBlock):
                raise ValueError(
                    f"The decoder cannot have {layer}: its search keeps only a recurrent state. "
                    "Such layers can be in the encoder."
                )
        encoder = embedded(encoder, self._source.tokens, self.embedding_size)
        if self.attention:
            encoder = at_every_step(encoder)
            decoder += (Dense(build(encoder, (STEPS,)).output_shape[-1]), Attention())
        return (*encoder, Prompt(self._target.marker + 1), *decoder, self._head()[0])

    def _head(self) -> tuple[Layer, str]:
        return Dense(self._target.marker + 1, "softmax"), "log_loss"


def _pairs(X: Any, y: Any, suffix: str = "") -> tuple[list, list]:
    X, y = listed(X, f"X{suffix}"), listed(y, f"y{suffix}")
    if len(X) != len(y):
        raise ValueError(f"X{suffix} has {len(X)} sequences, but y{suffix} has {len(y)}.")
    return X, y
