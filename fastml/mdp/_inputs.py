"""Turns the arguments of `MDP` into arrays. The model checks what they mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.sparse import check_structure
from fastml.mdp._names import Names

# How far a distribution's sum may be from 1: float32's rounding, or that of six decimals.
SUM_TOLERANCE = 2e-6

# Up to this size, transitions are copied, so that the caller may go on changing theirs.
_COPIED_BYTES = 1 << 22
# A dense entry costs about this fraction of a sparse one, whose successor must be looked up.
_DENSE_COST = 0.25


def floats(values: Any, name: str) -> np.ndarray:
    """An array of float32 if it was that, and otherwise of float64."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill them in.")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        return np.require(array, np.float32 if array.dtype == np.float32 else float, ["C", "A"])
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error


def matrix(values: Any, name: str) -> Any:
    """As `floats`, or a sound CSR array of them that shares what it can with `values`."""
    if not sp.issparse(values):
        return floats(values, name)
    check_structure(values, name)
    given = values.tocsr()
    index = np.int32 if given.indices.dtype == given.indptr.dtype == np.int32 else np.int64
    result = sp.csr_array(given.shape)  # filled by hand: the constructor would narrow the indices
    result.data = floats(given.data[: given.nnz], name)
    result.indices = np.require(given.indices[: given.nnz], index, ["C", "A"])
    result.indptr = np.require(given.indptr, index, ["C", "A"])
    return result


def transition_rows(transitions: Any) -> Any:
    """An (S * A, S) array, sparse if it was or if that is faster."""
    if isinstance(transitions, list | tuple) and any(map(sp.issparse, transitions)):
        raise ValueError("For a list of sparse matrices, one an action, use MDP.from_toolbox.")
    rows = matrix(transitions, "transitions")
    shape = rows.shape
    if len(shape) == 3 and shape[0] == shape[2]:
        rows = rows.reshape(shape[0] * shape[1], shape[2])
    if rows.ndim != 2 or 0 in shape or rows.shape[0] % shape[-1]:
        raise ValueError(
            f"transitions has shape {shape}, but must be (S, A, S) or (S * A, S) for S states and "
            "A actions, at least one of each. For (A, S, S), use MDP.from_toolbox."
        )
    if sp.issparse(rows):
        return rows.copy() if rows.data.nbytes <= _COPIED_BYTES else rows
    sample = rows[:: len(rows) // 101 + 1]
    if np.count_nonzero(sample) < _DENSE_COST * sample.size:
        return sp.csr_array(rows)
    return rows.copy() if rows.nbytes <= _COPIED_BYTES else rows


def action_mask(available: Any, shape: tuple[int, int]) -> np.ndarray:
    if available is None:
        return np.ones(shape, bool)
    mask = floats(available, "available")
    if mask.shape != shape or not ((mask == 0) | (mask == 1)).all():
        raise ValueError(f"available must be booleans of shape {shape}, states by actions.")
    return mask == 1


def state_mask(terminal: Any, states: Names) -> np.ndarray:
    """From booleans, a state, or a collection of states."""
    mask = np.zeros(states.count, bool)
    if terminal is None:
        return mask
    if isinstance(terminal, Mapping):
        raise TypeError(
            "terminal is a dict; give the terminal states, or a boolean for each state."
        )
    terminal = terminal.tolist() if hasattr(terminal, "tolist") else terminal
    single = states.has(terminal) or np.isscalar(terminal) or not np.iterable(terminal)
    items = [terminal] if single else list(terminal)
    flags = bool(items) and all(isinstance(item, bool | np.bool_) for item in items)
    if not flags and len(items) == states.count and all(map(_is_bit, items)):
        if set(items) == set(range(states.count)) and states.count > 1:
            raise ValueError(f"terminal={items} could be states or flags; give booleans.")
        flags = items != [0]
    if not flags:
        mask[[states.number(item, "terminal") for item in items]] = True
    elif len(items) == states.count:
        mask[:] = items
    else:
        raise ValueError(f"terminal has {len(items)} flags for {states.count} states.")
    return mask


def _is_bit(item: Any) -> bool:
    return np.isscalar(item) and item in (0, 1)


def start_distribution(start: Any, states: Names) -> np.ndarray:
    if start is None:
        return np.full(states.count, 1 / states.count)
    if isinstance(start, Mapping):
        raise TypeError("start is a dict; give a state, or an array or series of probabilities.")
    start = start.item() if isinstance(start, np.ndarray) and start.ndim == 0 else start
    if states.has(start) or np.isscalar(start):
        return np.bincount([states.number(start, "start")], minlength=states.count).astype(float)
    chances = floats(start, "start").astype(float)
    if chances.shape != (states.count,):
        raise ValueError(
            f"start must be a state or {states.count} probabilities, not {start!r:.60}."
        )
    if not (chances >= 0).all():
        state = states.describe(np.argmin(chances >= 0))
        raise ValueError(f"start gives {state} a probability that is negative or NaN.")
    if not abs(chances.sum() - 1) <= SUM_TOLERANCE:
        raise ValueError(f"The probabilities in start sum to {chances.sum():.9g}, not 1.")
    return chances / chances.sum()
