"""Inference one step at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._fitting.arguments import require_count
from fastml.kernels import compiled
from fastml.nn._memory import Context, State, Window
from fastml.nn._prediction import Predictor
from fastml.nn._sequences import in_order
from fastml.nn.graph.nodes import Tokens


class Stream:
    """Feeds a network one step at a time and keeps its state. A model's `stream()` makes one.

    A stream is for one thread; a model can serve any number of streams. A copy goes its own way
    from the same state.

    Attributes
    ----------
    count : int or None
        How many sequences run side by side; None for one, with no axis for it.
    state : ndarray of shape (count or 1, total of the recurrent layers' states)
        Copy it to return to this point later, by assigning it. With attention, it is instead the
        steps in the window, end to end.
    """

    def __init__(
        self,
        predictor: Predictor,
        count: int | None = None,
        decode: Callable[[np.ndarray], Any] | None = None,
        columns: Any = None,
        context: Context | None = None,
    ) -> None:
        graph, dtype = predictor.graph, predictor.dtype
        if not graph.ragged:
            raise ValueError("Only a network that takes sequences of any length can be streamed.")
        graph.require_causal("be streamed")
        self.count = count
        if count is not None:
            require_count(self, "count")
        self._samples, batch = count or 1, (count,) if count else ()
        self._tokens, self._all_tokens, self._decode = graph.tokens, graph.vocabulary > 0, decode
        self._predictor, self._columns = predictor, None if columns is None else list(columns)
        self._x = np.zeros((*batch, *graph.input_shape[1:]), dtype)
        self._output_shape = (*batch, *graph.output_shape[graph.stepwise :])
        self._context, served = context or Context.of(graph), (predictor, self._x, self._samples)
        self._memory = Window(*served, self._context) if graph.attends else State(*served)
        self._all_finite = compiled.load("primitives", dtype).all_finite

    @property
    def state(self) -> np.ndarray:
        return self._memory.get()

    @state.setter
    def state(self, value: ArrayLike) -> None:
        if not (np.abs(value) <= np.finfo(self._x.dtype).max).all():
            raise ValueError(f"The state must be finite and of shape {self.state.shape}.")
        self._memory.set(np.asarray(value))

    def reset(self) -> None:
        """Begin new sequences."""
        self._memory.reset()

    def step(self, x: ArrayLike) -> Any:
        """The output after one more step: features, or a token. An error leaves the state as is."""
        given = x if type(x) is np.ndarray else self._as_array(x)
        staged = self._x
        if given.shape != staged.shape:
            given = self._reshaped(given)
        if given.dtype.kind not in "fiub":
            given = given.astype(np.float64, casting="unsafe" if given.dtype == object else "safe")
        staged[...] = given
        for tokens in self._tokens:
            self._require_tokens(given, tokens)
        if not (self._all_tokens or self._all_finite(staged)):
            raise ValueError(f"The step holds NaN, infinity or a value beyond {staged.dtype}.")
        out = np.empty(self._output_shape, staged.dtype)
        self._memory.advance(out)
        return self._decode(out) if self._decode else out

    def __copy__(self) -> "Stream":
        twin = Stream(self._predictor, self.count, self._decode, self._columns, self._context)
        twin.state = self.state
        return twin

    def __deepcopy__(self, memo: dict) -> "Stream":
        return self.__copy__()

    def __reduce__(self) -> Any:
        raise TypeError("A stream cannot be pickled; save the model and the stream's state.")

    def _as_array(self, x: Any) -> np.ndarray:
        if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
            raise ValueError("The step has masked entries; fill them in.")
        if self._columns and hasattr(x, "columns"):
            x = in_order(x, x.columns, self._columns, "The step")
        elif self._columns and hasattr(x, "iloc") and {*map(str, x.index)} & {*self._columns}:
            x = in_order(x, x.index, self._columns, "The step")
        return np.asarray(x)

    def _reshaped(self, x: np.ndarray) -> np.ndarray:
        if x.squeeze().shape != self._x.squeeze().shape:
            raise ValueError(f"A step has shape {self._x.shape}, not {x.shape}.")
        return x.reshape(self._x.shape)

    def _require_tokens(self, x: np.ndarray, tokens: Tokens) -> None:
        for token in (x if tokens.places is None else x[..., tokens.places]).ravel().tolist():
            if not (0 <= token < tokens.vocabulary and token == int(token)):
                raise ValueError(
                    f"The step has the token {token}, but the vocabulary is the whole numbers "
                    f"from 0 to {tokens.vocabulary - 1}."
                )
