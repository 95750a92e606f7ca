"""Deterministic state machines."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import lru_cache
from inspect import isfunction
from typing import Any

import numpy as np
from numba import njit, typeof
from numba.core.errors import NumbaError
from numba.extending import is_jitted
from numpy.typing import ArrayLike

from fastml._fitting.progress import Pacer
from fastml._fitting.values import faithful_array
from fastml.kernels.jit import frozen
from fastml.kernels.mdp import machine as kernels
from fastml.kernels.truncation import FLOATS_CURE, refusing_truncation
from fastml.runtime import cost


class StateMachine:
    """A transducer: s[t] = step(s[t - 1], x[t]) and y[t] = output(s[t]), from s[-1] = start.

    Parameters
    ----------
    start : state
        With a function as `step`: a number, an array, or a tuple of them.
    step : function, array of shape (states, symbols) or dict
        A function of the state and the input; a table of next states, in which states and inputs
        are numbers from 0; or `{(state, input): next_state}`, in which they are any names.
    output : function, array of shape (states, ...), dict or None
        A function of the state, or each state's output. None outputs the state.

    Functions are Numba's, or plain ones that Numba can compile.
    """

    def __init__(self, start: Any, step: Any, output: Any = None) -> None:
        self._symbols: dict[Any, int] | None = None
        if isinstance(step, Mapping):
            start, step, output, self._symbols = _numbered(start, step, output)
        elif isinstance(output, Mapping):
            output = _outputs_of(range(len(output)), output)
        self._output: Any
        self._start = np.array(start) if isinstance(start, list) else deepcopy(start)
        self._step = _compiled("step", step) if callable(step) else _checked_table(start, step)
        if output is None or callable(output):
            self._output = None if output is None else _compiled("output", output)
            return
        self._output = faithful_array(output).copy()
        if self._output.ndim == 0 or not (callable(step) or len(self._output) == len(self._step)):
            raise ValueError(
                f"output has shape {self._output.shape}; it needs one entry for each state."
            )

    def transduce(self, inputs: ArrayLike) -> np.ndarray:
        """The output after each input, from the start state. The first axis of both is time."""
        if np.ma.is_masked(inputs):
            raise ValueError("The inputs have masked entries; fill them in or drop them.")
        inputs = _sequence(inputs) if self._symbols is None else _encoded(inputs, self._symbols)
        output = self._output
        if not callable(self._step):
            states = _walk(self._step, self._start, inputs)
            if callable(output):
                return _run(kernels.input_itself, output, 0, states)
        elif callable(output):
            return _run(self._step, output, self._start, inputs)
        else:
            states = _run(self._step, kernels.state_itself, self._start, inputs)
            if output is not None:
                states = _indices(states, len(output), "The state after input {}", "output")
        return states if output is None else output.take(states, axis=0)


def _walk(table: np.ndarray, start: Any, inputs: np.ndarray) -> np.ndarray:
    inputs = frozen(_indices(inputs, table.shape[1], "Input {}", "step"))
    state, states = int(start), np.empty(len(inputs), np.int64)
    for span in Pacer(cost.seconds(lookups=1)).slices(len(inputs)):
        state = kernels.walk(table, state, inputs[span], states[span])
    return states


def _run(step: Any, output: Any, start: Any, inputs: np.ndarray) -> np.ndarray:
    if len(inputs) == 0:
        return np.empty(0)
    start, inputs = deepcopy(start), frozen(inputs)
    integers = _has_integer_array(start)
    try:
        if integers:
            step, output = refusing_truncation(step), refusing_truncation(output)
        # Each piece is compiled for the state's own type, which a trip through Python would lose.
        begin, state_kind = _specialised(kernels.begin, typeof(step), typeof(start), typeof(inputs))
        observe, kind = _specialised(kernels.observe, typeof(output), state_kind)
        outputs_kind = kind.copy(ndim=kind.ndim + 1, layout="C", readonly=False)
        kinds = typeof(step), typeof(output), state_kind, typeof(inputs), outputs_kind
        advance, _ = _specialised(kernels.advance, *kinds)
    except (NumbaError, ValueError, AttributeError) as error:  # the last for `integers += 0.5`
        cure = f" {FLOATS_CURE}" if integers else ""
        raise TypeError(
            f"Numba cannot compile the machine for the start state {start!r} and inputs of "
            f"{inputs.dtype} with shape {inputs.shape}. step(state, x) must return one kind of "
            f"state, and output(state) a number, a tuple of numbers or an array.{cure}\n{error}"
        ) from None
    state = begin(step, start, inputs)
    first = observe(output, state)
    outputs = np.empty((len(inputs), *first.shape), first.dtype)
    outputs[0] = first
    # A cautious guess at the user's function, which the clock soon corrects.
    for span in Pacer(cost.LONGEST_CALL / 10).slices(len(inputs) - 1):
        state = advance(step, output, state, inputs[1:][span], outputs[1:][span])
    return outputs


def _has_integer_array(state: Any) -> bool:
    if isinstance(state, tuple):
        return any(map(_has_integer_array, state))
    return isinstance(state, np.ndarray) and state.dtype.kind in "iu"


def _specialised(function: Any, *kinds: Any) -> tuple[Any, Any]:
    """The function for arguments of these Numba types, and the type that it returns."""
    return function.compile(kinds), function.overloads[kinds].signature.return_type


@lru_cache  # so that machines made from one function share its machine code
def _compiled(name: str, function: Any) -> Any:
    if is_jitted(function):
        return function
    if not isfunction(function):
        raise TypeError(f"{name} is {function!r}; wrap it in a function that Numba can compile.")
    return njit(boundscheck=True)(function)


def _sequence(inputs: Any) -> np.ndarray:
    array = np.asarray(list(inputs) if isinstance(inputs, str | bytes | Iterator) else inputs)
    if array.dtype == object:  # as in a frame that once held text or gaps
        array = faithful_array(array.tolist())
    if array.ndim == 0:
        raise ValueError(f"inputs is {inputs!r}; it must be a sequence, with one input a step.")
    dtype = np.dtype(np.float32) if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    return np.ascontiguousarray(array, dtype)


def _indices(values: np.ndarray, count: int, subject: str, table: str) -> np.ndarray:
    """`values` as integers, once all are known to be whole and below `count`."""
    wanted = f"the {table} table takes whole numbers from 0 to {count - 1}"
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(f"Got an array of {values.dtype} with shape {values.shape}; {wanted}.")
    exact = values.dtype.kind in "iu"
    if not (exact and len(values) and values.min() >= 0 and values.max() < count):
        valid = (values >= 0) & (values < count) & (np.floor(values) == values)
        if not valid.all():
            place = valid.argmin()
            raise ValueError(f"{subject.format(place)} is {values[place]}; {wanted}.")
    return values if exact else values.astype(np.int64)


def _checked_table(start: Any, step: ArrayLike) -> np.ndarray:
    table = faithful_array(step)
    if table.ndim != 2 or table.size == 0 or table.dtype.kind not in "biuf":
        raise ValueError(
            f"step has shape {table.shape} and dtype {table.dtype}; it must be a function, a dict, "
            "or a table of next states with a row for each state and a column for each input."
        )
    states = f"the states are 0 to {len(table) - 1}"
    if not (valid := np.isin(table, np.arange(len(table)))).all():
        state, x = np.argwhere(~valid)[0]
        raise ValueError(f"State {state} on input {x} leads to {table[state, x]}; {states}.")
    if np.ndim(start) or start not in range(len(table)):
        raise ValueError(f"start is {start!r}; {states}.")
    return np.array(table, np.min_scalar_type(len(table) - 1), order="C")


def _numbered(start: Any, step: Mapping, output: Any) -> tuple[int, list, np.ndarray, dict]:
    """A machine of names as tables, and the column of each input."""
    for key in step:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise ValueError(f"step has the key {key!r}; its keys must be (state, input) pairs.")
    if not (output is None or isinstance(output, Mapping) or callable(output)):
        raise TypeError("With a dict as step, output must be a dict, a function or None.")
    states = _positions([start, *(state for state, _ in step), *step.values()])
    symbols = _positions([x for _, x in step])
    try:
        table = [[states[step[state, x]] for x in symbols] for state in states]
    except KeyError as error:
        state, x = error.args[0]
        raise ValueError(
            f"step has no entry for state {state!r} on input {x!r}; add one."
        ) from None
    return 0, table, _outputs_of(states, output), symbols


def _outputs_of(states: Any, output: Any) -> np.ndarray:
    if isinstance(output, Mapping):
        for state in states:
            if state not in output:
                raise ValueError(f"output has no entry for state {state!r}; add one.")
        output = output.__getitem__
    return faithful_array([state if output is None else output(state) for state in states])


def _positions(names: list) -> dict[Any, int]:
    return {name: place for place, name in enumerate(dict.fromkeys(names))}


def _encoded(inputs: Any, symbols: dict[Any, int]) -> np.ndarray:
    if hasattr(inputs, "columns"):  # which is what iterating over a frame would give
        raise TypeError("inputs is a frame; give the one column that holds the inputs.")
    try:
        return np.fromiter(map(symbols.__getitem__, inputs), np.int64)
    except TypeError as error:
        raise TypeError(f"inputs must be a sequence of the names in step: {error}.") from None
    except KeyError as error:
        raise ValueError(
            f"The machine has no input {error.args[0]!r}; it takes {', '.join(map(repr, symbols))}."
        ) from None
