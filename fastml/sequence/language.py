"""The probability of each token, given those before it."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._storage import optional, private
from fastml.nn import LSTM, Adam, Dense, Layer, Network, Optimizer
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import Callback
from fastml.nn._memory import Context
from fastml.nn._optimized import Optimized
from fastml.nn._sequences import Sequences
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.shapes import Shape
from fastml.nn.training.history import History
from fastml.nn.training.session import Session
from fastml.nn.training.trainer import TrainingSettings
from fastml.runtime import streams
from fastml.sequence import _pieces
from fastml.sequence._layers import at_every_step, declared_by, embedded
from fastml.sequence._sampling import Sampler, TokenStream
from fastml.sequence._vocabulary import VOCABULARY, Vocabulary, listed

_SCORING_WINDOW = 64  # bounds the memory of `perplexity`, and does not change its value


@atomic_reads
class LanguageModel(Optimized):
    """Predicts the next token. It embeds the tokens, runs `layers` and adds a softmax.

    X is a text, whose tokens are its characters; a list of texts; a list of token lists, such as
    `[text.split()]`; or one sequence of whole numbers.

    Parameters
    ----------
    layers : list of layers, default=None
        None is `[LSTM(128)]`. Recurrent layers always return every step.
    embedding_size : int, default=32
        Unless `layers` begins with an `Embedding`.
    vocabulary : iterable of tokens or None, default=None
        None is the tokens of the first X.
    optimizer : optimiser, default=None
        None is `Adam(5e-3)`.
    epochs, batch_size : int, default=10 and 32
    truncate : int or None, default=64
        The steps that a gradient reaches back. A recurrent state is carried through eight such
        windows. None trains on whole sequences. With a `PositionEmbedding`, the windows are its
        `max_length` instead.

    The other parameters are those of `NetClassifier`.

    Attributes
    ----------
    vocabulary_ : list
        The sorted tokens, which is the order of probabilities.
    loss_curve_, validation_loss_curve_ : list of float
        Each epoch's mean log loss for a token.
    network_, loss_, n_iter_
    """

    _parameter_constraints: ClassVar[dict] = {
        **Optimized._parameter_constraints,
        "layers": [list, tuple, None],
        "embedding_size": [Interval(Integral, 1, None, closed="left")],
        "vocabulary": [Iterable, None],
    }
    _default_optimizer = Adam(5e-3)
    _stores = (*optional("vocabulary_"), private("known tokens", "_tokens", VOCABULARY))

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        embedding_size: int = 32,
        vocabulary: Iterable | None = None,
        optimizer: Optimizer | None = None,
        epochs: int = 10,
        batch_size: int = 32,
        truncate: int | None = 64,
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
        self, X: Any, y: None = None, *, X_val: Any = None, callback: Callback | None = None
    ) -> Self:
        """Train for `epochs`, or until the loss on `X_val` stops falling."""
        return self._fit(X, X_val, False, callback)

    @atomic_fit
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """One more epoch on X. The first call fixes the vocabulary."""
        return self._fit(X, None, incremental=True)

    def perplexity(self, X: Any) -> float:
        """exp of the mean log loss of all tokens, each given what a stream sees before it."""
        with np.errstate(over="ignore"):
            return float(np.exp(-self.score(X)))

    def score(self, X: Any, y: None = None) -> float:
        """The mean log probability of a token."""
        network = self._network()
        codes, marker = self._tokens.encode(_texts(X, "X"), "X"), self._tokens.marker
        model = network._model(TrainingState())
        if context := self._context(network, codes):
            session = Session(model, self.batch_size, self.n_jobs)
            parts = _pieces.as_streamed(codes, marker, context)
            return -sum(n * session.mean_loss(part) for part, n in parts) / len(codes.values)
        examples = _pieces.examples_of(codes, marker, codes.lengths, _SCORING_WINDOW)
        slots = min(len(examples.rows), self.batch_size)
        return -Session(model, slots, self.n_jobs, truncate=_SCORING_WINDOW).mean_loss(examples)

    def stream(self, prompt: Any = ()) -> TokenStream:
        """A stream that has read `prompt`. Its `probabilities` are those of the next token."""
        network = self._network()
        return TokenStream(network, self._tokens, prompt, self._context(network))

    def sample(
        self,
        length: int = 100,
        prompt: Any = (),
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        stop: Any = None,
        random_state: Any = None,
    ) -> Any:
        """Draw `length` tokens to follow `prompt`, or fewer if `stop` comes first.

        The result has the form of the training sequences, and holds neither `prompt` nor `stop`.

        Parameters
        ----------
        temperature : float
            Log probabilities are divided by it; 0 takes the likeliest token.
        top_k : int or None
            Draw only from so many likeliest tokens.
        top_p : float or None
            Of those, draw only from the fewest likeliest that hold this share of the probability.
        stop : token, or sequence of tokens
            Such as "\\n\\n" for a model of characters. It must be drawn whole, after the prompt.
        """
        check_scalar(length, "length", Integral, min_val=0)
        check_scalar(temperature, "temperature", Real, min_val=0)
        if not math.isfinite(temperature):
            raise ValueError(f"temperature is {temperature}; it must be finite.")
        if top_k is not None:
            check_scalar(top_k, "top_k", Integral, min_val=1)
        if top_p is not None and not 0 < check_scalar(top_p, "top_p", Real) <= 1:
            raise ValueError(f"top_p is {top_p}; it must be above 0 and at most 1.")
        stream, rng = self.stream(prompt), np.random.default_rng(streams.key_from(random_state))
        ending = [] if stop is None else self._tokens.phrase(stop, "stop")
        sampler, codes = Sampler(temperature, top_k, top_p), []
        for _ in range(length):
            codes.append(sampler.draw(stream._logits, rng))
            if ending and codes[-len(ending) :] == ending:
                return self._tokens.decode(codes[: -len(ending)])
            stream._read(codes[-1])
        return self._tokens.decode(codes)

    def _fit(self, X: Any, X_val: Any, incremental: bool, callback: Any = None) -> Self:
        texts, dtype = _texts(X, "X"), network_dtype(self.dtype)
        if self._starts_afresh(incremental):
            declared = (
                declared_by(self.layers, texts) if self.vocabulary is None else self.vocabulary
            )
            self._tokens = Vocabulary.of(texts, "X", declared)
            self.vocabulary_ = list(self._tokens.tokens)
            if len(self.vocabulary_) < 2:
                raise ValueError(f"There must be two tokens or more, not {self.vocabulary_}.")
            network = self._new_network((None,))
        else:
            network = self._resumed(dtype)
        network._graph.require_causal("be a language model")
        if self.early_stopping and X_val is None and len(texts) == 1:
            tokens = texts[0] if isinstance(texts[0], str | np.ndarray) else list(texts[0])
            cut = len(tokens) - math.ceil(self.validation_fraction * len(tokens))
            if 0 < cut < len(tokens):
                texts, X_val = [tokens[:cut]], [tokens[cut:]]
        held_out = None
        if X_val is not None:
            held_out = self._in_pieces(network, _texts(X_val, "X_val"), "X_val", False)
        examples = self._in_pieces(network, texts, "X", True)
        return self._learn(network, examples, held_out, incremental, callback)

    def _trainer(
        self,
        network: Network,
        history: History,
        examples: Examples,
        held_out: Examples | None,
        settings: TrainingSettings,
    ) -> Any:
        """Attention carries no state, so its windows are samples of their own."""
        settings = settings._replace(truncate=None) if network._graph.attends else settings
        return super()._trainer(network, history, examples, held_out, settings)

    def _context(self, network: Network, codes: Sequences | None = None) -> Context | None:
        """What attention sees. If nothing limits that, it is the longest of any `codes`."""
        return Context.of(network._graph, self.truncate or (codes and codes.lengths.max()))

    def _network(self) -> Network:
        """The kernels index its table and its outputs by the vocabulary's codes."""
        network = super()._network()
        graph, tokens = network._graph, self._tokens.marker
        found = graph.vocabulary, network.output_shape, network._fused_loss
        if graph.prompted or found != (tokens + 1, (None, tokens), "log_loss"):
            raise ValueError(f"network_ is not a language model of {tokens} tokens; fit again.")
        return network

    def _in_pieces(self, network: Network, texts: list, name: str, training: bool) -> Examples:
        """Examples in which long sequences are cut, so that they fill a batch."""
        codes, marker = self._tokens.encode(texts, name), self._tokens.marker
        if context := self._context(network, codes):
            longest = window = context.length
            restarts = slice(None, None, _pieces.WINDOWS_PER_START)
        elif self.truncate is None:
            return _pieces.examples_of(codes, marker, codes.lengths, len(codes.values))
        else:
            window, restarts = self.truncate, slice(None)
            windows = -(-len(codes.values) // (self.batch_size * window))
            longest = window * (min(windows, _pieces.WINDOWS_PER_START) if training else windows)
        lengths = _pieces.cut(codes, longest)
        return _pieces.examples_of(
            codes, marker, lengths, window, restarts if training else slice(0)
        )

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        hidden = at_every_step([LSTM(128)] if self.layers is None else self.layers)
        return (*embedded(hidden, self._tokens.tokens, self.embedding_size, 1), self._head()[0])

    def _head(self) -> tuple[Layer, str]:
        return Dense(self._tokens.marker, "softmax"), "log_loss"


def _texts(X: Any, name: str) -> list:
    """A lone text, or a lone run of numbers, is one sequence."""
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    lone = isinstance(X, str | bytes) or (flat and isinstance(next(iter(X), None), Real))
    return listed([X] if lone else X, name)
