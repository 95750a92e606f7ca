"""Makes the C function of `fastml.kernels.rl.worlds` from a user's Numba functions.

The user's code may allocate and raise, so unlike a kernel this is compiled with Numba's defaults.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba import carray, cfunc, from_dtype, literal_unroll, njit, typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from fastml.kernels.rl.worlds import NOW, RESET, RUNNING, TERMINATED, words
from fastml.kernels.streams import draw, uniform
from fastml.kernels.truncation import refusing_truncation

_NOW = from_dtype(NOW)
_STATE_OFFSET = NOW["status"].itemsize


class Layout(NamedTuple):
    width: int  # of an observation; 0 if it is discrete
    size: int  # of a state
    scalar: bool  # whether a state is passed as a number rather than an array
    dtype: type  # of a state: int64 or float64
    controls: int = 0  # the numbers in an action; 0 if it is one choice
    scalar_action: bool = False
    action_dtype: type = np.float64
    mask: int = 0  # its length, if there is one


class Adapter(NamedTuple):
    advance: Any  # takes the address of a NOW record, and changes no state if it raises
    function: Any  # the same for C, which swallows the error


@lru_cache(maxsize=32)
def adapter(reset: Any, step: Any, observe: Any, action_mask: Any, layout: Layout) -> Adapter:
    """The record's memory holds the observation, the controls, the mask and the state, and then
    copies of the state and the controls for `step` to spoil."""
    width, size, scalar, dtype, controls, _, _, options = layout
    mask_at = width + controls
    state_at = mask_at + words(options)
    generator, chosen = _generator(), _action_reader(layout, state_at + 2 * size)
    given = njit(lambda state: state[0]) if scalar else _same
    observe = observe or _same
    if dtype is np.int64 and not scalar:
        step, observe = refusing_truncation(step), refusing_truncation(observe)
        action_mask = action_mask and refusing_truncation(action_mask)
    fill_mask = _mask_writer(action_mask)

    @njit
    def advance(address: int) -> None:
        now = carray(_pointer(address), 1, NOW)[0]
        memory = carray(_pointer(now.memory), state_at + 2 * size, dtype)
        state, copy = memory[state_at : state_at + size], memory[state_at + size :]
        now.draws = now.age << 32
        rng, status = generator(address), RUNNING
        if now.action == RESET:
            _store(copy, reset(rng))
        else:
            for i in range(size):
                copy[i] = state[i]
            following, reward, terminated = step(given(copy), chosen(now), rng)
            _store(copy, following)
            now.reward = reward
            # `|` does not compile for a float, which would be a reward in the wrong place.
            status = TERMINATED if terminated | False else RUNNING
        if width:
            _store(carray(_pointer(now.memory), width, np.float64), observe(given(copy)))
        else:
            _store(carray(_pointer(address + _STATE_OFFSET), 1, np.int64), observe(given(copy)))
        if status == RUNNING:
            fill_mask(carray(_pointer(now.memory + 8 * mask_at), options, np.bool_), given(copy))
        for i in range(size):
            state[i] = copy[i]
        now.status = status

    @cfunc(types.void(types.intp))
    def function(address: int) -> None:
        try:  # noqa: SIM105  (Numba has no `suppress`)
            advance(address)
        except Exception:
            pass

    return Adapter(advance, function)


def _action_reader(layout: Layout, spare_at: int) -> Callable:
    """A function from the record to the action, as `step` takes it."""
    width, count, dtype = layout.width, layout.controls, layout.action_dtype

    def several(now: Any) -> np.ndarray:
        controls = carray(_pointer(now.memory + 8 * width), count, np.float64)
        spare = carray(_pointer(now.memory + 8 * spare_at), count, dtype)
        for i in range(count):
            spare[i] = controls[i]
        return spare

    if layout.scalar_action:
        return njit(lambda now: carray(_pointer(now.memory + 8 * width), 1, np.float64)[0])
    return njit(several if count else lambda now: now.action)


def _mask_writer(action_mask: Any) -> Callable:
    def fill(mask: np.ndarray, state: Any) -> None:
        flags = action_mask(state)
        if len(flags) != len(mask):
            raise ValueError("action_mask returned a mask of another length than at first.")
        for a in range(len(mask)):
            if flags[a] != 0 and flags[a] != 1:
                raise ValueError("action_mask returned a value that is neither true nor false.")
            mask[a] = flags[a]

    return njit(fill if action_mask else lambda mask, state: None)


@njit
def _same(state: Any) -> Any:
    return state


def _store(target: np.ndarray, value: Any) -> None:
    """Copy a number, a tuple or a 1-D array, or raise if it does not fit exactly."""


@overload(_store)
def _store_by_type(target: Any, value: Any) -> Any:
    def number(target: Any, value: Any) -> Any:
        _require_length(target, 1)
        _put(target, 0, value)

    def mixed(target: Any, value: Any) -> Any:
        _require_length(target, len(value))
        i = 0
        for item in literal_unroll(value):
            _put(target, i, item)
            i += 1  # noqa: SIM113  (literal_unroll must be what the loop iterates over)

    def alike(target: Any, value: Any) -> Any:
        _require_length(target, len(value))
        for i in range(len(value)):
            _put(target, i, value[i])

    def strided(target: Any, value: Any) -> Any:
        _store(target, value.copy())  # it may be the target itself, reversed

    if isinstance(value, types.Number | types.Boolean):
        return number
    if isinstance(value, types.Array) and value.layout == "A":
        return strided
    return mixed if isinstance(value, types.Tuple | types.NamedTuple) else alike


@njit
def _require_length(target: np.ndarray, length: int) -> None:
    if length != len(target):
        raise ValueError(
            "The environment returned a state or observation of another length than at first; "
            "keep its length fixed."
        )


@njit
def _put(target: np.ndarray, i: int, value: Any) -> None:
    if not np.isfinite(value):
        raise ValueError("The environment returned a state or observation that is not finite.")
    if target.dtype.kind == "i" and not (abs(value + 0.0) < 2.0**63 and np.int64(value) == value):
        raise ValueError(
            "The environment returned a fraction or a value out of range where a state must be a "
            "whole number. If states may have fractions, make `reset` return floats."
        )
    target[i] = value


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(address), generate


@cache
def _generator() -> Callable:
    """An intrinsic that gives a `numpy.random.Generator` on the stream of a NOW record."""

    def source(result: Any, sample: Any) -> Any:
        @cfunc(result(types.CPointer(_NOW)))
        def next_value(record: Any) -> Any:
            now = carray(record, 1)[0]
            now.draws += np.uint64(1)
            return sample(now.key, now.draws)

        return next_value

    sources = {
        "fnptr_next_uint64": source(types.uint64, draw),
        "fnptr_next_uint32": source(types.uint32, draw),
        "fnptr_next_double": source(types.float64, uniform),
    }
    model = np.random.default_rng(0)
    outer, inner = typeof(model), typeof(model.bit_generator)

    @intrinsic
    def generator(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            bits = cgutils.create_struct_proxy(inner)(context, builder)
            bits.state = bits.state_address = arguments[0]
            for name, function in sources.items():
                setattr(bits, name, context.get_constant(types.uintp, function.address))
            rng = cgutils.create_struct_proxy(outer)(context, builder)
            rng.bit_generator = bits._getvalue()
            return rng._getvalue()

        return outer(address), generate

    return generator
