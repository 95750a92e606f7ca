"""State machines.

The loops over a user's functions are compiled for those functions, so they cannot be cached, and
they keep Numba's reference counting, since a state may be a new array at every step.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import literal_unroll, njit, types
from numba.extending import overload

from fastml.kernels.jit import kernel


@kernel
def walk(table: np.ndarray, start: int, inputs: np.ndarray, states: np.ndarray) -> np.int64:
    """Fill `states` from the table (states, symbols), and return the last."""
    state = np.uint64(start)
    for t in range(len(inputs)):
        state = np.uint64(table[state, np.uint64(inputs[t])])
        states[t] = state
    return np.int64(state)


@njit(nogil=True)
def begin(step: Callable, start: Any, inputs: np.ndarray) -> Any:
    """The first state, in a type wide enough for all that follow."""
    state = step(start, inputs[0])
    for t in range(0):  # never runs, but has Numba widen (0, 0.5) to (0.0, 0.5) if it will need to
        state = step(state, inputs[t])
    return state


@njit(nogil=True)
def observe(output: Callable, state: Any) -> np.ndarray:
    return np.asarray(output(state))


@njit(nogil=True)
def advance(
    step: Callable, output: Callable, state: Any, inputs: np.ndarray, outputs: np.ndarray
) -> Any:
    """Fill `outputs`, and return the last state."""
    for t in range(len(inputs)):
        state = step(state, inputs[t])
        _store(outputs, t, output(state))
    return state


@njit
def state_itself(state: Any) -> Any:
    return state


@njit
def input_itself(state: Any, x: Any) -> Any:
    return x


def _store(outputs: np.ndarray, t: int, value: Any) -> None:
    raise NotImplementedError("Only compiled code calls this.")


@overload(_store, strict=False)
def _store_for(outputs: Any, t: Any, value: Any) -> Callable:
    def number(outputs: np.ndarray, t: int, value: Any) -> None:
        outputs[t] = value

    def numbers(outputs: np.ndarray, t: int, value: Any) -> None:
        column = 0
        for item in literal_unroll(value):
            outputs[t, column] = item
            column += 1  # noqa: SIM113 (literal_unroll cannot be enumerated)

    def array(outputs: np.ndarray, t: int, value: Any) -> None:
        value = np.asarray(value)
        if value.shape != outputs.shape[1:]:
            raise ValueError("The machine's output changed shape; return one shape at every step.")
        row = outputs[t].reshape(-1)
        for place, item in enumerate(value.flat):
            row[place] = item

    if outputs.ndim == 1:
        return number
    return numbers if isinstance(value, types.BaseTuple) and outputs.ndim == 2 else array
