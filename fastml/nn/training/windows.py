"""Batches for truncated backpropagation through time."""

import heapq

import numpy as np

from fastml.nn._data import Examples
from fastml.nn._sequences import Sequences


def in_windows(examples: Examples, slots: int, size: int) -> tuple[Examples, np.ndarray]:
    """The examples cut into windows of `size` steps, and the bounds of their batches.

    A sequence's windows take the same slot in successive batches, which is how the state gets from
    one to the next. Each sequence goes to the slot that frees first. The slots are numbered from
    the busiest down, so that those still in use at the end are the first of their batch.
    """
    X, rows = examples.X, examples.rows
    counts = -(-X.lengths[rows] // size)
    free = [(0, slot) for slot in range(slots)]
    places = []
    for count in counts.tolist():
        batch, slot = free[0]
        places.append((batch, slot))
        heapq.heapreplace(free, (batch + count, slot))
    number = np.argsort([slot for _, slot in sorted(free, reverse=True)])

    owner = np.repeat(rows, counts)
    nth = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
    first_batches, their_slots = np.repeat(places, counts, axis=0).T
    batches = first_batches + nth
    windows = Sequences(
        X.values,
        X.firsts[owner] + nth * size,
        np.minimum(X.lengths[owner] - nth * size, size),
        restarts=nth == 0,
    )
    weights = None if examples.sample_weight is None else examples.sample_weight[owner]
    order = np.lexsort((number[their_slots], batches))
    bounds = np.append(0, np.cumsum(np.bincount(batches)))
    return examples._replace(X=windows, sample_weight=weights, rows=order), bounds
