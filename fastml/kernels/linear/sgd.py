"""Stochastic gradient descent on several linear models at once, such as one for each class.

A row is fetched once for all the models of a call. Models share nothing that is written, so
threads may take any of them, and a model's bits depend neither on its company nor on where an
epoch is cut into calls. Three devices keep the cost of a step to the row's non-zeros:

- L2 decay multiplies a `scale`: the weights are `scale * vector`.
- The sum of the iterates is `sums + scale_sum * vector`. Whatever is added to the vector is
  taken, `scale_sum` times, from `sums`, since the earlier iterates did not have it.
- The L1 penalty is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009): every weight owes
  `l1_due`, and settles up when a row has its column and when an epoch ends.

`fastml.reference.linear.sgd` states the algorithm without them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.jit import fragment, helper, kernel
from fastml.kernels.linear.losses import loss_and_slope
from fastml.kernels.rows import Rows, add_row, entries, entry, locate, row_dots
from fastml.kernels.simd import prefetch
from fastml.runtime.memory import CACHE_LINE, aligned_zeros

# The scalars of a model, in two cache lines of its own.
_FIELDS = [
    "intercept",
    "scale",
    "loss",  # summed over this epoch's rows so far
    "mistakes",  # rows on which the loss had a slope
    "l1_due",
    "steps",  # counted only when averaging
    "averaged",  # iterates in the sums
    "scale_sum",
    "intercept_sum",
    "label",  # the target that counts as +1, all others as -1; or REGRESSION
    "positive_weight",
    "negative_weight",
    "gain",  # a factor on the step size
]
MODEL = np.dtype(
    {"names": _FIELDS, "formats": ["f8"] * len(_FIELDS), "itemsize": 2 * CACHE_LINE}, align=True
)
REGRESSION = -1

# How a row's update is sized: by the gradient, or by either passive-aggressive rule.
GRADIENT, PA1, PA2 = range(3)

# scikit-learn's limit, which lets a fit recover from wild first steps.
_MAX_SLOPE = 1e12

# A shuffled row misses the TLB, and even a prefetch waits for that. So the pages of this many
# rows are looked up at once, and their waits overlap.
_ROWS_LOCATED = 16


class Data(NamedTuple):
    X: Rows
    targets: np.ndarray  # (rows,) float64: class numbers or real values
    sample_weight: np.ndarray  # (rows,) float64, or empty
    squared_norms: np.ndarray  # (rows,) float64 for the passive-aggressive rules, or empty
    ahead: int  # rows between a prefetch and its use


class State(NamedTuple):
    """A part that is None costs nothing, not even its compilation."""

    models: np.ndarray  # (models,) MODEL
    vectors: np.ndarray  # (models, padded columns), in X's float type
    sums: Any  # likewise in float64; None without averaging
    l1_paid: Any  # likewise in float64: the net change that L1 has made; None without L1


class StepSettings(NamedTuple):
    loss: int
    threshold: float
    rule: int
    l2: float
    l1: float
    intercept_gain: float  # a factor on the intercept's step; 0 for none
    batch_size: int
    epoch_rows: int
    average_from: int  # the first step, counted from 1, whose result is averaged
    min_scale: float  # a smaller scale is folded into the vector


def new_models(labels: Sequence[int] | np.ndarray) -> np.ndarray:
    models = aligned_zeros(len(labels), MODEL)
    models["label"] = labels
    for field in ("scale", "positive_weight", "negative_weight", "gain"):
        models[field] = 1
    return models


@kernel
def descend(
    data: Data,
    state: State,
    settings: StepSettings,
    chosen: np.ndarray,
    orders: np.ndarray,
    rates: np.ndarray,
    objectives: np.ndarray,
    updates: np.ndarray,
) -> None:
    """Train the `chosen` models on the rows `orders` (epochs, rows) at `rates` (epochs, steps).

    Each epoch is closed, and its result stored in `objectives` (epochs, models), unless that is
    empty: a later call then continues the epoch. `updates` (batch size, chosen) is scratch.
    """
    models = state.models
    for epoch in range(len(orders)):
        order = orders[epoch]
        for step in range(rates.shape[1]):
            rate, first = rates[epoch, step], step * settings.batch_size
            size = min(settings.batch_size, len(order) - first)
            for i in range(size):
                out = updates[i]
                assess(data, state, settings, chosen, order, first + i, rate, size, out, models)
            for index in chosen:
                decay(state, settings, index, rate)
            for i in range(size):
                for k in range(len(chosen)):
                    update = updates[i, k]
                    if update != 0:
                        shift(state, settings, chosen[k], data.X, order[first + i], update, update)
            for index in chosen:
                for i in range(size):
                    shrink(state.l1_paid, state, index, data.X, order[first + i])
                count_step(state.sums, models[index], settings)
        if len(objectives):
            for index in chosen:
                objectives[epoch, index] = close_epoch(state, settings, index)


@fragment
def assess(
    data: Data,
    state: State,
    settings: StepSettings,
    chosen: np.ndarray,
    order: np.ndarray,
    at: int,
    rate: float,
    size: int,
    updates: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Find the multiple of row `order[at]`, in a batch of `size`, to add to each chosen model.

    Losses and mistakes are added to `tallies`, which are MODEL records too.
    """
    row, upcoming = order[at], order[min(at + data.ahead, len(order) - 1)]
    if at % _ROWS_LOCATED == 0:
        for later in order[at + _ROWS_LOCATED : at + 2 * _ROWS_LOCATED]:
            locate(data.X, later)
            prefetch(data.targets, later)
            prefetch(data.sample_weight if len(data.sample_weight) else data.targets, later)
    row_dots(data.X, row, upcoming, state.vectors, chosen, updates)

    weight = 1 / size
    if len(data.sample_weight):
        weight *= data.sample_weight[row]
    for k in range(len(chosen)):
        model, tally, target = state.models[chosen[k]], tallies[chosen[k]], data.targets[row]
        if model.label != REGRESSION:
            target = 1.0 if target == model.label else -1.0
        score = model.scale * updates[k] + model.intercept
        loss, slope = loss_and_slope(settings.loss, settings.threshold, score, target)
        tally.loss += loss + 0 * score  # NaN if the score overflowed, even on the right side
        updates[k] = 0
        if slope == 0 or weight == 0:
            continue
        tally.mistakes += 1
        length = rate * model.gain
        if settings.rule == PA1:
            norm = data.squared_norms[row]
            length = min(length, loss / norm) if norm > 0 else 0.0
        elif settings.rule == PA2:
            length = loss / (data.squared_norms[row] + 0.5 / length)
        length *= weight * (model.positive_weight if target > 0 else model.negative_weight)
        updates[k] = -length * min(max(slope, -_MAX_SLOPE), _MAX_SLOPE)


@helper
def decay(state: State, settings: StepSettings, index: int, rate: float) -> None:
    """Charge a model one step's penalties."""
    model = state.models[index]
    rate *= model.gain
    model.l1_due += rate * settings.l1
    model.scale *= max(0.0, 1 - rate * settings.l2)
    if model.scale < settings.min_scale:
        _fold(state, index)


@helper
def shift(
    state: State,
    settings: StepSettings,
    index: int,
    X: Rows,
    row: int,
    factor: float,
    offset: float,
) -> None:
    """Add `factor` times a row to a model's weights, and `offset` to its intercept."""
    model = state.models[index]
    factor /= model.scale
    add_row(X, row, factor, state.vectors[index])
    _discount_row(state.sums, index, X, row, model.scale_sum * factor)
    model.intercept += settings.intercept_gain * offset


@helper
def shrink(l1_paid: Any, state: State, index: int, X: Rows, row: int) -> None:
    """Collect the L1 penalty from the weights of a row's non-zero columns."""
    if l1_paid is not None:
        model, vector, paid = state.models[index], state.vectors[index], l1_paid[index]
        due, scale, inverse, past = model.l1_due, model.scale, 1 / model.scale, model.scale_sum
        for at in entries(X, row):
            column, value = entry(X, row, at)
            change = _l1_change(scale * vector[column], due, paid[column])
            change = change if value != 0 else 0.0
            cleared = change == -scale * vector[column]  # rounding must leave no crumb
            _discount(state.sums, index, column, past * change * inverse)
            vector[column] = 0.0 if cleared else vector[column] + change * inverse
            paid[column] += change


@helper
def count_step(sums: Any, model: Any, settings: StepSettings) -> None:
    if sums is not None:
        model.steps += 1
        if model.steps >= settings.average_from:
            model.scale_sum += model.scale
            model.intercept_sum += model.intercept
            model.averaged += 1


@helper
def close_epoch(state: State, settings: StepSettings, index: int) -> float:
    """Bring a model's vector and sums up to date, and return its mean loss plus its penalty.

    The result is not finite if any weight, or any score of this epoch, was not.
    """
    model, vector = state.models[index], state.vectors[index]
    _fold(state, index)
    _collect_l1(state.l1_paid, index, vector, model.l1_due)
    penalty = 0.0
    for column in range(len(vector)):
        penalty += abs(vector[column]) * (settings.l1 + settings.l2 / 2 * abs(vector[column]))
    objective = model.loss / settings.epoch_rows + 0 * model.intercept
    model.loss = 0
    return objective + (penalty if settings.rule == GRADIENT else 0 * penalty)


@helper
def _fold(state: State, index: int) -> None:
    model, vector = state.models[index], state.vectors[index]
    for column in range(len(vector)):
        _discount(state.sums, index, column, -model.scale_sum * vector[column])
        vector[column] *= model.scale
    model.scale, model.scale_sum = 1, 0


@helper
def _collect_l1(l1_paid: Any, index: int, vector: np.ndarray, due: float) -> None:
    if l1_paid is not None:
        for column in range(len(vector)):
            change = _l1_change(np.float64(vector[column]), due, l1_paid[index, column])
            vector[column] += change
            l1_paid[index, column] += change


@helper
def _l1_change(weight: float, due: float, paid: float) -> float:
    """The move towards zero, and no further, that pays what a weight owes."""
    return -min(max(weight, min(paid - due, 0.0)), max(paid + due, 0.0))


@helper
def _discount(sums: Any, index: int, column: int, amount: float) -> None:
    if sums is not None:
        sums[index, column] -= amount


@helper
def _discount_row(sums: Any, index: int, X: Rows, row: int, factor: float) -> None:
    if sums is not None:
        add_row(X, row, -factor, sums[index])
