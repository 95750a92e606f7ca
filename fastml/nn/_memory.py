"""What a stream remembers: the recurrent layers' state, or for attention the steps themselves."""

from typing import Any, NamedTuple

import numpy as np

from fastml.nn._data import engine_inputs
from fastml.nn._prediction import Predictor, overflowed
from fastml.nn._sequences import Sequences
from fastml.nn.graph.nodes import Graph
from fastml.runtime.memory import aligned_zeros

_LEAST_ROOM = 32  # steps. It is always a multiple of this, which is whole panels of keys.
_READ_AT_ONCE = 64  # steps, for which any program has room


class Context(NamedTuple):
    """Attention sees at most `length` steps. To take one more, it forgets the oldest `slide`."""

    length: int
    slide: int

    @classmethod
    def of(cls, graph: Graph, otherwise: int | None = None) -> "Context | None":
        layer: Any = graph.positions and graph.positions.operation
        length, slide = (layer.max_length, layer.slide) if layer else (otherwise, None)
        return cls(int(length), int(slide or -(-length // 2))) if length and graph.attends else None


class State:
    """For sequences side by side, whose next step the caller writes to `staged`."""

    def __init__(self, predictor: Predictor, staged: np.ndarray, samples: int) -> None:
        self._program, self._samples = predictor.borrow(), samples
        self._inputs = engine_inputs(Sequences.of(staged, np.ones(samples)), staged.dtype)
        self._state = np.zeros((samples, predictor.graph.state_size), staged.dtype)
        self._next_state = self._state.copy()

    def get(self) -> np.ndarray:
        return self._state.copy()

    def set(self, state: np.ndarray) -> None:
        if state.shape != self._state.shape:
            raise ValueError(f"The state must be finite and of shape {self._state.shape}.")
        self._state[...] = state

    def reset(self) -> None:
        self._state[...] = 0

    def advance(self, out: np.ndarray) -> None:
        """An error changes nothing."""
        self._run(self._inputs, out)

    def _run(self, inputs: Any, out: np.ndarray, places: Any = None, *cache: Any) -> None:
        state = self._next_state
        state[...] = self._state
        if not self._program.predict(inputs, None, 0, self._samples, out, places, state, *cache):
            raise overflowed(out.dtype)
        self._state, self._next_state = state, self._state


class Window(State):
    """The steps that attention sees, with a cache of their keys and values.

    Those depend on the positions, so whenever the window slides, its steps are read again.
    """

    def __init__(
        self, predictor: Predictor, staged: np.ndarray, samples: int, context: Context | None
    ) -> None:
        super().__init__(predictor, staged, samples)
        self._staged, self._context = staged.reshape(samples, 1, -1), context
        self._width = predictor.graph.output_shape[-1]
        self._steps, self._count = self._staged[:, :0], 0
        self._cache = np.empty(0)

    def get(self) -> np.ndarray:
        return self._steps[:, : self._count].reshape(self._samples, -1).copy()

    def set(self, state: np.ndarray) -> None:
        features, most = self._staged.shape[2], self._context.length if self._context else np.inf
        steps, rest = divmod(state.shape[-1] if state.ndim == 2 else -1, features)
        if rest or not 0 <= steps <= most or len(state) != self._samples:
            raise ValueError("The state must be finite, and shaped as one that the stream gave.")
        self._begin_with(state.reshape(self._samples, steps, features))

    def reset(self) -> None:
        super().reset()
        self._count = 0

    def advance(self, out: np.ndarray) -> None:
        if self._context and self._count == self._context.length:
            self._begin_with(self._steps[:, self._context.slide : self._count], out)
        elif self._count == self._steps.shape[1]:
            self._begin_with(self._steps, out)
        else:
            self._append(out)

    def _append(self, out: np.ndarray) -> None:
        self._run(self._inputs, out, None, self._cache, self._steps.shape[1], self._count)
        self._steps[:, self._count] = self._staged[:, 0]
        self._count += 1

    def _begin_with(self, steps: np.ndarray, out: np.ndarray | None = None) -> None:
        """Fill a new cache from these steps, and then with `out` take the staged one."""
        before, count, dtype = vars(self).copy(), steps.shape[1], self._staged.dtype
        room = (2 * count // _LEAST_ROOM + 1) * _LEAST_ROOM
        self._cache = aligned_zeros((self._samples * room + 1) * self._program.cache_width, dtype)
        self._steps = np.zeros((self._samples, room, steps.shape[2]), dtype)
        self._steps[:, :count], self._count = steps, count
        self._state, self._next_state = np.zeros_like(self._state), np.zeros_like(self._state)
        rows, samples = self._steps.reshape(-1, steps.shape[2]), np.arange(self._samples)
        unused = np.empty((_READ_AT_ONCE, self._width), dtype)
        try:
            for first in range(0, count, _READ_AT_ONCE):
                lengths = np.full(self._samples, min(count - first, _READ_AT_ONCE))
                inputs = engine_inputs(Sequences(rows, samples * room + first, lengths), dtype)
                self._run(inputs, unused, 0 * samples, self._cache, room, first)
            if out is not None:
                self._append(out)
        except BaseException:
            vars(self).update(before)
            raise
