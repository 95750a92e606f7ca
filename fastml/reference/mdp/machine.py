"""A state machine run as a transducer."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


def transduce(step: Callable, output: Callable, start: Any, inputs: Iterable) -> np.ndarray:
    """y[t] = output(s[t]), where s[t] = step(s[t - 1], x[t]) and `start` precedes s[0]."""
    state, outputs = start, []
    for x in inputs:
        state = step(state, x)
        outputs.append(np.array(output(state)))
    return np.array(outputs)


def walk(table: np.ndarray, start: int, inputs: np.ndarray) -> np.ndarray:
    """The states that the table (states, symbols) passes through."""
    return transduce(lambda state, x: table[state, x], int, start, inputs)
