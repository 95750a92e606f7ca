"""Gradient descent on large batches, whose rows a team shares.

A batch is cut into a number of chunks that depends on its size alone. Each chunk's updates are
summed by one thread, and each model then takes the chunks in order from one thread, so the bits
are the same for any team. A step is otherwise that of `fastml.kernels.linear.sgd.descend`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.barrier import KernelMember, barrier_wait
from fastml.kernels.jit import helper, kernel
from fastml.kernels.linear.sgd import (
    MODEL,
    Data,
    State,
    StepSettings,
    assess,
    close_epoch,
    count_step,
    decay,
    shift,
    shrink,
)
from fastml.kernels.rows import Rows, add_row, entries, entry, zero_vectors
from fastml.runtime.memory import aligned_zeros


class Chunks(NamedTuple):
    """What each chunk of the present batch adds up to. The whole team shares it."""

    directions: np.ndarray  # (chunks, models, padded columns): the sum of update * row
    tallies: np.ndarray  # (chunks, models) MODEL: the sums of updates, losses and mistakes
    seen: Any  # (chunks, padded columns): non-zero where a row was; None without L1

    @classmethod
    def allocate(cls, chunks: int, state: State) -> "Chunks":
        (models, columns), dtype = state.vectors.shape, state.vectors.dtype
        return cls(
            zero_vectors(chunks * models, columns, dtype).reshape(chunks, models, columns),
            aligned_zeros((chunks, models), MODEL),
            None if state.l1_paid is None else zero_vectors(chunks, columns, dtype),
        )


@kernel
def descend_in_chunks(
    data: Data,
    state: State,
    settings: StepSettings,
    chosen: np.ndarray,
    orders: np.ndarray,
    rates: np.ndarray,
    objectives: np.ndarray,
    updates: np.ndarray,
    chunks: Chunks,
    member: KernelMember,
) -> None:
    """As `descend`, called by every member of a team. Only `updates` (chosen,) is its own."""
    count = len(chunks.tallies)
    for epoch in range(len(orders)):
        order = orders[epoch]
        for step in range(rates.shape[1]):
            rate, first = rates[epoch, step], step * settings.batch_size
            size = min(settings.batch_size, len(order) - first)
            for chunk in _share(count, member.rank, member.threads):
                directions, tallies = chunks.directions[chunk], chunks.tallies[chunk]
                _clear(chunks.seen, chunk)
                for index in chosen:
                    _clear(directions, index)
                    tally = tallies[index]
                    tally.intercept = tally.loss = tally.mistakes = 0
                for i in _share(size, chunk, count):
                    at = first + i
                    assess(data, state, settings, chosen, order, at, rate, size, updates, tallies)
                    _mark(chunks.seen, chunk, data.X, order[at])
                    for k in range(len(chosen)):
                        if updates[k] != 0:
                            add_row(data.X, order[at], updates[k], directions[chosen[k]])
                            tallies[chosen[k]].intercept += updates[k]
            barrier_wait(member.address)

            for k in _share(len(chosen), member.rank, member.threads):
                index = chosen[k]
                _apply(state, settings, index, rate, chunks)
                if len(objectives) and step == rates.shape[1] - 1:
                    objectives[epoch, index] = close_epoch(state, settings, index)
            barrier_wait(member.address)


@helper
def _apply(state: State, settings: StepSettings, index: int, rate: float, chunks: Chunks) -> None:
    model = state.models[index]
    decay(state, settings, index, rate)
    for chunk in range(len(chunks.tallies)):
        tally = chunks.tallies[chunk, index]
        shift(state, settings, index, chunks.directions[chunk], index, 1.0, tally.intercept)
        model.loss += tally.loss
        model.mistakes += tally.mistakes
    for chunk in range(len(chunks.tallies)):
        shrink(state.l1_paid, state, index, chunks.seen, chunk)
    count_step(state.sums, model, settings)


@helper
def _share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@helper
def _clear(vectors: Any, index: int) -> None:
    if vectors is not None:
        for column in range(vectors.shape[1]):
            vectors[index, column] = 0


@helper
def _mark(seen: Any, chunk: int, X: Rows, row: int) -> None:
    if seen is not None:
        for at in entries(X, row):
            column, value = entry(X, row, at)
            seen[chunk, column] += abs(value)
