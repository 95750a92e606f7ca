"""The probability of each token, given those before it."""

import copy
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import softmax
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._storage import optional, private
from fastml.nn import LSTM, Adam, Dense, Layer, Network, Optimizer, Stream
from fastml.nn._data import Examples, network_dtype
from fastml.nn._estimator import Callback
from fastml.nn._optimized import Optimized
from fastml.nn._sequences import Sequences
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.shapes import Shape
from fastml.nn.training.session import Session
from fastml.runtime import streams
from fastml.sequence._layers import at_every_step, declared_by, embedded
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
        The steps that a gradient reaches back; the state is carried on. A long text is read at
        `batch_size` places at once. None trains on whole sequences.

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
        """exp of the mean log loss of all tokens, each given all before it in its sequence."""
        with np.errstate(over="ignore"):
            return float(np.exp(-self.score(X)))

    def score(self, X: Any, y: None = None) -> float:
        """The mean log probability of a token."""
        network = self._network()
        codes = self._tokens.encode(_texts(X, "X"), "X")
        examples = self._examples(codes, codes.lengths, _SCORING_WINDOW)
        slots = min(len(examples.rows), self.batch_size)
        session = Session(
            network._model(TrainingState()), slots, self.n_jobs, truncate=_SCORING_WINDOW
        )
        return -session.mean_loss(examples)

    def stream(self, prompt: Any = ()) -> "TokenStream":
        """A stream that has read `prompt`. Its `probabilities` are those of the next token."""
        return TokenStream(self._network(), self._tokens, prompt)

    def sample(
        self,
        length: int = 100,
        prompt: Any = (),
        *,
        temperature: float = 1.0,
        stop: Any = None,
        random_state: Any = None,
    ) -> Any:
        """Draw `length` tokens to follow `prompt`, or fewer if the token `stop` comes first.

        The result has the form of the training sequences, and holds neither `prompt` nor `stop`.
        Log probabilities are divided by `temperature`; 0 takes the likeliest token.
        """
        check_scalar(length, "length", Integral, min_val=0)
        check_scalar(temperature, "temperature", Real, min_val=0)
        if not math.isfinite(temperature):
            raise ValueError(f"temperature is {temperature}; it must be finite.")
        stream, rng = self.stream(prompt), np.random.default_rng(streams.key_from(random_state))
        last = None if stop is None else self._tokens.code(stop, "stop")
        codes = []
        for _ in range(length):
            # The largest of logits / T + Gumbel noise is a draw from softmax(logits / T).
            code = (stream._logits + temperature * rng.gumbel(size=self._tokens.marker)).argmax()
            if code == last:
                break
            codes.append(code)
            stream._read(code)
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
            network = self._new_network((None,), dtype)
        else:
            network = self._resumed(dtype)
        network._graph.require_causal("be a language model")
        if self.early_stopping and X_val is None and len(texts) == 1:
            tokens = texts[0] if isinstance(texts[0], str | np.ndarray) else list(texts[0])
            cut = len(tokens) - math.ceil(self.validation_fraction * len(tokens))
            if 0 < cut < len(tokens):
                texts, X_val = [tokens[:cut]], [tokens[cut:]]
        held_out = None if X_val is None else self._in_pieces(_texts(X_val, "X_val"), "X_val")
        return self._learn(network, self._in_pieces(texts, "X"), held_out, incremental, callback)

    def _network(self) -> Network:
        """The kernels index its table and its outputs by the vocabulary's codes."""
        network = super()._network()
        graph, tokens = network._graph, self._tokens.marker
        found = graph.vocabulary, network.output_shape, network._fused_loss
        if graph.prompted or found != (tokens + 1, (None, tokens), "log_loss"):
            raise ValueError(f"network_ is not a language model of {tokens} tokens; fit again.")
        return network

    def _in_pieces(self, texts: list, name: str) -> Examples:
        """Examples in which long sequences are cut, so that they fill a batch."""
        codes = self._tokens.encode(texts, name)
        if self.truncate is None:
            return self._examples(codes, codes.lengths, len(codes.values))
        longest = self.truncate * -(-len(codes.values) // (self.batch_size * self.truncate))
        counts = -(-codes.lengths // longest)
        lengths = np.full(counts.sum(), longest)
        lengths[np.cumsum(counts) - 1] = codes.lengths - (counts - 1) * longest
        return self._examples(codes, lengths, self.truncate)

    def _examples(self, codes: Sequences, lengths: np.ndarray, window: int) -> Examples:
        """Each token is the target of the one before it. Weights make the mean loss a token's."""
        before = np.roll(codes.values, 1)
        before[codes.firsts] = self._tokens.marker
        examples = Examples.of(Sequences.of(before, lengths), codes.values.astype(np.int64))
        tokens = lengths / -(-lengths // window)  # in a window of each piece, on average
        return examples._replace(sample_weight=tokens, step_weight=np.repeat(1 / tokens, lengths))

    def _layers(self, sample_shape: Shape) -> tuple[Layer, ...]:
        hidden = at_every_step([LSTM(128)] if self.layers is None else self.layers)
        return (*embedded(hidden, self._tokens.tokens, self.embedding_size, 1), self._head()[0])

    def _head(self) -> tuple[Layer, str]:
        return Dense(self._tokens.marker, "softmax"), "log_loss"


class TokenStream:
    """Feeds a `LanguageModel` one token at a time."""

    def __init__(self, network: Network, tokens: Vocabulary, prompt: Any) -> None:
        self._stream = Stream(network._logits)
        self._tokens = tokens
        tokens.refuse_spelling(prompt, "The prompt")
        self.reset()
        for token in prompt:
            self._read(tokens.code(token, "The prompt"))

    @property
    def probabilities(self) -> np.ndarray:
        """Of the next token, in the order of the model's `vocabulary_`."""
        return softmax(self._logits)

    def step(self, token: Any) -> np.ndarray:
        """Read one more token, and return the `probabilities` of the next."""
        self._read(self._tokens.code(token, "The step"))
        return self.probabilities

    def reset(self) -> None:
        """Begin a new sequence."""
        self._stream.reset()
        self._read(self._tokens.marker)

    def __copy__(self) -> "TokenStream":
        twin = object.__new__(TokenStream)
        twin.__dict__.update(self.__dict__, _stream=copy.copy(self._stream))
        return twin

    def _read(self, code: Any) -> None:
        self._logits = self._stream.step(code)


def _texts(X: Any, name: str) -> list:
    """A lone text, or a lone run of numbers, is one sequence."""
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    lone = isinstance(X, str | bytes) or (flat and isinstance(next(iter(X), None), Real))
    return listed([X] if lone else X, name)
